"""Rewrite queries for tables and columns that have been renamed, changing only those names."""

from collections.abc import Iterator, Mapping

from sqlglot import exp

from armrag.core.errors import InputError
from armrag.tasks.sql.database import SqlData
from armrag.tasks.sql.names import Names
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.solutions import query_in
from armrag.tasks.sql.tables import bare, parts, sources
from armrag.tasks.sql.text import parse_query

_Edit = tuple[exp.Expression, str]

_ORDER = "Write OLD=NEW, and give the database that has the new name with --verifier."


class Renaming:
    """Old names and their new ones, checked against the database as it now is."""

    def __init__(self, renames: Mapping[str, str], database: SqlData, schema: Schema) -> None:
        self._database, self._schema = database, schema
        self._tables: dict[str, str] = {}
        self._columns: dict[tuple[str, str], str] = {}
        """By the table's new name and the column's old one."""
        pairs = [(old.strip(), new.strip()) for old, new in renames.items()]
        for old, new in pairs:
            if self._is_table(old, new):
                self._tables[bare(old)] = bare(new)
        for old, new in pairs:
            if not self._is_table(old, new):
                for table in self._holders(old, new):
                    self._columns[table, bare(old)] = bare(new)
        before = {table: {*columns} for table, columns in schema.columns.items()}
        for (table, _), new in self._columns.items():
            before[table].discard(new)
        for table, old in self._columns:
            before[table].add(old)
        self._before = before | {old: before[new] for old, new in self._tables.items()}

    def __call__(self, text: str) -> str:
        """A reply or a reference, with its query mended."""
        query = query_in(text) or text
        if not (tree := parse_query(query, self._database.dialect)):
            return text
        names, mended = Names(tree, self._before), query
        edits = [*self._of_tables(names), *self._of_columns(names), *self._of_joins(names)]
        spans = {(node.meta["start"], node.meta["end"] + 1): new for node, new in edits}
        for (start, end), new in sorted(spans.items(), reverse=True):
            mended = mended[:start] + new + mended[end:]
        before, found, after = text.rpartition(query)
        return before + mended + after if found else mended if spans else text

    def _is_table(self, old: str, new: str) -> bool:
        columns = self._schema.columns
        if bare(new) not in columns:
            return False
        if len(parts(old)) > 1:
            return bare(parts(old)[-2]) not in {*columns, *self._tables}
        return bare(old) not in columns or not self._lacking(old, new)

    def _holders(self, old: str, new: str) -> list[str]:
        """The tables in which a column was renamed."""
        columns, where = self._schema.columns, self._database.name
        if len(parts(old)) == 1:
            if found := self._lacking(old, new):
                return found
            if any(bare(new) in names for names in columns.values()):
                raise InputError(
                    f"Each table with a column {new} also has {old}. Say which is meant: "
                    f"--rename TABLE.{old}={new}"
                )
            raise InputError(f"{where} has no table or column {new}. {_ORDER}")
        table = self._tables.get(named := bare(parts(old)[-2]), named)
        if table not in columns:
            raise InputError(f"{where} has no table {named}. If that was renamed, name it too.")
        if bare(new) not in columns[table]:
            raise InputError(f"In {where}, {table} has no column {new}. {_ORDER}")
        return [table, *self._views().intersection(self._lacking(old, new))]

    def _lacking(self, old: str, new: str) -> list[str]:
        columns = self._schema.columns.items()
        return [table for table, names in columns if bare(new) in names and bare(old) not in names]

    def _views(self) -> set[str]:
        """Those whose columns follow a table's. On a server, a view keeps its names."""
        if self._database.dialect not in {"sqlite", "duckdb"}:
            return set()
        with self._database.snapshot() as snapshot:
            return set(map(bare, snapshot.views))

    def _of_tables(self, names: Names) -> Iterator[_Edit]:
        for table in sources(names.tree):
            if table.name.lower() in self._tables:
                yield table.this, self._table_name(table.name)
        for column in names.tree.find_all(exp.Column):
            source = names.qualifier(column) if column.table.lower() in self._tables else None
            if isinstance(source, exp.Table) and not source.alias:
                yield column.args["table"], self._table_name(column.table)

    def _of_columns(self, names: Names) -> Iterator[_Edit]:
        for column in names.tree.find_all(exp.Column):
            origin = names.origin(column)
            if origin and (new := self._column_name(origin.table, column.name)):
                if not column.table and origin.source and names.origins(column, bare(new)):
                    new = f"{self._qualifier(names, origin.source)}.{new}"  # or it is ambiguous
                yield column.this, new

    def _of_joins(self, names: Names) -> Iterator[_Edit]:
        """USING can follow only a column that has the same new name on both sides."""
        for join in names.tree.find_all(exp.Join):
            for name in (node.find(exp.Identifier) for node in join.args.get("using") or ()):
                origins = names.origins(join, name.name.lower())
                found = {self._column_name(origin.table, name.name) for origin in origins}
                if len(found) == 1 and (new := found.pop()):
                    yield name, new

    def _qualifier(self, names: Names, alias: str) -> str:
        is_own_name = any(table.name == alias and not table.alias for table in sources(names.tree))
        if is_own_name:
            return self._table_name(alias)
        return exp.to_identifier(alias).sql(self._database.dialect)

    def _table_name(self, old: str) -> str:
        return parts(self._schema.by_key[self._tables.get(old.lower(), old.lower())].name)[-1]

    def _column_name(self, table: str | None, old: str) -> str | None:
        table = self._tables.get(table or "", table or "")
        new = self._columns.get((table, old.lower()))
        return new and self._schema.columns[table][new]
