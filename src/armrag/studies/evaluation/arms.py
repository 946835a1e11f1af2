"""The ways of answering that an evaluation compares. Each is judged only after it has answered."""

import logging
from collections import defaultdict
from dataclasses import replace
from functools import partial

from armrag.core.errors import RequestRefusedError
from armrag.core.query import Query
from armrag.core.records import Problem, Stage, Usage, Verdict
from armrag.pipeline import citations
from armrag.pipeline.cascade import Cascade
from armrag.pipeline.pipeline import Pipeline, Sampling, derive_seed
from armrag.pipeline.trace import Trace
from armrag.studies.evaluation.outcomes import Outcome
from armrag.tasks import Task
from armrag.tasks.spans import visible

_log = logging.getLogger(__name__)


def outcome(
    arm: str,
    problem: Problem,
    pipeline: Pipeline,
    task: Task,
    how: Sampling,
    cascade: Cascade | None = None,
) -> Outcome:
    """What an arm makes of one question. Only reuse, cascade and fallback need the `cascade`."""
    if arm == "copy":
        return _timed(_copied(problem, pipeline, task), pipeline)
    if arm == "reuse":
        assert cascade
        return _timed(_guessed(problem, cascade, task), pipeline)
    try:
        trace = _trace(arm, Query(problem), pipeline, how, cascade)
    except RequestRefusedError as error:
        _log.warning("%s: %s", problem.place, error)
        return Outcome(correct=None, reason=str(error))
    found = _judged(trace, problem, task)
    return _timed(found, pipeline) if arm == "cascade" and not found.samples else found


def as_unanswerable(found: Outcome) -> Outcome:
    """Abstaining is right, and any answer is wrong. A call that failed is no abstention."""
    if found.answered:
        return replace(found, correct=False, reason="the question has no answer")
    return found if found.cut_off or found.correct is None else replace(found, correct=True)


def _trace(
    arm: str, query: Query, pipeline: Pipeline, how: Sampling, cascade: Cascade | None
) -> Trace:
    """Only self-consistency uses a budget."""
    if arm in {"none", "self-consistency"}:
        return pipeline.run(query, replace(how, decode="concat" if arm == "none" else "vote"), ())
    how = replace(how, budget=0)
    if arm == "random":
        hints = pipeline.recall.at_random(derive_seed(how.seed, query.question))
        return pipeline.run(query, how, hints)
    if arm == "cascade":
        assert cascade
        return cascade.run(query, how)
    if arm == "fallback":
        assert cascade
        assert cascade.strong
        trace = cascade.strong.run(query, how)
        attempts = tuple(replace(each, stage="fallback") for each in trace.attempts)
        accepted = trace.accepted and replace(trace.accepted, stage="fallback")
        return replace(trace, attempts=attempts, accepted=accepted)
    return pipeline.retrieving(retriever=arm).run(query, how)


def _judged(trace: Trace, problem: Problem, task: Task) -> Outcome:
    usage = defaultdict[Stage, Usage](Usage)
    for each in trace.attempts:
        if each.calls:
            usage[each.stage] += each.usage
    spent = Outcome(
        correct=False,
        samples=trace.usage.calls,
        prompt_tokens=trace.usage.prompt_tokens,
        output_tokens=trace.usage.output_tokens,
        seconds=sum(each.seconds for each in trace.attempts),
        usage=dict(usage),
    )
    if not (attempt := trace.accepted):
        text = "" if trace.reason else citations.NOT_FOUND
        return replace(spent, text=text, reason=trace.reason or "nothing was found")
    verdict = Verdict(False, reason="the reply was cut off")
    if not attempt.reply.cut_off:
        verdict = task.judge(attempt.text, problem)
    is_given = attempt.answer is not None and not citations.is_not_found(visible(attempt.text))
    if not is_given and verdict.correct is None:
        verdict = replace(verdict, correct=False, reason="the reply gives no answer")
    return replace(
        spent,
        **vars(verdict),
        text=attempt.text,
        hints=tuple(hit.entry.id for hit in attempt.sources),
        cut_off=attempt.reply.cut_off,
        stage=attempt.stage,
        answered=is_given or bool(verdict.correct),
        confidence=attempt.confidence,
    )


def _guessed(problem: Problem, cascade: Cascade, task: Task) -> Outcome:
    pipeline, query = cascade.pipeline, Query(problem)
    if not (found := pipeline.candidates(query)):
        return Outcome(correct=False, reason="no template can be filled")
    attempt = cascade.reused(found[0], query)
    judged = _judged(Trace(query, found[0].hits, (attempt,), attempt), problem, task)
    reuse, under = pipeline.recall.reuse, query.asked_under(pipeline.instructions)
    assert reuse
    return replace(judged, objection=reuse.objection(found[0], query, under))


def _copied(problem: Problem, pipeline: Pipeline, task: Task) -> Outcome:
    where = pipeline.recall.retrieval.where
    search = partial(
        pipeline.memory.search, problem.question, retriever="dense", kind="rationale", where=where
    )
    if not (hits := pipeline.recall.working(search, 1)):
        return Outcome(correct=False, reason="the memory is empty")
    entry = hits[0].solution
    verdict = task.judge(text := task.bare_reply(entry.solved) or entry.rationale, problem)
    return Outcome(**vars(verdict), text=text, hints=(entry.id,), stage="reuse", answered=True)


def _timed(found: Outcome, pipeline: Pipeline) -> Outcome:
    """For an outcome with no call, whose time would otherwise go to the next call."""
    return replace(found, seconds=pipeline.saved.lap() if pipeline.saved else 0.0)
