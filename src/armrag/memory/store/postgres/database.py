"""Run transactions on a PostgreSQL memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from armrag.core.records import Finding, Kind, digest
from armrag.memory.store.database import Index, Keywords, Row, Session
from armrag.memory.store.postgres.index import HnswIndex
from armrag.memory.store.postgres.keywords import GinKeywords
from armrag.memory.store.postgres.pool import READ_COMMITTED, Pool, release_of
from armrag.memory.store.postgres.session import PostgresSession


class _Open(threading.local):
    session: PostgresSession | None = None
    locked: frozenset[str] = frozenset()


class PostgresDatabase:
    """The `Database` in a server's schema `armrag`."""

    def __init__(self, url: str) -> None:
        self._server, self._open = Pool(url), _Open()
        self.name = self._server.name
        self.keywords: Keywords = GinKeywords()

    def rows(self, query: str, *values: object) -> list[Row]:
        with self._transaction(READ_COMMITTED) as session:
            return session.rows(query, *values)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") as session:
            yield session

    @contextmanager
    def writing(self, collection: str, *, synced: bool = True) -> Iterator[Session]:
        lock = f"SELECT pg_advisory_xact_lock({int(digest('armrag', collection), 16) >> 1})"
        if self._open.session and collection not in self._open.locked:
            self._open.session.run(lock)
        begin = f"{READ_COMMITTED}; {lock}"
        begin += "" if synced else "; SET LOCAL synchronous_commit = off"
        with self._transaction(begin) as session:
            self._open.locked |= {collection}
            yield session

    def index(self, collection: str, kind: Kind) -> Index:
        return HnswIndex(self, self._server, collection, kind)

    def scrub(self) -> None:
        """Deleted rows go at the server's own vacuum. Its log and its backups are beyond us."""

    def examine(self) -> list[Finding]:
        ((server, vector, fsync),) = self.rows(
            "SELECT current_setting('server_version'), extversion, current_setting('fsync') "
            "FROM pg_extension WHERE extname = 'vector'"
        )
        is_old = release_of(vector) < (0, 8, 4)
        remedy = "Prefer 0.8.4 or later, which mends faults in vacuuming an index." * is_old
        found = [Finding("server", "ok", f"PostgreSQL {server}, with pgvector {vector}.", remedy)]
        if fsync != "on":
            state = "fsync is off, so a power cut can lose the memory."
            found.append(Finding("server", "warning", state, "Turn it on in postgresql.conf."))
        return found

    def close(self) -> None:
        self._server.release()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[PostgresSession]:
        if self._open.session:
            yield self._open.session
            return
        with self._server.connection(begin) as connection:
            try:
                self._open.session = PostgresSession(connection)
                yield self._open.session
            finally:
                self._open.session, self._open.locked = None, frozenset()
