"""One collection of a database: its own row, its transactions, and its parts."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, Generic, Self, TypeVar, get_args

from armrag.core.errors import ArmragError
from armrag.core.records import Fingerprint, Kind
from armrag.memory.store.calls import Calls
from armrag.memory.store.checks import Checks
from armrag.memory.store.database import Database, Index, Session, create_collection
from armrag.memory.store.documents import Documents
from armrag.memory.store.entries import Entries
from armrag.memory.store.erasure import Erasure
from armrag.memory.store.lists import Lists
from armrag.memory.store.notes import Notes
from armrag.memory.store.part import Part
from armrag.memory.store.replies import Replies
from armrag.memory.store.rows import from_blob, to_blob, to_json
from armrag.memory.store.search import Search, SearchCache

P = TypeVar("P", bound=Part)


class _Writing(threading.local):
    is_open = False
    grown: frozenset[Kind] = frozenset()


class _Made(Generic[P]):
    def __init__(self, part: type[P]) -> None:
        self._part = part

    def __get__(self, store: "Store", _owner: type) -> P:
        return self._part(store)


class Store:
    """Each part keeps one kind of thing. Every method is safe from any thread or process.

    An owner reads its own entries and the shared ones, and changes only its own. With no owner,
    searches find only the shared entries, and any entry can be reached by its id, as a reviewer
    needs.
    """

    def __init__(self, database: Database, collection: str) -> None:
        self.name, self.collection, self.database = database.name, collection, database
        self.indexes: dict[Kind, Index] = {k: database.index(collection, k) for k in get_args(Kind)}
        self.search_cache, self._writing = SearchCache(collection, self.indexes), _Writing()
        self.owner = ""

    # Made at each use, so that no cycle keeps an unused store's connection open.
    entries, documents, replies = _Made(Entries), _Made(Documents), _Made(Replies)
    calls, notes, search = _Made(Calls), _Made(Notes), _Made(Search)
    erasure, checks, lists = _Made(Erasure), _Made(Checks), _Made(Lists)

    def of(self, owner: str) -> Self:
        """The same collection, with the same connection and caches, as an owner sees it."""
        (view := copy(self)).owner = owner
        return view

    def note_growth(self, kinds: Iterable[Kind]) -> None:
        """Their indexes are to catch up once this transaction ends."""
        self._writing.grown |= frozenset(kinds)

    @contextmanager
    def together(self) -> Iterator[Session]:
        """Make this thread's reads and writes one step, all or nothing. Do not search within it."""
        is_inner = self._writing.is_open
        with self.unindexed(), self.database.writing(self.collection) as db:
            yield db
        if not is_inner:  # only now can an index see what was added
            grown, self._writing.grown = self._writing.grown, frozenset()
            with suppress(ArmragError):  # the write stands, whatever has happened since
                for kind in grown:
                    self.indexes[kind].follow()

    @contextmanager
    def unindexed(self) -> Iterator[None]:
        """Meanwhile, this thread's writes start no index."""
        was_open, self._writing.is_open = self._writing.is_open, True
        try:
            yield
        finally:
            self._writing.is_open = was_open

    def collections(self) -> list[str]:
        """The names of all collections in the same database."""
        return [
            name for (name,) in self.database.rows("SELECT name FROM collections ORDER BY name")
        ]

    def settings(self) -> dict[str, Any]:
        """What the collection remembers about its task."""
        rows = self.database.rows(
            "SELECT settings FROM collections WHERE name = ?", self.collection
        )
        return dict(json.loads(rows[0][0])) if rows else {}

    def update_settings(self, changes: Mapping[str, Any]) -> None:
        """Change some settings, and keep the rest. None removes one.

        They serve everyone, so an owner can only name a verifier where there is none.
        """
        with self.together() as db:
            create_collection(db, self.collection)
            merged = self.settings() | dict(changes)
            if self.owner:
                merged = {"verifier": changes.get("verifier")} | self.settings()
            kept = to_json({name: value for name, value in merged.items() if value is not None})
            db.run("UPDATE collections SET settings = ? WHERE name = ?", kept, self.collection)

    def fingerprint(self) -> Fingerprint | None:
        """The encoder that made the stored vectors."""
        query = (
            "SELECT encoder, encoder_floor, query_probe, passage_probe FROM collections "
            "WHERE name = ? AND encoder IS NOT NULL"
        )
        for name, floor, *probes in self.database.rows(query, self.collection):
            return Fingerprint(name, floor, *map(from_blob, probes))
        return None

    def close(self, *, finish: bool = True) -> None:
        """Release the connection, once the index is up to date or else at once."""
        with self.search_cache.lock:
            self.search_cache.clear()
            try:
                for index in self.indexes.values():
                    index.close(finish=finish)
            finally:
                self.database.close()

    def set_fingerprint(self, db: Session, encoder: Fingerprint) -> None:
        """Record the encoder, within a transaction."""
        probes = map(to_blob, (encoder.query_probe, encoder.passage_probe))
        statement = (
            "UPDATE collections SET encoder = ?, encoder_floor = ?, query_probe = ?, "
            "passage_probe = ? WHERE name = ?"
        )
        db.run(statement, encoder.name, encoder.floor, *probes, self.collection)
