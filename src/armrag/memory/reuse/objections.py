"""Differences of wording that keep a question from its neighbour's answer, however alike they are.

Each is a way in which two questions can share nearly every word and still ask different things.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from armrag.memory.reuse.evidence import Evidence
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.forecast import Forecast
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.masking import Masked
from armrag.memory.reuse.recombining import Candidate
from armrag.memory.reuse.wording import ASKING, FILLERS, NEGATIONS, OPPOSITES, RANGES, negations

_NEAR, _PROOF_OF_NO_BEARING, _MOST_SWAPPED = 3, 3, 4
_NEARLY_THE_SAME, _MOSTLY, _SELDOM = 0.6, 0.6, 0.05


@dataclass(frozen=True)
class Objections:
    """To one filled template, as the answer to one question."""

    question: Masked
    fills: Sequence[int]
    candidate: Candidate
    forecast: Forecast

    def for_any_task(self) -> Iterator[str]:
        """Each says what differs."""
        yield from self._to_values()
        yield from self._to_negations()
        yield from self._to_opposites()
        is_met = any(each.words == self.question.words for each in self._near)
        if self._is_whole and not is_met and _are_swapped(self.question.words, self._source.words):
            yield "the question has the same words as its own, but in other places"

    def to_conditions(self, evidence: Evidence, shelf: Shelf) -> Iterator[str]:
        """For a task in which any word may be a condition."""
        words, candidate = self.question.vocabulary, self.candidate
        own = [each.question for holders in self._holders for each in holders]
        for word in (unmet := sorted({*evidence.unmet(candidate)} - FILLERS)):
            if not shelf.count(word):
                yield f"no solved question says “{word}”"
            elif evidence.wants_more(word, candidate):
                yield f"“{word}” asks for something that it lacks"
        yield from self._to_its_kind()
        if _ranges(self.question).difference(*map(_ranges, own)):
            yield "the question gives a limit, where its own gave a value"
        if not self._is_whole:
            return
        if _rankings(self.question) > max(map(_rankings, own)):
            yield "the question has one more comparison than its own"
        for word in sorted(frozenset.intersection(*(e.vocabulary for e in own)) - FILLERS - words):
            if evidence.rests_on(word, candidate, is_replaced=bool(unmet)):
                yield f"its questions all say “{word}”"

    def _to_its_kind(self) -> Iterator[str]:
        """By the questions of all the neighbours that give the same kind of answer."""
        forecast = self.forecast
        kin = [
            forecast.examples[at] for at in forecast.kin.get(self.candidate.template.head.key, ())
        ]
        return to_the_kind_of_answer(self.question, kin or self.candidate.sources)

    def _to_values(self) -> Iterator[str]:
        """A label's examples may show, by their many numbers, that those do not matter."""
        unused = self.question.unused(self.fills)
        spare = {each.question.unused(each.fills) for each in self._holders[0]}
        if len(spare) > _PROOF_OF_NO_BEARING and not self.candidate.template.values:
            return
        if unused not in spare:
            yield f"it has no use for “{unused[0]}”" if unused else "its own question had a number"
        if self.question.words.count("%") not in {each.words.count("%") for each in self._near}:
            yield "one of the two questions has a percentage that the other lacks"

    def _to_negations(self) -> Iterator[str]:
        is_twin = self._is_whole and likeness(self.question, self._source) >= _NEARLY_THE_SAME
        compared = [self._source] if is_twin else self._near
        if negations(self.question.words) not in (negations(each.words) for each in compared):
            yield "one of the two questions has a negation that the other lacks"

    def _to_opposites(self) -> Iterator[str]:
        words = self.question.vocabulary
        new = words.difference(*(each.question.vocabulary for each in self.candidate.sources))
        for sides in OPPOSITES:
            if _sides(self.question, sides) in (_sides(each, sides) for each in self._near):
                continue
            for these, those in (sides, sides[::-1]):
                if (turned := new & these) and those & self._source.vocabulary - words:
                    yield f"the question says “{min(turned)}”, where its own said the opposite"

    @property
    def _is_whole(self) -> bool:
        return len(self.candidate.sources) == 1

    @property
    def _source(self) -> Masked:
        return self.candidate.sources[0].question

    @cached_property
    def _holders(self) -> list[list[Example]]:
        """For each source: itself, and then the other neighbours with its template."""
        examples, holders = self.forecast.examples, self.forecast.holders
        return [
            [source, *(examples[at] for at in own if examples[at] is not source)]
            for source in self.candidate.sources
            for own in [holders.get(source.template.key, [])]
        ]

    @cached_property
    def _near(self) -> list[Masked]:
        return [each.question for own in self._holders for each in own[:_NEAR]]


def to_the_kind_of_answer(question: Masked, kin: Sequence[Example]) -> Iterator[str]:
    """A question may ask how many, when, or whether, where some others do not."""
    asked, texts = " ".join(question.words), [" ".join(each.question.words) for each in kin]
    for what, (surely, perhaps) in ASKING.items():
        if not perhaps.search(asked) and _share(surely, texts) >= _MOSTLY:
            yield f"its questions ask {what}, and this one does not"
        if surely.search(asked) and _share(perhaps, texts) < _SELDOM:
            yield f"the question asks {what}, and its own do not"


def likeness(a: Masked, b: Masked) -> float:
    """The share of their words that both have, negations apart."""
    these, those = (each.vocabulary - NEGATIONS - FILLERS for each in (a, b))
    return len(these & those) / max(1, len(these | those))


def _are_swapped(these: Sequence[str], those: Sequence[str]) -> bool:
    """As "boxes in 60 pens" is of "pens in 60 boxes"."""
    changed = {pair for pair in zip(these, those, strict=False) if pair[0] != pair[1]}
    is_own = all(a in those and b in these and not {a, b} & FILLERS for a, b in changed)
    return len(these) == len(those) and 0 < len(changed) <= _MOST_SWAPPED and is_own


def _share(pattern: re.Pattern[str], texts: Sequence[str]) -> float:
    return sum(bool(pattern.search(text)) for text in texts) / len(texts)


def _ranges(question: Masked) -> set[str]:
    text = f" {' '.join(question.words)} <end> "
    return {phrase for phrase in RANGES if f" {phrase} " in text}


def _rankings(question: Masked) -> int:
    return len(_sides(question, OPPOSITES[0]))


def _sides(question: Masked, sides: tuple[frozenset[str], frozenset[str]]) -> list[bool]:
    return [word in sides[0] for word in question.words if word in sides[0] or word in sides[1]]
