"""The public problem sets, as the benchmarks split them."""

import json
import random
from pathlib import Path

from armrag import Problem, ProblemFile

DATA = Path(__file__).resolve().parents[2] / "shared/data"
DATABASES = ("geoquery", "ehrsql", "footballdb", "spider-college", "bird-superhero")
CALLS = ("snips", "topv2")


def sql_verifier(folder: str) -> str:
    """For the database in one of `DATABASES`."""
    return f"sql:{next((DATA / folder).glob('*.sqlite'))}"


def read(file: str) -> list[Problem]:
    """In the file's order."""
    return ProblemFile(DATA / file).read(["question", "answer"], ["sql", "call"])


def tools(folder: str) -> list[dict]:
    """For one of `CALLS`, from its training rows. An argument is a list only if one ever was."""
    found: dict[str, dict] = {}
    for problem in read(f"{folder}/train.jsonl"):
        call = json.loads(problem.answer)
        own = found.setdefault(call["name"], {})
        for name, value in call["arguments"].items():
            own.setdefault(name, text := {"type": "string"})
            if isinstance(value, list):
                own[name] = {"anyOf": [text, {"type": "array", "items": text}]}
    return [
        {"name": name, "parameters": {"type": "object", "properties": dict(sorted(own.items()))}}
        for name, own in found.items()
    ]


def shuffled(file: str) -> list[Problem]:
    """Each question once. Several files are sorted by kind."""
    problems = [*{problem.question.strip(): problem for problem in read(file)}.values()]
    return random.Random(0).sample(problems, len(problems))


def multiarith() -> tuple[list[Problem], list[Problem]]:
    """A third to learn from, and the rest to test on."""
    problems = shuffled("mawps/mawpsmultiarith.jsonl")
    return problems[: len(problems) // 3], problems[len(problems) // 3 :]
