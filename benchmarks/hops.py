"""One hop against two, with the same number of passages, on HotpotQA and 2WikiMultiHopQA.

Each set's paragraphs are pooled into one corpus. `all` is the share of questions for which every
supporting paragraph is among the hits. Settings were chosen on the set `train` alone.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import corpus

from armrag import Entry, Memory, Problem, Solver, evaluate, open_model
from armrag.studies.evaluation.statistics import paired_gain, wilson_interval

SETS = {
    "train": ["hotpotqa/hotpot_train.sample100.json"],
    "hotpotqa": [
        "hotpotqa/hotpot_dev_distractor.sample103.json",
        "hotpotqa/hotpot_distractor.sample200.json",
    ],
    "2wiki": ["2wikimultihopqa/2wiki.sample164.json"],
}
ARMS: dict[str, dict[str, Any]] = {
    "dense": {"retriever": "dense"},
    "hybrid": {"retriever": "hybrid"},
    "reranked": {"retriever": "dense", "rerank": True},
    "late": {"retriever": "late"},
    "colbert": {"retriever": "late:colbert-ir/colbertv2.0"},
    "two-hops": {"retriever": "dense", "hops": 2},
}


def questions(name: str) -> list[Any]:
    """Each once."""
    return [*{row["_id"]: row for file in SETS[name] for row in corpus.rows(file)}.values()]


def pooled(name: str, folder: Path) -> Memory:
    """A paragraph is one passage, whatever its length."""
    texts = {title: parts for row in questions(name) for title, parts in row["context"]}
    (memory := Memory(folder / "hops.db", name)).remember(
        Entry(kind="passage", title=title, text=" ".join(map(str.strip, parts)))
        for title, parts in texts.items()
    )
    return memory


def compared(arms: list[str], marks_of: Callable[[str], list[bool]]) -> dict[str, Any]:
    """Each arm's share, and its gain on the first."""
    found, first = {}, None
    for arm in arms:
        began, marks = time.perf_counter(), marks_of(arm)
        first = first or marks
        found[arm] = {
            "share": sum(marks) / len(marks),
            "interval": wilson_interval(sum(marks), len(marks)),
            "gain": paired_gain(marks, first),
            "seconds_each": (time.perf_counter() - began) / len(marks),
        }
        print(arm, found[arm], file=sys.stderr, flush=True)
    return found


def measured(name: str, args: argparse.Namespace) -> dict[str, Any]:
    """Support found, and with a model, exact match."""
    rows, memory = questions(name)[: args.limit], pooled(name, args.folder)

    def options(arm: str) -> dict[str, Any]:
        hops = ARMS[arm].get("hops", 1)
        condenser = {"condenser": args.condenser} if hops > 1 else {}
        return ARMS[arm] | condenser | {"k": args.passages // hops}

    def has_all(arm: str) -> list[bool]:
        hits = (memory.search(row["question"], **options(arm)) for row in rows)
        return [
            {title for title, _ in row["supporting_facts"]} <= {hit.entry.title for hit in found}
            for row, found in zip(rows, hits, strict=True)
        ]

    def is_right(arm: str) -> list[bool]:
        solver = Solver(model, memory, floor=-1, **options(arm))
        problems = [Problem(row["question"], row["answer"]) for row in rows]
        outcomes = evaluate(solver, problems, ["dense"], verifier="exact").outcomes["dense"]
        return [bool(outcome.correct) for outcome in outcomes]

    found = {"n": len(rows), "corpus": memory.stats()["passages"]}
    if not args.model:
        return found | {"all": compared(args.arms, has_all)}
    model = open_model(args.model, max_tokens=20)
    return found | {"exact_match": compared(["dense", "two-hops"], is_right)}


def main() -> None:
    """Print a JSON line for each set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=["hotpotqa", "2wiki"])
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["dense", "two-hops"])
    parser.add_argument("--passages", type=int, default=4, help="in all, for each question")
    parser.add_argument("--model", help="measure its exact match instead")
    parser.add_argument("--condenser")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--folder", type=Path, default=corpus.FOLDER)
    args = parser.parse_args()
    for name in args.sets:
        print(json.dumps({"set": name, "passages": args.passages, **measured(name, args)}))


if __name__ == "__main__":
    main()
