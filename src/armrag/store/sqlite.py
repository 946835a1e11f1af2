"""A collection in a SQLite file."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from armrag.errors import InputError
from armrag.records import Call, Entry, Fingerprint, Fitted, Hit, Kind, Reply, Status, Vectors
from armrag.store.base import Ledger, Scope
from armrag.store.connection import Connection
from armrag.store.ledger import SqliteLedger
from armrag.store.matrix import Matrix, best_first
from armrag.store.rows import condition, from_blob, from_row, to_blob, to_json, to_row
from armrag.store.terms import terms

_GIVEN = "collection = ? AND id IN (SELECT value FROM json_each(?))"
_GROUPS = """
    WITH held AS (
        SELECT problem, "group", min(position), sum(origin = 'attempt') > 0 AS solved
        FROM entries WHERE collection = ? AND kind = 'rationale' AND status = 'active'
        GROUP BY problem
    ), failed AS (SELECT problem, "group" FROM unsolved WHERE collection = ?)
    SELECT "group", sum(size), sum(solved), sum(tried) FROM (
        SELECT "group", 1 AS size, solved,
            solved OR problem IN (SELECT problem FROM failed) AS tried FROM held
        UNION ALL
        SELECT "group", 0, 0, 1 FROM failed WHERE problem NOT IN (SELECT problem FROM held)
    ) GROUP BY "group" ORDER BY sum(max(size, tried)) DESC, "group"
