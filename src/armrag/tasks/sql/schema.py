"""A database's tables as they are now, and their description for a model."""

import re
from collections.abc import Sequence
from functools import cached_property

from armrag.tasks.sql.database import MAX_ROWS, Database, Row, Table

# Far cheaper than reading the tables, so that every request can ask.
_STAMPS = {
    "sqlite": "SELECT sql FROM sqlite_master",
    "postgres": """
        SELECT md5(string_agg(attrelid::regclass::text || '.' || attname || ':' || atttypid, ','
                              ORDER BY attrelid, attnum))
        FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped""",
}
_PART = re.compile(r'"(?:[^"]|"")*"|[^."]+')


class Schema:
    """The tables at one moment. It holds no value from any row."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = tables

    @cached_property
    def by_key(self) -> dict[str, Table]:
        """Each table, under the `key` of its name."""
        return {key(table.name): table for table in self.tables}

    @cached_property
    def columns(self) -> dict[str, dict[str, str]]:
        """Each column's name as a query must write it, under its table's key and its own."""
        return {
            name: {key(column): column for column, _ in table.columns}
            for name, table in self.by_key.items()
        }

    def describe(self, named_in: str | None = None) -> str:
        """The definition of each table, or of those that a text names."""
        return "\n".join(
            _definition(table)
            for table in self.tables
            if named_in is None or re.search(rf"(?i)\b{re.escape(key(table.name))}\b", named_in)
        )


def stamp(database: Database) -> list[Row]:
    """What differs whenever the schema does."""
    return database.rows(_STAMPS[database.dialect], MAX_ROWS)


def parts(name: str) -> list[str]:
    """A name that may be qualified and quoted, split at its dots."""
    return _PART.findall(name) or [name]


def key(name: str) -> str:
    """The last part of a name, unquoted and in lower case."""
    last = parts(name)[-1]
    return (last[1:-1].replace('""', '"') if last.startswith('"') else last).lower()


def _definition(table: Table) -> str:
    columns = [f"{name} {kind.lower()}".strip() for name, kind in table.columns]
    return f"CREATE TABLE {table.name} ({', '.join(columns + table.keys)});"
