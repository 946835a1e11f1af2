"""Fill the verified solutions' templates for a query, with no model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from armrag.core.answers import Filled, Hit
from armrag.core.entries import Solution, solutions_in
from armrag.core.instructions import instructions_key
from armrag.core.query import Query
from armrag.core.records import Problem, alternatives, problem_key
from armrag.memory.collection import Memory
from armrag.pipeline.bound import Bound
from armrag.pipeline.particulars import stale_constant
from armrag.pipeline.prompts import shown_reply
from armrag.tasks import Task
from armrag.tasks.binding.base import Binder
from armrag.tasks.binding.calls import CallBinder, name_of

if TYPE_CHECKING:
    from armrag.memory.reuse.guesses import Guess
    from armrag.memory.reuse.index import Templates

_MOST = 12


@dataclass(frozen=True)
class Reused:
    """A filled template, and the entries that it came from."""

    guess: "Guess"
    entries: Sequence[Solution]
    question: str
    task: Task
    binder: Binder

    @property
    def is_repeat(self) -> bool:
        """Whether it is an entry's own answer to its own question."""
        return [entry.problem for entry in self.entries] == [problem_key(self.question)]

    @property
    def probability(self) -> float:
        """That it is right, before any calibration."""
        return 1.0 if self.is_repeat else self.guess.probability

    @cached_property
    def text(self) -> str:
        """The reply, in the form that its first entry's has."""
        own = shown_reply(self.entries[0], self.task)
        is_own = self.is_repeat and not isinstance(self.binder, CallBinder)
        return own if is_own else self.binder.write(self.guess.tree, own)

    @property
    def hits(self) -> tuple[Hit, ...]:
        """Its entries, as an answer's sources."""
        return tuple(Hit(entry, self.probability, is_reused=True) for entry in self.entries)

    @property
    def values(self) -> tuple[Filled, ...]:
        """What it took from the question."""
        pairs = ((self.question[a:b], value) for a, b, value in self.guess.filling.given)
        return tuple(Filled(*pair) for pair in dict.fromkeys(pairs))

    @property
    def as_hint(self) -> Hit:
        """A whole template's entry, with the new values in its question and its solution."""
        (entry,), (example,) = self.entries, self.guess.candidate.sources
        own = shown_reply(entry, self.task)
        is_bare = len(own) - len(self.task.extract(own) or "") <= len("```sqlite\n\n```;")
        if not is_bare or isinstance(self.binder, CallBinder):
            return Hit(entry, self.probability)
        asked, given = entry.question, self.guess.filling.given
        swaps = dict(zip(example.spans, given, strict=True))
        for (start, end), (a, b, _) in sorted(swaps.items(), reverse=True):
            asked = asked[:start] + self.question[a:b] + asked[end:]
        return Hit(entry, self.probability, question=asked, rationale=self.text)


@dataclass(frozen=True)
class Reuse:
    """`usual` are the keys of the instructions under which an entry with none of its own serves."""

    memory: Memory
    task: Task
    binder: Binder
    where: Mapping[str, object]
    usual: frozenset[str]

    @property
    def templates(self) -> "Templates":
        """The collection's."""
        return self.memory.templates(self.binder, partial(shown_reply, task=self.task))

    def candidates(self, query: Query, key: str | None) -> list[Reused]:
        """Likeliest first, from the entries that serve under the instructions with some key."""
        memory, question = self.memory, query.question
        if query.searched != question or not memory.stored.has("rationale"):
            return []
        if query.others_only:
            memory = memory.without({*memory.hidden, problem_key(question)})
        guesses = memory.guesses(self.templates, self.binder, question, self.where, key)[:_MOST]
        ids = {source.id for guess in guesses for source in guess.sources}
        entries = {entry.id: entry for entry in solutions_in(memory.stored.get([*ids]))}
        found = [
            Reused(guess, [entries[e.id] for e in guess.sources], question, self.task, self.binder)
            for guess in guesses
            if all(each.id in entries for each in guess.sources)
        ]
        return sorted(found, key=lambda each: not each.is_repeat)

    def seen(self, problems: Sequence[Problem], key: str | None) -> list[bool | None]:
        """Whether each reference's template is a stored one. None where that cannot be told."""
        if not self.memory.stored.has("rationale"):
            return [None] * len(problems)
        shapes = self.memory.shapes(self.templates, self.where, key)
        own = [self._shapes(problem) for problem in problems]
        return [bool(each & shapes) if each else None for each in own]

    def objection(self, reused: Reused, query: Query, instructions: str, key: str = "") -> str:
        """Why it cannot be the answer, however probable, under instructions or else their key."""
        key = key or instructions_key(instructions)
        if query.context:
            return "the question follows earlier turns"
        for entry in reused.entries:
            is_usual = query.ignores_instructions or key in self.usual
            if entry.instructions != key and (entry.instructions or not is_usual):
                return "it was verified under other instructions"
            if entry.doubt:
                return "its entry is in doubt"
        if reused.guess.unknown:
            name = name_of(reused.guess.unknown[0])
            return f"its argument {name} is not in the question, and must be worked out"
        if reused.is_repeat and not self.task.run(reused.text).correct:
            return "it no longer runs"
        oldest = min(entry.created for entry in reused.entries)
        if stale := stale_constant(reused.guess.candidate.template, oldest, instructions):
            return f"it holds {stale}, which may have been right only when it was stored"
        return "" if reused.is_repeat else reused.guess.objection or self._withdrawal(reused)

    def refusal(self, reused: Reused, bound: Bound | None, query: Query, instructions: str) -> str:
        """Why it is not given as the answer, or nothing if it is."""
        if not bound or bound.calibration.binder != self.binder.name:
            return "reuse is off until you run: armrag tune --max-error 0.05"
        if (threshold := bound.threshold) is None:
            cause = "too many were judged wrong" if bound.alarms else "tune had too little evidence"
            return f"no answer is reused, since {cause}. Run armrag tune --max-error again"
        if objection := self.objection(reused, query, instructions):
            return objection
        if not {*self.binder.stamps(reused.guess.tree)} <= {*bound.calibration.stamps}:
            return "one of its tables has changed. Run armrag tune --max-error again"
        if any(bound.refutes(entry.id) for entry in reused.entries):
            return "the last answer that reused it was judged wrong"
        return "" if reused.probability >= threshold else "it is not sure enough to be right"

    def _shapes(self, problem: Problem) -> set[str]:
        """The key of each of its references' templates, as they would be if it were imported."""
        found = set()
        for answer in filter(None, alternatives(problem.answer)):
            own, task = replace(problem, answer=answer), self.task
            reply = task.complete(own.rationale, own) if own.rationale else task.bare_reply(own)
            if tree := self.binder.read(replace(own, rationale=reply)):
                found.add(self.templates.template(own.question, tree).key)
        return found

    def _withdrawal(self, reused: Reused) -> str:
        """A template is not used near a retired entry of its own, until a later one vouches."""
        for entry, example in self.templates.retired(self.memory.owner):
            if reused.guess.is_as_near(example) and entry.created >= reused.entries[0].created:
                return "an entry with that solution, for a like question, was retired"
        return ""
