"""Describe a database to a model."""

from armrag.records import storable
from armrag.verifiers.sql.database import BadQueryError, Database, NoResultError, Table

_LONGEST_EXAMPLE = 40


def describe(database: Database) -> str:
    """Each table's definition and one of its rows, which shows how values are spelled."""
    return "\n".join(_describe(database, table) for table in database.tables())


def _describe(database: Database, table: Table) -> str:
    parts = [f"{name} {kind.lower()}".strip() for name, kind in table.columns] + table.keys
    text = f"CREATE TABLE {table.name} ({', '.join(parts)});"
    try:
        rows = database.rows(f"SELECT * FROM {table.name} LIMIT 1", 1)
    except (BadQueryError, NoResultError):
        return text
    return "\n".join([text, *(f"-- e.g. ({', '.join(map(_literal, row))})" for row in rows)])


def _literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, int | float):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    if isinstance(value, bytes):
        return "BLOB"
    text = " ".join(storable(str(value)).split())
    text = text if len(text) <= _LONGEST_EXAMPLE else f"{text[:_LONGEST_EXAMPLE]}..."
    return "'" + text.replace("'", "''") + "'"
