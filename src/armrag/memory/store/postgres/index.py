"""pgvector's HNSW index of one kind of entry in one collection. The server keeps it up to date."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psycopg
from psycopg import sql

from armrag.core.records import Finding, Kind, Vectors, digest
from armrag.memory.store.database import (
    INDEXED_FROM,
    Database,
    Positions,
    Scored,
    Session,
    count_change,
    holds_more,
)
from armrag.memory.store.postgres.pool import READ_COMMITTED, Pool
from armrag.memory.store.postgres.session import Connection, PostgresSession
from armrag.memory.store.upkeep import Upkeep

_log = logging.getLogger(__name__)

_EVERY_POSITION = 2**62
_WIDEST, _BROADEST = 4000, 1000
"""pgvector's limits, for a vector and for a search."""
_BREADTH = 200
_SECONDS_TO_START = 3
_IS_BUILDING = """
    SELECT 1 FROM pg_stat_progress_create_index
    WHERE datname = current_database() AND coalesce(relid = 'entries'::regclass, true)
"""
"""Another role's build does not show its table."""


class HnswIndex:
    """The `Index` of a PostgreSQL database. It holds half-precision copies of the vectors."""

    def __init__(self, database: Database, server: Pool, collection: str, kind: Kind) -> None:
        self._database, self._server = database, server
        self._key: tuple[str, Kind] = (collection, kind)
        self._name = f"vectors_{digest(collection, kind)}"
        self._upkeep = Upkeep(self.mend)
        self._building: Connection | None = None
        self._size = (0, 0)

    def is_sound(self) -> bool:
        return True

    def refresh(self, db: Session) -> int:
        return _EVERY_POSITION if self._is_valid(db) else 0

    def size(self, db: Session) -> int:
        ((last,),) = db.rows("SELECT coalesce(max(position), 0) FROM entries")
        if last > 1.1 * self._size[0]:
            query = "SELECT count(*) FROM entries WHERE collection = ? AND kind = ?"
            self._size = (last, db.rows(query, *self._key)[0][0])
        return self._size[1]

    def nearest(
        self, db: Session, vector: Vectors, depth: int, among: "Positions | None"
    ) -> Scored:
        chosen = "FROM entries WHERE collection = ? AND kind = ?"
        if among is None:
            db.run(f"SET LOCAL hnsw.ef_search = {min(_BROADEST, max(_BREADTH, 2 * depth))}")
            db.run("SET LOCAL enable_sort = off")  # or stale statistics may pass the index over
            half = f"halfvec({len(vector)})"
            query = f"SELECT position, vector::{half} <#> ?::{half} {chosen} ORDER BY 2 LIMIT ?"
            rows = db.rows(query, vector, *self._key, depth)
            db.run("SET LOCAL enable_sort = on")
        else:
            query = f"SELECT position, vector <#> ? {chosen} AND position IN ? ORDER BY 2 LIMIT ?"
            rows = db.rows(query, vector, *self._key, among.tolist(), depth)
        positions, negated = np.array(rows, np.float64).reshape(-1, 2).T
        return positions.astype(np.int64), -negated.astype(np.float32)

    def follow(self) -> None:
        if not self._upkeep.is_running and self._is_due():
            self._upkeep.ask()

    def erase(self) -> None:
        """The server does that when it vacuums."""

    def drop(self, db: Session) -> None:
        db.run(f"DROP INDEX IF EXISTS {self._name}")

    def examine(self) -> Finding | None:
        subject = f"index of {self._key[1]}s"
        if self._is_valid(self._database):
            return Finding(subject, "ok", f"The server keeps it, as {self._name}.")
        if not holds_more(self._database, *self._key, 0, INDEXED_FROM):
            return None
        if self._width() > _WIDEST:
            state = f"pgvector cannot index vectors of over {_WIDEST:,} numbers, so search is slow."
            return Finding(
                subject, "warning", state, "Run armrag reencode with a narrower encoder."
            )
        state = "It is not built yet, which slows search. Another process may be building it."
        return Finding(subject, "warning", state, "Run: armrag doctor --mend")

    def mend(self) -> None:
        if not self._is_due():
            return
        width = self._width()
        with self._turn() as is_ours:
            if not is_ours:
                return
            self._build(width)
        with self._database.writing(self._key[0]) as db:
            count_change(db, self._key[0], rewrite=False)

    def close(self, *, finish: bool) -> None:
        if not finish and (building := self._building):
            self._upkeep.is_stopping = True
            with suppress(psycopg.Error):
                building.cancel_safe()
        self._upkeep.close(finish=finish)

    @contextmanager
    def _turn(self) -> Iterator[bool]:
        """Whether it falls to us to build the index now. Two builds at once would deadlock.

        A build cannot run in a transaction, and a pooler keeps no lock outside one. So another
        connection holds the lock, but only until the server lists the build: a pooler may have
        just that one to give.
        """
        with self._server.connection(READ_COMMITTED) as guard:
            db = PostgresSession(guard)
            ((is_locked,),) = db.rows(
                "SELECT pg_try_advisory_xact_lock(hashtext('armrag indexes'))"
            )
            is_ours = is_locked and not db.rows(_IS_BUILDING) and not self._is_valid(db)
            # This ends the last query's snapshot, which the build would wait for.
            guard.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            (timer := threading.Timer(_SECONDS_TO_START, _unlock, [guard])).start()
            try:
                yield is_ours
            finally:
                timer.cancel()
                timer.join()

    def _build(self, width: int) -> None:
        _log.info("Building the search index of collection %r.", self._key[0])
        with self._server.connection() as connection:
            # Outside a transaction there is no search path, so each name has its schema.
            name, schema = sql.Identifier(self._name), connection.vector_schema
            drop = sql.SQL("DROP INDEX CONCURRENTLY IF EXISTS armrag.{}").format(name)
            create = sql.SQL(
                "CREATE INDEX CONCURRENTLY {} ON armrag.entries USING hnsw "
                "((vector::{}.halfvec({})) {}.halfvec_ip_ops) WHERE collection = {} AND kind = {}"
            ).format(name, schema, width, schema, *self._key)
            self._building = connection
            try:
                connection.execute(drop)  # a build that broke off leaves an invalid one
                connection.execute(create)
            except psycopg.errors.QueryCanceled:
                if not self._upkeep.is_stopping:
                    raise
            finally:
                self._building = None

    def _is_due(self) -> bool:
        if self._is_valid(self._database):
            return False
        return holds_more(self._database, *self._key, 0, INDEXED_FROM) and self._width() <= _WIDEST

    def _is_valid(self, db: Session | Database) -> bool:
        query = "SELECT 1 FROM pg_index WHERE indexrelid = to_regclass(?) AND indisvalid"
        return bool(db.rows(query, self._name))

    def _width(self) -> int:
        query = "SELECT length(passage_probe) / 4 FROM collections WHERE name = ?"
        return int(self._database.rows(query, self._key[0])[0][0])


def _unlock(guard: Connection) -> None:
    with suppress(psycopg.Error):
        guard.commit()
