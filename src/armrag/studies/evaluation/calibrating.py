"""Find how sure reuse must be, for at most some share of its answers to be wrong."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from armrag.api import Solver
from armrag.core.entries import Solution, solutions_in
from armrag.core.errors import InputError
from armrag.core.instructions import instructions_key
from armrag.core.query import Query
from armrag.core.records import Problem, Progress, problem_key
from armrag.pipeline.bound import Calibration, log_odds
from armrag.pipeline.prompts import shown_reply
from armrag.pipeline.reusing import Reuse, Reused
from armrag.studies.evaluation import bounds
from armrag.tasks.problems import Problems, checkable, distinct, load_problems

_MOST_HELD_OUT, _MOST_GIVEN = 1000, 5000
_NEW_SHAPES = 0.2
"""The least share of held-out entries that are asked with all of their shape hidden."""
_LEAST_PROBABILITY, _LEAST_CONFIDENCE = 0.3, 0.5
"""However few errors the surer answers make, one that is likelier wrong than right is not given."""
_STRICTER = (1, 0.75, 0.5, 0.25)
"""The shares of the answers that each threshold in turn keeps."""


@dataclass(frozen=True, kw_only=True)
class CalibrationReport:
    """`coverage` is the share of the `n` questions that reuse answered, `wrong` of them wrongly."""

    max_error: float
    coverage: float
    n: int
    answered: int
    wrong: int
    confidence: float | None
    """The least that is reused."""
    new_shapes: int
    """How many of the questions were asked with no entry of their shape."""
    needed: int | None
    """If nothing is reused, about how many more judged questions would do, if any number would."""
    seconds: float


class _Trial(NamedTuple):
    problem: Problem
    owner: str
    key: str
    """That of its instructions."""
    hidden: frozenset[str]
    is_new_shape: bool = False


def calibrate(
    solver: Solver,
    problems: Problems | None = None,
    *,
    max_error: float = 0.05,
    unanswerable: bool = False,
    seed: int = 0,
    dry_run: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> CalibrationReport:
    """Turn reuse on, so that with 95% confidence at most `max_error` of its answers are wrong.

    That holds for questions like `problems`, or with none, like the memory's own, each of which is
    hidden in turn. With `unanswerable`, a problem with no answer is one to abstain on.
    """
    if not 0 < max_error < 1:
        raise InputError(
            f"--max-error is {max_error:g}. Give a share between 0 and 1, such as 0.05."
        )
    began, memory, task = time.monotonic(), solver.memory, solver.setup.judge()
    pipeline = solver.setup.pipeline(task)
    if not (reuse := pipeline.recall.reuse):
        raise InputError(
            f"Solutions cannot be reused under {task.name}. "
            "Use sql, call, json, numeric, math or exact."
        )
    entries = [entry for entry in solutions_in(memory.entries()) if entry.status == "active"]
    if not entries or not (encoder := memory.fingerprint()):
        raise InputError("The collection has no rationales to reuse. Run learn or import first.")
    if memory.owner:
        raise InputError("Reuse is tuned for a whole collection. Leave out the owner.")
    key, chance = instructions_key(pipeline.instructions), random.Random(seed)
    reuse = replace(reuse, usual=reuse.usual | {key})
    if problems is None:
        trials = _held_out(reuse, entries, key, chance)
    else:
        given = distinct(load_problems(problems, task, unanswerable=unanswerable))
        drawn = chance.sample(given, min(len(given), _MOST_GIVEN))
        drawn = checkable(drawn, task, unanswerable=unanswerable)
        trials = [_Trial(each, "", key, frozenset([problem_key(each.question)])) for each in drawn]
    marks: list[tuple[float, bool]] = []
    for done, trial in enumerate(trials, 1):
        if reused := _best(reuse, trial, pipeline.instructions):
            marks.append((reused.probability, _is_right(reused, trial.problem)))
        if on_progress:
            on_progress(Progress("Tuning", done, len(trials), sum(right for _, right in marks)))
    marks.sort(key=lambda mark: -mark[0])
    sure, right = [mark[0] for mark in marks], [mark[1] for mark in marks]
    slope, offset = bounds.scaling(sure, right)
    likely = sum(slope * log_odds(each) + offset >= log_odds(_LEAST_CONFIDENCE) for each in sure)
    answered = min(likely, bounds.passing(sure, right, max_error))
    calibration = Calibration(
        max_error=max_error,
        coverage=answered / max(1, len(trials)),
        thresholds=[sure[ceil(share * answered) - 1] for share in _STRICTER] if answered else [],
        slope=slope,
        offset=offset,
        created=time.time(),
        binder=reuse.binder.name,
        stamps=reuse.binder.stamps(),
        encoder=encoder.name,
        instructions=key,
    )
    if not dry_run:
        memory.update_settings({"verifier": memory.settings().get("verifier") or task.name})
        if form := solver.setup.tasks.form:
            memory.update_settings(form.settings())
        calibration.save(memory)
    return CalibrationReport(
        max_error=max_error,
        coverage=calibration.coverage,
        n=len(trials),
        answered=answered,
        wrong=right[:answered].count(False),
        confidence=round(calibration.confidence(sure[answered - 1]), 4) if answered else None,
        new_shapes=sum(trial.is_new_shape for trial in trials),
        needed=0 if answered else _needed(right, len(trials), max_error),
        seconds=round(time.monotonic() - began, 1),
    )


def _held_out(
    reuse: Reuse, entries: Sequence[Solution], key: str, chance: random.Random
) -> list[_Trial]:
    """Entries are more like the memory than new questions are, so some lose their whole shape.

    The memory lacks what the model failed at, so that share is at least the share of failures.
    """
    shapes, of_shape = dict[str, str](), defaultdict[str, set[str]](set)
    for entry, example in zip(entries, reuse.templates.examples(entries), strict=True):
        shapes[entry.id] = example.shape if example else entry.id
        of_shape[shapes[entry.id]].add(entry.problem)
    asked = [*{(e.owner, e.problem): e for e in entries if not e.context}.values()]
    failed = len({*reuse.memory.notes.unsolved()} - {entry.problem for entry in entries})
    drawn = chance.sample(asked, min(len(asked), _MOST_HELD_OUT))
    new = round(len(drawn) * max(_NEW_SHAPES, failed / max(1, failed + len(asked))))
    return [
        _Trial(
            Problem(entry.question, entry.answer or _answer(entry, reuse) or ""),
            entry.owner,
            entry.instructions or key,
            frozenset(of_shape[shapes[entry.id]] if at < new else [entry.problem]),
            at < new,
        )
        for at, entry in enumerate(drawn)
    ]


def _answer(entry: Solution, reuse: Reuse) -> str | None:
    return reuse.task.extract(shown_reply(entry, reuse.task))


def _best(reuse: Reuse, trial: _Trial, instructions: str) -> Reused | None:
    """What would be given, at any threshold."""
    own = replace(reuse, memory=reuse.memory.of(trial.owner).without(trial.hidden))
    query = Query(Problem(trial.problem.question))
    found = own.candidates(query, trial.key or None)
    if not found or found[0].probability < _LEAST_PROBABILITY:
        return None
    return None if own.objection(found[0], query, instructions, trial.key) else found[0]


def _is_right(reused: Reused, problem: Problem) -> bool:
    """An answer that cannot be checked counts as wrong."""
    if not isinstance(problem.answer, str) or not problem.answer:
        return bool(problem.answer and reused.task.judge(reused.text, problem).correct)
    reference = reused.binder.read(replace(problem, rationale=problem.answer))
    is_same = reused.task.is_runnable and reference and reference.key == reused.guess.tree.key
    return bool(is_same or reused.task.judge(reused.text, problem).correct)


def _needed(right: Sequence[bool], asked: int, max_error: float) -> int | None:
    if len(right) < bounds.fewest(max_error) and right.count(False) <= 1:
        wanted = bounds.fewest(max_error) * (1 + 0.6 * right.count(False))
        return ceil(asked * wanted / len(right)) - asked if right else ceil(wanted)
    factor = bounds.needed(right, max_error)
    return max(1, ceil(asked * (factor - 1))) if factor else None
