"""From a question to a reply: choose hints, build the prompt, call the model, count votes."""

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Literal

from armrag.core.errors import RequestRefusedError
from armrag.core.records import Hit, Kind, Problem, Reply, Request, digest, problem_key
from armrag.memory.collection import Memory
from armrag.memory.retrieval import prior_temperature
from armrag.models.base import Model, Scorer
from armrag.pipeline.obfuscating import by_model
from armrag.pipeline.prompts import Prompt, by_worth, shown_reply
from armrag.tasks import Task, open_task

_log = logging.getLogger(__name__)

VOTE_TEMPERATURE = 0.7
DEFAULT_SAMPLES = 5
_DEEPEST = 1000
"""How far down a search is read for entries that still work."""


@dataclass(frozen=True)
class Answerer:
    """A model, a memory and the settled choices for one piece of work."""

    model: Model
    memory: Memory
    verifier: Task | None
    instructions: str
    retriever: str | None
    k: int
    floor: float | Literal["auto"]
    where: Mapping[str, object]
    rerank: bool | str = False
    hops: int = 1
    condenser: str | None = None
    prior_temperature: float | None = None
    asks_instructions: bool = False
    with_rationales: bool = True
    saves_calls: bool = False
    """Whether a call that only serves retrieval may be kept in the memory, for a rerun."""
    asked_under: str | None = None
    """The asker's instructions. What feedback taught under others is not shown."""
    screen: Task | None = None
    """What tells which entries no longer work, where there is no `verifier` to word prompts."""

    def kinds(self) -> list[Kind]:
        """The kinds of entry that the collection holds, in a prompt's order."""
        shown: list[Kind] = ["passage", "rationale"] if self.with_rationales else ["passage"]
        return [kind for kind in shown if self.memory.store.has(kind)]

    def hints(self, question: str, *, others_only: bool = False) -> list[Hit]:
        """Relevant passages, then rationales; with `others_only`, none for this very problem."""
        own, found = problem_key(question) if others_only else None, []
        for kind in self.kinds() if self.k else ():
            search = partial(
                self.memory.search,
                question,
                retriever=self.retriever,
                kind=kind,
                instructions=self.asked_under,
                where=self.where,
                floor=self.floor,
                rerank=self.rerank,
                rewritten=self._rewritten(question) if kind == "rationale" else question,
                hops=self.hops if kind == "passage" else 1,
                condenser=self.model if self.condenser == "model" else self.condenser,
            )
            found += self.working(search, self.k, own) if kind == "rationale" else search(self.k)
        return found

    def working(
        self, search: Callable[[int], list[Hit]], k: int, spared: str | None = None
    ) -> list[Hit]:
        """A search's first k rationales that still work, other than those of one problem."""
        depth = k + bool(spared)
        while True:
            hits = search(depth)
            others = (hit for hit in hits if hit.entry.problem != spared)
            kept: list[Hit] = []
            while batch := [*islice(others, k - len(kept))]:
                kept += self._without_faults(batch)
            if len(kept) == k or len(hits) < depth or depth >= _DEEPEST:
                return kept
            depth = min(8 * depth, _DEEPEST)

    def needs_evidence(self) -> bool:
        """Whether this is work on documents, where an answer from nothing would mislead."""
        is_prose = self.verifier is None or self.verifier.is_prose
        return bool(self.k) and is_prose and "passage" in self.kinds()

    def temperature(self) -> float:
        """What the hints' scores are divided by to make a prior."""
        usual = prior_temperature(self.memory.store, self.retriever, is_reranked=bool(self.rerank))
        is_as_trained = self.retriever in {None, "dense"} and not self.rerank
        trained = self.model.conventions.prior_temperature if is_as_trained else None
        return self.prior_temperature or trained or usual

    def prompt(
        self, problem: Problem, hints: Sequence[Hit], addition: str = "", *, brief: bool = False
    ) -> Prompt:
        """A prompt that fits the model's window."""
        model, verifier, system = self.model, self.verifier, self.instructions
        if verifier and (model.conventions.is_chat or not verifier.is_prose):
            system = verifier.system_prompt(system)
        question = (verifier.pose(problem) if verifier else problem.question) + addition
        if remarks := self._remarks(problem, hints):  # here, so that the system prompt stays cached
            question = f"{remarks}\n{question}"
        can_score = isinstance(model, Scorer)
        prompt = Prompt(
            system, tuple(hints), question, verifier, model.conventions, brief, can_score
        )
        prompt = replace(prompt, is_instruction=self.asks_instructions)
        is_added_to = self.instructions and system != self.instructions
        if verifier and is_added_to and not prompt.keeping(()).fits(model):
            prompt = replace(prompt, system=verifier.short_system_prompt(self.instructions))
        return prompt.fitted(model)

    def write(
        self,
        prompt: Prompt,
        temperature: float = 0.0,
        seed: int = 0,
        on_text: Callable[[str], None] | None = None,
    ) -> tuple[Reply, Prompt]:
        """A reply, and the prompt that got it: a server that refuses gets fewer hints."""
        while True:
            request = Request(prompt.messages, temperature, seed, on_text)
            try:
                return self.model.generate(request), prompt
            except RequestRefusedError:
                if not prompt.hints:
                    raise
                prompt = prompt.keeping(by_worth(prompt.hints)[:-1])

    def short_answer(self, reply: Reply, prompt: Prompt) -> str | None:
        """The answer within a reply. One that was cut off has none."""
        return None if reply.cut_off else self._reader.extract(prompt.uncited(reply.text))

    def ballot(self, reply: Reply, prompt: Prompt) -> Hashable | None:
        """Equal for replies that give the same answer; None for one that cannot count."""
        answer = self.short_answer(reply, prompt)
        return None if answer is None else self._reader.ballot(answer)

    def vote(self, replies: Sequence[Reply], prompt: Prompt) -> tuple[Reply, int]:
        """The first reply with the commonest answer, and how many gave that answer."""
        ballots = [self.ballot(reply, prompt) for reply in replies]
        counted = Counter(ballot for ballot in ballots if ballot is not None)
        if not counted:
            return replies[0], 0
        winner, votes = counted.most_common(1)[0]
        return replies[ballots.index(winner)], votes

    def _remarks(self, problem: Problem, hints: Sequence[Hit]) -> str:
        """What one owner taught must not choose which of the database's values are sent."""
        if not self.verifier:
            return ""
        entries = (hit.entry for hit in hints if hit.entry.kind == "rationale")
        shared = [shown_reply(e, self.verifier) for e in entries if not e.owner]
        return self.verifier.remarks(problem.question, shared)

    def _without_faults(self, hits: list[Hit]) -> list[Hit]:
        if not (task := self.verifier or self.screen):
            return hits
        faults = task.faults([shown_reply(hit.entry, task) for hit in hits])
        if any(faults):
            _warn_of_faults(task.name)
        return [hit for hit, fault in zip(hits, faults, strict=True) if not fault]

    def _rewritten(self, question: str) -> str | None:
        store = self.memory.store
        if (self.retriever or store.settings().get("retriever")) != "obfuscated-model":
            return None
        return by_model(question, self.model, store if self.saves_calls else None)

    @property
    def _reader(self) -> Task:
        return self.verifier or open_task("exact")


@cache
def _warn_of_faults(verifier: str) -> None:
    _log.warning("Some entries do not run on %s, and are not shown. Run armrag doctor.", verifier)


def with_cost_of(reply: Reply, replies: Sequence[Reply]) -> Reply:
    """A vote's winner, counting the tokens of all the replies."""
    return replace(
        reply,
        prompt_tokens=sum(each.prompt_tokens for each in replies),
        output_tokens=sum(each.output_tokens for each in replies),
    )


def vote_settings(seed: int, question: str, index: int) -> tuple[float, int]:
    """Temperature and seed for one sample. The first is greedy, and wins ties."""
    return (VOTE_TEMPERATURE, derive_seed(seed, question, index)) if index else (0.0, 0)


def derive_seed(*parts: object) -> int:
    """A seed that differs for each call, yet is the same in each run."""
    return int(digest(*parts), 16) % 2**31
