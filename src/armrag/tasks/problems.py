"""Take problems from a file or a list, and vet them before any model is called."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

from armrag.core.errors import refuse_rows
from armrag.core.records import Problem, Verdict, problem_key
from armrag.readers.problems import ProblemFile
from armrag.tasks import Task

_log = logging.getLogger(__name__)

Problems = str | PathLike[str] | ProblemFile | Iterable[Problem | Mapping[str, Any]]
_MOST_WARNINGS = 10


def load_problems(
    problems: Problems, verifier: Task | None, *, unanswerable: bool = False
) -> list[Problem]:
    """Problems from a path, or from Problems or mappings with `question` and `answer`.

    With `unanswerable`, a problem may lack its answer.
    """
    is_optional = unanswerable or (verifier and not verifier.needs_reference)
    needs = ["question"] if is_optional else ["question", "answer"]
    likely = verifier.answer_fields if verifier else ()
    as_json = bool(verifier and verifier.takes_json)
    if isinstance(problems, str | PathLike):
        problems = ProblemFile(problems)
    if isinstance(problems, ProblemFile):
        return problems.read(needs, likely, as_json=as_json)
    items = list(problems)
    if all(isinstance(item, Problem) for item in items):
        return [item for item in items if isinstance(item, Problem)]
    rows = [(n, dict(row) if isinstance(row, Mapping) else row) for n, row in enumerate(items, 1)]
    read = ProblemFile("The list").problems(rows, needs, likely, as_json=as_json)
    return [replace(problem, source="") for problem in read]


def distinct(problems: Sequence[Problem]) -> list[Problem]:
    """Without repeats of one question and answer."""
    first: dict[object, Problem] = {}
    for problem in problems:
        first.setdefault((problem_key(problem.question), problem.answer), problem)
    return list(first.values())


def checkable(
    problems: Sequence[Problem], verifier: Task, *, unanswerable: bool = False
) -> list[Problem]:
    """Those whose reference can prove a reply right. A malformed reference is an error.

    With `unanswerable`, those with no answer are kept too.
    """
    audits = [
        (problem, Verdict(True) if unanswerable and not problem.answer else verifier.audit(problem))
        for problem in problems
    ]
    refuse_rows([f"{p.place}: {audit.reason}" for p, audit in audits if audit.correct is False])
    useless = [f"{p.place}: {audit.reason}" for p, audit in audits if audit.correct is None]
    for fault in useless[:_MOST_WARNINGS]:
        _log.warning("Leaving out %s.", fault)
    if len(useless) > _MOST_WARNINGS:
        _log.warning("Leaving out %d more like those.", len(useless) - _MOST_WARNINGS)
    return [problem for problem, audit in audits if audit.correct]
