"""Filled templates, each with the probability that it is right."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from math import exp
from operator import attrgetter

from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.filling import Filling
from armrag.memory.reuse.masking import Masked
from armrag.memory.reuse.objections import likeness
from armrag.memory.reuse.recombining import Candidate
from armrag.tasks.binding.base import Binder, Result
from armrag.tasks.binding.pieces import Piece, Value

ODDS = attrgetter("odds")
_MOST_RUN, _WORTH_RUNNING = 4, 0.05


@dataclass(frozen=True)
class Guess:
    """A filled template."""

    question: Masked
    weights: Mapping[str, float]
    objections: Callable[[], Iterator[str]]
    candidate: Candidate
    filling: Filling
    evidence: Mapping[str, float]
    result: Result | None = None
    """Only the likeliest few are run."""
    probability: float = 0.0
    unknown: tuple[Value, ...] = ()
    """The arguments that may have to be worked out, and so are neither said nor constant."""

    @property
    def tree(self) -> Piece:
        """The solution."""
        return self.filling.tree

    @cached_property
    def odds(self) -> float:
        """Against none being right."""
        known = self.weights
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
        return next(self.objections(), "")

    def is_as_near(self, other: Example) -> bool:
        """Whether another example has its template, and a question as like the one asked."""
        asked, own = self.question, self.candidate.sources[0]
        is_alike = likeness(asked, other.question) >= likeness(asked, own.question)
        return is_alike and other.template.key == self.candidate.template.key

    def having_run(self, result: Result) -> "Guess":
        """With its result, and what that adds to the evidence."""
        return replace(self, result=result, evidence={**self.evidence, "odd result": result.is_odd})


def ranked(proposals: Iterable[Guess], binder: Binder) -> list[Guess]:
    """Likeliest first. The first has run, and those that give one result pool their chances.

    The chance of a stored template that no longer runs does not pass to the others.
    """
    found = sorted(proposals, key=ODDS, reverse=True)
    ran, failed = list[Guess](), list[Guess]()
    for _ in range(_MOST_RUN):
        if not found or found[0].odds < _WORTH_RUNNING * max(map(ODDS, ran), default=0):
            break
        if result := binder.run((guess := found.pop(0)).tree):
            ran.append(guess.having_run(result))
        elif len(guess.sources) == 1:
            failed.append(guess)
    total = 1 + sum(map(ODDS, [*ran, *failed, *found]))

    def weighed(guess: Guess) -> Guess:
        ballot = guess.result.ballot if guess.result else None
        same = [e for e in ran if e.result and e.result.ballot == ballot] if ballot else [guess]
        return replace(guess, probability=sum(map(ODDS, same)) / total)

    best = sorted(map(weighed, sorted(ran, key=ODDS, reverse=True)), key=lambda e: -e.probability)
    return [*best, *map(weighed, found)] if ran else []


@cache
def weights(binder: str) -> dict[str, float]:
    """What each piece of evidence counts for. `benchmarks/reuse_weights.py` fits them."""
    known = json.loads(files(__package__).joinpath("weights.json").read_text(encoding="utf-8"))
    return dict(known[binder])
