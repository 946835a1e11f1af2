"""What queries read: their tables, the columns that they filter on, and those that they join."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from armrag.tasks.sql.database import Table
from armrag.tasks.sql.tables import bare, called, find_name, sources
from armrag.tasks.sql.text import parse_query

_RANGES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_TESTS = (*_RANGES, exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike, exp.Is)


class Place(NamedTuple):
    """A column: its table's name, and its position there."""

    table: str
    at: int


class Filter(NamedTuple):
    """A comparison of a column with a value that the query states."""

    place: Place
    value: str | float | None
    test: type[exp.Expr]

    @property
    def is_range(self) -> bool:
        """Whether the value is a bound."""
        return self.test in _RANGES


@dataclass
class QueryParts:
    """What one query reads, through any views."""

    tables: dict[str, Table] = field(default_factory=dict)
    columns: list[Place] = field(default_factory=list)
    outputs: list[Place] = field(default_factory=list)
    stated: set[str] = field(default_factory=set)
    sums: bool = False
    tested: list[Place] = field(default_factory=list)
    filters: list[Filter] = field(default_factory=list)
    joins: list[tuple[Place, Place]] = field(default_factory=list)


def is_constant(query: str, dialect: str) -> bool:
    """Whether the query certainly reads no table."""
    tree = parse_query(query, dialect)
    if tree is None:
        return False
    return not sources(tree) and not any(isinstance(call, exp.Anonymous) for call in called(tree))


def read_by(
    query: str, dialect: str, tables: list[Table], views: dict[str, str]
) -> QueryParts | None:
    """What a query reads, unless it cannot be parsed or names a table that is not listed."""
    reading, known = QueryParts(), {table.name: table for table in tables}
    texts, trees = [query], []
    for text in texts:
        if (tree := parse_query(text, dialect)) is None:
            return None
        trees.append(tree)
        for source in sources(tree):
            if (name := find_name(source, known, dialect)) is None:
                return None
            if name not in views:
                source.meta["table"] = reading.tables[name] = known[name]
            elif views[name] not in texts:
                texts.append(views[name])
    for part in trees[0].selects:
        reading.outputs += [p for c in part.find_all(exp.Column) for p in _places(c, reading)]
    reading.sums = trees[0].find(exp.Sum) is not None
    for tree in trees:
        clauses = tree.find_all(exp.Where, exp.Having, exp.Join)
        reading.stated |= {value.name for part in clauses for value in part.find_all(exp.Literal)}
        _note_columns(tree, reading)
    reading.stated |= {test.value for test in reading.filters if isinstance(test.value, str)}
    return reading


def _note_columns(tree: exp.Query, reading: QueryParts) -> None:
    for column in tree.find_all(exp.Column):
        reading.columns += _places(column, reading)
    for test in tree.find_all(*_TESTS):
        sides = [_inner(side) for side in test.iter_expressions()]
        places = [_places(side, reading) for side in sides]
        if len(places) == 2 and all(places):
            if isinstance(test, exp.EQ | exp.In):
                reading.joins += [(a, b) for a in places[0] for b in places[1] if a != b]
        elif not test.find(exp.Select, exp.AggFunc):
            reading.tested += [p for c in test.find_all(exp.Column) for p in _places(c, reading)]
            reading.filters += _filters(test, sides, places)
    for clause in tree.find_all(exp.Where, exp.Connector, exp.Not):  # as in WHERE active
        reading.tested += [p for part in clause.iter_expressions() for p in _places(part, reading)]
    for join in tree.find_all(exp.Join):
        names = {name.name.lower() for name in join.args.get("using") or []}
        if names or join.method == "NATURAL":
            for name in sorted(
                names or {bare(n) for t in reading.tables.values() for n, _ in t.columns}
            ):
                shared = _named(name, reading.tables.values())
                reading.joins += [(a, b) for a in shared for b in shared if a < b]


def _filters(test: exp.Expr, sides: list[exp.Expr], places: list[list[Place]]) -> Iterator[Filter]:
    for side in (side for side, found in zip(sides, places, strict=True) if not found):
        value: str | float | None
        if side.is_number:
            value = float(side.to_py())
        elif side.is_string or (isinstance(side, exp.Column) and side.this.args.get("quoted")):
            value = side.name  # SQLite takes a quoted name that is no column's for a string
        elif isinstance(side, exp.Null) and not (
            test.args.get("negate") or test.find_ancestor(exp.Not)
        ):
            value = None
        else:
            continue
        yield from (Filter(place, value, type(test)) for found in places for place in found)


def _inner(side: exp.Expr) -> exp.Expr:
    """A side of a comparison without brackets or the cast of a value. Of a subquery, its column."""
    side = side.unnest()
    if isinstance(side, exp.Cast) and side.this.is_string:
        return side.this  # type: ignore[no-any-return]
    if isinstance(side, exp.Select) and side.selects:
        return side.selects[0].unalias().unnest()
    return side


def _places(column: exp.Expr, reading: QueryParts) -> list[Place]:
    """The columns that a name may mean: those of the nearest tables that have one so named."""
    if not isinstance(column, exp.Column):
        return []
    select = column.parent_select
    while select is not None:
        tables = (
            source.meta["table"]
            for source in select.find_all(exp.Table)
            if "table" in source.meta
            and source.parent_select is select
            and column.table.lower() in {"", source.alias_or_name.lower()}
        )
        if found := _named(column.name, tables):
            return found
        select = select.parent_select
    return _named(column.name, reading.tables.values())


def _named(name: str, tables: Iterable[Table]) -> list[Place]:
    return [
        Place(table.name, at)
        for table in tables
        for at, (column, _) in enumerate(table.columns)
        if bare(column) == name.lower()
    ]
