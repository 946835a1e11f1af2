"""The public problem sets, as the benchmarks split them."""

import random
from pathlib import Path

from armrag import Problem, ProblemFile

DATA = Path(__file__).resolve().parents[2] / "shared/data"
DATABASES = ("geoquery", "ehrsql", "footballdb", "spider-college", "bird-superhero")


def sql_verifier(folder: str) -> str:
    """For the database in one of `DATABASES`."""
    return f"sql:{next((DATA / folder).glob('*.sqlite'))}"


def read(file: str) -> list[Problem]:
    """In the file's order."""
    return ProblemFile(DATA / file).read(["question", "answer"], ["sql"])


def shuffled(file: str) -> list[Problem]:
    """Each question once. Several files are sorted by kind."""
    problems = [*{problem.question.strip(): problem for problem in read(file)}.values()]
    return random.Random(0).sample(problems, len(problems))


def multiarith() -> tuple[list[Problem], list[Problem]]:
    """A third to learn from, and the rest to test on."""
    problems = shuffled("mawps/mawpsmultiarith.jsonl")
    return problems[: len(problems) // 3], problems[len(problems) // 3 :]
