"""Try each stage in turn, until one gives an answer that can be accepted.

No reference has any part in that: a stage is judged by what the task can tell alone.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from armrag.core.answers import Hit
from armrag.core.errors import RequestRefusedError
from armrag.core.query import Query
from armrag.core.records import Reply, Stage
from armrag.core.waits import Wait, tell
from armrag.models.base import NoModel
from armrag.pipeline import citations
from armrag.pipeline.bound import Bound
from armrag.pipeline.pipeline import OnText, Pipeline, Sampling, derive_seed
from armrag.pipeline.prompts import Prompt
from armrag.pipeline.reusing import Reused
from armrag.pipeline.support import Support, Threshold
from armrag.pipeline.trace import Attempt, Trace
from armrag.tasks.spans import visible

_SECOND_TEMPERATURE = 0.7
_WORTH_HEARING = 0.2
"""The probability from which a filled template is a second opinion."""
_FAILED = "That is wrong: {}. Write it again, corrected."
_EMPTY = "That returns nothing."
_OFFER = "{} This comes from solved questions, and runs. Give it back, corrected if need be:\n{}"


@dataclass(frozen=True)
class Call:
    """A reply that the cascade wants from a model. The fallback's stage is `fallback`."""

    stage: Stage
    query: Query
    hints: tuple[Hit, ...]
    is_final: bool = False
    """Whatever comes is accepted, so it can be shown as it is written."""
    temperature: float = 0.0


Steps = Generator[Call, Attempt, Trace]


