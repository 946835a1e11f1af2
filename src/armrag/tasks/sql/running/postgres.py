"""A PostgreSQL database, queried inside read-only transactions that are never committed."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from typing import cast

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Loader

from armrag.core.errors import InputError
from armrag.core.passwords import split_password
from armrag.tasks.sql.database import (
    MAX_ROWS,
    BadQueryError,
    Contents,
    NoResultError,
    Reader,
    Row,
    Single,
    Snapshot,
    SqlData,
    Table,
    bounded,
)
from armrag.tasks.sql.running.shadowing import sampled, shadowed

# These functions act on the server, or run SQL from a string, even when a transaction is
# read-only. U&"…" could spell any of them in escapes.
_SERVER_FUNCTIONS = re.compile(
    r"\b(?:pg_(?!typeof|sleep|catalog)\w+|lo_\w+|dblink\w*|set_config|\w+_to_xml\w*|ts_stat"
    r"""|ts_rewrite)"?\s*(?:\(|/\*|--)|\bU&\"""",
    re.IGNORECASE,
)
_OUTAGES = ("08", "40", "53", "55", "57", "58")
_COLUMNS = """
    SELECT c.oid::regclass::text,
        array(SELECT ARRAY[quote_ident(attname), format_type(atttypid, atttypmod)]
              FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
                  AND has_column_privilege(c.oid, attnum, 'SELECT')
              ORDER BY attnum),
        array(SELECT pg_get_constraintdef(oid) FROM pg_constraint
              WHERE conrelid = c.oid AND contype = 'f' ORDER BY conname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
    ORDER BY 1
"""
_VIEWS = """
    SELECT c.oid::regclass::text, pg_get_viewdef(c.oid)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('v', 'm') AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
"""
_OWN_FUNCTIONS = """
    SELECT lower(proname) FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        JOIN pg_namespace n ON n.oid = pronamespace
    WHERE provolatile <> 'i' AND lanname NOT IN ('c', 'internal')
        AND n.nspname NOT IN ('pg_catalog', 'information_schema')
"""
_NUMBER = re.compile(r"(?:smallint|integer|bigint|real|double precision|numeric(?:\(.*\))?)")


class _SingleLoader(Loader):
    def load(self, data: Buffer) -> Single:
        return Single(bytes(data))


@contextmanager
def _reported(seconds: float) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        message = str(error).strip().partition("\n")[0]
        if isinstance(error, psycopg.errors.QueryCanceled):
            message = f"the query ran for over {seconds:g} s"
        outage = not error.sqlstate or error.sqlstate.startswith(_OUTAGES)
        raise (NoResultError if outage else BadQueryError)(message) from None


class _PostgresSnapshot:
    def __init__(self, connection: psycopg.Connection[Row], seconds: float) -> None:
        self._connection = connection
        self._seconds = seconds
        connection.execute("SAVEPOINT clean")

    def rows(self, query: str, most: int) -> list[Row]:
        if _SERVER_FUNCTIONS.search(query):
            raise BadQueryError("it calls a function that acts on the server")
        return self._fetch(query, most, self._seconds)

    def sample(self, table: Table, condition: str, most: int) -> list[Row]:
        # As text, a value of any type can be written back exactly.
        texts = ", ".join(f"{name}::text" for name, _ in table.columns)
        rows = self.rows(f"SELECT {texts} FROM {table.name} WHERE {condition}", most)
        numeric = [bool(_NUMBER.fullmatch(kind)) for _, kind in table.columns]
        return [tuple(map(sampled, row, numeric)) for row in rows]

    @contextmanager
    def copy(self, contents: Contents, seconds: float) -> Iterator[Reader]:
        copies = {table.name: _values(table, rows) for table, rows in contents}

        def read(query: str, most: int) -> list[Row]:
            sql = shadowed(query, "postgres", copies, self.views, self._own_functions)
            return self._fetch(sql, most, seconds)

        yield read

    @cached_property
    def views(self) -> dict[str, str]:
        return dict(self._fetch(_VIEWS, MAX_ROWS, self._seconds))

    @cached_property
    def _own_functions(self) -> set[str]:
        return {name for (name,) in self._fetch(_OWN_FUNCTIONS, MAX_ROWS, self._seconds)}

    def _fetch(self, query: str, most: int, seconds: float) -> list[Row]:
        declare = f"DECLARE result NO SCROLL CURSOR FOR {query}".encode(errors="replace")
        try:
            with _reported(seconds):
                _limit_time(self._connection, seconds)
                # A cursor accepts only a SELECT, and the binary protocol only one command.
                self._connection.execute(declare, binary=True)
                rows = self._connection.cursor().stream(b"FETCH %d result" % most)
                with closing(cast("Generator[Row]", rows)):
                    return bounded(rows, most + 1)  # read to the end, or psycopg sends a cancel
        finally:
            with suppress(psycopg.Error):
                self._connection.execute("ROLLBACK TO clean")


def _values(table: Table, rows: list[Row]) -> str:
    casts = (f"column{at}::{kind} AS {name}" for at, (name, kind) in enumerate(table.columns, 1))
    listed = rows or [(None,) * len(table.columns)]
    values = ", ".join(f"({', '.join(map(_literal, row))})" for row in listed)
    return f"SELECT {', '.join(casts)} FROM (VALUES {values}) AS listed LIMIT {len(rows)}"


def _literal(value: object) -> str:
    if value is None:
        return "NULL"
    return "E'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"


def _limit_time(connection: psycopg.Connection[Row], seconds: float) -> None:
    limit = str(max(1, int(seconds * 1000)))
    connection.execute("SELECT set_config('statement_timeout', %s, true)", [limit])


class PostgresData(SqlData):
    """Each query is rolled back, so nothing that it sets can last."""

    product = "PostgreSQL"
    dialect = "postgres"
    stamp_query = """
        SELECT md5(string_agg(attrelid::regclass::text || '.' || attname || ':' || atttypid, ','
                              ORDER BY attrelid, attnum))
        FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped"""

    def __init__(self, url: str, seconds: float) -> None:
        self.name, self._password = split_password(url)
        self._seconds = seconds
        try:
            self._connect().close()
        except psycopg.Error as error:
            raise InputError(
                f"Cannot connect to {self.name}: {str(error).strip().splitlines()[0]}. Check the "
                "address. A memory never keeps the password, so give it in the address, in "
                "PGPASSWORD or in ~/.pgpass."
            ) from None

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """One transaction, in which the rows and `now()` stay the same."""
        with _reported(self._seconds), closing(self._connect()) as connection:
            yield _PostgresSnapshot(connection, self._seconds)

    def tables(self) -> list[Table]:
        """Every table and view that this role may read, with the columns that it may read."""
        with _reported(self._seconds), closing(self._connect()) as connection:
            return [
                Table(name, [tuple(column) for column in columns], keys)
                for name, columns, keys in connection.execute(_COLUMNS)
            ]

    def _connect(self) -> psycopg.Connection[Row]:
        connection = psycopg.connect(self.name, password=self._password, connect_timeout=10)
        connection.read_only = True
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        connection.prepare_threshold = None  # a pooler may not keep prepared statements
        connection.adapters.register_loader("float4", _SingleLoader)
        _limit_time(connection, self._seconds)
        return connection
