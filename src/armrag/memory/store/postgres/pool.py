"""Connect to a PostgreSQL memory, and bring its schema up to date."""

import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
from psycopg_pool import ConnectionPool, PoolTimeout

from armrag.core.errors import ArmragError, InputError
from armrag.core.passwords import split_password
from armrag.memory.store.postgres.migrations import MIGRATIONS
from armrag.memory.store.postgres.session import Connection

READ_COMMITTED = "BEGIN ISOLATION LEVEL READ COMMITTED"

_MOST_CONNECTIONS = 10
_WAIT_SECONDS = 30
"""For a free connection, or for a server that is starting again."""
_SECONDS_BETWEEN_TRIES = 0.1
_OLDEST_PGVECTOR = (0, 7)
_VECTOR = """
    SELECT t.oid, n.nspname, e.extversion FROM pg_extension e
    JOIN pg_namespace n ON n.oid = e.extnamespace
    JOIN pg_type t ON t.typnamespace = n.oid AND t.typname = 'vector' WHERE e.extname = 'vector'
"""
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'armrag'"

_pools: dict[str, ConnectionPool[Connection]] = {}
_users: Counter[str] = Counter()
_lock = threading.Lock()


class Pool:
    """One user's share of the pool that a process keeps for an address."""

    def __init__(self, url: str) -> None:
        self._url, self._has_share = url, False
        self.name, self._password = split_password(url)
        with self.explained():
            self._pool()

    @contextmanager
    def connection(self, begin: str = "") -> Iterator[Connection]:
        """One that has just been seen to work. With `begin`, it is in that transaction."""
        deadline = time.monotonic() + _WAIT_SECONDS
        with self.explained():
            while True:
                with (pool := self._pool()).connection() as connection:
                    if _starts(connection, begin, is_last_try=time.monotonic() > deadline):
                        try:
                            yield connection
                        except BaseException:
                            with suppress(psycopg.Error):
                                connection.rollback()
                            raise
                        connection.commit()
                        return
                pool.check()  # after a restart, the others are dead too
                time.sleep(_SECONDS_BETWEEN_TRIES)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn psycopg's errors into ours."""
        try:
            yield
        except psycopg.Error as error:
            cause = "no answer" if isinstance(error, PoolTimeout) else self._cause(error)
            remedy = {
                "53100": "Free some of the server's disk, then try again.",
                "42501": "Use the role that made the schema armrag, or grant its rights to yours.",
                "25006": "Give the primary server's address.",
                "54000": "Shorten what it names.",
            }.get(error.sqlstate or "", "Check that the server is up, then try again.")
            raise ArmragError(f"The memory {self.name} failed: {cause}. {remedy}") from None

    def release(self) -> None:
        """The last user closes the pool."""
        with _lock:
            if self._has_share:
                self._has_share = False
                _users[self._url] -= 1
                if not _users[self._url]:
                    _pools.pop(self._url).close()

    def _pool(self) -> ConnectionPool[Connection]:
        with _lock:
            if self._url not in _pools:
                _pools[self._url] = self._opened()
            _users[self._url] += not self._has_share
            self._has_share = True
            return _pools[self._url]

    def _opened(self) -> ConnectionPool[Connection]:
        options = {"password": self._password, "autocommit": True, "client_encoding": "utf8"}
        options |= {"prepare_threshold": None}  # a prepared statement outlives its transaction
        options |= {} if "connect_timeout" in self.name else {"connect_timeout": "10"}
        try:
            first = Connection.connect(self.name, **options)  # type: ignore[arg-type]
        except psycopg.Error as error:
            raise InputError(
                f"Cannot connect to {self.name}: {self._cause(error)}. Check the address, and "
                "give the password in it, in PGPASSWORD or in ~/.pgpass."
            ) from None
        with first:
            self._migrate(first)

        logging.getLogger("psycopg.pool").setLevel(logging.ERROR)  # it reports each retry
        return ConnectionPool(
            self.name,
            connection_class=Connection,
            kwargs=options,
            min_size=1,
            max_size=_MOST_CONNECTIONS,
            open=True,
            configure=_configure,
            timeout=_WAIT_SECONDS,
            reconnect_timeout=8,  # it waits twice as long after each try, so let it start afresh
            reconnect_failed=lambda failed: failed.check(),
        )

    def _migrate(self, connection: Connection) -> None:
        if self._version(connection) == len(MIGRATIONS):
            return
        if connection.info.parameter_status("server_encoding") != "UTF8":
            raise InputError(f"{self.name} is not in UTF-8. Create one with ENCODING 'UTF8'.")
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('armrag'))")
            self._install_pgvector(connection)
            if not (version := self._version(connection)):
                if not connection.execute("SELECT to_regnamespace('armrag')").fetchall()[0][0]:
                    connection.execute("CREATE SCHEMA armrag")
                connection.execute("CREATE TABLE armrag.armrag_format AS SELECT 0 AS version")
            _configure(connection)
            connection.execute(connection.settings)
            for step in MIGRATIONS[version:]:
                for statement in step:
                    connection.execute(statement.encode())
            connection.execute("UPDATE armrag_format SET version = %s", [len(MIGRATIONS)])

    def _version(self, connection: Connection) -> int:
        if not (tables := connection.execute(_TABLES).fetchall()):
            return 0
        if ("armrag_format",) not in tables:
            raise InputError(
                f"In {self.name}, the schema armrag holds another program's tables. Give another "
                "database."
            )
        ((version,),) = connection.execute("SELECT version FROM armrag.armrag_format").fetchall()
        if version > len(MIGRATIONS):
            raise InputError(
                f"{self.name} comes from a newer armrag (format {version}; this one reads up to "
                f"{len(MIGRATIONS)}). Upgrade armrag."
            )
        return int(version)

    def _install_pgvector(self, connection: Connection) -> None:
        try:
            connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        except psycopg.Error as error:
            raise InputError(
                f"{self.name} lacks pgvector ({self._cause(error)}). Install it on the server, and "
                "as a superuser run: CREATE EXTENSION vector"
            ) from None
        ((_, _, version),) = connection.execute(_VECTOR).fetchall()
        if release_of(version) < _OLDEST_PGVECTOR:
            raise InputError(f"{self.name} has pgvector {version}. Upgrade it to 0.7 or later.")

    def _cause(self, error: psycopg.Error) -> str:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return cause.replace(self._password, "[hidden]") if self._password else cause


def release_of(version: str) -> tuple[int, ...]:
    """An extension's version, without what a vendor appends, as in `0.8.0.google-3`."""
    numbers = re.search(r"\d+(\.\d+)*", version)
    return tuple(map(int, numbers[0].split("."))) if numbers else ()


def _configure(connection: Connection) -> None:
    ((vector_type, schema, _),) = connection.execute(_VECTOR).fetchall()
    connection.adapt(vector_type, schema)


def _starts(connection: Connection, begin: str, *, is_last_try: bool) -> bool:
    """Whether the connection is alive. One round trip shows that and begins the transaction."""
    try:
        connection.execute(begin and b"; ".join((begin.encode(), connection.settings)))
    except psycopg.Error:
        if is_last_try or not connection.broken:
            raise
        return False
    return True
