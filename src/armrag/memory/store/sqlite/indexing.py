"""Build a collection's graph, and bring it up to date. One process does so at a time."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from armrag.memory.store.database import INDEXED_FROM, Database, Positions, holds_more
from armrag.memory.store.rows import from_blobs
from armrag.memory.store.sqlite.graph import Graph, new_graph
from armrag.memory.store.sqlite.graph_file import GraphFiles, Version
from armrag.memory.store.upkeep import Upkeep

_log = logging.getLogger(__name__)

_PAGE, _FIRST_PAGE = 5000, 20_000
"""The first sets the range of the quantised numbers."""
_FEWEST_NEW, _NEW_SHARE = 1000, 0.002
"""Each update rewrites the file, so entries are searched exactly until they are this many."""
_MOST_BLANK = 1 / 3
_SECONDS_BETWEEN_SAVES = 120
_LINGER_SECONDS, _FLOW = 5, 100
"""While a writer brings this many entries in this time, more are awaited before a save."""


def is_behind(database: Database, files: GraphFiles, version: Version | None) -> bool:
    """Whether an update is due."""
    if version is None:
        return holds_more(database, *files.key, 0, INDEXED_FROM)
    due = max(_FEWEST_NEW, int(_NEW_SHARE * version.nodes))
    return holds_more(database, *files.key, version.covered, due)


class Indexing:
    """Work on the files, through a connection of its own."""

    def __init__(self, database: Database, files: GraphFiles, upkeep: Upkeep) -> None:
        self._database, self._files, self._upkeep = database, files, upkeep

    def catch_up(self) -> None:
        """Unless another process is doing so."""
        while not self._upkeep.is_stopping:
            with self._turn(wait=False) as has_turn:
                version = self._files.version(self._database)
                if has_turn and version and not self._files.is_whole(version):
                    _log.warning("The search index is missing or damaged, so it is being rebuilt.")
                    self._publish(version := None)
                if not (has_turn and is_behind(self._database, self._files, version)):
                    return
                self._update(version, grows=True)

    def erase(self) -> None:
        """Blank the nodes of deleted entries."""
        with self._turn(wait=True):
            if version := self._files.version(self._database):
                self._update(version, grows=False)

    def drop(self) -> None:
        """Delete the files."""
        with self._turn(wait=True):
            self._publish(None)

    @contextmanager
    def _turn(self, *, wait: bool) -> Iterator[bool]:
        from filelock import FileLock, Timeout

        self._files.folder.mkdir(exist_ok=True)
        try:
            held = FileLock(self._files.lock).acquire(blocking=wait, poll_interval=0.01)
        except Timeout:
            yield False
            return
        with held:
            try:
                yield True
            finally:
                self._files.sweep(self._files.version(self._database))

    def _update(self, version: Version | None, *, grows: bool) -> None:
        encoder = self._encoder()
        if version != self._files.version(self._database):
            return  # it has just been encoded anew
        live = self._live(version.covered) if version else np.empty(0, np.int64)
        opened = None
        if version and len(live) >= (1 - _MOST_BLANK) * version.nodes:
            if len(live) == version.nodes and not grows:
                return
            opened = self._files.read(version, is_mapped=False)
        if version and not opened:
            self._publish(None)
            return
        graph, positions = opened or (new_graph(), live)
        with closing(graph):
            positions = self._grown(graph, positions, encoder) if grows else positions
            if (grows and self._upkeep.is_stopping) or not len(positions):
                return
            is_gone = ~np.isin(positions, self._live(int(positions[-1])))
            if is_gone.all():
                self._publish(None)
                return
            if is_gone.any():
                graph.blank(np.flatnonzero(is_gone))
            written = self._files.write(graph, positions)
        if not (version or self._files.is_whole(written)):  # or it would be rebuilt for ever
            raise OSError("FAISS cannot read the file that it wrote")
        with self._database.writing(self._files.key[0]) as db:
            if self._encoder() == encoder:
                self._files.publish(db, written)

    def _grown(self, graph: Graph, positions: Positions, encoder: object) -> Positions:
        parts, last, began = [positions], int(positions.max(initial=0)), time.monotonic()
        query = (
            "SELECT position, vector FROM entries WHERE collection = ? AND kind = ? "
            "AND position > ? ORDER BY position LIMIT ?"
        )
        if not last:
            _log.info("Building the search index of collection %r.", self._files.key[0])
        while not self._upkeep.is_stopping:
            with self._database.reading() as db:
                rows = db.rows(query, *self._files.key, last, _PAGE if last else _FIRST_PAGE)
                if not rows or self._encoder() != encoder:
                    break
            vectors = from_blobs([blob for _, blob in rows])
            if not last:
                graph.start(vectors)
            graph.add(vectors)
            parts.append(np.array([position for position, _ in rows], np.int64))
            last = rows[-1][0]
            is_long = time.monotonic() - began > _SECONDS_BETWEEN_SAVES
            if is_long or not self._more_come(last):
                break
        return np.concatenate(parts)

    def _more_come(self, last: int) -> bool:
        deadline = time.monotonic() + _LINGER_SECONDS
        while not holds_more(self._database, *self._files.key, last, _FLOW):
            is_ending = self._upkeep.is_closing or not threading.main_thread().is_alive()
            if is_ending or time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def _live(self, last: int) -> Positions:
        query = (
            "SELECT position FROM entries WHERE collection = ? AND kind = ? AND position > ? "
            f"AND position <= ? ORDER BY position LIMIT {20 * _PAGE}"
        )
        parts, after = [np.empty(0, np.int64)], 0
        while rows := self._database.rows(query, *self._files.key, after, last):
            parts.append(np.fromiter((row[0] for row in rows), np.int64))
            after = rows[-1][0]
        return np.concatenate(parts)

    def _encoder(self) -> object:
        query = "SELECT query_probe, passage_probe FROM collections WHERE name = ?"
        return self._database.rows(query, self._files.key[0])

    def _publish(self, version: Version | None) -> None:
        with self._database.writing(self._files.key[0]) as db:
            self._files.publish(db, version)
