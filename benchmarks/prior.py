"""Choose each ranking's prior temperature, on the last 655 questions of nq-open-oracle.

The corpus has the SQuAD and DPR passages as distractors. Each of a ranking's best 3 passages is
read once, and every temperature is then scored by the exact match of fast RAG-Sequence decoding.
Rankings other than the dense one get only the first --others of those questions.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from armrag import Memory, Problem, ProblemFile, Solver, open_model
from armrag.core.query import Query
from armrag.models.decoding.beams import Beam
from armrag.models.decoding.marginals import log_prior
from armrag.models.decoding.tree import Tree
from armrag.readers.datasets import read_examples
from armrag.studies.reproduction.rag_sets import SETS, add_corpus

DATA = Path(__file__).resolve().parents[2] / "shared/data"
CORPUS = (SETS["nq-oracle"].file, SETS["squad"].file, "dpr/psgs-sample.tsv")
DEVELOPMENT, K, BEAMS, MAX_TOKENS = 655, 3, 4, 20
MARGIN = 2.0
"""A beam stops when all that is live is this far below its best answer, in nats."""
RANKINGS: dict[str, tuple[dict[str, Any], tuple[float, ...]]] = {
    "dense": ({"retriever": "dense"}, (0.01, 0.02, 0.03, 0.05, 0.1, 0.2)),
    "bm25": ({"retriever": "bm25"}, (0.5, 1, 2, 4, 8, 16)),
    "hybrid": ({"retriever": "hybrid"}, (0.01, 0.02, 0.03, 0.05, 0.1, 0.2)),
    "reranked": ({"retriever": "dense", "rerank": True}, (0.25, 0.5, 1, 2, 4, 8)),
}


def read(solver: Solver, question: str, rankings: list[str]) -> dict[str, Any]:
    """Each ranking's scores, and each passage's answers with their log-likelihoods."""
    model, pipeline = solver.model, solver.setup.pipeline()
    ranked = {name: solver.memory.search(question, K, **RANKINGS[name][0]) for name in rankings}
    hits = {hit.entry.id: hit for found in ranked.values() for hit in found}
    chats = [pipeline.prompt(Query(Problem(question)), [hit]).messages for hit in hits.values()]
    tree = Tree(model.read(chats))
    beams = [Beam(BEAMS, MAX_TOKENS, tree.stop_ids) for _ in hits]

    def goes_on(beam: Beam) -> bool:
        reached = max(beam.ended.values(), default=-np.inf)
        return any(score > reached - MARGIN for score in beam.live.values())

    while going := {z: beam for z, beam in enumerate(beams) if goes_on(beam)}:
        rows = tree.next([(z, ids) for z, beam in going.items() for ids in beam.live])
        parts = rows.split([len(beam.live) for beam in going.values()])
        for beam, part in zip(going.values(), parts, strict=True):
            beam.advance(part)
    return {
        "ranked": {name: {h.entry.id: h.score for h in found} for name, found in ranked.items()},
        "answers": {
            name: [(model.text(ids, [chat]).strip(), score) for ids, score in beam.ended.items()]
            for name, chat, beam in zip(hits, chats, beams, strict=True)
        },
    }


def answer(reading: dict[str, Any], ranking: str, temperature: float) -> str:
    """The likeliest answer under one ranking's prior."""
    ranked, totals = reading["ranked"][ranking], defaultdict(float)
    prior = log_prior(np.array([*ranked.values()]), temperature)
    for name, weight in zip(ranked, prior, strict=True):
        for text, score in reading["answers"][name]:
            totals[text] += np.exp(weight + score)
    return max(totals, key=totals.get, default="")


def main() -> None:
    """Print one JSON line: exact match for each ranking and temperature."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/flan-t5-base")
    parser.add_argument("--memory", default="prior.db", help="keeps the encoded passages")
    parser.add_argument("--collection", default="default")
    parser.add_argument("--readings", default="prior.jsonl", help="a rerun goes on from this file")
    parser.add_argument("--others", type=int, default=250, metavar="N")
    args = parser.parse_args()
    examples = read_examples(ProblemFile(DATA / CORPUS[0]))[-DEVELOPMENT:]
    with Memory(args.memory, args.collection) as memory, open(args.readings, "a+") as file:
        for part in CORPUS:
            add_corpus(memory, DATA / part)
        solver = Solver(open_model(f"local:{args.model}"), memory)
        file.seek(0)
        readings = list(map(json.loads, file))
        for example in examples[len(readings) :]:
            rankings = [*RANKINGS] if len(readings) < args.others else ["dense"]
            readings.append(read(solver, example.question, rankings))
            print(json.dumps(readings[-1]), file=file, flush=True)

    def exact_match(ranking: str, temperature: float) -> float:
        replies = [answer(r, ranking, temperature) for r in readings if ranking in r["ranked"]]
        right = map(SETS["nq"].task.is_right, replies, (e.answers for e in examples))
        return round(100 * sum(right) / len(replies), 1)

    found = {
        name: {"top": exact_match(name, 1e-9)} | {t: exact_match(name, t) for t in (*grid, 1e9)}
        for name, (_, grid) in RANKINGS.items()
    }
    print(
        json.dumps(
            {"model": args.model, "questions": len(examples), "others": args.others, **found}
        )
    )


if __name__ == "__main__":
    main()
