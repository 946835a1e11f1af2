"""Search a collection in a SQLite file, by vector, by keyword or at random."""

import sqlite3
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from armrag.records import Hit, Kind, Vectors
from armrag.store.base import Scope
from armrag.store.collection import SqliteCollection
from armrag.store.matrix import best_first
from armrag.store.rows import condition, from_row
from armrag.store.terms import terms

_MOST_QUERY_TERMS = 512


class SqliteSearch(SqliteCollection):
    """The searches of a `SqliteStore`."""

    def has(self, kind: Kind) -> bool:
        with self._connection.reading() as db:
            self._matrix.refresh(db)
            return kind in self._matrix.held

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
                return self._first_of_each_problem(db, shown, k, scope)
            finally:
                ranked.close()

    def _best(self, score: Callable[[Vectors], Vectors], k: int, scope: Scope) -> list[Hit]:
        matrix = self._matrix
        with self._connection.reading() as db:
            if not len(candidates := self._allowed(db, scope)):
                return []
            scores = score(matrix.vectors)
            order = (candidates[at] for at in best_first(scores[candidates]))
            ranked = ((int(matrix.positions[i]), matrix.problems[i], scores[i]) for i in order)
            return self._first_of_each_problem(db, ranked, k, scope)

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

    def _first_of_each_problem(
        self, db: sqlite3.Connection, ranked: Iterable[tuple[int, str, float]], k: int, scope: Scope
    ) -> list[Hit]:
        """A person's latest word on a problem stands in for its other entries."""
        hits: dict[str, Hit] = {}
        clause, values = condition(self.collection, scope)
        query = (
            f"SELECT * FROM entries WHERE collection = ? AND problem = ? AND {clause} "
            "AND (position = ? OR origin = 'feedback') "
            "ORDER BY origin = 'feedback' DESC, position DESC LIMIT 1"
        )
        for position, problem, score in ranked:
            if len(hits) >= k:
                break
            if problem not in hits:
                row = db.execute(query, [self.collection, problem, *values, position]).fetchone()
                hits[problem] = Hit(from_row(row), float(score))
        return list(hits.values())
