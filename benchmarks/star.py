"""Remembering against fine-tuning, on addition: no help, memory, STaR, and both.

STaR runs with and without rationalising, and its held-out problems choose the round. The table is
on other problems. Memory and STaR start from the same ten worked examples. A rerun goes on, but
then understates the seconds.
"""

import argparse
import json
import sys
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from armrag import Entry, Memory, Solver, evaluate, open_model, train_star
from armrag.studies.addition import addition_problems
from armrag.studies.evaluation.experiment import hold_out
from armrag.studies.evaluation.statistics import paired_gain, wilson_interval
from armrag.studies.plots import line_chart

EXAMPLES, MOST_TOKENS = 10, 96


def arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    for name, usual in (("learn", 200), ("held-out", 100), ("test", 200), ("rounds", 3)):
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--digits", type=int, nargs="+", default=[2, 3])
    parser.add_argument("--out", type=Path, default=Path("build/star"))
    return parser.parse_args()


def main() -> None:
    """Print one JSON line."""
    args = arguments()
    problems = addition_problems(EXAMPLES + args.test + args.learn + args.held_out, args.digits, 0)
    test, rest = problems[EXAMPLES : EXAMPLES + args.test], problems[EXAMPLES + args.test :]
    worked = [
        Entry(question=p.question, rationale=p.rationale, answer=p.answer)
        for p in problems[:EXAMPLES]
    ]
    split, memories = args.held_out / len(rest), {}
    for name in ("examples", "learnt"):
        memories[name] = Memory(args.out / "memory.db", name)
        memories[name].remember(worked)
    (model := open_model(args.model, max_tokens=MOST_TOKENS)).prepare()
    solver, runs = Solver(model, memories["examples"], verifier="numeric"), {}
    for name, rationalize in (("without rationalising", False), ("with rationalising", True)):
        out = args.out / name.split()[0]
        runs[name] = train_star(
            solver, rest, out, rounds=args.rounds, rationalize=rationalize, split=split
        )
        print(name, runs[name], file=sys.stderr, flush=True)
    lines = {name: {r.number: 100 * r.accuracy for r in run.rounds} for name, run in runs.items()}
    line_chart(args.out / "star.png", lines, "STaR on addition", "round", "held-out accuracy (%)")

    began, taught = time.process_time(), hold_out(solver, rest, split, 0)[1]
    learnt = Solver(model, memories["learnt"]).learn(taught, "numeric", attempts=1)
    remembering = time.process_time() - began
    chosen = max(runs.values(), key=lambda run: run.rounds[run.best].accuracy)
    training = sum(each.cpu_seconds for each in chosen.rounds)
    arms = {
        "no help": (args.model, "examples", "none", 0),
        "worked examples": (args.model, "examples", "dense", 0),
        "memory": (args.model, "learnt", "dense", remembering),
        "STaR": (f"local:{chosen.out}", "examples", "none", training),
        "both": (f"local:{chosen.out}", "learnt", "dense", remembering + training),
    }
    table: dict[str, dict[str, Any]] = {}
    marks: dict[str, list[bool]] = {}
    for name, (model_name, collection, arm, seconds) in arms.items():
        with closing(open_model(model_name, max_tokens=MOST_TOKENS)) as answering:
            answering.prepare()
            began = time.process_time()
            found = evaluate(
                Solver(answering, memories[collection]), test, [arm], verifier="numeric"
            )
        marks[name] = [bool(outcome.correct) for outcome in found.outcomes[arm]]
        table[name] = {
            "right": sum(marks[name]),
            "interval": wilson_interval(sum(marks[name]), len(test)),
            "gain": paired_gain(marks[name], marks["no help"]),
            "cpu_seconds_to_prepare": seconds,
            "cpu_seconds_an_answer": (time.process_time() - began) / len(test),
        }
    summary = {"n": len(test), "remembered": learnt.solved, "chosen": chosen.out, "table": table}
    summary["star_over_memory"] = paired_gain(marks["STaR"], marks["memory"])
    print(json.dumps({name: asdict(run) for name, run in runs.items()} | summary))


if __name__ == "__main__":
    main()
