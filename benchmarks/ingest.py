"""From text to searchable, against sentence-transformers with FAISS, on nq-open-oracle.

Both run the same int8 ONNX file of all-MiniLM-L6-v2, have it loaded, and start from one file.
armrag also chunks, builds its keyword index and writes to disk. Recall is the share of questions
whose own passage is among the best five documents. The sides take turns, each in a new process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpus
from peers import program, verdict

K, REPEATS, ASKED = 5, 3, 500
EXPORT, WEIGHTS = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"


def ours(file: Path, questions: list[str]) -> dict:
    """The seconds, and each question's best rows."""
    from armrag import Memory
    from armrag.core.heap import keep_freed_memory

    keep_freed_memory()  # as the command line does
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(f"{folder}/warm.db") as warm,
        Memory(f"{folder}/armrag.db") as memory,
    ):
        warm.add(Path(__file__).parents[1] / "LICENSE")
        began = time.perf_counter()
        memory.add(file)
        memory.search(questions[0])
        seconds = time.perf_counter() - began
        hits = (memory.search(question, 4 * K, retriever="dense") for question in questions)
        rows = ([hit.entry.metadata["line"] - 1 for hit in each] for each in hits)
        return {"seconds": seconds, "best": [[*dict.fromkeys(each)][:K] for each in rows]}


def peer(file: Path, questions: list[str]) -> dict:
    """The same. It sorts by length, and reads only the first 256 tokens of each row."""
    import faiss
    import onnxruntime
    import sentence_transformers

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))  # or it ignores taskset
    given = {"file_name": WEIGHTS, "session_options": options}
    model = sentence_transformers.SentenceTransformer(EXPORT, backend="onnx", model_kwargs=given)
    model.max_seq_length = 256
    model.encode(questions[:64])
    began = time.perf_counter()
    rows = map(json.loads, file.read_text().splitlines())
    texts = [f"{row['title']}\n{row['text']}" for row in rows]
    vectors = model.encode(texts, normalize_embeddings=True)
    (index := faiss.IndexFlatIP(vectors.shape[1])).add(vectors)
    index.search(model.encode(questions[:1]), K)
    return {
        "seconds": time.perf_counter() - began,
        "best": index.search(model.encode(questions), K)[1].tolist(),
        "name": f"sentence-transformers {sentence_transformers.__version__}, int8 ONNX, and FAISS",
    }


def main() -> None:
    """Print one JSON line. Given a side and a file, run that side."""
    rows = corpus.rows("nq-open-oracle/nq-open-oracle.jsonl")
    if sys.argv[1:]:
        side = {"armrag": ours, "peer": peer}[sys.argv[1]]
        return print(json.dumps(side(Path(sys.argv[2]), [r["question"] for r in rows[:ASKED]])))
    lines = [*map(corpus.gold_line, rows)]
    places = {line: at for at, line in enumerate(dict.fromkeys(lines))}
    pythons = {"armrag": sys.executable, "peer": program("onnx/bin/python")}
    runs: dict[str, list[dict]] = {side: [] for side in pythons}
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "passages.jsonl")).write_text("\n".join(places))
        for side in [*pythons] * REPEATS:
            printed = subprocess.check_output([pythons[side], __file__, side, file])
            runs[side].append(json.loads(printed.splitlines()[-1]))
    found = {}
    for side, own in runs.items():
        pairs = zip(lines, own[0]["best"], strict=False)
        right = sum(places[line] in best for line, best in pairs)
        found[side] = {"seconds": [each["seconds"] for each in own], "recall": right / ASKED}
    ratios = [b["seconds"] / a["seconds"] for a, b in zip(*runs.values(), strict=True)]
    summary = {"documents": len(places), "sides": found}
    return print(json.dumps(summary | verdict(runs["peer"][0]["name"], ratios)))


if __name__ == "__main__":
    main()
