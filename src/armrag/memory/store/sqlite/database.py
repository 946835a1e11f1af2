"""Open a memory's SQLite file, bring its schema up to date, and run transactions on it."""

import json
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from armrag.core.errors import ArmragError, InputError
from armrag.core.records import Finding, Kind
from armrag.memory.store.database import Index, Keywords, Row, Session
from armrag.memory.store.rows import to_blob
from armrag.memory.store.sqlite.graph_file import GraphFiles
from armrag.memory.store.sqlite.index import GraphIndex
from armrag.memory.store.sqlite.keywords import Fts5Keywords
from armrag.memory.store.sqlite.migrations import APPLICATION_ID, MIGRATIONS
from armrag.memory.store.tags import tags_of

_WAIT_SECONDS = 60
_PAGE_BYTES = 8192
"""A page of the usual 4,096 holds only one entry with its vector, and is half empty."""
_MOST_LOG_BYTES = 64 << 20
_RESTORE = "Restore it from a backup or an export."


class _SqliteSession:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def rows(self, query: str, *values: object) -> list[Row]:
        return self._execute(query, values).fetchall()

    def run(self, statement: str, *values: object) -> int:
        return self._execute(statement, values).rowcount

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        if "vector" in statement:
            rows = ([to_blob(v) if type(v) is np.ndarray else v for v in row] for row in rows)
        self._db.executemany(statement, rows)

    def _execute(self, statement: str, values: Sequence[object]) -> sqlite3.Cursor:
        statement = statement.replace("IN ?", "IN (SELECT value FROM json_each(?))")
        return self._db.execute(
            statement, [json.dumps(v) if type(v) is list else v for v in values]
        )


class SqliteDatabase:
    """One connection, which threads take in turn. The file is created at the first write."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self.keywords: Keywords = Fts5Keywords()
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._on_disk = False
        with self.reading():
            pass

    def rows(self, query: str, *values: object) -> list[Row]:
        with self._turn(create=False) as db:
            return _SqliteSession(db).rows(query, *values)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._turn(create=False) as db, _transaction(db, "BEGIN"):
            yield _SqliteSession(db)

    @contextmanager
    def writing(self, collection: str, *, synced: bool = True) -> Iterator[Session]:
        """It locks the whole file at once: in WAL, a reader cannot wait to become a writer."""
        with self._turn(create=True) as db:
            if not db.in_transaction:
                db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            with _transaction(db, "BEGIN IMMEDIATE"):
                yield _SqliteSession(db)

    def index(self, collection: str, kind: Kind) -> Index:
        files = GraphFiles(self.path, collection, kind)
        return GraphIndex(self, files, lambda: SqliteDatabase(self.path))

    def copy(self, target: Path) -> None:
        """Write the file as it stands at one moment. Writers go on meanwhile."""
        with self._turn(create=False) as db:
            db.execute("VACUUM INTO ?", [str(target)])

    def examine(self) -> list[Finding]:
        faults = [fault for (fault,) in self.rows("PRAGMA integrity_check(3)") if fault != "ok"]
        size, free = self.path.stat().st_size, shutil.disk_usage(self.path).free
        found = [
            Finding("file", "fault", f"It is damaged: {' '.join(faults[0].split())}.", _RESTORE)
            if faults
            else Finding("file", "ok", f"Its {size / 1e6:,.1f} MB pass SQLite's integrity check.")
        ]
        if sqlite3.sqlite_version_info < (3, 51, 3):
            state = f"Python has SQLite {sqlite3.sqlite_version}."
            remedy = "With several writers, prefer 3.51.3 or later, which mends a rare race."
            found.append(Finding("library", "ok", state, remedy))
        if free < 2 * size:
            state = f"Only {free / 1e6:,.0f} MB are free, and forget needs twice the file's size."
            found.append(Finding("disk", "warning", state, "Free some space."))
        return found

    def scrub(self) -> None:
        """Rewrite the file and empty its log, so that deleted bytes are in neither."""
        try:
            with self._turn(create=True) as db:
                db.execute("PRAGMA synchronous = FULL")
                db.execute("VACUUM")
        except ArmragError:  # with no room to rewrite it, the log can still blank the deleted rows
            self._emptied_log()
            raise
        deadline = time.monotonic() + _WAIT_SECONDS
        while not self._emptied_log():
            if time.monotonic() > deadline:
                raise ArmragError(
                    f"A program that is reading {self.path} keeps the bytes there. Close it."
                )
            time.sleep(0.05)

    def close(self) -> None:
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
                    self._vet()
                    self._db, self._on_disk = self._open(str(self.path)), True
                # Until there is a file, reads see an empty memory.
                self._db = self._db or self._open(":memory:")
                yield self._db
            except sqlite3.Error as error:
                raise self._explain(error) from error

    def _vet(self) -> None:
        """Refuse the two kinds of stranger's file that merely opening would change."""
        if self.path.is_file() and self.path.stat().st_size == 1:  # SQLite takes it for empty
            raise InputError(f"{self.path} is not an armrag memory. Give --memory another path.")
        if self.path.exists() and Path(f"{self.path}-wal").exists():  # closing would merge that
            address = f"{self.path.as_uri()}?mode=ro"
            with (
                suppress(sqlite3.OperationalError),
                closing(sqlite3.connect(address, _WAIT_SECONDS, uri=True)) as db,
            ):
                db.execute("BEGIN")
                self._version(db)

    def _open(self, place: str) -> sqlite3.Connection:
        db = sqlite3.connect(place, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            with _transaction(db, "BEGIN"):
                version = self._version(db)
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the disk's cache
            db.execute(f"PRAGMA journal_size_limit = {_MOST_LOG_BYTES}")
            db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            _use_wal(db)
            if version < len(MIGRATIONS):
                db.create_function("tags_of", 5, lambda *row: json.dumps([*tags_of(*row)]))
                with _transaction(db, "BEGIN IMMEDIATE"):
                    for step in MIGRATIONS[self._version(db) :]:
                        for statement in step:
                            db.execute(statement)
                    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        except BaseException:
            db.close()
            raise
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
            "SQLITE_CORRUPT": _RESTORE,
            "SQLITE_CORRUPT_VTAB": _RESTORE,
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
