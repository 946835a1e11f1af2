"""How like a question's solution is to its best 3 hits', for each retriever. No model is called.

GSM8K: the multiset Jaccard of the operators within the two reference solutions' marks. GeoQuery:
the share of top hits whose query is the same once its values are masked. Neither score uses
armrag's own shapes. --development asks the last sixth of the training set about the rest.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import mean, stdev

from armrag import Entry, Memory, Problem, ProblemFile

DATA = Path(__file__).resolve().parents[2] / "shared/data"
RETRIEVERS = ("dense", "obfuscated", "structure")


def same_operators(asked: Problem, hits: list[Problem]) -> float:
    """The mean over the hits."""

    def operators(problem: Problem) -> Counter[str]:
        marks = "".join(re.findall(r"<<([^=>]*)=", problem.rationale))
        return Counter(sign for sign in marks if sign in "+-*/")

    own = operators(asked)
    return mean(
        (own & each).total() / max(1, (own | each).total()) for each in map(operators, hits)
    )


def same_skeleton(asked: Problem, hits: list[Problem]) -> float:
    """For the top hit."""
    own, top = (re.sub(r'"[^"]*"|\b\d+\b', "?", str(each.answer)) for each in (asked, hits[0]))
    return float(own == top)


def measure(
    name: str, score: Callable[[Problem, list[Problem]], float], args: argparse.Namespace
) -> dict[str, object]:
    """Each retriever's mean score, and half the width of its 95% interval."""
    stored, asked = (
        ProblemFile(DATA / name / f"{part}.jsonl").read(["question", "answer"])
        for part in ("train", "test")
    )
    if args.development:
        random.Random(0).shuffle(stored)
        stored, asked = stored[: -len(stored) // 6], stored[-len(stored) // 6 :]
    draw = random.Random(0)
    scores = {"random": [score(problem, draw.sample(stored, 3)) for problem in asked]}
    with Memory(args.memory, name + "-development" * args.development) as memory:
        memory.remember(
            Entry(question=p.question, rationale=p.rationale or str(p.answer), answer=p.answer)
            for p in stored
        )
        seconds = memory.train_structure().seconds
        for retriever in RETRIEVERS:
            scores[retriever] = [
                score(
                    p, [hit.entry.solved for hit in memory.search(p.question, retriever=retriever)]
                )
                for p in asked
            ]
    found = {
        retriever: f"{mean(each):.3f} ± {1.96 * stdev(each) / len(each) ** 0.5:.3f}"
        for retriever, each in scores.items()
    }
    return {"n": len(asked), "seconds_to_fit": seconds, **found}


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--memory", help="keep the encoded questions in this file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        args.memory = args.memory or f"{folder}/memory.db"
        scores = {"gsm8k": same_operators, "geoquery": same_skeleton}
        found = {name: measure(name, score, args) for name, score in scores.items()}
    print(json.dumps(found, ensure_ascii=False))


if __name__ == "__main__":
    main()
