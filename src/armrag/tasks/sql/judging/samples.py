"""Real rows of the tables that two queries read, and the rules that those rows keep."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from itertools import combinations
from typing import Any
from uuid import UUID

from sqlglot import exp

from armrag.tasks.sql.database import BadQueryError, NoResultError, Row, Snapshot, Table
from armrag.tasks.sql.judging.reading import Filter, Place, QueryParts
from armrag.tasks.sql.tables import bare

_MOST_ROWS = 1000
_MOST_MATCHES = 50
_MOST_FILTERS = 20
_MOST_PAIRED_COLUMNS = 8
FEWEST_ROWS = 3
_ROWS_FOR_ONE_TO_ONE = 10
_VALUES_FOR_MIRROR = 5
_ROWS_FOR_FIXED = 20
_FLAG = re.compile(r".?|true|false|yes|no|on|off|[-+.\d]+", re.IGNORECASE)
_FOREIGN_KEY = re.compile(r"FOREIGN KEY \((.+?)\) REFERENCES ([^(]+?)(?:\((.+?)\)|$)")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_NUMERIC = re.compile(r"int(?!erval)|real|floa|doub|num|dec", re.IGNORECASE)

Link = tuple[Place, Place]


@dataclass
class Sample:
    """Some of a table's rows, and the sets of columns that are unique in them."""

    table: Table
    rows: list[Row]
    keys: list[tuple[int, ...]]
    is_whole: bool

    def values(self, at: int) -> list[Any]:
        """A column's distinct values."""
        return list(dict.fromkeys(row[at] for row in self.rows))

    def is_fixed(self, at: int) -> bool:
        """Whether one text fills the column of a whole table, and so says what the table is about.

        A flag, a one-letter code, a number, a date or a NULL implies that there can be others.
        """
        if not self.is_whole or len(self.rows) < _ROWS_FOR_FIXED:
            return False
        value, *others = self.values(at)
        is_text = isinstance(value, str) and not (_FLAG.fullmatch(value) or _DAY.match(value))
        return is_text and not others

    def unused(self, at: int, taken: set[Any]) -> Any:
        """A value of the column's kind that is not taken, if one is soon found."""
        like = next((row[at] for row in self.rows if row[at] is not None), None)
        made = (_made_up(self.table.columns[at][1].lower(), like, n) for n in range(len(taken) + 2))
        return next((value for value in made if value not in taken), like)


def take_samples(snapshot: Snapshot, readings: list[QueryParts], dialect: str) -> dict[str, Sample]:
    """The first rows of each table, and in a large one, some that the filters look for."""
    samples = {}
    for name, table in {n: t for reading in readings for n, t in reading.tables.items()}.items():
        rows = snapshot.sample(table, "1 = 1", _MOST_ROWS)
        is_whole = len(rows) < _MOST_ROWS
        if not is_whole:
            filters = [f for reading in readings for f in reading.filters if f.place.table == name]
            rows = list(dict.fromkeys(rows + _matches(snapshot, table, filters, dialect)))
        used = sorted({p.at for reading in readings for p in reading.columns if p.table == name})
        samples[name] = Sample(table, rows, _keys(rows, len(table.columns), used), is_whole)
    return samples


def pad(sample: Sample) -> None:
    """Make up rows for a table that has too few to tell queries apart."""
    while len(sample.rows) < FEWEST_ROWS:
        width = range(len(sample.table.columns))
        sample.rows.append(tuple(sample.unused(at, set(sample.values(at))) for at in width))


def find_links(samples: dict[str, Sample], joins: list[Link]) -> list[Link]:
    """Pairs of a column and the unique column that holds all its values, as a foreign key does."""
    declared = list(_declared(samples))
    likely = [*declared, *joins, *((b, a) for a, b in joins), *_named_alike(samples)]
    links = [link for link in dict.fromkeys(likely) if _holds(samples, *link)]

    def is_chance(child: Place, parent: Place) -> bool:  # a few customers may all have one order
        is_backwards = (parent, child) in declared or (
            _is_own_key(samples, child) and not _is_own_key(samples, parent)
        )
        is_few = len(samples[child.table].rows) < _ROWS_FOR_ONE_TO_ONE
        return is_backwards and is_few and (child, parent) not in declared

    return [link for link in links if not is_chance(*link)]


def find_mirrors(sample: Sample) -> list[tuple[int, int]]:
    """Pairs of columns that hold every pair of values both ways round, as neighbours do."""
    values = [set(sample.values(at)) for at in range(len(sample.table.columns))]
    return [
        (a, b)
        for a, b in combinations(range(len(values)), 2)
        if values[a] == values[b] and len(values[a]) >= _VALUES_FOR_MIRROR
        if (pairs := {(row[a], row[b]) for row in sample.rows if row[a] != row[b]})
        if pairs == {(y, x) for x, y in pairs}
    ]


def telling_values(sample: Sample, at: int, filters: list[tuple[Filter, bool]]) -> list[Any]:
    """Values on which filters turn. Each comes with whether it is the reference's."""
    real = [value for value in sample.values(at) if value is not None]
    found: list[Any] = []
    for test, is_reference in filters:
        if isinstance(test.value, float):
            if is_reference or test.value:  # `price > 0` is only a precaution
                found += _near(test, real)
        elif is_reference or test.value in real:
            found += _texts(test, real)
    return list(dict.fromkeys(found))


