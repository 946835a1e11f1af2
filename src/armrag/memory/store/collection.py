"""A collection's own row, which holds its settings and encoder, and whose view of it this is."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, Self, get_args

from armrag.core.errors import ArmragError
from armrag.core.records import Fingerprint, Kind
from armrag.memory.store.database import Database, Index, Session, create_collection
from armrag.memory.store.ledger import Ledger
from armrag.memory.store.rows import from_blob, to_blob, to_json

GIVEN = "collection = ? AND id IN ?"


class _Writing(threading.local):
    is_open = False
    grown: frozenset[Kind] = frozenset()


class Collection:
    """What the parts of a `Store` share.

    An owner reads its own entries and the shared ones, and changes only its own. With no owner,
    searches find only the shared entries, and any entry can be reached by its id, as a reviewer
    needs.
    """

    def __init__(self, database: Database, collection: str) -> None:
        self.name, self.collection = database.name, collection
        self.owner, self.ledger = "", Ledger(database, collection, "")
        self._database, self._read = database, database.rows
        self._indexes: dict[Kind, Index] = {
            kind: database.index(collection, kind) for kind in get_args(Kind)
        }
        self._writing = _Writing()

    def of(self, owner: str) -> Self:
        """The same collection, with the same connection and caches, as an owner sees it."""
        view = copy(self)
        view.owner, view.ledger = owner, Ledger(self._database, self.collection, owner)
        return view

    @contextmanager
    def together(self) -> Iterator[Session]:
        """Make this thread's reads and writes one step, all or nothing. Do not search within it."""
        is_inner = self._writing.is_open
        with self.unindexed(), self._database.writing(self.collection) as db:
            yield db
        if not is_inner:  # only now can an index see what was added
            grown, self._writing.grown = self._writing.grown, frozenset()
            with suppress(ArmragError):  # the write stands, whatever has happened since
                for kind in grown:
                    self._indexes[kind].follow()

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
        return [name for (name,) in self._read("SELECT name FROM collections ORDER BY name")]

    def settings(self) -> dict[str, Any]:
        """What the collection remembers about its task."""
        rows = self._read("SELECT settings FROM collections WHERE name = ?", self.collection)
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
        for name, floor, *probes in self._read(query, self.collection):
            return Fingerprint(name, floor, *map(from_blob, probes))
        return None

    def close(self, *, finish: bool = True) -> None:
        """Release the connection, once the index is up to date or else at once."""
        try:
            for index in self._indexes.values():
                index.close(finish=finish)
        finally:
            self._database.close()

    @property
    def _shown(self) -> list[str]:
        """The owners whose entries a search may find."""
        return [*{"", self.owner}]

    def _within(self, *, to_change: bool = False) -> tuple[str, list[object]]:
        """A clause, and its values, for the entries that this owner can reach by id."""
        owners = [self.owner] if to_change else self._shown
        return ("+owner IN ?", [owners]) if self.owner else ("1 = 1", [])

    def _set_fingerprint(self, db: Session, encoder: Fingerprint) -> None:
        probes = map(to_blob, (encoder.query_probe, encoder.passage_probe))
        statement = (
            "UPDATE collections SET encoder = ?, encoder_floor = ?, query_probe = ?, "
            "passage_probe = ? WHERE name = ?"
        )
        db.run(statement, encoder.name, encoder.floor, *probes, self.collection)
