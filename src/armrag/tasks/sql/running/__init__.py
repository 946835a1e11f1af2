"""Run a query that cannot be trusted: read-only, within limits, and with no reference."""

from armrag.core.errors import require_extra
from armrag.tasks.sql.database import SqlData
from armrag.tasks.sql.running.sqlite import SqliteData


def open_database(place: str, seconds: float) -> SqlData:
    """The database in a file or at an address, on which a query may run for `seconds`."""
    if not place.startswith(("postgresql://", "postgres://")):
        return SqliteData(place, seconds)
    require_extra("postgres", "Verifying on PostgreSQL", "psycopg")
    from armrag.tasks.sql.running.postgres import PostgresData

    return PostgresData(place, seconds)
