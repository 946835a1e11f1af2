"""Put the same questions through every arm."""

import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import armrag
from armrag.api import Solver
from armrag.core.errors import InputError
from armrag.core.instructions import instructions_key
from armrag.core.parallel import in_order
from armrag.core.prices import Prices
from armrag.core.records import Decoding, Problem, Progress, problem_key
from armrag.models.base import NoModel
from armrag.pipeline.pipeline import DEFAULT_BEAMS, DEFAULT_SAMPLES, Pipeline, Sampling
from armrag.studies.evaluation.arms import as_unanswerable, outcome
from armrag.studies.evaluation.choosing import CONTROLS, STAGED, WITHOUT_MODEL, choose
from armrag.studies.evaluation.outcomes import Outcome
from armrag.studies.evaluation.results import Evaluation
from armrag.tasks import Task, Verifier, open_task
from armrag.tasks.problems import Problems, checkable, distinct, load_problems

_log = logging.getLogger(__name__)


def evaluate(
    solver: Solver,
    problems: Problems,
    compare: Sequence[str] | None = None,
    *,
    verifier: Verifier | None = None,
    decode: Decoding | None = None,
    beams: int = DEFAULT_BEAMS,
    samples: int | None = None,
    seed: int = 0,
    fresh: bool = False,
    unanswerable: bool = False,
    prices: Prices | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> Evaluation:
    """Compare arms on the same questions. No entry is stored.

    Replies are saved in the memory's file and reused by a rerun, unless `fresh` is set. On each
    question, self-consistency spends at least the tokens of the costliest other arm with hints,
    unless `samples` fixes its count. `decode` applies to the arms that retrieve, as in `ask`.

    With no `compare`, the arms are none, random and dense, and whatever stages are set up. With
    `unanswerable`, a problem with no answer is one to abstain on.
    """
    task = open_task(verifier or solver.setup.judge())
    names, prices = choose(compare, solver.setup, task), prices or Prices()
    pipeline, memory = solver.setup.study(task, fresh=fresh), solver.memory
    cascade = solver.setup.cascade(pipeline)
    strong = cascade.strong if {"cascade", "fallback"} & {*names} else None
    sampling = Sampling(decode=decode, samples=samples or DEFAULT_SAMPLES, beams=beams, seed=seed)
    decoding = pipeline.decoding(sampling)
    if strong:
        strong.decoding(sampling)
    questions = _questions(problems, task, unanswerable)
    stats = solver.memory.stats()
    if pipeline.recall.kinds():
        solver.memory.encoder.load()
    elif set(names) - {"none", "self-consistency"}:
        _log.warning("The collection is empty, so no arm gets hints. Run learn or add first.")
    keys = {problem_key(problem.question) for problem in questions} - solver.memory.hidden
    leaked = sum(any(e.status == "active" for e in memory.stored.solutions(key)) for key in keys)
    if leaked:
        _log.warning("%d test questions are already in the memory.", leaked)
    if "cascade" in names and not cascade.bound and pipeline.recall.reuse and stats["rationales"]:
        _log.warning("The cascade reuses nothing until you run: armrag tune --max-error 0.05")

    budgets, seen = [0] * len(questions), _seen(questions, pipeline)

    def run(arm: str) -> list[Outcome]:
        outcomes: list[Outcome] = []
        right = tokens = 0

        def answer(at: int) -> Outcome:
            how = replace(sampling, budget=0 if samples else budgets[at])
            found = outcome(arm, questions[at], pipeline, task, how, cascade)
            if unanswerable and not questions[at].answer:
                return as_unanswerable(found)
            return replace(found, seen=seen[at])

        if pipeline.saved:
            pipeline.saved.lap()
        for each in in_order(answer, range(len(questions)), _workers(arm, solver)):
            spent = each.prompt_tokens + each.output_tokens
            if arm == "random" or arm not in {*CONTROLS, *STAGED}:
                budgets[len(outcomes)] = max(budgets[len(outcomes)], spent)
            outcomes.append(each)
            right, tokens = right + bool(each.correct), tokens + spent
            if on_progress:
                on_progress(Progress(arm, len(outcomes), len(questions), right, tokens))
        return outcomes

    done = {arm: run(arm) for arm in sorted(names, key=lambda name: name == "self-consistency")}
    settings = {
        "armrag": armrag.__version__,
        "model": solver.model.name if {*names} - WITHOUT_MODEL else None,
        "fallback": strong.model.name if strong else None,
        "max_error": cascade.bound.calibration.max_error if cascade.bound else None,
        "price": prices.model,
        "fallback_price": prices.fallback,
        "unanswerable": unanswerable,
        "verifier": task.name,
        "encoder": stats["encoder"],
        "collection": solver.memory.collection,
        "rationales": stats["rationales"],
        "passages": stats["passages"],
        "decode": decoding,
        "rerank": pipeline.recall.retrieval.rerank,
        "k": pipeline.recall.k,
        "hops": pipeline.recall.retrieval.hops,
        "seed": seed,
        "source": questions[0].source,
    }
    return Evaluation(settings, questions, {name: done[name] for name in names}, leaked, prices)


def hold_out(
    solver: Solver, given: Problems, share: float, seed: int, *, unanswerable: bool = False
) -> tuple[list[Problem], list[Problem]]:
    """Problems to test and problems to learn from, shuffled. No question is on both sides.

    With `unanswerable`, those with no answer may be tested, and are never learnt from.
    """
    task = solver.setup.judge()
    loaded = load_problems(given, task, unanswerable=unanswerable)
    problems = checkable(loaded, task, unanswerable=unanswerable)
    keys = list(dict.fromkeys(problem_key(problem.question) for problem in problems))
    random.Random(seed).shuffle(keys)
    cut = round(len(keys) * share)
    if not 0 < cut < len(keys):
        raise InputError(
            f"A split of {share:g} on {len(keys)} questions leaves one side empty. "
            "Give the share to test, such as 0.2, and enough questions."
        )
    place = {key: index for index, key in enumerate(keys)}
    shuffled = sorted(problems, key=lambda problem: place[problem_key(problem.question)])
    tested = sum(place[problem_key(problem.question)] < cut for problem in problems)
    if not (taught := [each for each in shuffled[tested:] if each.answer or not unanswerable]):
        raise InputError("The split leaves no question with an answer to learn from. Add some.")
    return shuffled[:tested], taught


def _questions(problems: Problems, task: Task, unanswerable: bool) -> list[Problem]:
    given = load_problems(problems, task, unanswerable=unanswerable)
    if repeats := len(given) - len(unique := distinct(given)):
        _log.warning("%d rows repeat an earlier question, which counts once.", repeats)
    if not (questions := checkable(unique, task, unanswerable=unanswerable)):
        raise InputError("No question has a reference that can prove a reply right. Add some.")
    if unanswerable and not any(each.answer for each in questions):
        _log.warning("No row has an answer. If some should, name their field with --answer-field.")
    return questions


def _seen(questions: Sequence[Problem], pipeline: Pipeline) -> list[bool | None]:
    if not (reuse := pipeline.recall.reuse):
        return [None] * len(questions)
    under = pipeline.instructions
    return reuse.seen(questions, instructions_key(under) if under else None)


def _workers(arm: str, solver: Solver) -> int:
    """No more than any model that the arm calls can take."""
    first, strong = solver.model, solver.setup.fallback
    models = {"reuse": [], "fallback": [strong], "cascade": [first, strong]}.get(arm, [first])
    return min((m.concurrency for m in models if m and not isinstance(m, NoModel)), default=1)
