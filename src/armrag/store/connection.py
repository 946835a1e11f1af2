"""Open a memory's SQLite file, bring its schema up to date, and run transactions on it."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from armrag.errors import ArmragError, InputError
from armrag.store.migrations import APPLICATION_ID, MIGRATIONS

_WAIT_SECONDS = 60


class Connection:
    """One connection, which threads take in turn. The file is created at the first write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._on_disk = False
        with self.reading():
            pass

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A consistent view."""
        with self._turn(create=False) as db, _transaction(db, "BEGIN"):
            yield db

    @contextmanager
    def writing(self, *, synced: bool = True) -> Iterator[sqlite3.Connection]:
        """All or nothing. It locks at once: in WAL, a reader cannot wait to become a writer.

        A write that is not `synced` survives the process's death, but perhaps not a power cut.
        """
        with self._turn(create=True) as db:
            if not db.in_transaction:
                db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            with _transaction(db, "BEGIN IMMEDIATE"):
                yield db

    def scrub(self) -> None:
        """Rewrite the file and empty its log, so that deleted bytes are in neither."""
        with self._turn(create=True) as db:
            db.execute("PRAGMA synchronous = FULL")
            db.execute("VACUUM")
        deadline = time.monotonic() + _WAIT_SECONDS
        while not self._emptied_log():
            if time.monotonic() > deadline:
                raise ArmragError(
                    f"The entries are deleted, but a program that is reading {self.path} keeps "
                    "their bytes in its files. They go when that program closes it."
                )
            time.sleep(0.05)

    def close(self) -> None:
        """Close the file. It opens again if it is used again."""
        with self._lock:
            if self._db:
                self._db.close()
            self._db, self._on_disk = None, False

    def _emptied_log(self) -> bool:
        """One short try, so that other threads are not kept waiting on another's reader."""
        with self._turn(create=True) as db:
            db.execute("PRAGMA busy_timeout = 50")
            try:
                return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                db.execute(f"PRAGMA busy_timeout = {1000 * _WAIT_SECONDS}")

    @contextmanager
    def _turn(self, *, create: bool) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if not self._on_disk and (create or self.path.exists()):
                    self.close()
                    self.path.parent.mkdir(parents=True, exist_ok=True)
                    self._db, self._on_disk = self._open(str(self.path)), True
                # Until there is a file, reads see an empty memory.
                self._db = self._db or self._open(":memory:")
                yield self._db
            except sqlite3.Error as error:
                raise self._explain(error) from error

    def _open(self, place: str) -> sqlite3.Connection:
        db = sqlite3.connect(place, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            with _transaction(db, "BEGIN"):
                version = self._version(db)
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA foreign_keys = ON")
            if version < len(MIGRATIONS):
                _use_wal(db)
                with _transaction(db, "BEGIN IMMEDIATE"):
                    for step in MIGRATIONS[self._version(db) :]:
                        for statement in step:
                            db.execute(statement)
                    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        except BaseException:
            db.close()
            raise
        db.row_factory = sqlite3.Row
        return db

    def _version(self, db: sqlite3.Connection) -> int:
        (owner,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        (tables,) = db.execute("SELECT count(*) FROM sqlite_master").fetchone()
        if owner != APPLICATION_ID and (owner or version or tables):
            raise InputError(
                f"{self.path} is another program's database, not an armrag memory. "
                "Give --memory another path."
            )
        if version > len(MIGRATIONS):
            raise InputError(
                f"{self.path} comes from a newer armrag (format {version}; this one reads up to "
                f"{len(MIGRATIONS)}). Upgrade armrag."
            )
        return int(version)

    def _explain(self, error: sqlite3.Error) -> ArmragError:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_NOTADB":
            return InputError(f"{self.path} is not an armrag memory. Give --memory another path.")
        if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY")):
            return InputError(
                f"Cannot use {self.path} ({error}). Give --memory a file in a writable folder."
            )
        remedy = {
            "SQLITE_BUSY": "Another program has held it for a minute; try again when that ends.",
            "SQLITE_CORRUPT": "Restore it from a backup or an export.",
        }.get(code, "Check the disk's free space, then try again.")
        return ArmragError(f"The memory {self.path} failed: {error}. {remedy}")


@contextmanager
def _transaction(db: sqlite3.Connection, begin: str) -> Iterator[None]:
    if db.in_transaction:  # it becomes part of that one
        yield
        return
    try:
        db.execute(begin)
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def _use_wal(db: sqlite3.Connection) -> None:
    """Changing the journal mode ignores the busy time-out, so wait by hand."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
