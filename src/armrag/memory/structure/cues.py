"""What in a question's wording tells how it is solved, and how each of its numbers is used."""

import math
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, permutations

import numpy as np

from armrag.core.records import Vectors
from armrag.core.terms import terms
from armrag.memory.structure.wording import Wording

Cues = Counter[int]
"""Hashed, so that a fit does not spell out an entry that is later forgotten."""
_NEAR = 3
_MOST_COMBINED = 6
_MOST_COUNTED = 16


@dataclass(frozen=True)
class Vocabulary:
    """The cues that a regression reads."""

    hashes: list[int]

    @classmethod
    def commonest(cls, found: Sequence[Cues], size: int) -> "Vocabulary":
        """Of those that were seen twice or more."""
        common = Counter(cue for own in found for cue in own).most_common(size)
        return cls([cue for cue, count in common if count > 1])

    @cached_property
    def _columns(self) -> dict[int, int]:
        return {cue: at for at, cue in enumerate(self.hashes)}

    def rows(self, found: Sequence[Cues]) -> Vectors:
        """The square roots of the counts."""
        counts = np.zeros((len(found), len(self.hashes)), np.float32)
        for row, own in zip(counts, found, strict=True):
            known = own.keys() & self._columns.keys()
            row[[self._columns[cue] for cue in known]] = [own[cue] for cue in known]
        return np.sqrt(counts, out=counts)


def question_cues(text: Wording) -> Cues:
    """Words, pairs of words, and the numbers' kinds, neighbours and relations."""
    return _hashed([*_of_words(text), *_of_numbers(text)])


def number_cues(text: Wording, at: int) -> Cues:
    """One number's surroundings, and unless it is a percentage, how it compares with the others."""
    is_rate = text.words[at] == "<percentage>"
    return _hashed([*_around(text, at), *(() if is_rate else _among(text, at))])


def _around(text: Wording, at: int) -> Iterator[str]:
    word = text.word
    yield from (f"{step}: {word(at + step)}" for step in range(-_NEAR, _NEAR + 2))
    yield from (f"{n}: {word(at + n)} {word(at + n + 1)}" for n in range(-2, _NEAR + 1))
    yield from (f"{near < at} {word(near)}" for near in text.sentence(at) if near != at)
    yield from (f"asked {each}" for each in text.asked)


def _among(text: Wording, at: int) -> Iterator[str]:
    word, numbers, value = text.word, text.numbers, text.numbers[at]
    sentence, unit = text.sentence(at), word(at + 1)
    others = [other for other in numbers if other != at]
    facts = {
        "earlier": sum(other < at for other in others),
        "later": sum(other > at for other in others),
        "others": len(others),
        "larger": sum(numbers[other] > value for other in others),
        "smaller": sum(numbers[other] < value for other in others),
        "in sentence": [other < at for other in others if other in sentence],
        "same unit": sum(word(other + 1) == unit for other in others),
        "unit said": min(3, text.words.count(unit)),
        "unit asked": unit in text.asked,
        "is asked": sentence == text.sentences[-1],
        "size": int(math.log2(value + 1)),
        "value": value,
    }
    yield from (f"{name} {fact}" for name, fact in facts.items())
    yield from (f"{how} {other < at}" for other in others for how in text.relations(at, other))
    yield from (f"other {word(other + step)}" for other in others for step in (0, 1))
    yield from (f"divides {not n % value}" for n in numbers.values() if n > value > 1)


def _hashed(cues: Iterable[str]) -> Cues:
    return Counter(zlib.crc32(cue.encode(errors="replace")) for cue in cues)


def _of_words(text: Wording) -> Iterator[str]:
    yield from text.words
    yield from (f"{a} {b}" for a, b in pairwise(["<start>", *text.words, "<end>"]))
    yield from (term for term in terms(" ".join(text.words)) if not term.isascii())
    yield from (f"asked {word}" for word in text.asked)
    yield from (f"asked {a} {b}" for a, b in pairwise(text.asked))


def _of_numbers(text: Wording) -> Iterator[str]:
    words, places, values = text.words, [*text.numbers], [*text.numbers.values()]
    for at in places:
        yield from (f"before {word}" for word in words[max(0, at - _NEAR) : at])
        yield from (f"after {word}" for word in words[at + 1 : at + 1 + _NEAR])
    for sentence in text.sentences if places else ():
        yield f"a sentence with {sum(at in sentence for at in places)}"
    units = {text.word(at + 1) for at in places}
    counts = Counter(how for pair in combinations(places, 2) for how in text.relations(*pair))
    counts.update(words[at] for at in places)
    for a, b, c in permutations(values[:_MOST_COMBINED], 3):
        if a > b and c > 2 and a % c and b % c:
            results = {"sum": a + b, "difference": a - b, "product": a * b}
            counts.update(f"a {name} divides" for name, n in results.items() if n > c and not n % c)
    counts.update(
        numbers=len(places),
        values=len(set(values)),
        units=len(units),
        asked_units=len(units.intersection(text.asked)),
        sentences=len(text.sentences) - 1,
        length=len(words) // 8,
        names=len({b for a, b in pairwise(text.tokens) if b.istitle() and a not in ".?!"}),
    )
    for name, count in counts.items():
        yield from (f"{name} over {n}" for n in range(min(count, _MOST_COUNTED)))
    if values:
        yield f"{len(values)} numbers, one outweighs the rest: {2 * max(values) > sum(values)}"
        yield f"{len(values)} numbers, largest at {values.index(max(values))}"
        yield f"{len(values)} numbers, smallest at {values.index(min(values))}"
