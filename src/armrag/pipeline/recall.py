"""Choose the entries that a query is shown."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any

from armrag.core.answers import Hit
from armrag.core.calls import steps_in
from armrag.core.forms import Form
from armrag.core.instructions import instructions_key
from armrag.core.query import Query
from armrag.core.records import Kind, problem_key
from armrag.memory.collection import Memory
from armrag.memory.finding import DEFAULT_K
from armrag.memory.retrieval.options import Retrieval
from armrag.pipeline.prompts import shown_reply
from armrag.pipeline.reusing import Reuse, Reused
from armrag.tasks import Task
from armrag.tasks.base import FILLED
from armrag.tasks.choosing import TaskChoice
from armrag.tasks.structured import StructuredTask

_log = logging.getLogger(__name__)

_DEEPEST = 1000
"""How far down a search is read for entries that still work."""
_FEWEST_TO_LEARN, _SAME_QUESTION = 30, 0.995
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
    usual: frozenset[str] = frozenset([""])
    """The keys of the collection's own instructions, and of those that reuse was tuned under."""
    form: Form = field(default_factory=Form)
    """The request's tools and schema, which a hint must fit."""

    @property
    def k(self) -> int:
        """How many entries of each kind are shown."""
        chosen = self.retrieval.k
        return self.memory.settings().get("k", DEFAULT_K) if chosen is None else chosen

    @cached_property
    def reuse(self) -> Reuse | None:
        """What fills templates, if the task's solutions can be templates."""
        if not (self.task and (binder := self.task.binder())):
            return None
        return Reuse(self.memory, self.task, binder, self.retrieval.where, self.usual)

    @cached_property
    def retriever(self) -> str:
        """For solutions. Unless one is chosen, it is the task's best once enough are stored."""
        if (chosen := self.retrieval.retriever or "auto") != "auto":
            return chosen
        best = self.task.retriever if self.task and not self.retrieval.rerank else "dense"
        return (
            best if best != "dense" and self.memory.finder.size() >= _FEWEST_TO_LEARN else "dense"
        )

    @property
    def fills_hints(self) -> bool:
        """Whether hints are shown with the query's values in them."""
        return bool(self.with_solutions and self.k) and self.retriever == FILLED

    def candidates(self, query: Query, instructions: str | None) -> list[Reused]:
        """The stored templates with the query's values in them, likeliest first."""
        key = None if instructions is None else instructions_key(instructions)
        return self.reuse.candidates(query, key) if self.reuse else []

    def kinds(self) -> list[Kind]:
        """The kinds of entry that there are to show, in a prompt's order."""
        shown: list[Kind] = ["passage", "rationale"] if self.with_solutions else ["passage"]
        return [kind for kind in shown if self.memory.stored.has(kind)]

    def hints(
        self, query: Query, instructions: str | None, filled: Sequence[Reused] | None = None
    ) -> list[Hit]:
        """Relevant passages, then solutions, but none that was taught under other instructions."""
        text, k, options, found = query.searched, self.k, self.retrieval, []
        if "passage" in (kinds := self.kinds() if k else []):
            found += self.memory.finder.find(text, options, "passage", text)
        if "rationale" in kinds:
            name = "dense" if self.fills_hints else self.retriever
            rewritten = self.rewrite(text) if name == "obfuscated-model" else None

            def search(depth: int) -> list[Hit]:
                deeper = replace(options, retriever=name, k=depth, hops=1)
                return self.memory.finder.find(text, deeper, "rationale", rewritten, instructions)

            spared = problem_key(query.question) if query.others_only else None
            near = self.working(search, k, spared)
            if near and self.fills_hints:  # with none near, the question is about something else
                filled = self.candidates(query, instructions) if filled is None else filled
                near = _first_of_each([*self._filled_hints(filled, near), *near])[:k]
            found += near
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
        is_as_trained = name in {None, "auto", "dense", "hybrid"} and not is_reranked
        return self.retrieval.prior_temperature or (trained if is_as_trained else None) or usual

    def _filled_hints(self, filled: Sequence[Reused], near: list[Hit]) -> list[Hit]:
        """The likeliest whole templates, after any entry for this very question."""
        repeats = [hit for hit in near[:1] if hit.score >= _SAME_QUESTION]
        whole = [each.as_hint for each in filled if len(each.guess.candidate.sources) == 1]
        return [*repeats, *self._without_faults(whole[: self.k])]

    def _without_faults(self, hits: list[Hit]) -> list[Hit]:
        shown = [(hit, shown_reply(hit.solution, self.task)) for hit in hits]
        shown = [(hit, reply) for hit, reply in shown if not self.form.stored_fault(reply)]
        if not (task := self.task) or isinstance(task, StructuredTask):
            return [hit for hit, _ in shown]
        texts = [reply for _, reply in shown if not steps_in(reply)]
        broken = {reply for reply, fault in zip(texts, task.faults(texts), strict=True) if fault}
        if broken:
            _warn_of_faults(task.name)
        return [hit for hit, reply in shown if reply not in broken]


def _first_of_each(hits: Sequence[Hit]) -> list[Hit]:
    first: dict[str, Hit] = {}
    for hit in hits:
        first.setdefault(hit.entry.problem, hit)
    return [*first.values()]


def working_solutions(memory: Memory, text: str, **options: Any) -> list[Hit]:
    """`Memory.search`, for a framework that lays out a prompt of its own."""
    task = _tasks.to_word(memory.settings())
    recall = Recall(memory, Retrieval(k=options.pop("k", None)), task, str)
    return recall.working(partial(memory.search, text, **options), recall.k)


@cache
def _warn_of_faults(verifier: str) -> None:
    _log.warning("Some entries do not run on %s, and are not shown. Run armrag doctor.", verifier)
