"""How often is reuse right, with no model, and does its bound hold? Each line is one data set.

The training file is imported. The `reuse` arm is the best guess at every question. The `cascade`
arm answers only within the bound, which is tuned on the memory itself, or for EHRSQL on `valid`
with its unanswerable questions. The test splits are read only with --test: otherwise a fifth of
each training file stands in.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path

from public_data import CALLS, DATA, DATABASES, multiarith, read, sql_verifier

from armrag import Memory, Problem, ProblemFile, Solver, calibrate, evaluate
from armrag.core.entries import Solution
from armrag.tasks import open_task

MAX_ERROR = 0.05
TODAY = "The current time is '2100-12-31 23:59:00'."
SETS = (*DATABASES, "multiarith", "gsm8k", "banking77", *CALLS)
SHOWN = ("accuracy", "interval", "seen", "accuracy_seen", "accuracy_unseen")
BOUNDED = ("answered", "error", "error_interval", "unanswerable", "unanswerable_answered")


def split(name: str) -> tuple[str, list[Problem], list[Problem]]:
    """The verifier, the training problems and the test problems."""
    if name == "multiarith":
        return "numeric", *multiarith()
    others = {"gsm8k": "numeric", "banking77": "exact"}
    verifier = sql_verifier(name) if name in DATABASES else others.get(name, "call")
    suffix = "csv" if name == "banking77" else "jsonl"
    return verifier, read(f"{name}/train.{suffix}"), read(f"{name}/test.{suffix}")


def unanswerable(part: str) -> list[Problem]:
    """EHRSQL's."""
    return ProblemFile(DATA / f"ehrsql/unanswerable.{part}.jsonl").read(["question"])


def measure(name: str, folder: Path, is_test: bool) -> dict:
    """A memory that is already in the folder is used again."""
    verifier, stored, asked = split(name)
    if not is_test:
        stored = random.Random(0).sample(stored, len(stored))
        asked, stored = stored[: len(stored) // 5], stored[len(stored) // 5 :]
    task, is_medical = open_task(verifier), name == "ehrsql"
    with Memory(folder / f"{name}.{'test' if is_test else 'dev'}.db") as memory:
        memory.remember(
            Solution(
                question=p.question, rationale=p.rationale or task.bare_reply(p), answer=p.answer
            )
            for p in stored
        )
        solver = Solver("none", memory, verifier=task, instructions=TODAY if is_medical else None)
        judged = read("ehrsql/valid.jsonl") + unanswerable("valid") if is_medical else None
        tuned = calibrate(solver, judged, max_error=MAX_ERROR, unanswerable=is_medical)
        guessed = evaluate(solver, asked, ["reuse"])
        asked += unanswerable("test" if is_test else "train") if is_medical else []
        bounded = evaluate(solver, asked, ["cascade"], unanswerable=is_medical)
    records = "".join(json.dumps(row) + "\n" for row in guessed.records() + bounded.records())
    (folder / f"{name}.records.jsonl").write_text(records)
    best, within = guessed.to_json()["arms"]["reuse"], bounded.to_json()["arms"]["cascade"]
    line = {"set": name, "n": guessed.n, **{key: best[key] for key in SHOWN}}
    return line | {"tuned": vars(tuned), "bounded": {key: within[key] for key in BOUNDED}}


def main() -> None:
    """Print one JSON line for each set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS, help=", ".join(SETS))
    parser.add_argument("--test", action="store_true")
    parser.add_argument("--folder", type=Path, help="where memories and every answer are kept")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.sets:
            print(json.dumps(measure(name, args.folder or Path(scratch), args.test)), flush=True)


if __name__ == "__main__":
    main()
