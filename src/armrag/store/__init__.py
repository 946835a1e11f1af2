"""Where entries are kept."""

import re
from os import PathLike, fspath
from pathlib import Path

from armrag.errors import InputError, require_extra
from armrag.store.base import UNFINISHED, Scope, Store, saved_call
from armrag.store.database import Database
from armrag.store.entries import SqlStore
from armrag.store.sqlite.database import SqliteDatabase

__all__ = [
    "UNFINISHED",
    "Scope",
    "Store",
    "check_collection",
    "open_database",
    "open_store",
    "saved_call",
]


def open_store(place: str | PathLike[str], collection: str) -> Store:
    """One collection of the memory at `place`."""
    check_collection(collection)
    return SqlStore(open_database(place), collection)


def open_database(place: str | PathLike[str]) -> Database:
    """A SQLite file, or the database at a PostgreSQL address."""
    if (name := fspath(place)).startswith(("postgresql://", "postgres://")):
        require_extra("postgres", "A memory in PostgreSQL", "psycopg", "psycopg_pool")
        from armrag.store.postgres.database import PostgresDatabase

        return PostgresDatabase(name)
    if not name or re.search(r"://|^postgres(?:ql)?:|\bpassword=", name):
        raise InputError("Give a memory as a path, such as armrag.db, or as postgresql://…")
    return SqliteDatabase(Path(place).expanduser().resolve())


def check_collection(name: str) -> None:
    """Raise unless a collection can have that name."""
    if not name.strip() or not name.isprintable() or len(name) > 200:
        raise InputError("Give --collection a name of 1 to 200 printable characters.")
