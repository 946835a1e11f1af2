"""The ways of answering that an evaluation compares."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from armrag.core.errors import InputError, RequestRefusedError
from armrag.core.records import Hit, Problem, Reply, SavedReply, Verdict, digest, problem_key
from armrag.memory.retrieval import RETRIEVERS, find_retriever
from armrag.memory.store import Scope
from armrag.pipeline import citations
from armrag.pipeline.answering import DEFAULT_SAMPLES, derive_seed, vote_settings
from armrag.pipeline.asking import Asking
from armrag.pipeline.prompts import Prompt
from armrag.studies.evaluation.results import Outcome
from armrag.tasks import Task

_log = logging.getLogger(__name__)

CONTROLS = ("none", "self-consistency", "copy", "random")
_MOST_SAMPLES = 64


def arrange(names: Sequence[str]) -> list[str]:
    """The named arms, once each, with the controls first."""
    known = [*CONTROLS, *RETRIEVERS]
    if unknown := [name for name in names or [""] if name.partition(":")[0] not in known]:
        raise InputError(f"There is no arm {unknown[0]!r}. Compare any of: {', '.join(known)}.")
    for name in set(names) - set(CONTROLS):
        find_retriever(name)
    return sorted(dict.fromkeys(names), key=lambda name: (*CONTROLS, *names).index(name))


class Arms:
    """Answers questions in any arm. Each reply is saved, so that a rerun need not repeat it."""

    def __init__(self, asking: Asking, verifier: Task, samples: int | None, fresh: bool) -> None:
        self._asking, self._answerer, self._verifier = asking, asking.answerer, verifier
        self._store = asking.answerer.memory.store
        self._seed, self._samples, self._fresh = asking.seed, samples, fresh
        self._made: set[str] = set()
        self._clock = time.monotonic()
        self._lock = threading.Lock()

    def start_clock(self) -> None:
        """Mark the start of an arm."""
        self._clock = time.monotonic()

    def run(self, arm: str, problem: Problem, budget: int) -> Outcome:
        """One question's outcome. `budget` is the tokens that self-consistency is to match."""
        try:
            if arm == "copy":
                return self._copy(problem)
            hits = self._hints(arm, problem)
            if arm not in CONTROLS and not hits and self._answerer.needs_evidence():
                return Outcome(correct=False, text=citations.NOT_FOUND, reason="nothing was found")
            prompt = self._answerer.prompt(problem, hits)
            if hits and self._asking.decode != "concat":
                calls = [self._decoded(arm, problem, hits, prompt)]
            else:
                calls = [self._call(prompt, problem, 0)]
            while arm == "self-consistency" and self._wants_more(calls, budget):
                calls.append(self._call(prompt, problem, len(calls)))
        except RequestRefusedError as error:
            _log.warning("%s: %s", problem.place, error)
            return Outcome(correct=None, reason=str(error))
        replies = [call.reply for call in calls]
        reply = self._answerer.vote(replies, prompt)[0] if len(replies) > 1 else replies[0]
        verdict = Verdict(False, reason="the reply was cut off")
        if not reply.cut_off:
            verdict = self._verifier.judge(reply.text, problem)
        return Outcome(
            **vars(verdict),
            text=reply.text,
            hints=calls[0].hints,
            cut_off=reply.cut_off,
            samples=len(calls),
            prompt_tokens=sum(each.prompt_tokens for each in replies),
            output_tokens=sum(each.output_tokens for each in replies),
            seconds=sum(call.seconds for call in calls),
        )

    def _hints(self, arm: str, problem: Problem) -> list[Hit]:
        answerer = self._answerer
        if arm == "random":
            seed = derive_seed(self._seed, problem.question)
            sizes = {"passage": answerer.k * answerer.hops, "rationale": answerer.k}
            return [
                hit
                for kind in answerer.kinds()
                for hit in self._store.sample(seed, sizes[kind], Scope(kind, answerer.where))
            ]
        return [] if arm in CONTROLS else replace(answerer, retriever=arm).hints(problem.question)

    def _copy(self, problem: Problem) -> Outcome:
        memory, where = self._answerer.memory, self._answerer.where
        hits = memory.search(problem.question, 1, retriever="dense", kind="rationale", where=where)
        if not hits:
            return Outcome(correct=False, reason="the memory is empty")
        entry = hits[0].entry
        text = self._verifier.bare_reply(entry.solved)
        text = text or entry.rationale
        verdict = self._verifier.judge(text, problem)
        return Outcome(**vars(verdict), text=text, hints=(entry.id,), seconds=self._lap())

    def _wants_more(self, calls: Sequence[SavedReply], budget: int) -> bool:
        if self._samples or not budget:
            return len(calls) < (self._samples or DEFAULT_SAMPLES)
        spent = sum(call.reply.prompt_tokens + call.reply.output_tokens for call in calls)
        return spent < budget and len(calls) < _MOST_SAMPLES

    def _call(self, prompt: Prompt, problem: Problem, index: int) -> SavedReply:
        draw = vote_settings(self._seed, problem.question, index)

        def write() -> tuple[Reply, Sequence[Hit]]:
            reply, used = self._answerer.write(prompt, *draw)
            return replace(reply, text=used.uncited(reply.text)), used.hints

        return self._saved(problem, prompt, draw, write)

    def _decoded(
        self, arm: str, problem: Problem, hits: Sequence[Hit], prompt: Prompt
    ) -> SavedReply:
        answerer = self._answerer if arm in CONTROLS else replace(self._answerer, retriever=arm)
        asking = replace(self._asking, answerer=answerer)
        temperature = answerer.temperature()
        scores = [(hit.entry.id, round(hit.score / temperature, 3)) for hit in hits]

        def write() -> tuple[Reply, Sequence[Hit]]:
            written = asking.write(problem, hits)
            text = written.prompt.uncited(written.reply.text)
            return replace(written.reply, text=text), written.sources

        how = (asking.decode, asking.beams, asking.samples, asking.seed, scores)
        return self._saved(problem, prompt, how, write)

    def _saved(
        self,
        problem: Problem,
        prompt: Prompt,
        how: object,
        write: Callable[[], tuple[Reply, Sequence[Hit]]],
    ) -> SavedReply:
        model, seen = self._answerer.model, digest(prompt.messages)
        key = digest("eval", model.name, model.conventions.version, model.max_tokens, seen, how)
        call = None if self._fresh and key not in self._made else self._store.call(key)
        if call is None:
            reply, hits = write()
            hints = tuple(hit.entry.id for hit in hits)
            call = SavedReply(key, problem_key(problem.question), seen, hints, reply, self._lap())
            self._store.save_call(call)
            self._made.add(key)
        return call

    def _lap(self) -> float:
        """The time since the last reply. Calls overlap, but their laps add up to the arm's time."""
        with self._lock:
            last, self._clock = self._clock, time.monotonic()
            return self._clock - last
