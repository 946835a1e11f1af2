"""Choose the entries that a query is shown."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Any

from armrag.core.answers import Hit
from armrag.core.query import Query
from armrag.core.records import Kind, problem_key
from armrag.memory.collection import Memory
from armrag.memory.finding import DEFAULT_K
from armrag.memory.retrieval.options import Retrieval
from armrag.pipeline.prompts import shown_reply
from armrag.tasks import Task
from armrag.tasks.choosing import TaskChoice

_log = logging.getLogger(__name__)

_DEEPEST = 1000
"""How far down a search is read for entries that still work."""
_tasks = TaskChoice(None)


@dataclass(frozen=True)
class Recall:
    """The task tells which solutions no longer work, as after a change to a database."""

    memory: Memory
    retrieval: Retrieval
    task: Task | None
    rewrite: Callable[[str], str]
    """What the `obfuscated-model` retriever looks for."""
    with_solutions: bool = True

    @property
    def k(self) -> int:
        """How many entries of each kind are shown."""
        chosen = self.retrieval.k
        return self.memory.settings().get("k", DEFAULT_K) if chosen is None else chosen

    def kinds(self) -> list[Kind]:
        """The kinds of entry that there are to show, in a prompt's order."""
        shown: list[Kind] = ["passage", "rationale"] if self.with_solutions else ["passage"]
        return [kind for kind in shown if self.memory.stored.has(kind)]

    def hints(self, query: Query, instructions: str | None) -> list[Hit]:
        """Relevant passages, then solutions, but none that was taught under other instructions."""
        text, k, options, found = query.searched, self.k, self.retrieval, []
        if "passage" in (kinds := self.kinds() if k else []):
            found += self.memory.finder.find(text, options, "passage", text)
        if "rationale" in kinds:
            name = options.retriever or self.memory.settings().get("retriever")
            rewritten = self.rewrite(text) if name == "obfuscated-model" else None

            def search(depth: int) -> list[Hit]:
                deeper = replace(options, k=depth, hops=1)
                return self.memory.finder.find(text, deeper, "rationale", rewritten, instructions)

            spared = problem_key(query.question) if query.others_only else None
            found += self.working(search, k, spared)
        return found

    def at_random(self, seed: int) -> list[Hit]:
        """As many entries as `hints` may give, for a control."""
        sample, where, kinds = self.memory.finder.sample, self.retrieval.where, self.kinds()
        passages = sample(seed, "passage", where, self.k * self.retrieval.hops)
        draw = partial(sample, seed, "rationale", where)
        return passages + (self.working(draw, self.k) if "rationale" in kinds else [])

    def working(
        self, search: Callable[[int], list[Hit]], k: int, spared: str | None = None
    ) -> list[Hit]:
        """A search's first k solutions that still work, other than those of one problem."""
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

    def temperature(self, trained: float | None) -> float:
        """What the hints' scores are divided by to make a prior. A model may be trained for one."""
        name, is_reranked = self.retrieval.retriever, bool(self.retrieval.rerank)
        usual = self.memory.finder.temperature(self.retrieval)
        is_as_trained = name in {None, "dense"} and not is_reranked
        return self.retrieval.prior_temperature or (trained if is_as_trained else None) or usual

    def _without_faults(self, hits: list[Hit]) -> list[Hit]:
        if not self.task:
            return hits
        faults = self.task.faults([shown_reply(hit.solution, self.task) for hit in hits])
        if any(faults):
            _warn_of_faults(self.task.name)
        return [hit for hit, fault in zip(hits, faults, strict=True) if not fault]


def working_solutions(memory: Memory, text: str, **options: Any) -> list[Hit]:
    """`Memory.search`, for a framework that lays out a prompt of its own."""
    task = _tasks.to_word(memory.settings().get("verifier"))
    recall = Recall(memory, Retrieval(k=options.pop("k", None)), task, str)
    return recall.working(partial(memory.search, text, **options), recall.k)


@cache
def _warn_of_faults(verifier: str) -> None:
    _log.warning("Some entries do not run on %s, and are not shown. Run armrag doctor.", verifier)
