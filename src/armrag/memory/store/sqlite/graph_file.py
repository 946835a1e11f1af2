"""A graph on disk: FAISS's own format, then each node's position.

A file never changes, and counts only while the memory's `indexes` table names it. So a file that
is torn, or is left from another history of the memory, is never read.
"""

import os
import secrets
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from armrag.core.records import Kind, digest
from armrag.memory.store.database import Database, Positions, Session, count_change
from armrag.memory.store.sqlite.graph import Graph, new_graph


@dataclass(frozen=True)
class Version:
    """A row of `indexes`."""

    name: str
    nodes: int
    covered: int
    checksum: int


class GraphFiles:
    """Those of one kind of entry in one collection."""

    def __init__(self, memory: Path, collection: str, kind: Kind) -> None:
        self.key = (collection, kind)
        self.folder = memory.with_name(f"{memory.name}-index")
        self.lock = self.folder / f"{digest(*self.key)}.lock"

    def version(self, db: Session | Database) -> Version | None:
        """The one that counts."""
        query = (
            "SELECT name, nodes, covered, checksum FROM indexes WHERE collection = ? AND kind = ?"
        )
        return next((Version(*row) for row in db.rows(query, *self.key)), None)

    def mark(self, version: Version) -> tuple[int, ...] | None:
        """What changes if anything is done to the file."""
        try:
            status = os.stat(f"{self.folder}/{version.name}")
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def is_whole(self, version: Version) -> bool:
        """False if the file is missing or damaged."""
        if opened := self.read(version, is_mapped=True):
            opened[0].close()
        return bool(opened)

    def read(self, version: Version, *, is_mapped: bool) -> tuple[Graph, Positions] | None:
        """A graph and its nodes' positions, unless the file is missing or damaged."""
        path, graph = self.folder / Path(version.name).name, new_graph()
        try:
            if _checksum(path) != version.checksum:
                raise OSError
            graph.read(str(path), is_mapped)
            return graph, np.fromfile(path, "<i8", offset=path.stat().st_size - 8 * version.nodes)
        except (RuntimeError, OSError):  # or perhaps a newer FAISS wrote it
            graph.close()
            return None

    def write(self, graph: Graph, positions: Positions) -> Version:
        """A new file, which does not count yet."""
        path = self.lock.with_suffix(f".{secrets.token_hex(8)}.hnsw")
        graph.write(str(path))
        with path.open("ab") as file:
            file.write(positions.astype("<i8").tobytes())
        return Version(path.name, len(positions), int(positions[-1]), _checksum(path))

    def publish(self, db: Session, version: Version | None) -> None:
        """Make one version count, or none."""
        db.run("DELETE FROM indexes WHERE collection = ? AND kind = ?", *self.key)
        if version:
            row = (*self.key, version.name, version.nodes, version.covered, version.checksum)
            db.run("INSERT INTO indexes VALUES (?, ?, ?, ?, ?, ?)", *row)
        count_change(db, self.key[0], rewrite=False)

    def sweep(self, kept: Version | None) -> None:
        """Delete the others. Windows keeps one that is mapped, until a later sweep."""
        for path in self.folder.glob(f"{self.lock.stem}.*.hnsw"):
            if not kept or path.name != kept.name:
                with suppress(OSError):
                    path.unlink()


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while data := file.read(1 << 20):
            checksum = zlib.crc32(data, checksum)
    return checksum
