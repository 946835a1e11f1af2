"""The ways of answering that an evaluation compares. Each is judged only after it has answered."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from armrag.core.errors import InputError, RequestRefusedError
from armrag.core.query import Query
from armrag.core.records import Problem, Verdict
from armrag.memory.retrieval import RETRIEVERS, find_retriever
from armrag.pipeline import citations
from armrag.pipeline.pipeline import Pipeline, Sampling, derive_seed
from armrag.pipeline.trace import Trace
from armrag.studies.evaluation.results import Outcome
from armrag.tasks import Task

_log = logging.getLogger(__name__)

CONTROLS = ("none", "self-consistency", "copy", "random")


def arrange(names: Sequence[str]) -> list[str]:
    """The named arms, once each, with the controls first."""
    known = [*CONTROLS, *RETRIEVERS]
    if unknown := [name for name in names or [""] if name.partition(":")[0] not in known]:
        raise InputError(f"There is no arm {unknown[0]!r}. Compare any of: {', '.join(known)}.")
    for name in set(names) - set(CONTROLS):
        find_retriever(name)
    return sorted(dict.fromkeys(names), key=lambda name: (*CONTROLS, *names).index(name))


def outcome(arm: str, problem: Problem, pipeline: Pipeline, task: Task, how: Sampling) -> Outcome:
    """What an arm makes of one question. Only self-consistency uses a budget."""
    if arm == "copy":
        return _copied(problem, pipeline, task)
    try:
        trace = _trace(arm, Query(problem), pipeline, how)
    except RequestRefusedError as error:
        _log.warning("%s: %s", problem.place, error)
        return Outcome(correct=None, reason=str(error))
    if not (attempt := trace.accepted):
        return Outcome(correct=False, text=citations.NOT_FOUND, reason="nothing was found")
    verdict = Verdict(False, reason="the reply was cut off")
    return Outcome(
        **vars(verdict if attempt.reply.cut_off else task.judge(attempt.text, problem)),
        text=attempt.text,
        hints=tuple(hit.entry.id for hit in attempt.sources),
        cut_off=attempt.reply.cut_off,
        samples=len(trace.attempts),
        prompt_tokens=attempt.reply.prompt_tokens,
        output_tokens=attempt.reply.output_tokens,
        seconds=attempt.seconds,
    )


def _trace(arm: str, query: Query, pipeline: Pipeline, how: Sampling) -> Trace:
    if arm in {"none", "self-consistency"}:
        return pipeline.run(query, replace(how, decode="concat" if arm == "none" else "vote"), ())
    how = replace(how, budget=0)
    if arm == "random":
        hints = pipeline.recall.at_random(derive_seed(how.seed, query.question))
        return pipeline.run(query, how, hints)
    return pipeline.retrieving(retriever=arm).run(query, how)


def _copied(problem: Problem, pipeline: Pipeline, task: Task) -> Outcome:
    where = pipeline.recall.retrieval.where
    search = partial(
        pipeline.memory.search, problem.question, retriever="dense", kind="rationale", where=where
    )
    if not (hits := pipeline.recall.working(search, 1)):
        return Outcome(correct=False, reason="the memory is empty")
    entry = hits[0].solution
    verdict = task.judge(text := task.bare_reply(entry.solved) or entry.rationale, problem)
    seconds = pipeline.saved.lap() if pipeline.saved else 0.0
    return Outcome(**vars(verdict), text=text, hints=(entry.id,), seconds=seconds)
