"""A collection's entries and documents."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from armrag.errors import InputError
from armrag.records import QUOTES, Entry, Fingerprint, Kind, Status, Vectors
from armrag.store.checks import SqlChecks
from armrag.store.collection import GIVEN
from armrag.store.database import Row, Session, count_change, create_collection
from armrag.store.notes import SqlNotes
from armrag.store.rows import ENTRY, from_blob, from_row, marks, to_json, to_row
from armrag.store.search import SqlSearch
from armrag.store.tags import TAGGED, tags_of, wanted_tags
from armrag.store.terms import terms

_PAGE = 500


class SqlStore(SqlSearch, SqlNotes, SqlChecks):
    """The `Store`, in either database."""

    def add(self, entries: Sequence[Entry], vectors: Vectors, encoder: Fingerprint) -> int:
        name = self.collection
        with self.together() as db:
            create_collection(db, name)
            if (stored := self.fingerprint()) is None:
                self._set_fingerprint(db, encoder)
            elif not stored.matches(encoder):
                raise InputError(
                    f"Another process has just encoded this collection with {stored.name}, and "
                    f"this one uses {encoder.name}. Start it again."
                )
            seen, new = self.known([entry.id for entry in entries]), []
            for entry, vector in zip(entries, vectors, strict=True):
                if entry.id not in seen:
                    seen.add(entry.id)
                    new.append((entry, vector))
            if new:
                self._insert(db, new)
        return len(new)

    def replace_vectors(self, vectors: Mapping[str, Vectors], encoder: Fingerprint) -> bool:
        with self.together() as db:
            create_collection(db, self.collection)
            ids = db.rows("SELECT id FROM entries WHERE collection = ?", self.collection)
            if any(name not in vectors for (name,) in ids):
                return False
            for index in self._indexes.values():
                index.drop(db)
            db.run_many(
                "UPDATE entries SET vector = ? WHERE collection = ? AND id = ?",
                ((vector, self.collection, name) for name, vector in vectors.items()),
            )
            db.run("DELETE FROM fitted WHERE collection = ?", self.collection)
            self._set_fingerprint(db, encoder)
            count_change(db, self.collection, rewrite=True)
            self._writing.grown = frozenset(self._indexes)
        return True

    def known(self, ids: Sequence[str]) -> set[str]:
        return {name for (name,) in self._given("id", ids)}

    def get(self, ids: Sequence[str]) -> list[Entry]:
        return list(map(from_row, self._given(ENTRY, ids)))

    def vectors(self, ids: Sequence[str]) -> dict[str, Vectors]:
        return {name: from_blob(blob) for name, blob in self._given("id, vector", ids)}

    def entries(self, *, problem: str | None = None, source: str | None = None) -> Iterator[Entry]:
        narrowed = {k: v for k, v in (("problem", problem), ("source", source)) if v is not None}
        wanted = "".join(f"{column} = ? AND " for column in narrowed) or "+"
        query = (
            f"SELECT position, {ENTRY} FROM entries WHERE {wanted}collection = ? AND position > ? "
            f"ORDER BY position LIMIT {_PAGE}"
        )
        after = 0
        while rows := self._read(query, *narrowed.values(), self.collection, after):
            yield from map(from_row, rows)
            after = rows[-1][0]

    def quoting(self, ids: Sequence[str]) -> list[str]:
        query = (
            "SELECT id FROM entries WHERE position IN (SELECT position FROM tags WHERE tag IN ?)"
        )
        (tags,) = wanted_tags(self.collection, {QUOTES: [*ids]})
        return [name for (name,) in self._read(query, tags)]

    def newest(self, kind: Kind | None, status: Status, offset: int, limit: int) -> list[Entry]:
        query = (
            f"SELECT {ENTRY} FROM entries WHERE {'kind = ? AND ' if kind else '+'}collection = ? "
            "AND status = ? ORDER BY position DESC LIMIT ? OFFSET ?"
        )
        rows = self._read(query, *filter(None, [kind]), self.collection, status, limit, offset)
        return list(map(from_row, rows))

    def has(self, kind: Kind) -> bool:
        query = "SELECT 1 FROM entries WHERE collection = ? AND kind = ? AND status = 'active'"
        return bool(self._read(f"{query} LIMIT 1", self.collection, kind))

    def counts(self) -> list[tuple[Kind, Status, str, int]]:
        query = "SELECT kind, status, origin, count(*) FROM entries WHERE collection = ?"
        return self._read(f"{query} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3", self.collection)

    def set_status(self, ids: Sequence[str], status: Status) -> None:
        with self.together() as db:
            statement = f"UPDATE entries SET status = ? WHERE {GIVEN} AND status != ?"
            if db.run(statement, status, self.collection, [*ids], status):
                count_change(db, self.collection, rewrite=True)

    def set_record(self, name: str, helped: int, hurt: int) -> None:
        with self.together() as db:
            statement = "UPDATE entries SET helped = ?, hurt = ? WHERE collection = ? AND id = ?"
            db.run(statement, helped, hurt, self.collection, name)

    def set_metadata(self, metadata: Mapping[str, Mapping[str, Any]]) -> None:
        with self.together() as db:
            self._untag(db, [*metadata])
            db.run_many(
                "UPDATE entries SET metadata = ? WHERE collection = ? AND id = ?",
                ((to_json(dict(new)), self.collection, name) for name, new in metadata.items()),
            )
            self._tag(db, self._given(f"position, {TAGGED}", [*metadata]))
            count_change(db, self.collection, rewrite=False)

    def documents(self) -> dict[str, str]:
        query = "SELECT source, content_hash FROM documents WHERE collection = ? ORDER BY source"
        return dict(self._read(query, self.collection))

    def passages(self, source: str) -> Iterator[list[tuple[str, Status]]]:
        query = (
            "SELECT position, id, status FROM entries WHERE collection = ? AND source = ? "
            f"AND +kind = 'passage' AND position > ? ORDER BY position LIMIT {10 * _PAGE}"
        )
        after = 0
        while rows := self._read(query, self.collection, source, after):
            yield [row[1:] for row in rows]
            after = rows[-1][0]

    def set_document(self, source: str, content_hash: str | None, drop: Sequence[str] = ()) -> None:
        with self.together() as db:
            create_collection(db, self.collection)
            if drop:
                self._delete(db, [*drop, *self.quoting(drop)], erase=False)
            key = (self.collection, source)
            db.run("DELETE FROM documents WHERE collection = ? AND source = ?", *key)
            if content_hash is not None:
                db.run("INSERT INTO documents VALUES (?, ?, ?)", *key, content_hash)

    def forget(self, ids: Sequence[str]) -> int:
        with self.together() as db:
            gone = [*ids, *self.quoting(ids)]
            self._delete_quoting(db, "completions", "id", gone)
            forgotten = self._delete(db, gone, erase=True)
        for index in self._indexes.values():
            index.erase()
        self._database.scrub()
        return forgotten

    def _given(self, columns: str, ids: Sequence[str]) -> list[Row]:
        query = f"SELECT {columns} FROM entries WHERE {GIVEN} ORDER BY id"
        return self._read(query, self.collection, [*ids])

    def _insert(self, db: Session, new: list[tuple[Entry, Vectors]]) -> None:
        name, entries = self.collection, [entry for entry, _ in new]
        rows = [(name, entry.problem, vector, *to_row(entry)) for entry, vector in new]
        ((last,),) = db.rows("SELECT coalesce(max(position), 0) FROM entries")
        columns = f"collection, problem, vector, {ENTRY}"
        db.run_many(f"INSERT INTO entries ({columns}) VALUES {marks(len(rows[0]))}", rows)
        query = f"SELECT position, {TAGGED} FROM entries WHERE +collection = ? AND position > ?"
        placed = db.rows(f"{query} ORDER BY position", name, last)
        words = (" ".join(terms(entry.searched)) for entry in entries)
        self._database.keywords.add(db, zip((row[0] for row in placed), words, strict=True))
        self._tag(db, placed)
        count_change(db, name, rewrite=False)
        self._writing.grown |= {entry.kind for entry in entries}

    def _tags(self, rows: list[Row]) -> list[tuple[int, int]]:
        return sorted((tag, at) for at, *rest in rows for tag in tags_of(self.collection, *rest))

    def _tag(self, db: Session, rows: list[Row]) -> None:
        db.run_many("INSERT INTO tags VALUES (?, ?)", self._tags(rows))

    def _untag(self, db: Session, ids: list[str]) -> None:
        tags = self._tags(self._given(f"position, {TAGGED}", ids))
        db.run_many("DELETE FROM tags WHERE tag = ? AND position = ?", tags)

    def _delete(self, db: Session, ids: list[str], *, erase: bool) -> int:
        name, rows = self.collection, self._given("position, source, problem", ids)
        self._delete_quoting(db, "calls", "key", ids)
        problems = [problem for _, _, problem in rows]
        db.run("DELETE FROM unsolved WHERE collection = ? AND problem IN ?", name, problems)
        self._database.keywords.delete(db, [row[0] for row in rows], erase=erase)
        self._untag(db, ids)
        db.run(f"DELETE FROM entries WHERE {GIVEN}", name, ids)
        where = "WHERE collection = ? AND source = ?"
        for source in {row[1] for row in rows}:  # no longer held whole, so `add` must read it again
            db.run(f"UPDATE documents SET content_hash = '' {where}", name, source)
            if not db.rows(f"SELECT 1 FROM entries {where} LIMIT 1", name, source):
                db.run(f"DELETE FROM documents {where}", name, source)
        count_change(db, name, rewrite=True)
        return len(rows)

    def _delete_quoting(self, db: Session, replies: str, key: str, ids: list[str]) -> None:
        """Those replies that drew on some entries, or answer the same problems."""
        gone, problems = set(ids), {problem for (problem,) in self._given("problem", ids)}
        chosen = f"FROM {replies} WHERE collection = ?"
        quoting = [
            name
            for name, problem, hints in db.rows(
                f"SELECT {key}, problem, hints {chosen}", self.collection
            )
            if problem in problems or not gone.isdisjoint(json.loads(hints))
        ]
        db.run(f"DELETE {chosen} AND {key} IN ?", self.collection, quoting)
