"""A collection's own row in a SQLite file: its settings, encoder and counters."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from armrag.records import Fingerprint
from armrag.store.base import Ledger
from armrag.store.connection import Connection
from armrag.store.ledger import SqliteLedger
from armrag.store.matrix import Matrix
from armrag.store.rows import from_blob, to_blob, to_json

GIVEN = "collection = ? AND id IN (SELECT value FROM json_each(?))"


class SqliteCollection:
    """What the parts of a `SqliteStore` share."""

    def __init__(self, path: Path, collection: str) -> None:
        self.collection = collection
        self._connection = Connection(path)
        self._matrix = Matrix(collection)
        self.ledger: Ledger = SqliteLedger(self._connection, collection)

    def together(self) -> AbstractContextManager[object]:
        return self._connection.writing()

    def collections(self) -> list[str]:
        return [name for (name,) in self._read("SELECT name FROM collections ORDER BY name")]

    def settings(self) -> dict[str, Any]:
        rows = self._read("SELECT settings FROM collections WHERE name = ?", self.collection)
        return dict(json.loads(rows[0][0])) if rows else {}

    def update_settings(self, changes: Mapping[str, Any]) -> None:
        with self._connection.writing() as db:
            self._create(db)
            db.execute(
                "UPDATE collections SET settings = json_patch(settings, ?) WHERE name = ?",
                [to_json(dict(changes)), self.collection],
            )

    def fingerprint(self) -> Fingerprint | None:
        with self._connection.reading() as db:
            return self._fingerprint(db)

    def close(self) -> None:
        self._connection.close()

    def _read(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._connection.reading() as db:
            return db.execute(query, values).fetchall()

    def _given(self, ids: Sequence[str]) -> list[str]:
        return [self.collection, to_json(list(ids))]

    def _create(self, db: sqlite3.Connection) -> None:
        db.execute("INSERT OR IGNORE INTO collections (name) VALUES (?)", [self.collection])

    def _count_change(self, db: sqlite3.Connection, *, rewrite: bool) -> None:
        db.execute(
            "UPDATE collections SET changes = changes + 1, rewrites = rewrites + ? WHERE name = ?",
            [rewrite, self.collection],
        )

    def _fingerprint(self, db: sqlite3.Connection) -> Fingerprint | None:
        row = db.execute(
            "SELECT encoder, encoder_floor, query_probe, passage_probe FROM collections "
            "WHERE name = ? AND encoder IS NOT NULL",
            [self.collection],
        ).fetchone()
        return Fingerprint(row[0], row[1], from_blob(row[2]), from_blob(row[3])) if row else None

    def _set_fingerprint(self, db: sqlite3.Connection, encoder: Fingerprint) -> None:
        probes = map(to_blob, (encoder.query_probe, encoder.passage_probe))
        db.execute(
            "UPDATE collections SET encoder = ?, encoder_floor = ?, query_probe = ?, "
            "passage_probe = ? WHERE name = ?",
            [encoder.name, encoder.floor, *probes, self.collection],
        )
