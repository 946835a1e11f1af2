"""What queries read: their tables, the columns that they filter on, and those that they join."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from armrag.tasks.sql.database import Table
from armrag.tasks.sql.tables import bare, called, find_name, sources
from armrag.tasks.sql.text import parse_query

_RANGES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_TESTS = (*_RANGES, exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike, exp.Is)
_HIDDEN_COLUMNS = frozenset({"rowid", "oid", "_rowid_", "docid", "rank"})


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


def plain_form(tree: exp.Query, dialect: str, tables: list[Table]) -> Hashable | None:
    """A query without its aliases, qualifiers, capitals, quotes and order of AND-ed conditions.

    Queries with one form are one query. None if there is any doubt about what a name means.
    """
    try:
        return _Form(tree, dialect, tables).of(tree)
    except (_UnclearError, RecursionError):
        return None


class _UnclearError(Exception):
    """A name may mean more than one thing, or something that the schema does not list."""


class _Form:
    """Writes each column as its position, in a source that is known by its depth and position."""

    def __init__(self, tree: exp.Query, dialect: str, tables: list[Table]) -> None:
        self._dialect = dialect
        known = {table.name: table for table in tables}
        ctes = list(tree.find_all(exp.CTE))
        self._ctes = {self._folded(cte.args["alias"].this): cte for cte in ctes}
        if len(self._ctes) < len(ctes) or called(tree):
            raise _UnclearError
        self._tables: dict[int, Table] = {}
        for source in sources(tree):
            name = find_name(source, known, dialect)
            if name is None or self._folded(source.this) in self._ctes:
                raise _UnclearError
            self._tables[id(source)] = known[name]

    def of(self, node: object) -> Hashable:
        """The form of a node, or of one of its arguments."""
        match node:
            case list():
                return tuple(map(self.of, node))
            case exp.And():
                return "and", frozenset(map(self.of, node.flatten()))
            case exp.Alias():
                return self.of(node.this)
            case exp.Column():
                return self._column(node)
            case exp.Identifier():
                return "name", self._folded(node)
            case exp.Anonymous() if isinstance(node.this, str):
                return "call", node.this.lower(), self.of(node.expressions)
            case exp.Table():
                table = self._tables.get(id(node))
                cte = None if table else self._cte(node)
                name = (cte.depth, cte.index) if cte else table and table.name
                return name, self._arguments(node, "this")
            case exp.Expr():
                return node.key, self._arguments(node)
        return repr(node)

    def _arguments(self, node: exp.Expr, *ignored: str) -> Hashable:
        if isinstance(node, exp.Table | exp.Subquery | exp.CTE):
            ignored += ("alias",)
        if isinstance(node, exp.Join) and (node.args.get("using") or node.method):
            select = node.parent_select
            if not select or not all(id(s) in self._tables for s in self._sources(select)):
                raise _UnclearError  # the join turns on names, which the form leaves out
        return frozenset(
            (key, self.of(value))
            for key, value in node.args.items()
            if key not in ignored and value is not None and value != []
        )

    def _column(self, column: exp.Column) -> Hashable:
        if column.db:
            raise _UnclearError
        name = None if column.is_star else self._folded(column.this)
        for depth, (select, clause) in enumerate(_scopes(column)):
            found = list(self._found(column, name, select))
            outputs = [] if column.table or clause == "expressions" else select.selects
            named = [part for part in outputs if self._output_name(part) == name]
            aliased = [part for part in named if isinstance(part, exp.Alias)]
            if named and clause in {"order", "distinct"}:
                is_term = isinstance(column.parent, exp.Ordered) and (
                    column.parent.parent is select.args.get("order")
                )
                if is_term and len(named) == 1 and isinstance(named[0], exp.Alias | exp.Column):
                    return self._output(named[0])
                raise _UnclearError
            if len(found) == 1:
                return "column", depth, found[0]
            if found or len(aliased) > 1 or (aliased and depth):
                raise _UnclearError
            if aliased:
                return self._output(aliased[0])
        is_text = self._dialect == "sqlite" and not column.table and column.this.args.get("quoted")
        if not is_text or name in _HIDDEN_COLUMNS:
            raise _UnclearError
        return self.of(exp.Literal.string(column.name))

    def _found(
        self, column: exp.Column, name: str | None, select: exp.Select
    ) -> Iterator[tuple[int, int | None]]:
        for at, source in enumerate(self._sources(select)):
            label = source.args["alias"].this if source.alias else source.this
            is_named = isinstance(label, exp.Identifier) and column.table
            if column.table and not (
                is_named and self._folded(label) == self._folded(column.args["table"])
            ):
                continue
            if name is None:
                yield at, None
            else:
                yield from ((at, n) for n, own in enumerate(self._names(source)) if own == name)

    def _output(self, part: exp.Expr) -> Hashable:
        value = part.unalias()
        if not value.find(exp.Column, exp.AggFunc) or value.find(exp.Query):
            raise _UnclearError  # a number in its place would mean a position
        return self.of(value)

    def _sources(self, select: exp.Select) -> list[exp.Expr]:
        clauses = [select.args.get("from_"), *(select.args.get("joins") or [])]
        found = [clause.this for clause in clauses if clause]
        for source in found:
            is_query = isinstance(source, exp.Subquery) and isinstance(source.unnest(), exp.Query)
            if not (is_query or isinstance(source, exp.Table)) or source.alias_column_names:
                raise _UnclearError
        return found

    def _names(self, source: exp.Expr) -> list[str | None]:
        if table := self._tables.get(id(source)):
            return [self._listed(name) for name, _ in table.columns]
        query = self._cte(source) if isinstance(source, exp.Table) else source
        if query.alias_column_names or query.this.is_star:
            raise _UnclearError
        return [self._output_name(part) for part in query.this.selects]

    def _cte(self, source: exp.Table) -> exp.CTE:
        if (cte := self._ctes.get(self._folded(source.this))) is None:
            raise _UnclearError
        return cte

    def _output_name(self, part: exp.Expr) -> str | None:
        """The name by which an output may be known, since a cast or brackets may pass one on."""
        while isinstance(part, exp.Cast | exp.Paren | exp.Collate):
            part = part.this
        if isinstance(part, exp.Alias):
            return self._folded(part.args["alias"])
        return self._folded(part.this) if isinstance(part, exp.Column) else None

    def _folded(self, name: exp.Expr) -> str:
        keeps_case = self._dialect == "postgres" and name.args.get("quoted")
        return name.name if keeps_case else name.name.lower()

    def _listed(self, name: str) -> str:
        return (
            self._folded(exp.parse_identifier(name, self._dialect)) if '"' in name else bare(name)
        )


def _scopes(column: exp.Column) -> Iterator[tuple[exp.Select, str | None]]:
    """The SELECTs whose sources a column can see, nearest first, and its clause in each."""
    node: exp.Expr = column
    is_source = False
    while (parent := node.parent) is not None:
        if isinstance(parent, exp.Select):
            if not is_source:
                yield parent, node.arg_key
            is_source = False
        elif isinstance(parent, exp.From | exp.Join | exp.CTE):
            is_source = node.arg_key == "this"
        elif isinstance(parent, exp.Query) and node.arg_key not in {"this", "expression"}:
            if not is_source:
                raise _UnclearError  # as in the ORDER BY of a UNION
            is_source = False
        node = parent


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
