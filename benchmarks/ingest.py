"""From text to searchable, against sentence-transformers with FAISS, on nq-open-oracle.

Both have all-MiniLM-L6-v2 loaded, and start from one file. armrag also chunks, builds its keyword
index and writes to disk. Recall is the share of questions whose own passage is among the best five
documents. `ratio` is the peer's time over ours.
"""

import json
import tempfile
import time
from pathlib import Path

import corpus
import faiss
from sentence_transformers import SentenceTransformer

from armrag import Memory
from armrag.core.heap import keep_freed_memory

K = 5


def ours(file: Path, questions: list[str]) -> tuple[float, list[list[int]]]:
    """The seconds, and each question's best rows."""
    with Memory(file.with_name("warm.db")) as warm, Memory(file.with_name("armrag.db")) as memory:
        warm.add(Path(__file__).parents[1] / "LICENSE")
        began = time.perf_counter()
        memory.add(file)
        memory.search(questions[0])
        seconds = time.perf_counter() - began
        hits = (memory.search(question, 4 * K, retriever="dense") for question in questions)
        rows = ([hit.entry.metadata["line"] - 1 for hit in each] for each in hits)
        return seconds, [[*dict.fromkeys(each)][:K] for each in rows]


def peer(file: Path, questions: list[str]) -> tuple[float, list[list[int]]]:
    """The same. It sorts by length, and reads only the first 256 tokens of each row."""
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    model.encode(questions[:64])
    began = time.perf_counter()
    rows = map(json.loads, file.read_text().splitlines())
    vectors = model.encode([f"{row['title']}\n{row['text']}" for row in rows])
    (index := faiss.IndexFlatIP(vectors.shape[1])).add(vectors)
    index.search(model.encode(questions[:1]), K)
    seconds = time.perf_counter() - began
    return seconds, index.search(model.encode(questions), K)[1].tolist()


def main() -> None:
    """Print one JSON line."""
    keep_freed_memory()
    rows = corpus.rows("nq-open-oracle/nq-open-oracle.jsonl")
    lines = [json.dumps({key: row["ctxs"][0][key] for key in ("title", "text")}) for row in rows]
    places = {line: at for at, line in enumerate(dict.fromkeys(lines))}
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "passages.jsonl")).write_text("\n".join(places))
        for name, arm in (("armrag", ours), ("peer", peer)):
            seconds, best = arm(file, [row["question"] for row in rows])
            right = sum(places[line] in each for line, each in zip(lines, best, strict=True))
            found[name] = {"seconds": seconds, "recall": right / len(rows)}
    ratio = found["peer"]["seconds"] / found["armrag"]["seconds"]
    print(json.dumps({"documents": len(places), "questions": len(rows), **found, "ratio": ratio}))


if __name__ == "__main__":
    main()
