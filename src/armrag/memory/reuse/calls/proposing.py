"""From a question to calls: foretell its tools, and fill their arguments."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from math import log1p

from armrag.core.forms import Tool
from armrag.core.records import Vectors, problem_key
from armrag.memory.reuse.calls.constants import lasting_leaves, said_leaves
from armrag.memory.reuse.calls.filling import Filler
from armrag.memory.reuse.calls.objections import Objections
from armrag.memory.reuse.calls.teachers import Teacher, teachers_for
from armrag.memory.reuse.calls.words import WordReader
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.filling import Filling
from armrag.memory.reuse.forecast import Forecast
from armrag.memory.reuse.guesses import Guess, weights
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.masking import masked
from armrag.memory.reuse.reading import Asked
from armrag.memory.reuse.recombining import Candidate
from armrag.tasks.binding.calls import IN_WORDS, WORKED_OUT, CallBinder, tools_of, tree_of
from armrag.tasks.binding.words import uncamelled

_MOST_HEADS, _WORTH_FILLING, _NEAR = 3, 0.3, 5
"""A head is filled if its share is that much of the best one's."""
_LEAST_SHARE, _LONGEST_DESCRIPTION = 0.05, 500


class Proposer:
    """For one question."""

    def __init__(
        self, text: str, vector: Vectors, shelf: Shelf, binder: CallBinder, read: WordReader
    ) -> None:
        self._text, self._vector, self._shelf = text, vector, shelf
        self._binder, self._read, self._question = binder, read, masked(text, [])[0]

    def proposals(self) -> list[Guess]:
        """In no order. A question that was solved before has its own call alone."""
        if not (self._question.words and len(self._shelf.rows)):
            return []
        key = problem_key(self._text)
        if own := [e for e in self._forecast.examples[:_NEAR] if problem_key(e.text) == key]:
            return [self._repeated(e) for e in own[:1] if e.template.head.key != IN_WORDS]
        best, found = max(self._shares.values()), dict[str, Guess]()
        for head in sorted(self._shares, key=lambda each: -self._shares[each])[:_MOST_HEADS]:
            if head != IN_WORDS and self._shares[head] >= max(_LEAST_SHARE, _WORTH_FILLING * best):
                for each in self._filled(head):
                    found.setdefault(each.tree.key, each)
        return [*found.values()]

    @cached_property
    def _forecast(self) -> Forecast:
        cosines = (self._shelf.library.vectors @ self._vector)[self._shelf.rows]
        return Forecast(self._shelf, Asked(self._question, {}), cosines)

    @cached_property
    def _shares(self) -> dict[str, float]:
        """Each head's part of the forecast."""
        shares, forecast = defaultdict[str, float](float), self._forecast
        for example, weight in zip(forecast.examples, forecast.weights, strict=True):
            shares[example.template.head.key] += weight
        return shares

    @cached_property
    def _nearest(self) -> list[Example]:
        examples, rows = self._shelf.library.examples, self._shelf.rows[self._forecast.order]
        return [each for row in rows.tolist() if (each := examples[row]).question.words]

    def _repeated(self, example: Example) -> Guess:
        """A JSON value is given again whole. A call acts, so its rule on constants still holds."""
        teacher = Teacher(example, self._read([example.text])[0], is_own=True)
        leaves, head = said_leaves(teacher), example.template.head.key
        if tools_of(head) and not all(leaf.slots for leaf in example.template.values):
            leaves = lasting_leaves(teacher, teachers_for(head, self._nearest, self._read))
        return Guess(
            self._question,
            weights(self._binder.name),
            partial(iter, ()),
            Candidate(example.template, (example,), 0.0),
            Filling(tree_of(head, leaves), (), ()),
            {},
            unknown=tuple(leaf for leaf in leaves if leaf.kind == WORKED_OUT),
        )

    def _filled(self, head: str) -> Iterator[Guess]:
        if not (teachers := teachers_for(head, self._nearest, self._read)):
            return
        (words,), forecast = self._read([self._text]), self._forecast
        own, share = forecast.kin[head], self._shares[head]
        among = {forecast.examples[at].id: forecast.weights[at] / share for at in own}
        filler = Filler(self._text, words, teachers, among)
        rival = max((each for name, each in self._shares.items() if name != head), default=0)
        of_head = {
            "any": 1,
            "share of its tools": min(1, share),
            "behind other tools": max(0, rival - share),
            "same meaning": float(forecast.meant[own].max()),
            "examples": log1p(len(filler.teachers)),
            "near examples": sum(at < 2 * _NEAR for at in own) / (2 * _NEAR),
        }
        for candidate, filling, tags, choice, evidence in filler.fillings():
            wording = Objections(
                self._text,
                words,
                tags,
                candidate.template,
                filler.teachers,
                self._shelf,
                self._nearest,
            )
            yield Guess(
                self._question,
                weights(self._binder.name),
                partial(self._objections, wording),
                candidate,
                filling,
                of_head | evidence,
                unknown=choice.unknown,
            )

    def _objections(self, to_wording: Objections) -> Iterator[str]:
        if self._shares.get(IN_WORDS, 0) >= _WORTH_FILLING * max(self._shares.values()):
            yield "questions like it were answered with no call"
        yield from to_wording()
        offered = self._binder.offered({each.template.head.key for each in self._nearest})
        if not all(is_called for _, is_called in offered):
            likest, _ = max(offered, key=lambda each: self._likeness(each[0]))
            for tool, is_called in offered:
                if not is_called and (tool is likest or to_wording.points_to(_spaced(tool.name))):
                    yield f"it may be for {tool.name}, which no solved question calls"

    def _likeness(self, tool: Tool) -> float:
        described = f"{_spaced(tool.name)}. {tool.description[:_LONGEST_DESCRIPTION]}"
        return float(self._read.vector(described) @ self._vector)


def _spaced(name: str) -> str:
    return uncamelled(name).replace("_", " ")
