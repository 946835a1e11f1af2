"""From a question to filled templates, each with the probability that it is right."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from math import exp
from operator import attrgetter

from armrag.core.records import Vectors
from armrag.memory.reuse.evidence import Evidence
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.filling import Filler, Filling
from armrag.memory.reuse.forecast import Forecast
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.nesting import nests
from armrag.memory.reuse.objections import Objections, likeness
from armrag.memory.reuse.reading import Asked, readings
from armrag.memory.reuse.recombining import Candidate, recombined
from armrag.tasks.binding.base import Binder, Result
from armrag.tasks.binding.pieces import Piece

_MOST_RUN, _WORTH_RUNNING = 4, 0.05
_SETTLED = 0.9
"""A stored template that is so probable needs no nested rival."""
_MOST_VALUES = 24
_ODDS = attrgetter("odds")


@dataclass(frozen=True)
class Guess:
    """A filled template."""

    reading: "_Reading"
    candidate: Candidate
    filling: Filling
    evidence: Mapping[str, float]
    result: Result | None = None
    """Only the likeliest few are run."""
    probability: float = 0.0

    @property
    def tree(self) -> Piece:
        """The solution."""
        return self.filling.tree

    @cached_property
    def odds(self) -> float:
        """Against none being right."""
        known = self.reading.weights
        return exp(sum(known.get(name, 0) * value for name, value in self.evidence.items()))

    @property
    def sources(self) -> list[Example]:
        """The examples that its pieces came from."""
        return [*{each.id: each for each in self.candidate.sources}.values()]

    @property
    def objection(self) -> str:
        """Why it must not be given as the answer, whatever its probability."""
        if self.result and self.result.is_unknown:
            return "the data does not hold one of the question's values"
        return next(self.reading.objections(self.candidate, self.filling), "")

    def is_as_near(self, other: Example) -> bool:
        """Whether another example has its template, and a question as like the one asked."""
        asked, own = self.reading.asked.question, self.candidate.sources[0]
        is_alike = likeness(asked, other.question) >= likeness(asked, own.question)
        return is_alike and other.template.key == self.candidate.template.key

    def having_run(self, result: Result) -> "Guess":
        """With its result, and what that adds to the evidence."""
        return replace(self, result=result, evidence={**self.evidence, "odd result": result.is_odd})


def guesses(text: str, vector: Vectors, shelf: Shelf, binder: Binder) -> list[Guess]:
    """Likeliest first. The first has run, and those that give one result pool their chances.

    The chance of a stored template that no longer runs does not pass to the others.
    """
    found = sorted(proposals(text, vector, shelf, binder), key=_ODDS, reverse=True)
    ran, failed = list[Guess](), list[Guess]()
    for _ in range(_MOST_RUN):
        if not found or found[0].odds < _WORTH_RUNNING * max(map(_ODDS, ran), default=0):
            break
        if result := binder.run((guess := found.pop(0)).tree):
            ran.append(guess.having_run(result))
        elif len(guess.sources) == 1:
            failed.append(guess)
    total = 1 + sum(map(_ODDS, [*ran, *failed, *found]))

    def weighed(guess: Guess) -> Guess:
        ballot = guess.result.ballot if guess.result else None
        same = [e for e in ran if e.result and e.result.ballot == ballot] if ballot else [guess]
        return replace(guess, probability=sum(map(_ODDS, same)) / total)

    best = sorted(map(weighed, sorted(ran, key=_ODDS, reverse=True)), key=lambda e: -e.probability)
    return [*best, *map(weighed, found)] if ran else []


def proposals(text: str, vector: Vectors, shelf: Shelf, binder: Binder) -> list[Guess]:
    """In no order, and not yet run."""
    if not len(shelf.rows):
        return []
    cosines, found = (shelf.library.vectors @ vector)[shelf.rows], dict[str, Guess]()
    for number, asked in enumerate(readings(text, shelf, binder)):
        if asked.question.words and len(asked.mentions) <= _MOST_VALUES:
            reading = _Reading(asked, shelf, binder, cosines, is_second=bool(number))
            own = [*reading.whole()]
            best = max(map(_ODDS, own), default=0) / (1 + sum(map(_ODDS, own)))
            own += reading.nested() if binder.can_nest and best < _SETTLED else ()
            for each in own:
                found[each.tree.key] = max(found.get(each.tree.key, each), each, key=_ODDS)
    return [*found.values()]


@cache
def weights(binder: str) -> dict[str, float]:
    """What each piece of evidence counts for. `benchmarks/reuse_weights.py` fits them."""
    known = json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8"))
    return dict(known[binder])


class _Reading:
    """What is worked out once for each way of masking a question."""

    def __init__(
        self, asked: Asked, shelf: Shelf, binder: Binder, cosines: Vectors, *, is_second: bool
    ) -> None:
        self.asked, self._shelf, self._binder, self._is_second = asked, shelf, binder, is_second
        self.forecast, self.weights = Forecast(shelf, asked, cosines), weights(binder.name)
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

    def objections(self, candidate: Candidate, filling: Filling) -> Iterator[str]:
        found = Objections(self.asked.question, filling.fills, candidate, self.forecast)
        yield from found.for_any_task()
        if self._binder.is_strict:
            yield from found.to_conditions(self._evidence, self._shelf)

    def _guess(self, candidate: Candidate, filling: Filling, more: dict[str, float]) -> Guess:
        least = min((each.distance for each in self._candidates), default=0)
        evidence = self._evidence.of(candidate, filling, least)
        return Guess(
            self, candidate, filling, evidence | more | {"second reading": self._is_second}
        )
