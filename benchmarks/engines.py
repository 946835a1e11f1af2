"""One engine's work on the corpus, in a process of its own: `engines.py ENGINE JOB SIZE FOLDER`.

It prints one JSON line. The job `fill` includes building the index. `query` runs one search at a
time. A peer is timed at the least breadth that reaches `RECALL` on the tuning questions, and
armrag as it comes.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import corpus
import numpy as np
from peers import program

RECALL = 0.95
BREADTHS = (16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 512, 768)

Search = Callable[[corpus.Vectors], list[int]]


def run(engine: str, job: str, size: int, folder: Path, recall: float = RECALL) -> dict[str, Any]:
    """Start that process, and return what it found."""
    python = program("bin/python") if engine in {"chroma", "lancedb"} else sys.executable
    command = [python, __file__, engine, job, str(size), folder, str(recall)]
    found = json.loads(subprocess.check_output(command).splitlines()[-1])
    print(engine, job, size, found, file=sys.stderr, flush=True)
    return found


class Armrag:
    """Through the public API, with every write synced."""

    def __init__(self, folder: Path) -> None:
        from armrag import Memory

        self.memory = Memory(folder / "armrag.db")

    def fill(self, size: int) -> None:
        """The page stands for an id."""
        from armrag import Entry

        for start, texts, vectors in corpus.batches(size):
            entries = [Entry(kind="passage", text=t, page=n) for n, t in enumerate(texts, start)]
            self.memory.remember(entries, vectors)
        self.memory.close()

    def searcher(self, _breadth: int) -> Search:
        """It has no setting."""
        return lambda q: [hit.entry.page for hit in self.memory.nearest(q, corpus.K)]


class Faiss:
    """A bare IndexHNSWFlat with the usual 32 links. It holds no text."""

    def __init__(self, folder: Path) -> None:
        import faiss

        self.faiss, self.file = faiss, str(folder / "bare.faiss")
        self.index = faiss.IndexHNSWFlat(384, 32, faiss.METRIC_INNER_PRODUCT)

    def fill(self, size: int) -> None:
        """Saving is not timed."""
        for _, _, vectors in corpus.batches(size):
            self.index.add(vectors)

    def save(self) -> None:
        """For the other job."""
        self.faiss.write_index(self.index, self.file)

    def searcher(self, breadth: int) -> Search:
        """Read whole into memory."""
        if not self.index.ntotal:
            self.index = self.faiss.read_index(self.file)
        self.index.hnsw.efSearch = breadth
        return lambda q: self.index.search(q[None], corpus.K)[1][0].tolist()


class Chroma:
    """Embedded and persistent, with its own settings for building."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.client = folder, None

    def opened(self) -> Any:
        """A new breadth counts only once the index is loaded again."""
        import chromadb

        if self.client:
            self.client.clear_system_cache()
        settings = chromadb.Settings(anonymized_telemetry=False)
        self.client = chromadb.PersistentClient(self.folder / "chroma", settings)
        return self.client.get_or_create_collection(
            "corpus", configuration={"hnsw": {"space": "ip"}}, embedding_function=None
        )

    def fill(self, size: int) -> None:
        """In batches near its largest."""
        collection = self.opened()
        for start, texts, vectors in corpus.batches(size):
            ids = [str(start + at) for at in range(len(texts))]
            collection.add(ids, vectors, documents=texts)

    def searcher(self, breadth: int) -> Search:
        """With texts and distances."""
        self.opened().modify(configuration={"hnsw": {"ef_search": breadth}})
        query, wanted = self.opened().query, ["documents", "distances"]
        return lambda q: [*map(int, query([q], n_results=corpus.K, include=wanted)["ids"][0])]


class LanceDB:
    """With its HNSW index over quantised vectors, and exact rescoring."""

    def __init__(self, folder: Path) -> None:
        import lancedb

        self.database = lancedb.connect(folder / "lance")

    def fill(self, size: int) -> None:
        """It builds no keyword index, as the other two do."""
        import pyarrow as pa

        table = None
        for start, texts, vectors in corpus.batches(size):
            column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
            rows = pa.table({"id": start + np.arange(len(texts)), "text": texts, "vector": column})
            if table is None:
                table = self.database.create_table("corpus", schema=rows.schema)
            table.add(rows)
        table.create_index("cosine", num_partitions=1, index_type="IVF_HNSW_SQ")

    def searcher(self, breadth: int) -> Search:
        """With texts and distances."""
        table = self.database.open_table("corpus")

        def search(q: corpus.Vectors) -> list[int]:
            query = table.search(q).distance_type("cosine").ef(max(breadth, 2 * corpus.K))
            query = query.refine_factor(2).select(["id", "text", "_distance"]).limit(corpus.K)
            return query.to_arrow()["id"].to_pylist()

        return search


def main() -> None:
    """Do one job."""
    name, job, size, folder = sys.argv[1], sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])
    kinds = {"armrag": Armrag, "faiss": Faiss, "chroma": Chroma, "lancedb": LanceDB}
    engine = kinds[name](folder)
    found: dict[str, Any] = {}
    if job == "fill":
        began = time.perf_counter()
        engine.fill(size)
        found["seconds"] = time.perf_counter() - began
        getattr(engine, "save", lambda: None)()
    elif job == "retrievers":
        found = _retrievers(engine.memory)
    else:
        found = _query(engine, size, float(sys.argv[5]), folder / f"{name}.breadth")
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    print(json.dumps(found | {"peak_mb": int(status["VmHWM"].split()[0]) * 1024 / 1e6}))


def _query(engine: Any, size: int, wanted: float, chosen: Path) -> dict[str, Any]:
    """`chosen` keeps the breadth for a repeat."""
    tuning = corpus.questions(tuning=True)[1]
    breadth = int(chosen.read_text()) if chosen.exists() else 0
    for breadth in () if isinstance(engine, Armrag) or chosen.exists() else BREADTHS:
        search = engine.searcher(breadth)
        if corpus.recall([*map(search, tuning)], corpus.truth(size, tuning=True)) >= wanted:
            break
    chosen.write_text(str(breadth))
    search, queries = engine.searcher(breadth), corpus.questions()[1]
    for query in tuning:  # to warm it
        search(query)
    times, hits = [], []
    for query in queries:
        began = time.perf_counter()
        hits.append(search(query))
        times.append(1000 * (time.perf_counter() - began))
    recall = corpus.recall(hits, corpus.truth(size))
    return {
        "breadth": breadth,
        "recall": recall,
        "ms": np.mean(times),
        "p99_ms": np.quantile(times, 0.99),
    }


def _retrievers(memory: Any) -> dict[str, float]:
    """Median milliseconds from a question's text, so with its encoding. None is asked twice."""
    times: dict[str, list[float]] = {name: [] for name in ("dense", "bm25", "hybrid")}
    for name, question in zip(cycle(times), corpus.questions()[0], strict=False):
        began = time.perf_counter()
        memory.search(question, corpus.K, retriever=name)
        times[name].append(1000 * (time.perf_counter() - began))
    return {name: float(np.median(own)) for name, own in times.items()}


if __name__ == "__main__":
    main()
