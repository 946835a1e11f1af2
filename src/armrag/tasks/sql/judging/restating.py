"""Restate two queries without the differences that do not change their answer.

One is a DISTINCT that only tidies a list. The other is which of two joined tables a column is read
from, where the data repeats it in both.
"""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice, product
from typing import NamedTuple

from sqlglot import exp

from armrag.tasks.sql.database import QueryError, Row, Snapshot, Table
from armrag.tasks.sql.judging.comparison import QueryPair
from armrag.tasks.sql.judging.reading import Place, QueryParts
from armrag.tasks.sql.tables import bare, find_name, sources
from armrag.tasks.sql.text import parse_query

_FEWEST_JOINED = 20
_FEWEST_VALUES = 3
_FEWEST_UNUSUAL = 10
_MOST_VALUES = 1000
_MOST_SWAPS = 6
_LABELS = frozenset({"id", "year"})
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]")
_FIGURE = re.compile(r"[-+.:\d\s]+")


class _Field(NamedTuple):
    """A column of one source of a SELECT."""

    source: str
    place: Place


class _Swap(NamedTuple):
    """A column that may stand for another, given the keys that join their tables."""

    old: _Field
    new: _Field
    old_key: _Field
    new_key: _Field


def restated(
    snapshot: Snapshot, pair: QueryPair, given: QueryParts, wanted: QueryParts, rows: list[Row]
) -> QueryPair | None:
    """The pair with those differences taken out, if it has any."""
    ours, theirs = (parse_query(text, pair.dialect) for text in (pair.query, pair.reference))
    if ours is None or theirs is None:
        return None
    tables = given.tables | wanted.tables
    only_ours = set(given.columns) - set(wanted.columns)
    only_theirs = set(wanted.columns) - set(given.columns)
    is_repeated = cache(partial(_is_repeated, snapshot, tables))
    is_changed = _share_distinct(ours, theirs, rows)
    sides = (ours, only_ours, set(wanted.columns)), (theirs, only_theirs, only_ours)
    for tree, old, new in sides:
        scopes = [_Scope(select, tables, pair.dialect) for select in tree.find_all(exp.Select)]
        swaps = ((scope, swap) for scope in scopes for swap in scope.swaps(old, new))
        for scope, swap in list(islice(swaps, _MOST_SWAPS)):
            if is_repeated(*(field.place for field in swap)) and scope.apply(swap):
                old.discard(swap.old.place)
                is_changed = True
    return pair.with_texts(ours.sql(pair.dialect), theirs.sql(pair.dialect)) if is_changed else None


def _share_distinct(ours: exp.Query, theirs: exp.Query, rows: list[Row]) -> bool:
    """Give both queries the outer DISTINCT of one, unless a repeated row may be a fact."""
    if not (isinstance(ours, exp.Select) and isinstance(theirs, exp.Select)):
        return False
    plain = [tree for tree in (ours, theirs) if not tree.args.get("distinct")]
    if len(plain) != 1 or not (_is_list(ours) and _is_list(theirs)):
        return False
    if plain[0] is theirs and not _holds_labels(ours, rows):
        return False  # the reference keeps two payments of one amount, and the query would not
    plain[0].set("distinct", exp.Distinct())
    return True


def _is_list(select: exp.Select) -> bool:
    """Whether nothing is totalled, and repeats cannot decide which rows are kept."""
    distinct = select.args.get("distinct")
    return not (
        select.args.get("limit")
        or select.args.get("offset")
        or (distinct and distinct.args.get("on"))
        or any(part.find(exp.AggFunc, exp.Window) for part in select.selects)
    )


def _holds_labels(select: exp.Select, rows: list[Row]) -> bool:
    """Whether each column names things, as a text, an id or a year does and an amount does not."""
    parts = [] if select.is_star else [part.unalias() for part in select.selects]
    named = {
        at
        for at, part in enumerate(parts)
        if isinstance(part, exp.Column) and _LABELS.intersection(_words(part.name)[-1:])
    }
    columns = ([v for v in column if v is not None] for column in zip(*rows, strict=True))
    return all(
        at in named
        or (values and all(isinstance(v, str) and not _FIGURE.fullmatch(v) for v in values))
        for at, values in enumerate(columns)
    )


