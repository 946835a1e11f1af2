"""Choose a collection's retriever, k and floor, on learning problems that are held out."""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import gt
from pathlib import Path
from statistics import mean, median

from armrag.api import Solver
from armrag.core.entries import Solution
from armrag.core.errors import InputError
from armrag.core.parallel import in_order
from armrag.core.records import Problem, Progress, problem_key
from armrag.pipeline.pipeline import Pipeline, Sampling
from armrag.studies.evaluation.arms import outcome
from armrag.studies.evaluation.statistics import mcnemar_p, paired_interval
from armrag.tasks import Task
from armrag.tasks.base import FILLED
from armrag.tasks.problems import Problems, checkable, distinct, load_problems

_RETRIEVERS = ("dense", "hybrid", "structure")
_KS = (1, 3, 5)
_FEWEST_QUESTIONS = 10
_MOST_HELD_SHARE = 1 / 3
_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Setting:
    """One way of finding hints."""

    retriever: str
    k: int
    floor: float


@dataclass(frozen=True, kw_only=True)
class TuneReport:
    """The difference is the best setting's over no hints. Being the best of several flatters it."""

    n: int
    hints: bool
    best: Setting
    difference: float
    interval: tuple[float, float]
    p: float
    without_hints: float
    accuracies: list[tuple[Setting, float]]


def tune(
    solver: Solver,
    problems: Problems | None = None,
    *,
    questions: int = 100,
    seed: int = 0,
    dry_run: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> TuneReport:
    """Try settings on some of `problems`, or of the files that the collection was learnt from.

    Their own entries are hidden meanwhile. The best setting becomes the collection's default, and
    hints are turned off unless it is clearly better than none, or settings are better on average.
    """
    task = solver.setup.judge()
    if not solver.memory.stored.has("rationale"):
        raise InputError("The collection has no rationales to tune. Run learn or import first.")
    held = _held_out(solver, problems, task, questions, seed)
    pipeline = solver.setup.study(task)
    memory = pipeline.memory.without(problem_key(problem.question) for problem in held)
    pipeline = replace(pipeline, recall=replace(pipeline.recall, memory=memory))

    def run(arm: str, title: str, chosen: Pipeline) -> list[bool]:
        marks, how = [], Sampling(samples=1, beams=1, seed=seed)
        work = partial(outcome, arm, pipeline=chosen, task=task, how=how)
        for each in in_order(work, held, solver.model.concurrency):
            marks.append(bool(each.correct))
            if on_progress:
                on_progress(Progress(title, len(marks), len(held), sum(marks)))
        return marks

    tried: dict[Setting, list[bool]] = {}

    def best_of(*settings: Setting) -> Setting:
        """The earliest wins a tie."""
        for each in settings:
            if each not in tried:
                title = f"{each.retriever}, k {each.k}, floor {each.floor:g}"
                tried[each] = run(
                    each.retriever, title, pipeline.retrieving(k=each.k, floor=each.floor)
                )
        return max(settings, key=lambda each: sum(tried[each]))

    plain = run("none", "no hints", pipeline)
    fingerprint = memory.fingerprint()
    assert fingerprint
    # A fit to the user's own shapes has seen the held-out problems, and cannot be made anew here.
    names = _RETRIEVERS[: -1 if solver.memory.structure.has_own_shapes() else None]
    names = ("auto", *names) if task.retriever == FILLED else names
    best = best_of(*(Setting(name, 3, fingerprint.floor) for name in names))
    best = best_of(*(replace(best, k=k) for k in _KS))
    nearest = [memory.search(problem.question, 1, retriever="dense") for problem in held]
    strict = round(median(hits[0].score if hits else best.floor for hits in nearest), 2)
    best = best_of(best, *(replace(best, floor=floor) for floor in (strict, -1.0)))

    if not any(plain) and not any(tried[best]):
        raise InputError(
            "No reply was judged right in any setting, so nothing is saved. To see why, run eval "
            "with --report."
        )
    fixed, broken = sum(map(gt, tried[best], plain)), sum(map(gt, plain, tried[best]))
    p = mcnemar_p(fixed, broken)
    helps = fixed > broken and (p < _SIGNIFICANT or mean(map(sum, tried.values())) > sum(plain))
    if not dry_run:
        memory.update_settings({**(vars(best) if helps else {}), "hints": helps})
    return TuneReport(
        n=len(held),
        hints=helps,
        best=best,
        difference=(fixed - broken) / len(held),
        interval=paired_interval(fixed, broken, len(held)),
        p=p,
        without_hints=mean(plain),
        accuracies=[(setting, mean(marks)) for setting, marks in tried.items()],
    )


def _held_out(
    solver: Solver, given: Problems | None, task: Task, count: int, seed: int
) -> list[Problem]:
    """Not the entries themselves, which are only the problems that were solved."""
    entries = solver.memory.stored.solutions()
    sources = sorted({entry.source for entry in entries if Path(entry.source).is_file()})
    learnt = {entry.problem for entry in entries} | set(solver.memory.notes.unsolved())
    if given is None and not sources:
        raise InputError(
            "This collection came from feedback, or its files are gone. Name a problem file."
        )
    files: list[Problems] = [*sources] if given is None else [given]
    problems = distinct([problem for file in files for problem in load_problems(file, task)])
    if given is None:  # the rest of a file may be the user's test questions
        problems = [problem for problem in problems if problem_key(problem.question) in learnt]
        _check_answers(problems, entries)
    known, held = {entry.problem for entry in entries}, list[Problem]()
    spare = int(_MOST_HELD_SHARE * len(known))
    for problem in random.Random(seed).sample(problems, len(problems)):
        spare -= problem_key(problem.question) in known
        if spare < 0 or len(held) == count:
            break
        held += checkable([problem], task)
    if len(held) < _FEWEST_QUESTIONS:
        raise InputError(
            f"Only {len(held)} problems can be held out, and tune needs {_FEWEST_QUESTIONS}. Learn "
            "more first, or name a file of other problems."
        )
    return held


def _check_answers(problems: list[Problem], entries: list[Solution]) -> None:
    stored = {(entry.problem, entry.answer) for entry in entries}
    known = {entry.problem for entry in entries}
    pairs = [(problem_key(problem.question), problem.answer) for problem in problems]
    same = [pair in stored for pair in pairs if pair[0] in known]
    if same and mean(same) < 0.5:
        raise InputError(
            "The answers in the collection's files are not those that it learnt from. Name the "
            "file, with the options that learn had, such as --answer-field."
        )
