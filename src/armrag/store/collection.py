"""A collection's own row: its settings and encoder."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, get_args

from armrag.errors import ArmragError
from armrag.records import Fingerprint, Kind
from armrag.store.base import Ledger
from armrag.store.database import Database, Index, Session, create_collection
from armrag.store.ledger import SqlLedger
from armrag.store.rows import from_blob, to_blob, to_json

GIVEN = "collection = ? AND id IN ?"


class _Writing(threading.local):
    is_open = False
    grown: frozenset[Kind] = frozenset()


class SqlCollection:
    """What the parts of a `SqlStore` share."""

    def __init__(self, database: Database, collection: str) -> None:
        self.name, self.collection = database.name, collection
        self.ledger: Ledger = SqlLedger(database, collection)
        self._database, self._read = database, database.rows
        self._indexes: dict[Kind, Index] = {
            kind: database.index(collection, kind) for kind in get_args(Kind)
        }
        self._writing = _Writing()

    @contextmanager
    def together(self) -> Iterator[Session]:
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
        return [name for (name,) in self._read("SELECT name FROM collections ORDER BY name")]

    def settings(self) -> dict[str, Any]:
        rows = self._read("SELECT settings FROM collections WHERE name = ?", self.collection)
        return dict(json.loads(rows[0][0])) if rows else {}

    def update_settings(self, changes: Mapping[str, Any]) -> None:
        with self.together() as db:
            create_collection(db, self.collection)
            merged = self.settings() | dict(changes)
            kept = to_json({name: value for name, value in merged.items() if value is not None})
            db.run("UPDATE collections SET settings = ? WHERE name = ?", kept, self.collection)

    def fingerprint(self) -> Fingerprint | None:
        query = (
            "SELECT encoder, encoder_floor, query_probe, passage_probe FROM collections "
            "WHERE name = ? AND encoder IS NOT NULL"
        )
        for name, floor, *probes in self._read(query, self.collection):
            return Fingerprint(name, floor, *map(from_blob, probes))
        return None

    def close(self, *, finish: bool = True) -> None:
        try:
            for index in self._indexes.values():
                index.close(finish=finish)
        finally:
            self._database.close()

    def _set_fingerprint(self, db: Session, encoder: Fingerprint) -> None:
        probes = map(to_blob, (encoder.query_probe, encoder.passage_probe))
        statement = (
            "UPDATE collections SET encoder = ?, encoder_floor = ?, query_probe = ?, "
            "passage_probe = ? WHERE name = ?"
        )
        db.run(statement, encoder.name, encoder.floor, *probes, self.collection)
