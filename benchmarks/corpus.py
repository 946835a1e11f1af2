"""Entries and queries for the benchmarks of search, kept in build/corpus once they are encoded.

The first 100,000 entries are real sentences with the default encoder's vectors. Later ones reuse
those sentences, with vectors drawn around the real ones.
"""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(__file__).resolve().parents[1] / "build/corpus"
DATA = Path(__file__).resolve().parents[2] / "shared/data"
REAL, QUERIES, BATCH, K = 100_000, 1000, 5000, 10
PAIRS = 8
"""Noise sums this many differences of real vectors: about normal, with their covariance."""

Vectors = NDArray[np.float32]


def rows(file: str) -> list[Any]:
    """Of a public JSON or JSON Lines file."""
    text = (DATA / file).read_text(encoding="utf-8")
    return json.loads(text) if file.endswith(".json") else [*map(json.loads, text.splitlines())]


def gold_line(row: Any) -> str:
    """The passage of a row of nq-open-oracle, as a line of a file to add."""
    return json.dumps({key: row["ctxs"][0][key] for key in ("title", "text")})


def sentences() -> list[str]:
    """The real entries' texts."""
    return json.loads((prepared() / "sentences.json").read_text())


def questions(*, tuning: bool = False) -> tuple[list[str], Vectors]:
    """Questions about the texts. Settings are chosen on the `tuning` ones, and timed on others."""
    part = slice(QUERIES, None) if tuning else slice(QUERIES)
    texts = json.loads((prepared() / "questions.json").read_text())
    return texts[part], np.load(FOLDER / "questions.npy")[part]


def batches(size: int) -> Iterator[tuple[int, list[str], Vectors]]:
    """The first entry's number, texts and vectors, for each batch of a corpus of that size."""
    texts, real = sentences(), np.load(FOLDER / "sentences.npy", mmap_mode="r")
    for start in range(0, size, BATCH):
        part = slice(start % REAL, start % REAL + min(BATCH, size - start))
        vectors = np.array(real[part])
        if start >= REAL:  # a cosine of 0.7 with its source, as a real nearest neighbour has
            drawn = np.random.default_rng(start).integers(REAL, size=(2, PAIRS, len(vectors)))
            noise = (real[drawn[0]] - real[drawn[1]]).sum(0)
            vectors += noise / np.linalg.norm(noise, axis=1, keepdims=True).clip(1e-6)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        yield start, texts[part], vectors


def truth(size: int, *, tuning: bool = False) -> NDArray[np.int64]:
    """The numbers of each question's best entries, by exact search."""
    if not (file := FOLDER / f"truth-{size}-{PAIRS}.npy").exists():
        np.save(file, _exact(size, np.load(prepared() / "questions.npy")))
    return np.load(file)[slice(QUERIES, None) if tuning else slice(QUERIES)]


def _exact(size: int, queries: Vectors) -> NDArray[np.int64]:
    best, scores = np.empty((len(queries), 0), np.int64), np.empty((len(queries), 0), np.float32)
    for start, _, vectors in batches(size):
        numbers = np.tile(start + np.arange(len(vectors)), (len(queries), 1))
        best, scores = np.hstack([best, numbers]), np.hstack([scores, queries @ vectors.T])
        kept = np.argpartition(-scores, K, axis=1)[:, :K]
        best, scores = (np.take_along_axis(each, kept, 1) for each in (best, scores))
    return best


def recall(found: list[list[int]], best: NDArray[np.int64]) -> float:
    """The share of the true best that were found."""
    pairs = zip(found, best.tolist(), strict=True)
    return sum(len({*ours} & {*wanted}) for ours, wanted in pairs) / best.size


def prepared() -> Path:
    """Encode the corpus, unless that is done. It takes a few minutes."""
    if (FOLDER / "questions.npy").exists():
        return FOLDER
    from armrag.models.encoders import DEFAULT_ENCODER, encode, open_encoder
    from armrag.readers.chunking import sentences as split

    texts, asked = _read()
    parts = (part.strip() for text in texts for part in split(text))
    distinct = [*{part.casefold(): part for part in parts if len(part.split()) > 3}.values()]
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, pool, count in (("sentences", distinct, REAL), ("questions", asked, 2 * QUERIES)):
        chosen = random.Random(0).sample(pool, count)
        (FOLDER / f"{name}.json").write_text(json.dumps(chosen))
        kind = "passage" if name == "sentences" else "rationale"
        np.save(FOLDER / f"{name}.npy", encode(open_encoder(DEFAULT_ENCODER), chosen, kind))
    return FOLDER


def _read() -> tuple[list[str], list[str]]:
    nq = rows("nq-open-oracle/nq-open-oracle.jsonl")
    hops = [
        row
        for folder in ("hotpotqa", "2wikimultihopqa")
        for file in sorted((DATA / folder).glob("*.json"))
        for row in rows(f"{folder}/{file.name}")
    ]
    articles: Any = rows("squad/dev-v1.1.json")
    squad = [paragraph for article in articles["data"] for paragraph in article["paragraphs"]]
    texts = [
        *(row["ctxs"][0]["text"] for row in nq),
        *(text for row in hops for _, parts in row["context"] for text in parts),
        *(paragraph["context"] for paragraph in squad),
        *(text for row in rows("scifact/corpus.jsonl") for text in row["abstract"]),
        *(row["question"] for row in rows("gsm8k/train.jsonl")),
    ]
    asked = [
        *(row["question"] for row in (*nq, *hops)),
        *(paragraph["qas"][0]["question"] for paragraph in squad),
        *(row["claim"] for row in rows("scifact/claims_train.jsonl")),
    ]
    return texts, [*dict.fromkeys(asked)]
