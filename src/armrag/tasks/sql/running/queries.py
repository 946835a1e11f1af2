"""What running a query tells, with no reference. A query that runs may still be wrong."""

from collections.abc import Hashable

from armrag.core.records import Verdict
from armrag.tasks.sql.database import MAX_ROWS, BadQueryError, QueryError, Reader, Row, SqlData
from armrag.tasks.sql.names import Names
from armrag.tasks.sql.rows import comparable, outline
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.text import opens_as_query, parse_query, split_first

_ROWS_TO_ADMIT = 1000


def fetch(read: Reader, sql: str, most: int, dialect: str = "") -> list[Row]:
    """Up to `most` rows, if the text is one query that only reads."""
    query, rest = split_first(sql, dialect)
    if rest:
        raise BadQueryError("there is more than one statement")
    if not opens_as_query(query):
        raise BadQueryError("only a query that reads, such as a SELECT, is allowed")
    rows = read(query, most)
    if rows and not rows[0]:
        raise BadQueryError("it selects no column")
    return rows


def try_query(database: SqlData, query: str) -> Verdict:
    """Whether it is one read-only query that runs."""
    try:
        fetch(database.rows, query, _ROWS_TO_ADMIT, database.dialect)
    except QueryError as error:
        return error.verdict(query)
    return Verdict(True, query)


def result_outline(database: SqlData, query: str) -> Hashable | None:
    """Equal for queries with the same result. None if there is no result."""
    try:
        return outline(comparable(fetch(database.rows, query, MAX_ROWS, database.dialect))) or None
    except QueryError:
        return None


def fault(database: SqlData, schema: Schema, query: str) -> str:
    """Why a query cannot be run. One that is only slow has no fault."""
    verdict = try_query(database, query)
    if verdict.correct is False:
        return verdict.reason
    tree = parse_query(query, "sqlite") if database.dialect == "sqlite" and '"' in query else None
    lost = tree and Names(tree, schema.columns).lost_column()
    return f"the query fails: no such column: {lost}" if lost else ""
