"""Find how sure an answer must be, for at most some share of those given to be wrong."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from armrag.api import Solver
from armrag.core.entries import Solution, solutions_in
from armrag.core.errors import InputError
from armrag.core.instructions import instructions_key
from armrag.core.query import Query
from armrag.core.records import Problem, Progress, Stage, problem_key
from armrag.memory.collection import Memory
from armrag.models.base import NoModel
from armrag.pipeline.bound import Calibration, log_odds, scaled
from armrag.pipeline.prompts import shown_reply
from armrag.pipeline.reusing import Reuse, Reused
from armrag.pipeline.support import Threshold
from armrag.studies.evaluation import bounds
from armrag.studies.evaluation.abstaining import marks_on_documents
from armrag.tasks import Task, open_task
from armrag.tasks.problems import Problems, checkable, distinct, load_problems

_MOST_HELD_OUT, _MOST_GIVEN = 1000, 5000
_NEW_SHAPES = 0.2
"""The least share of held-out entries that are asked with all of their shape hidden."""
_LEAST_PROBABILITY, _LEAST_CONFIDENCE = 0.3, 0.5
"""However few errors the surer answers make, one that is likelier wrong than right is not given."""
_STRICTER = (1, 0.75, 0.5, 0.25)
"""The shares of the answers that each threshold in turn keeps."""


@dataclass(frozen=True, kw_only=True)
class StageReport:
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
    stage: Stage = "reuse"
    """It is `model` where all this is of the model's answers from documents, and not of reuse."""


@dataclass(frozen=True, kw_only=True)
class CalibrationReport(StageReport):
    """Where both were tuned, it is of reuse, and `documents` is of answers from documents."""

    documents: StageReport | None = None


@dataclass(frozen=True)
class _Tuning:
    solver: Solver
    problems: Problems | None
    max_error: float
    unanswerable: bool
    seed: int
    dry_run: bool
    on_progress: Callable[[Progress], None] | None

    def asked(self, task: Task, chance: random.Random) -> list[Problem]:
        assert self.problems is not None
        given = distinct(load_problems(self.problems, task, unanswerable=self.unanswerable))
        drawn = chance.sample(given, min(len(given), _MOST_GIVEN))
        return checkable(drawn, task, unanswerable=self.unanswerable)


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

    Given `problems` and a model, it does the same for that model's answers from documents.
    """
    if not 0 < max_error < 1:
        raise InputError(
            f"--max-error is {max_error:g}. Give a share between 0 and 1, such as 0.05."
        )
    problems = [*problems] if isinstance(problems, Iterator) else problems
    memory, has_model = solver.memory, not isinstance(solver.model, NoModel)
    if memory.owner:
        raise InputError("Reuse is tuned for a whole collection. Leave out the owner.")
    tuning = _Tuning(solver, problems, max_error, unanswerable, seed, dry_run, on_progress)
    if not _has_documents(memory, solver.setup.pipeline().task):
        return _of_reuse(tuning)
    can_ask, can_reuse = has_model and problems is not None, memory.stored.has("rationale")
    if not (can_ask or can_reuse):
        raise InputError(
            "Answers from documents are tuned by asking a model judged questions. Name their "
            "FILE, and the --model that you will ask."
        )
    if not can_ask:
        return _of_reuse(tuning)
    documents = _of_documents(tuning)
    return replace(_of_reuse(tuning), documents=documents) if can_reuse else documents


def _has_documents(memory: Memory, task: Task | None) -> bool:
    """Whether the collection has passages that the task answers from, in prose."""
    return (task is None or task.is_prose) and memory.stored.has("passage")


def _of_documents(tuning: _Tuning) -> CalibrationReport:
    """Where no threshold shows the bound, the usual one stays, with no bound."""
    began, solver, memory = time.monotonic(), tuning.solver, tuning.solver.memory
    task = solver.setup.pipeline().task or open_task("exact")
    pipeline, encoder = solver.setup.study(task), memory.fingerprint()
    assert encoder
    asked = tuning.asked(task, random.Random(tuning.seed))
    marks = sorted(marks_on_documents(pipeline, asked, tuning.on_progress), key=lambda m: -m[0])
    sure, right = [mark[0] for mark in marks], [mark[1] for mark in marks]
    slope, offset = bounds.scaling(sure, right)
    answered = bounds.passing(sure, right, tuning.max_error)
    threshold = Threshold(
        max_error=tuning.max_error,
        least=sure[answered - 1] if answered else 1,
        slope=slope,
        offset=offset,
        model=solver.model.name,
        encoder=encoder.name,
    )
    if answered and not tuning.dry_run:
        verifier = memory.settings().get("verifier") or task.name
        memory.update_settings({"verifier": verifier, **threshold.settings()})
    elif not tuning.dry_run:
        memory.update_settings(dict.fromkeys(threshold.settings()))
    report = _report(tuning, len(asked), right, answered, began)
    confidence = round(scaled(threshold.least, slope, offset), 4) if answered else None
    return replace(report, stage="model", confidence=confidence)


def _of_reuse(tuning: _Tuning) -> CalibrationReport:
    solver, max_error, on_progress = tuning.solver, tuning.max_error, tuning.on_progress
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
    key, chance = instructions_key(pipeline.instructions), random.Random(tuning.seed)
    reuse = replace(reuse, usual=reuse.usual | {key})
    if tuning.problems is None:
        trials = _held_out(reuse, entries, key, chance)
    else:
        drawn = tuning.asked(task, chance)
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
    if not tuning.dry_run:
        memory.update_settings({"verifier": memory.settings().get("verifier") or task.name})
        if form := solver.setup.tasks.form:
            memory.update_settings(form.settings())
        calibration.save(memory)
    return replace(
        _report(tuning, len(trials), right, answered, began),
        confidence=round(calibration.confidence(sure[answered - 1]), 4) if answered else None,
        new_shapes=sum(trial.is_new_shape for trial in trials),
    )


def _report(
    tuning: _Tuning, asked: int, right: Sequence[bool], answered: int, began: float
) -> CalibrationReport:
    return CalibrationReport(
        max_error=tuning.max_error,
        coverage=answered / max(1, asked),
        n=asked,
        answered=answered,
        wrong=right[:answered].count(False),
        confidence=None,
        new_shapes=0,
        needed=0 if answered else _needed(right, asked, tuning.max_error),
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
