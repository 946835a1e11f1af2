"""A PostgreSQL database, queried inside read-only transactions that are never committed."""

import re
from contextlib import closing

import psycopg

from armrag.errors import InputError
from armrag.passwords import split_password
from armrag.verifiers.sql.database import BadQueryError, NoResultError, Row, Table, bounded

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
              ORDER BY attnum),
        array(SELECT pg_get_constraintdef(oid) FROM pg_constraint
              WHERE conrelid = c.oid AND contype = 'f' ORDER BY conname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
        AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
        AND has_table_privilege(c.oid, 'SELECT')
    ORDER BY 1
"""


class PostgresDatabase:
    """Each query gets a fresh connection, so nothing that it sets can last."""

    product = "PostgreSQL"
    dialect = "postgres"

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

    def rows(self, query: str, most: int) -> list[Row]:
        """Up to `most` rows of one read-only query."""
        if _SERVER_FUNCTIONS.search(query):
            raise BadQueryError("it calls a function that acts on the server")
        try:
            with closing(self._connect()) as connection:
                # A cursor accepts only a SELECT, and a prepared statement only one command.
                declare = f"DECLARE result NO SCROLL CURSOR FOR {query}"
                connection.execute(declare.encode(errors="replace"), prepare=True)
                return bounded(connection.cursor().stream(b"FETCH %d result" % most), most)
        except psycopg.Error as error:
            message = str(error).strip().partition("\n")[0]
            if isinstance(error, psycopg.errors.QueryCanceled):
                message = f"the query ran for over {self._seconds:g} s"
            outage = not error.sqlstate or error.sqlstate.startswith(_OUTAGES)
            raise (NoResultError if outage else BadQueryError)(message) from None

    def tables(self) -> list[Table]:
        """Every table and view that this role may read."""
        with closing(self._connect()) as connection:
            return [
                Table(name, [tuple(column) for column in columns], keys)
                for name, columns, keys in connection.execute(_COLUMNS)
            ]

    def _connect(self) -> psycopg.Connection[Row]:
        connection = psycopg.connect(self.name, password=self._password, connect_timeout=10)
        connection.read_only = True
        limit = str(int(self._seconds * 1000))
        connection.execute("SELECT set_config('statement_timeout', %s, true)", [limit])
        return connection
