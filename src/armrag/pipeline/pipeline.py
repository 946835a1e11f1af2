"""A query goes through one pipeline, whichever door it came in by: recall, prompt, write."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

from armrag.core.answers import Hit
from armrag.core.entries import Passage, Solution
from armrag.core.errors import InputError, RequestRefusedError
from armrag.core.forms import Form
from armrag.core.parallel import in_order
from armrag.core.query import Query
from armrag.core.records import Decoding, Request, digest
from armrag.memory.collection import Memory
from armrag.models import Model
from armrag.models.base import estimate_tokens
from armrag.pipeline.marginalising import MARGINAL_DECODINGS, check_decoding, marginalise
from armrag.pipeline.prompts import Prompt, shown_reply
from armrag.pipeline.recall import Recall
from armrag.pipeline.reusing import Reused
from armrag.pipeline.saving import SavedReplies, Written
from armrag.pipeline.trace import Attempt, Trace, vote
from armrag.tasks import Task

DEFAULT_SAMPLES, DEFAULT_BEAMS = 5, 4
_VOTE_TEMPERATURE = 0.7
_MOST_SAMPLES = 64

OnText = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a reply is made from the hints. With no `decode`, as the model was trained."""

    decode: str | None = None
    samples: int = DEFAULT_SAMPLES
    beams: int = DEFAULT_BEAMS
    seed: int = 0
    budget: int = 0
    """If it is given, a vote takes samples until they have cost this many tokens."""

    def __post_init__(self) -> None:
        if self.decode not in (None, *(known := get_args(Decoding))):
            raise InputError(f"There is no decoding {self.decode!r}. Use {', '.join(known)}.")
        if min(self.samples, self.beams) < 1:
            raise InputError("Give samples and beams 1 or more.")


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """The settled choices for one piece of work. With `saved`, no call is made twice."""

    model: Model
    recall: Recall
    task: Task | None
    instructions: str
    saved: SavedReplies | None = None
    asks_instructions: bool = False
    """Each question says all that is wanted, as a claim to be checked does."""

    @property
    def memory(self) -> Memory:
        """Where the hints come from."""
        return self.recall.memory

    @property
    def temperature(self) -> float:
        """What the hints' scores are divided by to make a prior."""
        return self.recall.temperature(self.model.conventions.prior_temperature)

    @property
    def needs_evidence(self) -> bool:
        """Whether this is work on documents, where an answer from nothing would mislead."""
        is_prose = self.task is None or self.task.is_prose
        return bool(self.recall.k) and is_prose and "passage" in self.recall.kinds()

    def retrieving(self, **changes: Any) -> "Pipeline":
        """With some of its retrieval options changed."""
        retrieval = replace(self.recall.retrieval, **changes)
        return replace(self, recall=replace(self.recall, retrieval=retrieval))

    def decoding(self, sampling: Sampling) -> str:
        """The decoding that will be used. It raises if the model cannot do it."""
        hops = self.recall.retrieval.hops
        decode = sampling.decode or ("concat" if hops > 1 else self.model.conventions.decode)
        check_decoding(self.model, decode, hops)
        return decode

    def run(
        self,
        query: Query,
        sampling: Sampling,
        hints: Sequence[Hit] | None = None,
        on_text: OnText | None = None,
    ) -> Trace:
        """Answer a query. `hints` stand in for recall, as a control needs."""
        decode, found = self.decoding(sampling), self.hints(query) if hints is None else hints
        if hints is None and not found and self.needs_evidence:
            return Trace(query, (), (), None)
        if decode in MARGINAL_DECODINGS and (
            summed := self._summed(query, found, decode, sampling)
        ):
            attempts = [summed]
        elif decode == "vote":
            attempts = self._samples(self.prompt(query, found), sampling)
        else:
            attempts = [self.write(self.prompt(query, found), on_text=on_text)]
        accepted = vote(attempts) if decode == "vote" else attempts[0]
        return Trace(query, tuple(found), tuple(attempts), accepted)

    def hints(self, query: Query, filled: Sequence[Reused] | None = None) -> list[Hit]:
        """The entries to show. `filled` are its `candidates`, if those are known."""
        return self.recall.hints(query, self._under(query), filled)

    def candidates(self, query: Query) -> list[Reused]:
        """The stored templates with its values in them, likeliest first."""
        return self.recall.candidates(query, self._under(query))

    def prompt(self, query: Query, hints: Sequence[Hit], *, brief: bool = False) -> Prompt:
        """A prompt that fits the model's window."""
        task, bare = self.task, Prompt(query, (), self.model, self.task, self.instructions, brief)
        remarks, tools = "", self.recall.form.tools
        if tools and not query.turns:  # an application's query has counted its own
            room = estimate_tokens(json.dumps([tool.to_json() for tool in tools]))
            bare = replace(bare, query=replace(query, other_tokens=room))
        if task and (self.model.conventions.is_chat or not task.is_prose):
            # What one owner taught must not choose which of a database's values are sent.
            solutions = (hit.entry for hit in hints if isinstance(hit.entry, Solution))
            shared = [shown_reply(entry, task) for entry in solutions if not entry.owner]
            remarks = task.remarks(query.question, shared)
            bare = replace(bare, system=self._system(query, task.system_prompt, remarks))
            if (self.instructions or query.turns) and not bare.fits():
                bare = replace(bare, system=self._system(query, task.short_system_prompt, remarks))
        bare = replace(bare, asked_under=query.asked_under(self.instructions), remarks=remarks)
        return replace(bare, hints=tuple(hints), is_instruction=self.asks_instructions).fitted()

    def prompts_by_entry(self, query: Query, hits: Sequence[Hit]) -> dict[int, Prompt]:
        """A prompt for each passage that fits, or with no passages, for each solution, by place.

        Where there are both, every passage's prompt also shows the solutions.
        """
        kind = "passage" if any(isinstance(hit.entry, Passage) for hit in hits) else "rationale"
        shared = [hit for hit in hits if hit.entry.kind != kind]
        prompts = {
            at: self.prompt(query, [hit, *shared], brief=True)
            for at, hit in enumerate(hits)
            if hit.entry.kind == kind
        }
        return {at: prompt for at, prompt in prompts.items() if hits[at] in prompt.hints}

    def write(
        self, prompt: Prompt, temperature: float = 0.0, seed: int = 0, on_text: OnText | None = None
    ) -> Attempt:
        """One reply. A server that refuses the prompt gets it again with fewer hints."""

        def generate() -> Attempt:
            for each in prompt.shrinking():
                request = Request(
                    each.messages,
                    temperature,
                    seed,
                    on_text,
                    particular=each.remarks,
                    form=self.recall.form,
                )
                try:
                    return Attempt(self.model.generate(request), each)
                except RequestRefusedError as error:
                    refusal = error
            raise refusal

        return self._once(prompt, (temperature, seed), generate)

    def _system(self, query: Query, worded: Callable[[str], str], remarks: str) -> str:
        """The task sees the application's instructions too, since they may set the reply's form."""
        whole = worded("\n\n".join(filter(None, (query.instructions, self.instructions))))
        before, _, after = whole.rpartition(query.instructions or "\0")
        return "\n\n".join(filter(None, (before.strip(), after.strip(), remarks)))

    def _under(self, query: Query) -> str | None:
        """With no instructions, a person is shown what was taught under any."""
        under = query.asked_under(self.instructions)
        return None if query.ignores_instructions or not (under or query.turns) else under

    def _samples(self, prompt: Prompt, sampling: Sampling) -> list[Attempt]:
        def sample(index: int) -> Attempt:
            """The first is greedy, and wins ties."""
            seed = derive_seed(sampling.seed, prompt.query.question, index)
            return self.write(prompt, _VOTE_TEMPERATURE, seed) if index else self.write(prompt)

        if not sampling.budget:
            workers = 1 if self.saved else self.model.concurrency  # a study overlaps its questions
            return list(in_order(sample, range(sampling.samples), workers))
        made: list[Attempt] = []
        while sum(each.cost for each in made) < sampling.budget and len(made) < _MOST_SAMPLES:
            made.append(sample(len(made)))
        return made

    def _summed(
        self, query: Query, hits: Sequence[Hit], decode: str, sampling: Sampling
    ) -> Attempt | None:
        """None if no entry fits a prompt."""
        if not (prompts := self.prompts_by_entry(query, hits)):
            return None
        temperature, write = self.temperature, replace(self, saved=None).write
        scores = [(hit.entry.id, round(hit.score / temperature, 3)) for hit in hits]
        make = partial(marginalise, hits, prompts, temperature, decode, sampling.beams, write)
        whole = replace(next(iter(prompts.values())), hints=tuple(hits))
        return self._once(whole, (decode, sampling.beams, scores), make)

    def _once(self, prompt: Prompt, how: object, make: Callable[[], Attempt]) -> Attempt:
        if not self.saved:
            return make()
        form = self.recall.form
        seen = digest(prompt.messages, *[repr(form)] * (form != Form()))

        def write() -> Written:
            return (made := make()).reply, made.sources, seen

        saved = self.saved.reply(self.saved.key(seen, how), prompt.query.question, write)
        if self.saved.are_hints_stored:
            prompt = prompt.keeping([hit for hit in prompt.hints if hit.entry.id in saved.hints])
        return Attempt(saved.reply, prompt, saved.seconds)


def derive_seed(*parts: object) -> int:
    """A seed that differs for each call, yet is the same in each run."""
    return int(digest(*parts), 16) % 2**31
