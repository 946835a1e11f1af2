"""A FAISS HNSW graph over vectors quantised to a byte a number. Its nodes count from 0.

On macOS and Windows, FAISS and torch each bring their own OpenMP, and a process that loads both may
crash. There, the graph lives in a child process, which is this module run by itself.
"""

import io
import subprocess
import sys
from collections.abc import Callable
from typing import IO, Any, cast

import numpy as np

from armrag.core.records import Vectors
from armrag.memory.store.database import Positions, Scored

RUNS_APART = sys.platform != "linux"

_LINKS, _BUILDING_BREADTH = 24, 64
_SCANNED_AT_ONCE = 4096


class Graph:
    """Arguments and results are arrays or plain values, so that they can cross a pipe."""

    def __init__(self) -> None:
        import faiss

        self._faiss: Any = faiss
        self._index: Any = None

    def start(self, sample: Vectors) -> None:
        """An empty graph, whose bytes span the range of some vectors, and a little more."""
        faiss = self._faiss
        kind, metric = faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_INNER_PRODUCT
        self._index = faiss.IndexHNSWSQ(sample.shape[1], kind, _LINKS, metric)
        self._index.hnsw.efConstruction = _BUILDING_BREADTH
        self._codes.sq.rangestat_arg = 0.1
        self._index.train(sample)

    def read(self, path: str, is_mapped: bool) -> None:
        """A graph that is mapped shares its memory with other processes, and cannot change."""
        faiss = self._faiss
        try:
            self._index = faiss.read_index(path, faiss.IO_FLAG_MMAP_IFC * is_mapped)
        except RuntimeError:  # macOS may have no mapping, and Windows takes only ASCII paths
            with open(path, "rb") as file:
                self._index = faiss.read_index(faiss.PyCallbackIOReader(file.read))

    def write(self, path: str) -> None:
        """Save it."""
        with open(path, "wb") as file:  # Python's errors name the cause, and reach any path
            self._faiss.write_index(self._index, self._faiss.PyCallbackIOWriter(file.write))

    def add(self, vectors: Vectors) -> None:
        """More nodes."""
        self._index.add(vectors)

    def blank(self, nodes: Positions) -> None:
        """HNSW cannot remove nodes, so each takes a live neighbour's vector and keeps its links."""
        index, view = self._index, self._faiss.rev_swig_ptr
        codes = view(self._codes.codes.data(), index.ntotal * index.d).reshape(-1, index.d)
        links = view(index.hnsw.neighbors.data(), index.hnsw.neighbors.size())
        starts = self._faiss.vector_to_array(index.hnsw.offsets).astype(np.int64)
        is_live = np.ones(index.ntotal + 1, bool)
        is_live[nodes] = is_live[-1] = False  # a missing link is -1
        near = links[starts[nodes, None] + np.arange(index.hnsw.nb_neighbors(0))]
        chosen = near[np.arange(len(nodes)), is_live[near].argmax(1)]
        codes[nodes] = codes[np.where(is_live[chosen], chosen, is_live.argmax())]

    def search(self, vector: Vectors, depth: int, breadth: int) -> Scored:
        """About the best nodes. There may be fewer than `depth`."""
        self._index.hnsw.efSearch = breadth
        (scores,), (nodes,) = self._index.search(vector[None], depth)
        return (nodes, scores) if nodes[-1] >= 0 else (nodes[nodes >= 0], scores[nodes >= 0])

    def scan(self, vector: Vectors, nodes: Positions) -> Vectors:
        """The inner products of one or more nodes."""
        parts = np.split(nodes, range(_SCANNED_AT_ONCE, len(nodes), _SCANNED_AT_ONCE))
        return np.concatenate([self._index.reconstruct_batch(part) @ vector for part in parts])

    def close(self) -> None:
        """Free its memory."""
        self._index = None

    @property
    def _codes(self) -> Any:
        return self._faiss.downcast_index(self._index.storage)


def new_graph() -> Graph:
    """In this process, or where that is not safe, in a child."""
    return cast(Graph, _Apart()) if RUNS_APART else Graph()


class _Apart:
    """Passes each call to a child, which ends when its input does."""

    def __init__(self) -> None:
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            assert self._child.stdin and self._child.stdout
            try:
                _send(self._child.stdin, method, *arguments)
                fault, *results = _receive(self._child.stdout) or ["The index's process ended"]
            except BaseException:  # or its late reply would be taken for the next call's
                self._child.kill()
                raise
            if fault:
                raise RuntimeError(fault)
            return results[0] if len(results) == 1 else results

        return call

    def close(self) -> None:
        self._child.kill()
        self._child.communicate()


def _send(pipe: IO[bytes], *values: Any) -> None:
    np.savez(file := io.BytesIO(), *values)
    pipe.write(len(data := file.getvalue()).to_bytes(8) + data)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> list[Any]:
    if not (size := int.from_bytes(pipe.read(8))):
        return []
    with np.load(io.BytesIO(pipe.read(size)), allow_pickle=False) as file:
        return [array if array.ndim else array.item() for array in file.values()]


def _serve() -> None:
    graph = Graph()
    while call := _receive(sys.stdin.buffer):
        try:
            result = getattr(graph, call[0])(*call[1:])
        except (RuntimeError, OSError, MemoryError) as error:
            _send(sys.stdout.buffer, str(error) or repr(error))
        else:
            results = result if isinstance(result, tuple) else [0 if result is None else result]
            _send(sys.stdout.buffer, "", *results)


if __name__ == "__main__":
    _serve()
