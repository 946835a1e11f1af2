"""Find the table and the column that each name in a query stands for."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from armrag.tasks.sql.tables import called, sources

Columns = Mapping[str, Collection[str]]
"""Each table's columns, all in lower case."""
Source = exp.Table | Scope

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div)
_FILTERS = (exp.EQ, exp.NEQ, exp.In, exp.Like, exp.ILike)


@dataclass(frozen=True)
class Origin:
    """Where a query gets a name from."""

    source: str
    """The alias, in the query, of the table or subquery that has it."""
    table: str | None
    """The table whose column it is. None if the query itself made the name up."""


class Names:
    """The names of one query."""

    def __init__(self, tree: exp.Query, columns: Columns) -> None:
        self.tree, self._columns = tree, columns
        try:
            self._scopes = {id(scope.expression): scope for scope in traverse_scope(tree)}
        except SqlglotError:
            self._scopes = {}

    def origin(self, column: exp.Column) -> Origin | None:
        """None if nothing within reach has such a column."""
        name, scope = column.name.lower(), self._scope(column)
        if scope is None:
            return None
        if isinstance(scope.expression, exp.SetOperation):
            return self._output(scope, name)
        is_alias = not column.table and name in _aliases(scope)
        if is_alias and isinstance(column.parent, exp.Ordered):
            return Origin("", None)
        found = self.origins(column, name, column.table.lower())
        return found[0] if found else Origin("", None) if is_alias else None

    def origins(self, node: exp.Expression, name: str, qualifier: str = "") -> list[Origin]:
        """Each source with such a column, in the innermost query round a node that has any."""
        for reached in self._reach(node):
            found = [
                Origin(alias, origin.table)
                for alias, source in reached.items()
                if qualifier in {"", alias.lower()} and (origin := self._within(source, name))
            ]
            if found or qualifier in map(str.lower, reached):
                return found
        return []

    def qualifier(self, column: exp.Column) -> Source | None:
        """The table or subquery that is named before a column's dot."""
        named = (
            source
            for reached in self._reach(column)
            for alias, source in reached.items()
            if alias.lower() == column.table.lower()
        )
        return next(named, None)

    def source_of(self, column: exp.Column) -> exp.Expr | None:
        """The node, after a FROM or a JOIN, that a column comes from. None if that is unclear."""
        alias = column.table
        if not alias and (origin := self.origin(column)):
            alias = origin.source * (len(self.origins(column, column.name.lower())) == 1)
        scope = self._scope(column)
        while scope and alias:
            for name, node in scope.references:
                if name.lower() == alias.lower():
                    return node if isinstance(node, exp.Table) else node.find_ancestor(exp.Subquery)
            scope = None if scope.is_cte else scope.parent
        return None

    def filtered(self) -> Iterator[tuple[str, str]]:
        """The tables and columns that are compared with a given text."""
        for test in self.tree.find_all(*_FILTERS):
            found = [*test.find_all(exp.Column, exp.Literal)]
            if not test.find(exp.Select) and any(map(self.is_text, found)):
                for column in found:
                    origin = self.origin(column) if isinstance(column, exp.Column) else None
                    if origin and origin.table:
                        yield origin.table, column.name.lower()

    def lost_column(self) -> str | None:
        """A quoted name that stands where a column would, and that no table has.

        SQLite reads it as text, so the query runs and its result is wrong.
        """
        is_known = all(table.name.lower() in self._columns for table in sources(self.tree))
        if not is_known or called(self.tree):
            return None
        for column in self.tree.find_all(exp.Column):
            parent = column.parent
            if not (self.is_text(column) and re.fullmatch(r"\w[\w ]*", column.name)):
                continue
            if isinstance(parent, exp.Predicate):
                has_other = not all(map(self.is_text, parent.find_all(exp.Column)))
                if column.arg_key == "this" and not has_other:
                    return column.name
            elif isinstance(parent, (exp.Select, exp.Group, exp.Distinct, *_ARITHMETIC)) or (
                column.arg_key == "this" and not isinstance(parent, exp.DPipe | exp.If | exp.Paren)
            ):
                return column.name
        return None

    def is_text(self, node: exp.Expression) -> bool:
        """Whether it is a text, as SQLite takes a quoted name to be if no table has it."""
        if isinstance(node, exp.Column):
            is_quoted = not node.table and node.this.args.get("quoted")
            return bool(is_quoted and self._scope(node) and not self.origin(node))
        return node.is_string

    def _scope(self, node: exp.Expression) -> Scope | None:
        above: Any = node
        while above is not None and id(above) not in self._scopes:
            above = above.parent
        return self._scopes.get(id(above))

    def _reach(self, node: exp.Expression) -> Iterator[dict[str, Source]]:
        scope = self._scope(node)
        while scope:
            yield _sources(scope)
            scope = None if scope.is_cte else scope.parent

    def _within(self, source: Source, name: str) -> Origin | None:
        if isinstance(source, Scope):
            return self._output(source, name)
        table = source.name.lower()
        return Origin("", table) if name in self._columns.get(table, ()) else None

    def _output(self, scope: Scope, name: str) -> Origin | None:
        """Where a subquery's result gets one of its columns from."""
        query = scope.expression
        holder = query.find_ancestor(exp.CTE, exp.Subquery)
        listed = [*scope.outer_columns, *(holder.alias_column_names if holder else ())]
        if name in {*map(str.lower, listed), *_aliases(scope)}:
            return Origin("", None)
        while isinstance(query, exp.SetOperation):
            query = query.this.unnest()
        if not isinstance(query, exp.Select):
            return None
        for item in query.selects:
            if item.is_star and (found := self.origins(query, name, item.text("table").lower())):
                return found[0]
            if item.alias_or_name.lower() == name:
                return self.origin(item) if isinstance(item, exp.Column) else Origin("", None)
        return None


def _sources(scope: Scope) -> dict[str, Source]:
    """What a query's FROM names. sqlglot matches the names from WITH by case, and SQL does not."""
    defined = {name.lower(): source for name, source in scope.cte_sources.items()}
    found = {alias: scope.sources.get(alias) for alias, _ in scope.references}
    return {
        alias: defined.get(source.name.lower(), source) if isinstance(source, exp.Table) else source
        for alias, source in found.items()
        if source is not None
    }


def _aliases(scope: Scope) -> set[str]:
    items = scope.expression.selects if isinstance(scope.expression, exp.Query) else []
    return {item.alias.lower() for item in items if isinstance(item, exp.Alias)}
