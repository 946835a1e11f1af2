"""Copy a memory as it stands at one moment, while others go on using it."""

import logging
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path

from armrag.core.errors import InputError
from armrag.core.records import Progress
from armrag.memory.store import Store, open_database
from armrag.memory.store.database import BESIDE_ENTRIES, Database
from armrag.memory.store.rows import ENTRY, from_blobs, from_row, marks
from armrag.memory.store.sqlite.database import SqliteDatabase

_log = logging.getLogger(__name__)

_PAGE = 5000

Place = str | PathLike[str]


def transfer(
    source: Place, target: Place, collection: str | None, on_progress: Callable[[Progress], None]
) -> dict[str, int]:
    """Copy one collection or all, or else nothing. Returns each one's number of entries."""
    with closing(open_database(source)) as old:
        _collections(old, collection)  # before the target is made
        with closing(open_database(target)) as new:
            copied = _copy_all(old, new, collection, on_progress)
            try:
                for name in copied:
                    Store(new, name).checks.mend()
            except BaseException:
                _log.warning("The copy is complete. For its index, run armrag doctor --mend on it.")
                raise
    return copied


def back_up(source: Place, file: Place, on_progress: Callable[[Progress], None]) -> Path:
    """Write a SQLite file that is a memory in itself. It appears whole or not at all."""
    if "://" in os.fspath(file):
        raise InputError("A backup is a file. To copy a memory into PostgreSQL, use transfer.")
    target = Path(file).expanduser().resolve()
    if target.exists() or Path(f"{target}-wal").exists():
        raise InputError(f"{target} exists already, or its -wal file does. Choose a new name.")
    if not target.parent.is_dir():
        raise InputError(f"There is no folder {target.parent}. Make it first.")
    with closing(open_database(source)) as old, _draft(target) as draft:
        names = _collections(old, None)
        if isinstance(old, SqliteDatabase):
            old.copy(draft)
            with closing(SqliteDatabase(draft)) as new, new.writing(names[0]) as db:
                db.run("DELETE FROM indexes")  # their files stay behind
        else:
            with closing(SqliteDatabase(draft)) as new:
                _copy_all(old, new, None, on_progress)
    return target


@contextmanager
def _draft(target: Path) -> Iterator[Path]:
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.unfinished")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        for suffix in ("", "-wal", "-shm", "-journal"):
            Path(f"{draft}{suffix}").unlink(missing_ok=True)


def _collections(database: Database, wanted: str | None) -> list[str]:
    names = [name for (name,) in database.rows("SELECT name FROM collections ORDER BY name")]
    if not names:
        raise InputError(f"{database.name} is absent or empty. Check --memory.")
    if wanted is not None and wanted not in names:
        raise InputError(f"{database.name} has no collection {wanted!r}. Use {', '.join(names)}.")
    return names if wanted is None else [wanted]


def _refuse_if_held(database: Database, name: str) -> None:
    for table in ("entries", *BESIDE_ENTRIES):
        if database.rows(f"SELECT 1 FROM {table} WHERE collection = ? LIMIT 1", name):
            raise InputError(
                f"{database.name} already has a collection {name!r}, so nothing was copied. Choose "
                "another with --collection, or merge the two with export and import."
            )


def _copy_all(
    old: Database, new: Database, wanted: str | None, on_progress: Callable[[Progress], None]
) -> dict[str, int]:
    with old.reading():
        names = _collections(old, wanted)
        for name in names:  # before any long copy
            _refuse_if_held(new, name)
        with new.writing(names[0]):
            return {name: _copy(old, new, name, on_progress) for name in names}


def _copy(old: Database, new: Database, name: str, on_progress: Callable[[Progress], None]) -> int:
    """Within a transaction on each. No index is built, since none can see the entries yet."""
    store, encoder = Store(new, name), Store(old, name).fingerprint()
    ((total,),) = old.rows("SELECT count(*) FROM entries WHERE collection = ?", name)
    query = (
        f"SELECT position, vector, {ENTRY} FROM entries WHERE +collection = ? AND position > ? "
        f"ORDER BY position LIMIT {_PAGE}"
    )
    with new.writing(name) as db, store.unindexed():
        _refuse_if_held(new, name)
        db.run("DELETE FROM collections WHERE name = ?", name)
        for table in ("collections", *BESIDE_ENTRIES):
            column = "name" if table == "collections" else "collection"
            if rows := old.rows(f"SELECT * FROM {table} WHERE {column} = ?", name):
                db.run_many(f"INSERT INTO {table} VALUES {marks(len(rows[0]))}", rows)
        copied = after = 0
        while encoder and (rows := old.rows(query, name, after)):
            vectors = from_blobs([row[1] for row in rows])
            copied += store.entries.add([*map(from_row, rows)], vectors, encoder)
            after = rows[-1][0]
            on_progress(Progress(name, copied, total))
    return copied
