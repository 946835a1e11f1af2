"""Where entries are kept."""

import re
from os import PathLike, fspath
from pathlib import Path

from armrag.core.errors import InputError, require_extra
from armrag.memory.store.collection import Store
from armrag.memory.store.database import Database
from armrag.memory.store.documents import READER, UNFINISHED
from armrag.memory.store.scope import Scope
from armrag.memory.store.sqlite.database import SqliteDatabase

__all__ = [
    "READER",
    "UNFINISHED",
    "Scope",
    "Store",
    "open_database",
    "open_store",
]


def open_store(place: str | PathLike[str], collection: str, owner: str = "") -> Store:
    """One collection of the memory at `place`, as an owner sees it."""
    return Store(open_database(place), collection).of(owner)


def open_database(place: str | PathLike[str]) -> Database:
    """A SQLite file, or the database at a PostgreSQL address."""
    if (name := fspath(place)).startswith(("postgresql://", "postgres://")):
        require_extra("postgres", "A memory in PostgreSQL", "psycopg", "psycopg_pool")
        from armrag.memory.store.postgres.database import PostgresDatabase

        return PostgresDatabase(name)
    if not name or re.search(r"://|^postgres(?:ql)?:|\bpassword=", name):
        raise InputError("Give a memory as a path, such as armrag.db, or as postgresql://…")
    return SqliteDatabase(Path(place).expanduser().resolve())
