"""The ARM-RAG paper's problems."""

import re
from pathlib import Path

from armrag.core.entries import Solution
from armrag.core.errors import InputError
from armrag.core.records import Problem, problem_key
from armrag.tasks import Task
from armrag.tasks.problems import checkable, load_problems

_PAPERS_LEARNING = 5000
_MARKUP = re.compile(r"<<[^<>=\s]*=[^<>\s]*>>|\s*#### [-\d,.]+\Z")
"""GSM8K's notes for a calculator, and its line for the answer."""


def reference(problem: Problem, verifier: Task) -> Solution:
    """The file's own solution as a hint, ending as the model's replies are to."""
    text = verifier.complete(_MARKUP.sub("", problem.rationale), problem).strip()
    return Solution(
        question=problem.question, rationale=text, answer=problem.answer, origin="reference"
    )


def split_problems(
    data: Path, learn: int, test: int, verifier: Task
) -> tuple[Problem | None, list[Problem], list[Problem]]:
    """The single problem, those to learn from, and those to test on.

    `data` is GSM8K's folder, the folder above it, or any problem file. A smaller run takes the
    start of each of the paper's two parts. A repeated question counts once.
    """
    folder = data / "gsm8k" if (data / "gsm8k").is_dir() else data
    file = folder / "train.jsonl" if folder.is_dir() else data
    first: dict[str, Problem] = {}
    for problem in checkable(load_problems(file, verifier), verifier):
        first.setdefault(problem_key(problem.question), problem)
    problems = list(first.values())
    if learn + test > len(problems):
        raise InputError(
            f"{file} has {len(problems):,} distinct problems, too few to learn from {learn:,} "
            f"and test on {test:,}. Lower --learn and --test."
        )
    start = max(learn, min(_PAPERS_LEARNING, len(problems) - test))
    others = folder / "test.jsonl"
    candidates = load_problems(others, verifier) if others.is_file() else []
    flips = (p for p in candidates if "flipping a house" in p.question and p.answer == "70000")
    return next(flips, None), problems[:learn], problems[start : start + test]
