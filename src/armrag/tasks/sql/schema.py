"""A database's tables as they are now, and their description for a model."""

import re
from collections.abc import Sequence
from functools import cached_property

from armrag.tasks.binding.words import stems
from armrag.tasks.sql.database import Table
from armrag.tasks.sql.tables import bare


class Schema:
    """The tables at one moment. It holds no value from any row."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = tables

    @cached_property
    def by_key(self) -> dict[str, Table]:
        """Each table, under its `bare` name."""
        return {bare(table.name): table for table in self.tables}

    @cached_property
    def columns(self) -> dict[str, dict[str, str]]:
        """Each column's name as a query must write it, under its table's bare name and its own."""
        return {
            name: {bare(column): column for column, _ in table.columns}
            for name, table in self.by_key.items()
        }

    @cached_property
    def words(self) -> frozenset[str]:
        """The stems in the names of its tables and columns."""
        names = (name for table, own in self.columns.items() for name in (table, *own))
        return frozenset(word for name in names for word in stems(name))

    def describe(self, named_in: str | None = None) -> str:
        """The definition of each table, or of those that a text names."""
        return "\n".join(
            definition(table)
            for table in self.tables
            if named_in is None or re.search(rf"(?i)\b{re.escape(bare(table.name))}\b", named_in)
        )


def _lowered(kind: str) -> str:
    """An enum's values keep their case."""
    return re.sub(r"""('[^']*'|"[^"]*")|[^'"]+""", lambda part: part[1] or part[0].lower(), kind)


def definition(table: Table) -> str:
    """As a model is shown it."""
    columns = [f"{name} {_lowered(kind)}".strip() for name, kind in table.columns]
    return f"CREATE TABLE {table.name} ({', '.join(columns + table.keys)});"
