"""Run a query that cannot be trusted: read-only, within limits, and with no reference."""

import re
from pathlib import Path

from armrag.core.errors import InputError, require_extra
from armrag.tasks.sql import addresses
from armrag.tasks.sql.database import SqlData
from armrag.tasks.sql.running.duck.header import is_duckdb
from armrag.tasks.sql.running.sqlite import SqliteData


def open_database(place: str, seconds: float) -> SqlData:
    """The database in a file or at an address, on which a query may run for `seconds`."""
    if place.startswith(addresses.POSTGRES):
        require_extra("postgres", "Verifying on PostgreSQL", "psycopg")
        from armrag.tasks.sql.running.postgres import PostgresData

        return PostgresData(place, seconds)
    if place.startswith(addresses.MYSQL):
        require_extra("mysql", "Verifying on MySQL or MariaDB", "pymysql")
        from armrag.tasks.sql.running.mysql.data import MysqlData

        return MysqlData(place, seconds)
    if re.search(r"://|^[\w+]{2,}:.*@", place):  # it may hold a password, so it is not shown
        raise InputError(f"armrag knows no such kind of database address. Use {addresses.FORMS}.")
    if is_duckdb(path := Path(place).expanduser().resolve()):
        require_extra("duckdb", "Verifying on DuckDB", "duckdb")
        from armrag.tasks.sql.running.duck.data import DuckData

        return DuckData(path, seconds)
    return SqliteData(place, seconds)
