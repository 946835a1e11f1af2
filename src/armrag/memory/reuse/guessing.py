"""From a question to filled templates, and what speaks for and against each."""

from collections.abc import Iterator
from functools import partial

from armrag.core.records import Vectors
from armrag.memory.reuse.evidence import Evidence
from armrag.memory.reuse.filling import Filler, Filling
from armrag.memory.reuse.forecast import Forecast
from armrag.memory.reuse.guesses import ODDS, Guess, weights
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.nesting import nests
from armrag.memory.reuse.objections import Objections
from armrag.memory.reuse.reading import Asked, readings
from armrag.memory.reuse.recombining import Candidate, recombined
from armrag.tasks.binding.base import Binder

_SETTLED = 0.9
"""A stored template that is so probable needs no nested rival."""
_MOST_VALUES = 24


def proposals(text: str, vector: Vectors, shelf: Shelf, binder: Binder) -> list[Guess]:
    """In no order, and not yet run."""
    if not len(shelf.rows):
        return []
    cosines, found = (shelf.library.vectors @ vector)[shelf.rows], dict[str, Guess]()
    for number, asked in enumerate(readings(text, shelf, binder)):
        if asked.question.words and len(asked.mentions) <= _MOST_VALUES:
            reading = _Reading(asked, shelf, binder, cosines, is_second=bool(number))
            own = [*reading.whole()]
            best = max(map(ODDS, own), default=0) / (1 + sum(map(ODDS, own)))
            own += reading.nested() if binder.can_nest and best < _SETTLED else ()
            for each in own:
                found[each.tree.key] = max(found.get(each.tree.key, each), each, key=ODDS)
    return [*found.values()]


class _Reading:
    """What is worked out once for each way of masking a question."""

    def __init__(
        self, asked: Asked, shelf: Shelf, binder: Binder, cosines: Vectors, *, is_second: bool
    ) -> None:
        self.asked, self._shelf, self._binder, self._is_second = asked, shelf, binder, is_second
        self.forecast = Forecast(shelf, asked, cosines)
        self._evidence = Evidence(asked, self.forecast, shelf)
        self._candidates = recombined(self.forecast)

    def whole(self) -> Iterator[Guess]:
        filler = Filler(self.asked, self.forecast)
        filled = ((each, filler(each.template)) for each in self._candidates)
        return (self._guess(each, filling, {}) for each, filling in filled if filling)

    def nested(self) -> Iterator[Guess]:
        for nest in nests(self.asked, self._shelf, self._binder):
            (distance,) = self.forecast.distances(self.forecast.counted([nest.template])).tolist()
            own = {"nested": 1, "outer share": nest.outer_share, "inner share": nest.inner_share}
            yield self._guess(Candidate(nest.template, nest.sources, distance), nest.filling, own)

    def _objections(self, candidate: Candidate, filling: Filling) -> Iterator[str]:
        found = Objections(self.asked.question, filling.fills, candidate, self.forecast)
        yield from found.for_any_task()
        if self._binder.is_strict:
            yield from found.to_conditions(self._evidence, self._shelf)

    def _guess(self, candidate: Candidate, filling: Filling, more: dict[str, float]) -> Guess:
        least = min((each.distance for each in self._candidates), default=0)
        evidence = self._evidence.of(candidate, filling, least)
        evidence |= more | {"second reading": self._is_second}
        objections = partial(self._objections, candidate, filling)
        known = weights(self._binder.name)
        return Guess(self.asked.question, known, objections, candidate, filling, evidence)
