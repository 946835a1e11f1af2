"""A collection's entries and documents in a SQLite file."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from armrag.errors import InputError
from armrag.records import Entry, Fingerprint, Kind, Status, Vectors
from armrag.store.collection import GIVEN
from armrag.store.notes import SqliteNotes
from armrag.store.rows import from_blob, from_row, to_blob, to_json, to_row
from armrag.store.search import SqliteSearch
from armrag.store.terms import terms

_PAGE = 500


class SqliteStore(SqliteSearch, SqliteNotes):
    """The `Store` that lives in one file."""

    def add(self, entries: Sequence[Entry], vectors: Vectors, encoder: Fingerprint) -> int:
        with self._connection.writing() as db:
            self._create(db)
            if (stored := self._fingerprint(db)) is None:
                self._set_fingerprint(db, encoder)
            elif not stored.matches(encoder):
                raise InputError(
                    f"Another process has just encoded this collection with {stored.name}, and "
                    f"this one uses {encoder.name}. Start it again."
                )
            added = 0
            for entry, vector in zip(entries, vectors, strict=True):
                row = to_row(entry) | {"collection": self.collection, "vector": to_blob(vector)}
                columns = ", ".join(f'"{name}"' for name in row)
                inserted = db.execute(
                    f"INSERT INTO entries ({columns}) VALUES ({', '.join('?' * len(row))}) "
                    "ON CONFLICT DO NOTHING",
                    list(row.values()),
                )
                if inserted.rowcount:
                    added += 1
                    db.execute(
                        "INSERT INTO keywords (rowid, terms) VALUES (?, ?)",
                        [inserted.lastrowid, " ".join(terms(entry.searched))],
                    )
            self._count_change(db, rewrite=False)
        return added

    def replace_vectors(self, vectors: Mapping[str, Vectors], encoder: Fingerprint) -> bool:
        with self._connection.writing() as db:
            self._create(db)
            ids = db.execute("SELECT id FROM entries WHERE collection = ?", [self.collection])
            if any(name not in vectors for (name,) in ids.fetchall()):
                return False
            db.executemany(
                "UPDATE entries SET vector = ? WHERE collection = ? AND id = ?",
                ((to_blob(vector), self.collection, name) for name, vector in vectors.items()),
            )
            db.execute("DELETE FROM fitted WHERE collection = ?", [self.collection])
            self._set_fingerprint(db, encoder)
            self._count_change(db, rewrite=True)
        return True

    def get(self, ids: Sequence[str]) -> list[Entry]:
        rows = self._read(f"SELECT * FROM entries WHERE {GIVEN}", *self._given(ids))
        return list(map(from_row, rows))

    def vectors(self, ids: Sequence[str]) -> dict[str, Vectors]:
        rows = self._read(f"SELECT id, vector FROM entries WHERE {GIVEN}", *self._given(ids))
        return {name: from_blob(blob) for name, blob in rows}

    def entries(self, *, problem: str | None = None, source: str | None = None) -> Iterator[Entry]:
        narrowed = {k: v for k, v in (("problem", problem), ("source", source)) if v is not None}
        # A plus sign keeps SQLite from using an index that would need sorting for each page.
        wanted = "".join(f"{column} = ? AND " for column in narrowed) or "+"
        query = (
            f"SELECT * FROM entries WHERE {wanted}collection = ? AND position > ? "
            f"ORDER BY position LIMIT {_PAGE}"
        )
        after = 0
        while rows := self._read(query, *narrowed.values(), self.collection, after):
            yield from map(from_row, rows)
            after = rows[-1]["position"]

    def newest(self, kind: Kind | None, status: Status, offset: int, limit: int) -> list[Entry]:
        query = (
            "SELECT * FROM entries WHERE +collection = ? AND kind = coalesce(?, kind) "
            "AND status = ? ORDER BY position DESC LIMIT ? OFFSET ?"
        )
        return list(map(from_row, self._read(query, self.collection, kind, status, limit, offset)))

    def counts(self) -> list[tuple[Kind, Status, str, int]]:
        rows = self._read(
            "SELECT kind, status, origin, count(*) FROM entries WHERE collection = ? "
            "GROUP BY 1, 2, 3",
            self.collection,
        )
        return list(map(tuple, rows))

    def set_status(self, ids: Sequence[str], status: Status) -> None:
        with self._connection.writing() as db:
            db.execute(f"UPDATE entries SET status = ? WHERE {GIVEN}", [status, *self._given(ids)])
            self._count_change(db, rewrite=True)

    def set_record(self, name: str, helped: int, hurt: int) -> None:
        with self._connection.writing() as db:
            query = "UPDATE entries SET helped = ?, hurt = ? WHERE collection = ? AND id = ?"
            db.execute(query, [helped, hurt, self.collection, name])

    def set_metadata(self, metadata: Mapping[str, Mapping[str, Any]]) -> None:
        with self._connection.writing() as db:
            db.executemany(
                "UPDATE entries SET metadata = ? WHERE collection = ? AND id = ?",
                ((to_json(dict(new)), self.collection, name) for name, new in metadata.items()),
            )

    def documents(self) -> dict[str, str]:
        query = "SELECT source, content_hash FROM documents WHERE collection = ?"
        return {row[0]: row[1] for row in self._read(query, self.collection)}

    def passage_ids(self, source: str) -> set[str]:
        query = "SELECT id FROM entries WHERE collection = ? AND source = ? AND kind = 'passage'"
        return {name for (name,) in self._read(query, self.collection, source)}

    def set_document(self, source: str, content_hash: str | None, drop: Sequence[str] = ()) -> None:
        with self._connection.writing() as db:
            self._create(db)
            if drop:
                self._delete(db, drop)
            key = [self.collection, source]
            db.execute("DELETE FROM documents WHERE collection = ? AND source = ?", key)
            if content_hash is not None:
                db.execute("INSERT INTO documents VALUES (?, ?, ?)", [*key, content_hash])

    def forget(self, ids: Sequence[str]) -> int:
        with self._connection.writing() as db:
            self._delete_quoting(db, "completions", ids)
            forgotten = self._delete(db, ids)
            # A deletion only adds tombstones to the keyword index, and they spell out the words.
            db.execute("INSERT INTO keywords (keywords) VALUES ('rebuild')")
        self._connection.scrub()
        return forgotten

    def _delete(self, db: sqlite3.Connection, ids: Sequence[str]) -> int:
        given = self._given(ids)
        chosen = f"FROM entries WHERE {GIVEN}"
        self._delete_quoting(db, "calls", ids)
        db.execute(
            f"DELETE FROM unsolved WHERE collection = ? AND problem IN (SELECT problem {chosen})",
            [self.collection, *given],
        )
        db.execute(f"DELETE FROM keywords WHERE rowid IN (SELECT position {chosen})", given)
        sources = {source for (source,) in db.execute(f"SELECT source {chosen}", given)}
        deleted = db.execute(f"DELETE {chosen}", given).rowcount
        for source in sources:  # such a file is no longer held whole, so `add` must read it again
            key, where = [self.collection, source], "WHERE collection = ? AND source = ?"
            db.execute(f"UPDATE documents SET content_hash = '' {where}", key)
            if not db.execute(f"SELECT 1 FROM entries {where}", key).fetchone():
                db.execute(f"DELETE FROM documents {where}", key)
        self._count_change(db, rewrite=True)
        return deleted

    def _delete_quoting(self, db: sqlite3.Connection, replies: str, ids: Sequence[str]) -> None:
        """Those replies that drew on some entries, or answer the same problems."""
        given = self._given(ids)
        db.execute(
            f"""DELETE FROM {replies} WHERE collection = ? AND (
                problem IN (SELECT problem FROM entries WHERE {GIVEN})
                OR EXISTS (SELECT 1 FROM json_each(hints)
                           WHERE value IN (SELECT value FROM json_each(?))))""",
            [self.collection, *given, given[1]],
        )