class _Scope:
    """The columns of one SELECT. It has none unless all its joins are inner joins of tables."""

    def __init__(self, select: exp.Select, tables: dict[str, Table], dialect: str) -> None:
        self._select, self._tables, self._dialect = select, tables, dialect
        self._joins: list[exp.Join] = select.args.get("joins") or []
        self._labels: dict[str, exp.Expr] = {}
        self._fields: list[_Field] = []
        if not self._joins or any(
            j.side or j.kind not in {"", "INNER", "CROSS"} for j in self._joins
        ):
            return
        real = {id(source) for source in sources(select.root())}
        for source in (clause.this for clause in [select.args["from_"], *self._joins]):
            name = find_name(source, tables, dialect) if id(source) in real else None
            if name is None or source.alias_column_names:
                self._fields = []
                return
            label = source.alias_or_name.lower()
            self._labels[label] = source.args["alias"].this if source.alias else source.this
            width = len(tables[name].columns)
            self._fields += [_Field(label, Place(name, at)) for at in range(width)]

    def swaps(self, old: set[Place], new: set[Place]) -> Iterator[_Swap]:
        """Each old column that is joined to a new one of a like name and type."""
        for a, b in self._keys() if self._fields else ():
            for here, there in ((a, b), (b, a)):
                olds = [f for f in self._fields if f.source == here.source and f.place in old]
                news = [f for f in self._fields if f.source == there.source and f.place in new]
                for one, other in product(olds, news):
                    if one != here and _are_alike(
                        *(_column(self._tables, f.place) for f in (one, other))
                    ):
                        yield _Swap(one, other, here, there)

    def apply(self, swap: _Swap) -> bool:
        """Read the new column wherever the old one is read."""
        found = [c for c in self._select.find_all(exp.Column) if self._field(c) == swap.old]
        name = exp.parse_identifier(_column(self._tables, swap.new.place)[0], self._dialect)
        for column in found:
            new = exp.Column(this=name.copy(), table=self._labels[swap.new.source].copy())
            is_output = column.parent is self._select
            column.replace(exp.Alias(this=new, alias=column.this.copy()) if is_output else new)
        return bool(found)

    def _keys(self) -> Iterator[tuple[_Field, _Field]]:
        """Columns of two sources that are equal in every row of the SELECT."""
        where = self._select.args.get("where")
        conditions = [where and where.this, *(join.args.get("on") for join in self._joins)]
        for condition in filter(None, conditions):
            for test in condition.walk(
                prune=lambda part: not isinstance(part, exp.And | exp.Paren)
            ):
                if isinstance(test, exp.EQ):
                    a, b = self._field(test.left), self._field(test.right)
                    if a and b and a.source != b.source:
                        yield a, b
        for join in self._joins:
            for name in join.args.get("using") or []:
                shared = self._named(name.name)
                label = join.this.alias_or_name.lower()
                yield from ((shared[0], field) for field in shared[1:] if field.source == label)

    def _field(self, column: exp.Expr) -> _Field | None:
        if not isinstance(column, exp.Column) or column.parent_select is not self._select:
            return None
        aliases = {part.alias.lower() for part in self._select.selects}
        if not column.table and column.name.lower() in aliases:
            return None
        found = [f for f in self._named(column.name) if column.table.lower() in {"", f.source}]
        return found[0] if len(found) == 1 else None

    def _named(self, name: str) -> list[_Field]:
        return [f for f in self._fields if bare(_column(self._tables, f.place)[0]) == name.lower()]


def _is_repeated(snapshot: Snapshot, tables: dict[str, Table], *places: Place) -> bool:
    """Whether a swap's columns agree in every joined row, and too varied to be so by luck."""
    old, new, old_key, new_key = (_column(tables, place)[0] for place in places)
    a, b = f"a.{old}", f"b.{new}"
    joined = f"FROM {places[0].table} a JOIN {places[1].table} b ON a.{old_key} = b.{new_key}"
    unequal = f"SELECT 1 {joined} WHERE {a} <> {b} OR ({a} IS NULL) <> ({b} IS NULL) LIMIT 1"
    counted = f"SELECT count(*) {joined} WHERE {a} IS NOT NULL GROUP BY {a} LIMIT {_MOST_VALUES}"
    try:
        if snapshot.rows(unequal, 1):
            return False
        counts = [row[0] for row in snapshot.rows(counted, _MOST_VALUES)]
    except QueryError:
        return False
    return (
        len(counts) >= _FEWEST_VALUES
        and sum(counts) >= _FEWEST_JOINED
        and sum(counts) - max(counts) >= _FEWEST_UNUSUAL
    )


def _column(tables: dict[str, Table], place: Place) -> tuple[str, str]:
    return tables[place.table].columns[place.at]


def _are_alike(one: tuple[str, str], other: tuple[str, str]) -> bool:
    """Whether two columns have one kind of type, and one name has all the other's words."""
    ours, theirs = set(_words(one[0])), set(_words(other[0]))
    return (ours <= theirs or theirs <= ours) and _kind(one[1]) == _kind(other[1])


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _kind(declared: str) -> str:
    kind = declared.lower().partition("(")[0].strip()
    if re.search("char|text", kind):
        return "text"
    return "integer" if re.search(r"int(eger|\d*)\b", kind) else kind
