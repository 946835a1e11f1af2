"""The approximate index beside a SQLite file, as a search sees it."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import cache
from importlib.util import find_spec

import numpy as np

from armrag.core.records import Finding, Vectors
from armrag.memory.store.database import (
    INDEXED_FROM,
    Database,
    Positions,
    Scored,
    Session,
    holds_more,
)
from armrag.memory.store.matrix import best_first
from armrag.memory.store.sqlite.graph import Graph
from armrag.memory.store.sqlite.graph_file import GraphFiles, Version
from armrag.memory.store.sqlite.indexing import Indexing, is_behind
from armrag.memory.store.upkeep import Upkeep

_log = logging.getLogger(__name__)

_BREADTH, _BREADTH_AT, _GROWTH = 80, 100_000, 0.3
"""How many nodes a search keeps in view in a graph of that size, and the power that it grows by."""
_INSTALL = 'In a clone of armrag, run: pip install ".[scale]"'


class GraphIndex:
    """The `Index` of a SQLite file. `connect` gives another connection to that file."""

    def __init__(
        self, database: Database, files: GraphFiles, connect: Callable[[], Database]
    ) -> None:
        self._database, self._files, self._connect = database, files, connect
        self._upkeep = Upkeep(lambda: self._apply(Indexing.catch_up))
        self._version: Version | None = None
        self._mark: tuple[int, ...] | None = None
        self._graph: Graph | None = None
        self._positions: Positions = np.empty(0, np.int64)
        self._has_warned = False

    def is_sound(self) -> bool:
        return self._version is None or self._files.mark(self._version) == self._mark

    def refresh(self, db: Session) -> int:
        version = self._files.version(db) if has_faiss() else None
        if version != self._version or not self.is_sound():
            self._release()
            self._version, self._mark = version, self._files.mark(version) if version else None
            if version and (opened := self._files.read(version, is_mapped=True)):
                self._graph, self._positions = opened
            elif version:
                self._upkeep.ask()
        return int(self._positions[-1]) if self._graph else 0

    def size(self, db: Session) -> int:
        return len(self._positions)

    def nearest(
        self, db: Session, vector: Vectors, depth: int, among: "Positions | None"
    ) -> Scored:
        assert self._graph
        positions = self._positions
        if among is None:
            breadth = _BREADTH * max(1, len(positions) / _BREADTH_AT) ** _GROWTH
            nodes, scores = self._graph.search(vector, depth, int(max(breadth, 2 * depth)))
            return positions[nodes], scores
        nodes = np.searchsorted(positions, among).clip(max=len(positions) - 1)
        nodes = np.unique(nodes[positions[nodes] == among])
        scores = self._graph.scan(vector, nodes) if len(nodes) else np.empty(0, np.float32)
        best = best_first(scores, depth)
        return positions[nodes[best]], scores[best]

    def follow(self) -> None:
        if not has_faiss():
            if not self._has_warned and self._holds(5 * INDEXED_FROM):
                self._has_warned = True
                _log.warning("A collection this large is slow without FAISS. %s", _INSTALL)
        elif is_behind(self._database, self._files, self._files.version(self._database)):
            self._upkeep.ask()

    def erase(self) -> None:
        if not self._files.lock.parent.exists():
            return
        self._upkeep.close(finish=False)
        try:
            self._apply(Indexing.erase if has_faiss() else Indexing.drop)
        except (OSError, RuntimeError):  # with no room for a new file, the old one must still go
            self._apply(Indexing.drop)
        self.follow()

    def drop(self, db: Session) -> None:
        self._files.publish(db, None)
        self._files.sweep(None)

    def examine(self) -> Finding | None:
        version, subject = self._files.version(self._database), f"index of {self._files.key[1]}s"
        if not (version or self._holds(INDEXED_FROM)):
            return None
        if not has_faiss():
            return Finding(
                subject, "warning", "FAISS is not installed, so search is slow.", _INSTALL
            )
        if version and not self._files.is_whole(version):
            state = f"{self._files.folder / version.name} is missing or damaged."
            return Finding(subject, "fault", state, "Run: armrag doctor --mend")
        if not version or is_behind(self._database, self._files, version):
            state = "It lacks many entries, which slows search. Another process may be adding them."
            return Finding(subject, "warning", state, "Run: armrag doctor --mend")
        return Finding(subject, "ok", f"It covers {version.nodes:,} entries.")

    def mend(self) -> None:
        if has_faiss() and (self._files.version(self._database) or self._holds(INDEXED_FROM)):
            self._apply(Indexing.catch_up)

    def close(self, *, finish: bool) -> None:
        self._upkeep.close(finish=finish)
        self._release()

    def _holds(self, count: int) -> bool:
        return holds_more(self._database, *self._files.key, 0, count)

    def _apply(self, work: Callable[[Indexing], None]) -> None:
        with closing(self._connect()) as database:
            work(Indexing(database, self._files, self._upkeep))

    def _release(self) -> None:
        if self._graph:
            self._graph.close()
        self._version, self._graph, self._positions = None, None, np.empty(0, np.int64)


@cache
def has_faiss() -> bool:
    """Whether the `scale` extra is installed."""
    return find_spec("faiss") is not None
