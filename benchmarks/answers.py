"""Which hints give more right answers? A real model answers the same questions in every arm.

On geoquery and multiarith, our retriever is chosen on held-out learning problems, and then the
test is run once. mbpp and banking77 show that the loop is general. Every reply is kept in
--memory, so a rerun goes on.
"""

import argparse
import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from public_data import DATA, multiarith, shuffled

from armrag import Entry, Memory, Problem, ProblemFile, Solver, evaluate, open_model, train_rag
from armrag.cli.progress import progress
from armrag.core.records import problem_key
from armrag.studies.evaluation.results import Evaluation
from armrag.tasks import open_task

OURS = ("obfuscated", "structure", "likelihood")
SMALL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
SCORED_HINTS = 5
EXPRESSIONS = {
    "A shelf holds 4 red books and 9 blue books. If each costs 3 dollars, what do they all cost?": (
        "(4 + 9) * 3"
    ),
    "A cook had 30 eggs and broke 6. If the rest went into boxes of 8, how many boxes are there?": (
        "(30 - 6) / 8"
    ),
    "A bus had 21 riders. If 5 got off and then 7 got on, how many are on it now?": "21 - 5 + 7",
}
"""Model-written. A small model takes up the format only from examples."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """Problems, and how they are learnt and asked."""

    learning: list[Problem]
    test: list[Problem]
    verifier: str
    max_tokens: int
    plan: Mapping[str, Any]
    k: int = 3
    floor: float | None = None
    instructions: str | None = None
    examples: Mapping[str, str] = field(default_factory=dict)
    held_out: int = 0
    """How many learning problems choose our retriever."""
    arms: Sequence[str] = ("none", "copy", "random", "dense")


def geoquery() -> Task:
    """The published split."""
    return Task(
        learning=shuffled("geoquery/train.jsonl"),
        test=shuffled("geoquery/test.jsonl"),
        verifier=f"sql:{DATA}/geoquery/geography.sqlite",
        max_tokens=200,
        plan={"attempts": 3, "rounds": 2},
        held_out=80,
        arms=("random", "dense", *OURS),
    )


def arithmetic() -> Task:
    """Each is answered as one expression."""
    learning, test = multiarith()
    return Task(
        learning=learning,
        test=test,
        verifier="math",
        max_tokens=20,
        plan={"attempts": 8},
        k=2,
        floor=-1,
        instructions="Reply with one arithmetic expression that gives the answer, and no words.",
        examples=EXPRESSIONS,
        held_out=64,
        arms=("random", "dense", *OURS),
    )


def mbpp() -> Task:
    """The published training tasks, and the first 100 test tasks."""
    file = ProblemFile(DATA / "mbpp/sanitized-mbpp.json")
    tasks = file.read(["question", "answer"], open_task("tests").answer_fields)
    return Task(
        learning=[task for task in tasks if task.metadata["task_id"] > 600],
        test=[task for task in tasks if 10 < task.metadata["task_id"] <= 510][:100],
        verifier="tests",
        max_tokens=160,
        plan={"attempts": 1, "keep_reference": True},
        k=1,
        arms=("none", "copy", "dense"),
    )


def banking77() -> Task:
    """A sample of each part. A query that the model gets wrong is stored with its label."""
    labels = ", ".join(json.loads((DATA / "banking77/categories.json").read_text()))
    return Task(
        learning=shuffled("banking77/train.csv")[:300],
        test=shuffled("banking77/test.csv")[:100],
        verifier="exact",
        max_tokens=16,
        plan={"attempts": 1, "keep_reference": True},
        instructions=f"Reply with the label of the customer's query, one of: {labels}.",
    )


def figures(found: Evaluation) -> dict[str, Any]:
    """In points."""

    def points(value: float, interval: tuple[float, float]) -> str:
        return "{:.1f} ({:.1f} to {:.1f})".format(*(100 * each for each in (value, *interval)))

    arms = {name: points(arm.accuracy, arm.interval) for name, arm in found.arms.items()}
    pairs = {
        f"{pair.arm} - {pair.baseline}": points(pair.difference, pair.interval)
        for pair in found.comparisons
    }
    return {"n": found.n, **arms, **pairs}


def measure(task: Task, memory: Memory, args: argparse.Namespace) -> dict[str, Any]:
    """Learn, choose and test."""
    model, result = open_model(args.model, max_tokens=task.max_tokens), dict[str, Any]()
    given = {"verifier": task.verifier, "instructions": task.instructions, "floor": task.floor}
    solver = Solver(model, memory, k=task.k, **given)
    with progress("right") as show, tempfile.TemporaryDirectory() as folder:
        memory.remember(Entry(question=q, rationale=r, answer=r) for q, r in task.examples.items())
        if not args.learnt:
            result["solved"] = solver.learn(task.learning, **task.plan, on_progress=show).solved
        if held := task.learning[: task.held_out]:
            memory.train_structure()
            scorer = model if args.model == SMALL else open_model(SMALL)
            known = {entry.problem for entry in memory.entries()}
            taught = [p for p in task.learning[len(held) :] if problem_key(p.question) in known]
            trainer = Solver(scorer, memory, k=SCORED_HINTS, **given)
            train_rag(trainer, taught, folder, freeze="generator", on_progress=show)
            blind = memory.without(problem_key(problem.question) for problem in held)
            trial = evaluate(Solver(model, blind, k=task.k, **given), held, OURS, on_progress=show)
            chosen = max(OURS, key=lambda name: trial.arms[name].right)
            result |= {"held_out": figures(trial), "chosen": chosen}
        found = evaluate(solver, task.test, task.arms, on_progress=show)
    if args.records:
        Path(args.records).write_text("".join(f"{json.dumps(r)}\n" for r in found.records()))
    return result | {"rationales": memory.stats()["rationales"], "test": figures(found)}


def main() -> None:
    """Print one JSON line."""
    tasks = {"geoquery": geoquery, "multiarith": arithmetic, "mbpp": mbpp, "banking77": banking77}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--memory", required=True, help="a file for this task and model alone")
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--learnt", action="store_true", help="the memory has already learnt")
    parser.add_argument("--records", help="write every test reply to this file")
    args = parser.parse_args()
    with Memory(args.memory) as memory:
        print(json.dumps(measure(tasks[args.task](), memory, args)))


if __name__ == "__main__":
    main()
