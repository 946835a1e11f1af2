"""Examples, laid out so that a question can be compared with all of them at once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from armrag.core.records import Vectors
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.masking import Masked
from armrag.memory.reuse.parts import Numbering, Numbers, Parts, slot_part

_OF_A_KIND = 0.5
"""What it counts for that a question names a value of an example's kind, against a word."""


class Library:
    """It only grows. What one asker may be shown of it is a `Shelf`."""

    def __init__(self) -> None:
        self.examples: list[Example] = []
        self.rows: dict[str, int] = {}
        self.kinds: dict[str, None] = {}
        self.parts, self.numbering = Parts(), Numbering()
        self.vectors: Vectors = np.empty((0, 0), np.float32)
        self._cues: Numbers = np.empty(0, np.intp)
        """Each example's, one example after another."""
        self._ends: Numbers = np.zeros(1, np.intp)
        self._strengths: Vectors = np.empty(0, np.float32)

    def add(self, examples: Sequence[Example], vectors: Vectors) -> None:
        """New examples, and their questions' vectors, of length 1."""
        found = [_cues_of(each) for each in examples]
        cues = np.fromiter(map(self.numbering.__getitem__, chain.from_iterable(found)), np.intp)
        strengths = np.fromiter(chain.from_iterable(own.values() for own in found), np.float32)
        self._ends = np.append(self._ends, self._ends[-1] + np.cumsum([*map(len, found)]))
        self._cues, self._strengths = (
            np.append(self._cues, cues),
            np.append(self._strengths, strengths),
        )
        self.vectors = np.vstack([self.vectors, vectors]) if self.examples else vectors
        self.rows |= {each.id: at for at, each in enumerate(examples, len(self.examples))}
        self.kinds = self.kinds | {slot.kind: None for each in examples for slot in each.slots}
        self.examples += examples

    def shelf(self, rows: Numbers) -> "Shelf":
        """Some of the examples. Of two that are equally like a question, the earlier is used."""
        places, holders = _spans(self._ends, rows)
        return Shelf(self, rows, self._cues[places], holders, self._strengths[places])


class Shelf:
    """The examples that one asker may be shown. Nothing about the others bears on an answer."""

    def __init__(
        self, library: Library, rows: Numbers, cues: Numbers, holders: Numbers, strengths: Vectors
    ) -> None:
        self.library, self.rows, self._cues, self._holders = library, rows, cues, holders
        self._ends = np.searchsorted(holders, np.arange(len(rows) + 1))
        self._counts = np.bincount(cues, minlength=len(library.numbering) + 1)
        """The last is for any cue that it does not know."""
        self._rarities = np.sqrt(np.log((len(rows) + 1) / (self._counts + 0.5)) + 0.5)
        weights = strengths * self._rarities[cues]
        self._weights = weights / np.sqrt(np.bincount(holders, weights * weights))[holders]

    def count(self, cue: str) -> int:
        """How many examples have a word, or a pair of words."""
        return int(self._counts[self._number(cue)])

    def count_as_value(self, phrase: str) -> int:
        """In how many examples some words were a value."""
        return self.count(_said(phrase))

    def rarity(self, cue: str) -> float:
        """From 0 to 1, for one that no example has."""
        return float(self._rarities[self._number(cue)] / self._rarities[-1]) ** 2

    @cached_property
    def kinds(self) -> list[str]:
        """Those of its slots."""
        return [kind for kind in self.library.kinds if self.count(slot_part(kind))]

    def likeness(self, question: Masked, kinds: Iterable[str]) -> Vectors:
        """The cosine of each example's cues with those of a question that offers some kinds."""
        words, slots = (
            [(at := self._number(cue), strength * self._rarities[at]) for cue, strength in cues]
            for cues in (_worded(question).items(), ((slot_part(k), _OF_A_KIND) for k in kinds))
        )
        asked = np.zeros(len(self._counts))
        for at, weight in words + slots:
            asked[at] = weight
        # A value that is in many columns must not make the question less like any one example.
        counted = words + sorted(slots, key=lambda each: each[1])[: len(question.said)]
        length = np.sqrt(sum(weight**2 for _, weight in counted))
        products = np.bincount(self._holders, self._weights * asked[self._cues], len(self.rows))
        return np.asarray(products / length, np.float32).clip(max=1)

    def gram(self, chosen: Numbers) -> Vectors:
        """The cosine of each pair among some examples."""
        places, holders = _spans(self._ends, chosen)
        _, columns, counts = np.unique(self._cues[places], return_inverse=True, return_counts=True)
        is_shared = counts[columns] > 1
        dense = np.zeros((len(chosen), (counts > 1).sum()), np.float32)
        kept = (np.cumsum(counts > 1) - 1)[columns[is_shared]]
        dense[holders[is_shared], kept] = self._weights[places][is_shared]
        np.fill_diagonal(gram := dense @ dense.T, 1)
        return gram

    def bonds(self, word: str) -> tuple[Vectors, Vectors]:
        """For each part, how surely a word calls for it, and the share of it that has the word."""
        own = self._holders[self._cues == self._number(word)]
        totals, together = self._totals, self._holding(self.rows[own])
        totals = np.pad(totals, (0, len(together) - len(totals)))
        usual = totals / len(self.rows)
        calls = (together / (len(own) + 0.5) - usual) / (1.001 - usual)
        return calls.clip(0).astype(np.float32), together / totals.clip(1)

    @cached_property
    def _totals(self) -> Vectors:
        return self._holding(self.rows)

    def _holding(self, rows: Numbers) -> Vectors:
        """How many of some examples have each part."""
        library = self.library
        templates = Counter(library.examples[row].template for row in rows.tolist())
        parts = [*map(library.parts, templates)]
        counts = np.zeros(len(library.parts.numbering), np.float32)
        for own, count in zip(parts, templates.values(), strict=True):
            counts[own] += count  # a part that is there twice counts once
        return counts

    def _number(self, cue: str) -> int:
        last = len(self._counts) - 1
        return min(self.library.numbering.get(cue, last), last)


def _spans(ends: Numbers, rows: Numbers) -> tuple[Numbers, Numbers]:
    """Where the items of some rows lie, given where every row ends; and which row holds each."""
    sizes = ends[rows + 1] - ends[rows]
    holders = np.repeat(np.arange(len(rows)), sizes)
    return np.arange(len(holders)) + (ends[rows] - (np.cumsum(sizes) - sizes))[holders], holders


def _worded(question: Masked) -> dict[str, float]:
    return {cue: count**0.5 for cue, count in question.cues.items()}


def _cues_of(example: Example) -> dict[str, float]:
    """What was said for a value is only counted."""
    said = (_said(text) for _, text in example.question.said if not text.isdecimal())
    kinds = {slot_part(slot.kind): _OF_A_KIND for slot in example.slots if example.fills}
    return _worded(example.question) | kinds | dict.fromkeys(said, 0.0)


def _said(phrase: str) -> str:
    return f"<said> {phrase}"
