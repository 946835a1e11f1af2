"""Small, changed copies of the data, on which queries that agree only by chance come apart.

A copy keeps some real rows, and moves some across the queries' filters. It keeps the rules that
right queries rely on: what is unique stays unique, what is never NULL stays so, a pair that is held
both ways round stays so, and a reference to another table's row still finds that row. A column
that holds one text throughout keeps it, unless the reference reads it and so expects others.
"""

from collections import defaultdict
from random import Random
from typing import Any

from armrag.tasks.sql.database import Contents, NoResultError, Row
from armrag.tasks.sql.judging.reading import Place, QueryParts
from armrag.tasks.sql.judging.samples import Sample, find_links, find_mirrors, pad, telling_values

_SIZES = (3, 8, 25, 80)
_SHARES_CHANGED = (0, 0.25, 0.5)
_MOST_PARTNERS = 2
_MOST_ROUNDS = 20


class Copies:
    """Makes the same copies every time for the same queries and data."""

    def __init__(
        self, samples: dict[str, Sample], given: QueryParts, reference: QueryParts
    ) -> None:
        self._samples = samples
        self._joins = list(dict.fromkeys(given.joins + reference.joins))
        self._links = find_links(self._samples, self._joins)
        self._mirrors = [(name, *pair) for name in samples for pair in find_mirrors(samples[name])]
        for sample in self._samples.values():
            pad(sample)
        filters = [(f, False) for f in given.filters] + [(f, True) for f in reference.filters]
        self._telling = {
            place: telling_values(
                self._samples[place.table], place.at, [f for f in filters if f[0].place == place]
            )
            for place in dict.fromkeys(given.tested + reference.tested)
            if place in reference.columns or not samples[place.table].is_fixed(place.at)
        }
        self._indexes: dict[Place, dict[Any, list[int]]] = {}

    def make(self, number: int) -> Contents:
        """One copy. They differ in size, and in how many rows are changed."""
        random = Random(number)
        size, share = _SIZES[number % len(_SIZES)], _SHARES_CHANGED[number % len(_SHARES_CHANGED)]
        chosen = {name: self._choose(name, size, random) for name in self._samples}
        self._add_partners(chosen, random)
        tables = {
            name: [list(sample.rows[at]) for at in sorted(chosen[name])]
            for name, sample in self._samples.items()
        }
        for place in self._telling:
            self._change(tables[place.table], place, share, random)
        for name, a, b in self._mirrors:
            _add_mirrored(tables[name], a, b)
        self._add_parents(tables)
        for rows in tables.values():
            random.shuffle(rows)
        return [
            (self._samples[name].table, list(map(tuple, rows))) for name, rows in tables.items()
        ]

    def _choose(self, table: str, size: int, random: Random) -> set[int]:
        """Some rows at random, and some of those that the filters look for."""
        count = len(self._samples[table].rows)
        chosen = set(random.sample(range(count), random.randint(1, min(size, count))))
        for place, values in self._telling.items():
            for value in values[:size] if place.table == table else ():
                found = self._index(place).get(value, [])
                chosen.update(random.sample(found, min(len(found), random.randint(0, size))))
        return chosen

    def _add_partners(self, chosen: dict[str, set[int]], random: Random) -> None:
        """Add rows that join with the chosen ones, or else most joins would be empty."""
        pairs = self._joins + [(b, a) for a, b in self._joins]
        for here, there in random.sample(pairs, len(pairs)):
            rows, kept = self._samples[here.table].rows, sorted(chosen[here.table])
            for at in random.sample(kept, min(len(kept), max(_SIZES))):
                found = self._index(there).get(rows[at][here.at], [])
                most = min(len(found), random.randint(0, _MOST_PARTNERS))
                chosen[there.table].update(random.sample(found, most))

    def _change(self, rows: list[list[Any]], place: Place, share: float, random: Random) -> None:
        """Give some rows a value that a filter turns on, or another row's."""
        sample, real = self._samples[place.table], list(self._index(place))
        if len(real) == 1:
            real.append(sample.unused(place.at, set(real)))
        keys = [key for key in sample.keys if place.at in key]
        changed = [row for row in rows if random.random() < share]
        for row in changed[: max(_SIZES)]:
            old = row[place.at]
            row[place.at] = random.choice(random.choice([self._telling[place] or real, real]))
            if twin := _twin(row, rows, keys):
                twin[place.at] = old
                if _twin(row, rows, keys) or _twin(twin, rows, keys):
                    row[place.at], twin[place.at] = old, row[place.at]

    def _add_parents(self, tables: dict[str, list[list[Any]]]) -> None:
        """Add each row that another refers to: the real one, or else one like it."""
        for _ in range(_MOST_ROUNDS):
            before = sum(map(len, tables.values()))
            for child, parent in self._links:
                rows, sample = tables[parent.table], self._samples[parent.table]
                taken = {
                    key[0]: {row[key[0]] for row in rows} for key in sample.keys if not key[1:]
                }
                for value in [row[child.at] for row in tables[child.table]]:
                    if value is not None and value not in taken[parent.at]:
                        like = self._index(parent).get(value, [len(rows) % len(sample.rows)])[0]
                        rows.append(_new_row(sample, sample.rows[like], parent.at, value, taken))
            if before == sum(map(len, tables.values())):
                return
        raise NoResultError("the tables refer to each other without end")

    def _index(self, place: Place) -> dict[Any, list[int]]:
        if place not in self._indexes:
            self._indexes[place] = defaultdict(list)
            for at, row in enumerate(self._samples[place.table].rows):
                self._indexes[place][row[place.at]].append(at)
        return self._indexes[place]


def _add_mirrored(rows: list[list[Any]], a: int, b: int) -> None:
    pairs = {(row[a], row[b]) for row in rows}
    for row in [list(row) for row in rows if (row[b], row[a]) not in pairs]:
        row[a], row[b] = row[b], row[a]
        rows.append(row)


def _twin(row: list[Any], rows: list[list[Any]], keys: list[tuple[int, ...]]) -> list[Any] | None:
    """Another row with the same values in one of these keys."""
    for key in keys:
        for other in rows:
            if (
                other[key[0]] == row[key[0]]
                and other is not row
                and all(other[at] == row[at] for at in key)
            ):
                return other
    return None


def _new_row(
    sample: Sample, like: Row, at: int, value: Any, taken: dict[int, set[Any]]
) -> list[Any]:
    row = [*like[:at], value, *like[at + 1 :]]
    for column, values in taken.items():
        if row[column] in values:
            free = (other[column] for other in sample.rows if other[column] not in values)
            row[column] = next(free, None) or sample.unused(column, values)
        values.add(row[column])
    return row