"""
_PAGE = 500
_MOST_QUERY_TERMS = 512


class SqliteStore:
    """The `Store` that lives in one file."""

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
        rows = self._read(f"SELECT * FROM entries WHERE {_GIVEN}", *self._given(ids))
        return list(map(from_row, rows))

    def vectors(self, ids: Sequence[str]) -> dict[str, Vectors]:
        rows = self._read(f"SELECT id, vector FROM entries WHERE {_GIVEN}", *self._given(ids))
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

    def has(self, kind: Kind) -> bool:
        with self._connection.reading() as db:
            self._matrix.refresh(db)
            return kind in self._matrix.held

    def counts(self) -> list[tuple[Kind, Status, str, int]]:
        rows = self._read(
            "SELECT kind, status, origin, count(*) FROM entries WHERE collection = ? "
            "GROUP BY 1, 2, 3",
            self.collection,
        )
        return list(map(tuple, rows))

    def set_status(self, ids: Sequence[str], status: Status) -> None:
        with self._connection.writing() as db:
            db.execute(f"UPDATE entries SET status = ? WHERE {_GIVEN}", [status, *self._given(ids)])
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
            forgotten = self._delete(db, ids)
            # A deletion only adds tombstones to the keyword index, and they spell out the words.
            db.execute("INSERT INTO keywords (keywords) VALUES ('rebuild')")
        self._connection.scrub()
        return forgotten

    def forget_calls(self) -> None:
        with self._connection.writing() as db:
            for table in ("calls", "completions", "unsolved"):
                db.execute(f"DELETE FROM {table} WHERE collection = ?", [self.collection])
        self._connection.scrub()

    def nearest(self, vector: Vectors, k: int, scope: Scope) -> list[Hit]:
        return self._best(lambda matrix: matrix @ vector, k, scope)

    def cosines(self, vector: Vectors, scope: Scope) -> tuple[list[str], Vectors]:
        matrix = self._matrix
        with self._connection.reading() as db:
            if not len(rows := self._allowed(db, scope)):
                return [], np.empty(0, np.float32)
            squares = np.einsum("ij,ij->i", matrix.vectors, matrix.vectors) * (vector @ vector)
            scores = (matrix.vectors @ vector / np.sqrt(squares.clip(1e-24)))[rows]
            return [matrix.ids[row] for row in rows], scores

    def sample(self, seed: int, k: int, scope: Scope) -> list[Hit]:
        return self._best(
            lambda m: np.random.default_rng(seed).random(len(m), np.float32), k, scope
        )

    def matching(self, text: str, k: int, scope: Scope) -> list[Hit]:
        words = list(dict.fromkeys(terms(text)))[:_MOST_QUERY_TERMS]
        if not words:
            return []
        clause, values = condition(self.collection, scope)
        with self._connection.reading() as db:
            ranked = db.execute(
                "SELECT position, problem, -bm25(keywords) AS score "
                "FROM keywords JOIN entries ON position = keywords.rowid "
                f"WHERE keywords MATCH ? AND {clause} ORDER BY score DESC, position",
                [" OR ".join(f'"{word}"' for word in words), *values],
            )
            try:
                shown = (row for row in ranked if row["problem"] not in scope.hidden)
                return _first_of_each_problem(db, shown, k)
            finally:
                ranked.close()

    def fitted(self, retriever: str, known: Fitted | None) -> Fitted | None:
        chosen, key = "FROM fitted WHERE collection = ? AND retriever = ?", self.collection
        if known and self._read(
            f"SELECT 1 {chosen} AND changes = ?", key, retriever, known.version
        ):
            return known
        for row in self._read(f"SELECT * {chosen}", key, retriever):
            return Fitted(json.loads(row["settings"]), row["parameters"], row["changes"])
        return None

    def save_fitted(self, retriever: str, fitted: Fitted, groups: Mapping[str, str]) -> Fitted:
        with self._connection.writing() as db:
            self._count_change(db, rewrite=False)
            (version,) = db.execute(
                "INSERT OR REPLACE INTO fitted (collection, retriever, changes, parameters, "
                "settings) SELECT name, ?, changes, ?, ? FROM collections WHERE name = ? "
                "RETURNING changes",
                [retriever, fitted.parameters, to_json(fitted.settings), self.collection],
            ).fetchall()[0]
            db.executemany(
                'UPDATE entries SET "group" = ? WHERE collection = ? AND id = ?',
                ((group, self.collection, name) for name, group in groups.items()),
            )
        return replace(fitted, version=version)

    def unsolved(self) -> list[str]:
        query = "SELECT problem FROM unsolved WHERE collection = ?"
        return [problem for (problem,) in self._read(query, self.collection)]

    def set_unsolved(self, groups: Mapping[str, str]) -> None:
        with self._connection.writing() as db:
            self._create(db)
            rows = ((self.collection, *pair) for pair in groups.items())
            db.executemany("INSERT OR REPLACE INTO unsolved VALUES (?, ?, ?)", rows)

    def groups(self) -> list[tuple[str, int, int, int]]:
        return list(map(tuple, self._read(_GROUPS, self.collection, self.collection)))

    def call(self, key: str) -> Call | None:
        query = "SELECT * FROM calls WHERE collection = ? AND key = ?"
        for row in self._read(query, self.collection, key):
            cut_off, settled = bool(row["cut_off"]), bool(row["settled"])
            reply = Reply(row["text"], cut_off, row["prompt_tokens"], row["output_tokens"])
            hints = tuple(json.loads(row["hints"]))
            return Call(key, row["problem"], row["prompt"], hints, reply, row["seconds"], settled)
        return None

    def save_call(self, call: Call) -> None:
        reply = call.reply
        with self._connection.writing() as db:
            self._create(db)
            query = f"SELECT count(*) FROM entries WHERE {_GIVEN}"
            if db.execute(query, self._given(call.hints)).fetchone()[0] < len(call.hints):
                return  # a hint was forgotten while the model wrote
            db.execute(
                "INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [
                    self.collection, call.key, call.problem, call.prompt, to_json(call.hints),
                    reply.text, reply.cut_off, reply.prompt_tokens, reply.output_tokens,
                    call.seconds, call.settled,
                ],
            )  # fmt: skip

    def close(self) -> None:
        self._connection.close()

    def _read(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._connection.reading() as db:
            return db.execute(query, values).fetchall()

    def _given(self, ids: Sequence[str]) -> list[str]:
        return [self.collection, to_json(list(ids))]

    def _delete(self, db: sqlite3.Connection, ids: Sequence[str]) -> int:
        given = self._given(ids)
        chosen = f"FROM entries WHERE {_GIVEN}"
        for replies in ("calls", "completions"):
            db.execute(
                f"""DELETE FROM {replies} WHERE collection = ? AND (
                    problem IN (SELECT problem {chosen})
                    OR EXISTS (SELECT 1 FROM json_each(hints)
                               WHERE value IN (SELECT value FROM json_each(?))))""",
                [self.collection, *given, given[1]],
            )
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

    def _best(self, score: Callable[[Vectors], Vectors], k: int, scope: Scope) -> list[Hit]:
        matrix = self._matrix
        with self._connection.reading() as db:
            if not len(candidates := self._allowed(db, scope)):
                return []
            scores = score(matrix.vectors)
            order = (candidates[at] for at in best_first(scores[candidates]))
            ranked = ((int(matrix.positions[i]), matrix.problems[i], scores[i]) for i in order)
            return _first_of_each_problem(db, ranked, k)

    def _allowed(self, db: sqlite3.Connection, scope: Scope) -> NDArray[np.intp]:
        """The rows of the matrix, brought up to date, that are within a scope."""
        matrix = self._matrix
        matrix.refresh(db)
        allowed = np.ones(len(matrix.ids), bool)
        if scope.kind:
            allowed &= matrix.is_passage == (scope.kind == "passage")
        if scope.where:
            clause, values = condition(self.collection, scope)
            rows = db.execute(f"SELECT position FROM entries WHERE {clause}", values)
            allowed &= np.isin(matrix.positions, [position for (position,) in rows])
        if scope.hidden:
            allowed &= np.array([name not in scope.hidden for name in matrix.problems], bool)
        return np.flatnonzero(allowed)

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


def _first_of_each_problem(
    db: sqlite3.Connection, ranked: Iterable[tuple[int, str, float]], k: int
) -> list[Hit]:
    hits: dict[str, Hit] = {}
    for position, problem, score in ranked:
        if len(hits) >= k:
            break
        if problem not in hits:
            row = db.execute("SELECT * FROM entries WHERE position = ?", [position]).fetchone()
            hits[problem] = Hit(from_row(row), float(score))
    return list(hits.values())