@dataclass(frozen=True)
class Cascade:
    """`strong` has the fallback model, and `bound` is None until reuse has been tuned."""

    pipeline: Pipeline
    strong: Pipeline | None
    bound: Bound | None
    threshold: Threshold | None = None
    """For answers from documents, once those have been tuned."""

    def run(self, query: Query, sampling: Sampling, on_text: OnText | None = None) -> Trace:
        """Answer a query, making each call as it is wanted."""
        steps = self.steps(query)
        try:
            call = next(steps)
            while True:
                call = steps.send(self._answer(call, sampling, on_text if call.is_final else None))
        except StopIteration as end:
            trace: Trace = end.value
            return trace

    def steps(self, query: Query) -> Steps:
        """For a caller that makes the calls itself. It sends back what came of each."""
        pipeline, refusal = self.pipeline, ""
        has_model = not isinstance(pipeline.model, NoModel)
        is_wanted = self.bound or self.strong or not has_model or pipeline.recall.fills_hints
        found = pipeline.candidates(query) if is_wanted else []
        if found and not (refusal := self.refusal(found[0], query)):
            attempt = self.reused(found[0], query)
            return Trace(query, found[0].hits, (attempt,), attempt)
        hints, made = tuple(pipeline.hints(query, found)), list[Attempt]()
        if not hints and pipeline.needs_evidence:
            return Trace(query, (), (), None)
        accepted, doubt = None, ""
        if has_model and (support := Support.of(pipeline, query, hints, self.threshold)):
            accepted, doubt = yield from self._from_documents(support, made)
        elif has_model:
            accepted = yield from self._cheaply(query, hints, found, made)
        if self.strong and not accepted:
            made.append((yield Call("fallback", query, hints, not self._can_fail)))
            accepted = None if self._fault(made[-1]) else made[-1]
        if doubt:
            refusal = doubt
        elif made and not accepted:
            refusal = next(filter(None, map(self._fault, reversed(made))), "")
        elif refusal:
            refusal = f"the nearest solution is not reused: {refusal}"
        elif pipeline.task and pipeline.task.is_runnable and not pipeline.recall.reuse:
            refusal = "the database cannot be read. Check that it is there"
        why = "" if accepted else refusal or "no solved question is like it"
        return Trace(query, hints, tuple(made), accepted, why)

    def refusal(self, reused: Reused, query: Query) -> str:
        """Why a filled template is not the answer, or nothing if it is."""
        assert self.pipeline.recall.reuse
        under = query.asked_under(self.pipeline.instructions)
        return self.pipeline.recall.reuse.refusal(reused, self.bound, query, under)

    def reused(self, reused: Reused, query: Query) -> Attempt:
        """A filled template as an attempt. Its prompt goes to no model."""
        pipeline, probability = self.pipeline, reused.probability
        under = query.asked_under(pipeline.instructions)
        prompt = Prompt(query, reused.hits, pipeline.model, pipeline.task, "", asked_under=under)
        if self.bound and not reused.is_repeat:
            probability = self.bound.calibration.confidence(probability)
        attempt = Attempt(Reply(reused.text), prompt, stage="reuse", calls=0)
        return replace(attempt, confidence=round(probability, 4), values=reused.values)

    @property
    def _can_fail(self) -> bool:
        return bool(self.pipeline.task and self.pipeline.task.can_fail)

    def _from_documents(
        self, support: Support, made: list[Attempt]
    ) -> Generator[Call, Attempt, tuple[Attempt | None, str]]:
        """The model's reply with its confidence, or else why there is none."""
        if objection := support.objection():
            return None, objection
        is_final = not (self.strong or support.waits_for_reply)
        made.append(attempt := (yield Call("model", support.query, tuple(support.hints), is_final)))
        if not gives_answer(attempt):
            return None if self.strong else attempt, ""
        confidence, doubt = support.weigh(attempt)
        return None if doubt else replace(attempt, confidence=confidence), doubt

    def _cheaply(
        self, query: Query, hints: tuple[Hit, ...], found: Sequence[Reused], made: list[Attempt]
    ) -> Generator[Call, Attempt, Attempt | None]:
        """The model's reply or its repair, if that can be accepted. Each is added to `made`."""
        made.append(
            first := (yield Call("model", query, hints, not (self.strong or self._can_fail)))
        )
        fault = self._fault(first)
        best = None if fault else first
        if complaint := self._complaint(first, fault, found):
            again = replace(query, rejected=(visible(first.text), complaint))
            made.append(second := (yield Call("repair", again, hints)))
            best = second if second.answer and not self._fault(second) else best
        if self.strong and best and not (yield from self._is_seconded(best, hints, found, made)):
            return None
        return best

    def _is_seconded(
        self, attempt: Attempt, hints: tuple[Hit, ...], found: Sequence[Reused], made: list[Attempt]
    ) -> Generator[Call, Attempt, bool]:
        """Whether a filled template gives the same answer, or failing one, another sample does.

        Two pieces of prose never agree, so any that holds an answer passes.
        """
        prompt = attempt.prompt
        if not prompt.task or prompt.is_prose:
            return gives_answer(attempt)
        if attempt.ballot is None:
            return False
        if found and (found[0].probability >= _WORTH_HEARING or found[0].binder.is_strict):
            other = prompt.task.extract(found[0].text)
            return other is not None and prompt.task.ballot(other) == attempt.ballot
        query = replace(prompt.query, rejected=None)
        made.append((yield Call("model", query, hints, temperature=_SECOND_TEMPERATURE)))
        return made[-1].ballot == attempt.ballot

    def _complaint(self, attempt: Attempt, fault: str, found: Sequence[Reused]) -> str:
        """What the model is told, if it is to try again.

        With a fallback it is shown no template, since its agreeing with one must mean something.
        """
        result = found[0].guess.result if found and self._can_fail and not self.strong else None
        is_offered = result and not result.is_odd and not found[0].guess.objection
        if not is_offered:
            return fault and _FAILED.format(fault)
        if fault or (attempt.answer and attempt.ballot is None):
            return _OFFER.format(f"That is wrong: {fault}." if fault else _EMPTY, found[0].text)
        return ""

    def _fault(self, attempt: Attempt) -> str:
        """Why its answer fails to run. A reply with no answer, such as small talk, has none."""
        if not (self._can_fail and attempt.answer):
            return ""
        verdict = attempt.prompt.reader.run(attempt.text)
        return verdict.reason if verdict.correct is False else ""

    def _answer(self, call: Call, sampling: Sampling, on_text: OnText | None) -> Attempt:
        """A refused call is an empty reply, where another stage can do without it."""
        pipeline = self.strong if self.strong and call.stage == "fallback" else self.pipeline
        tell(Wait(call.stage, pipeline.model.name))
        try:
            if call.stage == "repair" or call.temperature:
                seed = derive_seed(sampling.seed, call.query.question)
                prompt = pipeline.prompt(call.query, call.hints)
                return replace(pipeline.write(prompt, call.temperature, seed), stage=call.stage)
            trace = pipeline.run(call.query, sampling, call.hints, on_text)
        except RequestRefusedError:
            if call.stage != "repair" and (pipeline is self.strong or not self.strong):
                raise
            return Attempt(Reply(""), pipeline.prompt(call.query, ()), stage=call.stage, calls=0)
        assert trace.accepted
        return replace(trace.accepted, stage=call.stage, calls=len(trace.attempts))


def gives_answer(attempt: Attempt) -> bool:
    """Whether a reply in prose neither lacks an answer nor declines."""
    return bool(attempt.answer) and not citations.is_not_found(visible(attempt.text))
