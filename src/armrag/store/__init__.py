"""Where entries are kept."""

from os import PathLike, fspath
from pathlib import Path

from armrag.errors import InputError
from armrag.store.base import Scope, Store, saved_call
from armrag.store.sqlite import SqliteStore

__all__ = ["Scope", "Store", "check_collection", "open_store", "saved_call"]


def open_store(place: str | PathLike[str], collection: str) -> Store:
    """One collection of the memory at `place`."""
    if "://" in fspath(place) or not fspath(place):
        raise InputError("A memory is a SQLite file. Give --memory a path, such as armrag.db.")
    check_collection(collection)
    return SqliteStore(Path(place).expanduser().resolve(), collection)


def check_collection(name: str) -> None:
    """Raise unless a collection can have that name."""
    if not name.strip() or not name.isprintable() or len(name) > 200:
        raise InputError("Give --collection a name of 1 to 200 printable characters.")
