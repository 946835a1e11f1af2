"""The active vectors that no index covers, held in memory for exact search."""

import numpy as np

from armrag.core.records import Kind, Vectors
from armrag.memory.store.database import Positions, Scored, Session
from armrag.memory.store.rows import from_blobs

_READ_AT_ONCE = 2000
_MOVED_AT_ONCE = 64


def best_first(scores: Vectors, count: int) -> Positions:
    """The places of the highest scores, in order. The earliest wins a tie."""
    if count >= len(scores):
        return np.argsort(-scores, kind="stable")
    places = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return places[np.argsort(-scores[places], kind="stable")[:count]]


class Matrix:
    """Of one kind of entry in one collection. Its rows are in no order."""

    def __init__(self, collection: str, kind: Kind) -> None:
        self._key = (collection, kind)
        self.clear()

    def clear(self) -> None:
        """Hold nothing."""
        self.positions: Positions = np.empty(0, np.int64)
        self.ids: list[str] = []
        self._room: Vectors = np.empty((0, 0), np.float32)
        self._covered = 0

    @property
    def vectors(self) -> Vectors:
        """One row for each of `positions`."""
        return self._room[: len(self.positions)]

    def refresh(self, db: Session, covered: int, *, only_added: bool) -> None:
        """Hold the active entries that come after position `covered`."""
        if covered != self._covered:
            self.clear()
            self._covered = covered
        rows = db.rows(
            "SELECT position FROM entries "
            "WHERE collection = ? AND kind = ? AND status = 'active' AND position > ?",
            *self._key,
            int(self.positions.max(initial=covered)) if only_added else covered,
        )
        wanted = np.array(rows, np.int64).reshape(-1)
        if not only_added:
            self._keep(np.isin(self.positions, wanted))
            wanted = wanted[~np.isin(wanted, self.positions)]
        if len(wanted):
            self._append(db, np.sort(wanted))

    def nearest(self, vector: Vectors, depth: int, among: "Positions | None") -> Scored:
        """The best by inner product. It must hold some."""
        scores, positions = self.vectors @ vector, self.positions
        if among is not None:
            allowed = np.isin(positions, among)
            scores, positions = scores[allowed], positions[allowed]
        best = best_first(scores, depth)
        return positions[best], scores[best]

    def _keep(self, kept: "np.typing.NDArray[np.bool_]") -> None:
        if kept.all():
            return
        places = np.flatnonzero(kept)
        for start in range(0, len(places), _MOVED_AT_ONCE):  # in place, with no second copy
            part = places[start : start + _MOVED_AT_ONCE]
            self._room[start : start + len(part)] = self._room[part]
        self.positions, self.ids = self.positions[kept], [self.ids[at] for at in places.tolist()]

    def _append(self, db: Session, wanted: Positions) -> None:
        used, ids = len(self.positions), []
        for start in range(0, len(wanted), _READ_AT_ONCE):
            query = "SELECT id, vector FROM entries WHERE position IN ? ORDER BY position"
            rows = db.rows(query, wanted[start : start + _READ_AT_ONCE].tolist())
            new = from_blobs([blob for _, blob in rows])
            if used + len(wanted) > len(self._room):
                room = np.empty((2 * used + len(wanted), new.shape[1]), np.float32)
                if used:
                    room[:used] = self.vectors
                self._room = room
            self._room[used + start : used + start + len(new)] = new
            ids += [name for name, _ in rows]
        self.positions = np.concatenate([self.positions, wanted])
        self.ids += ids
