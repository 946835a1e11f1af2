"""Put the same questions through every arm."""

import logging
import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import armrag
from armrag.api import Solver
from armrag.core.errors import InputError
from armrag.core.parallel import in_order
from armrag.core.records import Decoding, Problem, Progress, problem_key
from armrag.pipeline.pipeline import DEFAULT_BEAMS, DEFAULT_SAMPLES, Sampling
from armrag.studies.evaluation.arms import CONTROLS, arrange, outcome
from armrag.studies.evaluation.results import Evaluation, Outcome
from armrag.tasks import Verifier, open_task
from armrag.tasks.problems import Problems, checkable, distinct, load_problems

_log = logging.getLogger(__name__)


def evaluate(
    solver: Solver,
    problems: Problems,
    compare: Sequence[str] = ("none", "random", "dense"),
    *,
    verifier: Verifier | None = None,
    decode: Decoding | None = None,
    beams: int = DEFAULT_BEAMS,
    samples: int | None = None,
    seed: int = 0,
    fresh: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Evaluation:
    """Compare arms on the same questions. No entry is stored.

    Replies are saved in the memory's file and reused by a rerun, unless `fresh` is set. On each
    question, self-consistency spends at least the tokens of the costliest other arm with hints,
    unless `samples` fixes its count. `decode` applies to the arms that retrieve, as in `ask`.
    """
    names = arrange(compare.split(",") if isinstance(compare, str) else compare)
    task = open_task(verifier or solver.setup.judge())
    pipeline, memory = solver.setup.study(task, fresh=fresh), solver.memory
    sampling = Sampling(decode=decode, samples=samples or DEFAULT_SAMPLES, beams=beams, seed=seed)
    decoding = pipeline.decoding(sampling)
    given = load_problems(problems, task)
    if repeats := len(given) - len(unique := distinct(given)):
        _log.warning("%d rows repeat an earlier question, which counts once.", repeats)
    if not (questions := checkable(unique, task)):
        raise InputError("No question has a reference that can prove a reply right. Add some.")
    stats = solver.memory.stats()
    if pipeline.recall.kinds():
        solver.memory.encoder.load()
    elif set(names) - {"none", "self-consistency"}:
        _log.warning("The collection is empty, so no arm gets hints. Run learn or add first.")
    keys = {problem_key(problem.question) for problem in questions} - solver.memory.hidden
    leaked = sum(any(e.status == "active" for e in memory.stored.solutions(key)) for key in keys)
    if leaked:
        _log.warning("%d test questions are already in the memory.", leaked)

    budgets = [0] * len(questions)

    def run(arm: str) -> list[Outcome]:
        outcomes: list[Outcome] = []
        right = tokens = 0

        def answer(at: int) -> Outcome:
            how = replace(sampling, budget=0 if samples else budgets[at])
            return outcome(arm, questions[at], pipeline, task, how)

        if pipeline.saved:
            pipeline.saved.lap()
        for each in in_order(answer, range(len(questions)), solver.model.concurrency):
            spent = each.prompt_tokens + each.output_tokens
            if arm == "random" or arm not in CONTROLS:
                budgets[len(outcomes)] = max(budgets[len(outcomes)], spent)
            outcomes.append(each)
            right, tokens = right + bool(each.correct), tokens + spent
            if on_progress:
                on_progress(Progress(arm, len(outcomes), len(questions), right, tokens))
        return outcomes

    done = {arm: run(arm) for arm in sorted(names, key=lambda name: name == "self-consistency")}
    settings = {
        "armrag": armrag.__version__,
        "model": solver.model.name if names != ["copy"] else None,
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
    return Evaluation(settings, questions, {name: done[name] for name in names}, leaked)


def hold_out(
    solver: Solver, given: Problems, share: float, seed: int
) -> tuple[list[Problem], list[Problem]]:
    """Problems to test and problems to learn from, shuffled. No question is on both sides."""
    task = solver.setup.judge()
    problems = checkable(load_problems(given, task), task)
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
    return shuffled[:tested], shuffled[tested:]
