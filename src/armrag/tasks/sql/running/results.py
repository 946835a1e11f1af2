"""A query's result, for a person to see."""

import math
from contextlib import suppress
from datetime import date, time
from decimal import Decimal

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify

from armrag.core.errors import InputError
from armrag.core.records import Rows, storable
from armrag.tasks.sql.database import QueryError, SqlData
from armrag.tasks.sql.running.queries import fetch
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.text import parse_query

_MOST_SHOWN = 1000


def result_of(database: SqlData, schema: Schema, query: str) -> Rows:
    """Its first rows, as JSON values."""
    try:
        rows = fetch(database.rows, query, _MOST_SHOWN + 1, database.dialect)
    except QueryError as error:
        raise InputError(f"The query gave no rows: {error}.") from error
    names = _columns(query, database.dialect, schema)
    if rows and len(names) != len(rows[0]):
        names = [f"column {number}" for number in range(1, len(rows[0]) + 1)]
    shown = tuple(tuple(map(_plain, row)) for row in rows[:_MOST_SHOWN])
    return Rows(tuple(names), shown, has_more=len(rows) > _MOST_SHOWN)


def _columns(query: str, dialect: str, schema: Schema) -> list[str]:
    """Each one's name or alias, or else how it is worked out."""
    if not (tree := parse_query(query, dialect)):
        return []
    if tree.is_star:
        known = {table: dict.fromkeys(own, "text") for table, own in schema.columns.items()}
        with suppress(SqlglotError):
            tree = qualify(tree, dialect, schema=dict(known), validate_qualify_columns=False)
    return [
        e.alias_or_name if isinstance(e, exp.Alias | exp.Column) else e.sql(dialect)
        for e in tree.selects
    ]


def _plain(value: object) -> object:
    if isinstance(value, Decimal) and value.is_finite() and Decimal(repr(float(value))) == value:
        return float(value)
    if (
        value is None
        or isinstance(value, int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    if isinstance(value, bytes | memoryview):
        return f"\\x{value.hex()}"
    return value.isoformat() if isinstance(value, date | time) else storable(str(value))