def _texts(test: Filter, real: list[Any]) -> list[Any]:
    if not isinstance(test.value, str):
        return [None]
    if real and not isinstance(real[0], str):
        return _near(test._replace(value=float(test.value)), real) if test.value.isdigit() else []
    if test.test in {exp.Like, exp.ILike}:
        core = test.value.replace("%", "")
        return [] if any(core.lower() in str(value).lower() for value in real) else [core]
    is_unlike = test.is_range and real and len(real[0]) != len(test.value)  # '2024' is no date
    return [] if is_unlike else [test.value]


def _near(test: Filter, real: list[Any]) -> list[Any]:
    """The number itself, and one that passes a bound which no real value passes."""
    numbers = [value for value in real if isinstance(value, int | float | Decimal)]
    if (
        not isinstance(bound := test.value, float)
        or not abs(bound) < 2**53
        or (real and not numbers)
    ):
        return []
    is_whole = all(value % 1 == 0 for value in numbers)
    found: list[float] = [math.floor(bound), math.ceil(bound)] if is_whole else [bound]
    if test.test in {exp.GT, exp.LTE} and not any(value > bound for value in numbers):
        found.append(found[0] + 1)
    if test.test in {exp.GTE, exp.LT} and not any(value < bound for value in numbers):
        found.append(found[-1] - 1)
    return found


def _matches(snapshot: Snapshot, table: Table, filters: list[Filter], dialect: str) -> list[Row]:
    rows = []
    wanted = dict.fromkeys(f[:2] for f in filters if f.value is not None and not f.is_range)
    for place, value in list(wanted)[:_MOST_FILTERS]:
        literal = exp.convert(
            int(value) if isinstance(value, float) and value % 1 == 0 else value
        ).sql(dialect)
        try:
            rows += snapshot.sample(
                table, f"{table.columns[place.at][0]} = {literal}", _MOST_MATCHES
            )
        except BadQueryError:
            continue
        except NoResultError:
            break
    return rows


def _keys(rows: list[Row], width: int, used: list[int]) -> list[tuple[int, ...]]:
    def is_unique(key: tuple[int, ...]) -> bool:
        return len({tuple(row[at] for at in key) for row in rows}) == len(rows)

    single = [(at,) for at in range(width) if is_unique((at,))]
    rest = [at for at in used if (at,) not in single]
    joint = [*combinations(rest[:_MOST_PAIRED_COLUMNS], 2), tuple(rest), tuple(range(width))]
    return single + [key for key in dict.fromkeys(joint) if len(key) > 1 and is_unique(key)]


def _declared(samples: dict[str, Sample]) -> Iterator[Link]:
    tables = {bare(name): sample.table for name, sample in samples.items()}
    for table in tables.values():
        for key in filter(None, map(_FOREIGN_KEY.match, table.keys)):
            if parent := tables.get(bare(key[2])):
                with suppress(ValueError):  # a key of several columns
                    at = _position(parent, key[3]) if key[3] else 0
                    yield Place(table.name, _position(table, key[1])), Place(parent.name, at)


def _position(table: Table, column: str) -> int:
    return [bare(name) for name, _ in table.columns].index(bare(column))


def _named_alike(samples: dict[str, Sample]) -> Iterator[Link]:
    """Columns of one name that is a table's own, as `customer_id` is and `id` is not."""
    for name, sample in samples.items():
        for at, (column, _) in enumerate(sample.table.columns):
            for other in samples.values() if _stem(name) in bare(column) else ():
                with suppress(ValueError):
                    there = Place(other.table.name, _position(other.table, column))
                    yield from ((there, Place(name, at)), (Place(name, at), there))


def _stem(table: str) -> str:
    return re.sub("(?<=..)(?:ies|s)$", "", bare(table))


def _is_own_key(samples: dict[str, Sample], place: Place) -> bool:
    name = bare(samples[place.table].table.columns[place.at][0])
    return name == "id" or _stem(place.table) in name


def _holds(samples: dict[str, Sample], child: Place, parent: Place) -> bool:
    above = samples[parent.table]
    if child == parent or (parent.at,) not in above.keys:
        return False
    values = set(samples[child.table].values(child.at))
    return not above.is_whole or values <= {None, *above.values(parent.at)}


def _made_up(kind: str, like: Any, n: int) -> Any:
    """The nth value of a column's kind, which its type or one of its values shows."""
    if isinstance(like, int | float | Decimal) or (like is None and _NUMERIC.search(kind)):
        return n
    if kind.startswith("bool"):
        return ("true", "false")[n % 2]
    if _DAY.match(str(like)) or kind.startswith(("date", "timestamp")):
        return f"{date(2001, 1, 1) + timedelta(days=n * 400 % 9001)}{str(like or '')[10:]}"
    if kind == "uuid":
        return str(UUID(int=n))
    return f"q{n}" if not kind or re.search(r"(?:char|text|clob|string)[^\[]*$", kind) else like
