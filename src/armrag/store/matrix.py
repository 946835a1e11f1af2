"""A collection's active vectors, held in memory for exact search."""

import sqlite3
from collections.abc import Iterator
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from armrag.records import Vectors
from armrag.store.rows import from_blob

_USUALLY_ENOUGH = 64
_MOVED_AT_ONCE = 64


def best_first(scores: Vectors) -> Iterator[int]:
    """Places in order of score, the earliest winning a tie. The rest are sorted only if wanted."""
    last = max(0, len(scores) - _USUALLY_ENOUGH)
    is_high = scores >= np.partition(scores, last)[last]
    for part in (is_high, ~is_high):
        places = np.flatnonzero(part)
        yield from places[np.argsort(-scores[places], kind="stable")].tolist()


class Matrix:
    """A cache. The collection's counters say when any process has made it stale."""

    def __init__(self, collection: str) -> None:
        self._collection = collection
        self._counters = (-1, -1)
        self._encoder: list[bytes] = []
        self._clear()

    def _clear(self) -> None:
        self.positions: NDArray[np.int64] = np.empty(0, np.int64)
        self.is_passage: NDArray[np.bool_] = np.empty(0, bool)
        self.held: set[str] = set()
        self.problems: list[str] = []
        self.ids: list[str] = []
        self._room: Vectors = np.empty((0, 0), np.float32)

    @property
    def vectors(self) -> Vectors:
        """One row for each of `positions`."""
        return self._room[: len(self.positions)]

    def refresh(self, db: sqlite3.Connection) -> None:
        """Read what was added and drop what has gone. Any other change has it all read again."""
        query = (
            "SELECT changes, rewrites, query_probe, passage_probe FROM collections WHERE name = ?"
        )
        changes, rewrites, *encoder = db.execute(query, [self._collection]).fetchone() or (0, 0)
        if (changes, rewrites) == self._counters:
            return
        if rewrites != self._counters[1] and not (encoder == self._encoder and self._pruned(db)):
            self._clear()
        self._encoder = encoder
        rows = db.execute(
            "SELECT position, kind, problem, id, vector FROM entries "
            "WHERE +collection = ? AND status = 'active' AND position > ? ORDER BY position",
            [self._collection, int(self.positions[-1]) if len(self.positions) else 0],
        ).fetchall()
        if rows:
            positions, kinds, problems, ids, blobs = zip(*rows, strict=True)
            self._append(from_blob(b"".join(blobs)).reshape(len(rows), -1))
            self.positions = np.concatenate([self.positions, positions])
            self.is_passage = np.concatenate([self.is_passage, np.array(kinds) == "passage"])
            self.held.update(kinds)
            self.problems += problems
            self.ids += ids
        self._counters = (changes, rewrites)

    def _pruned(self, db: sqlite3.Connection) -> bool:
        """Drop the entries that are no longer active. False if an older one has come back."""
        rows = db.execute(
            "SELECT position FROM entries "
            "WHERE +collection = ? AND status = 'active' AND position <= ?",
            [self._collection, int(self.positions.max(initial=0))],
        )
        active = np.fromiter((position for (position,) in rows), np.int64)
        kept = np.isin(self.positions, active)
        if kept.sum() < len(active):
            return False
        places = np.flatnonzero(kept)
        for start in range(0, len(places), _MOVED_AT_ONCE):  # in place, with no second copy
            part = places[start : start + _MOVED_AT_ONCE]
            self._room[start : start + len(part)] = self._room[part]
        self.positions, self.is_passage = self.positions[kept], self.is_passage[kept]
        self.problems, self.ids = (list(compress(each, kept)) for each in (self.problems, self.ids))
        kinds = {"passage": self.is_passage.any(), "rationale": not self.is_passage.all()}
        self.held = {kind for kind, is_held in kinds.items() if is_held}
        return True

    def _append(self, new: Vectors) -> None:
        used = len(self.positions)
        if used + len(new) > len(self._room):
            room = np.empty((2 * used + len(new), new.shape[1]), np.float32)
            if used:
                room[:used] = self.vectors
            self._room = room
        self._room[used : used + len(new)] = new
