"""Find a new question's values, and mask those that the examples take to be values."""

from dataclasses import dataclass
from itertools import pairwise

from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.masking import Masked, masked, overlap, phrase
from armrag.tasks.binding.base import Binder, Mention
from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.words import stems

_MOST_READINGS = 3


@dataclass(frozen=True)
class Asked:
    """A question, and the mention behind each of its masked words."""

    question: Masked
    mentions: dict[int, Mention]

    @property
    def offered(self) -> list[str]:
        """The kinds of slot that it can fill."""
        return sorted({kind for each in self.mentions.values() for kind in each.readings})


def readings(text: str, shelf: Shelf, binder: Binder) -> list[Asked]:
    """The likeliest way to mask it, and another where "Red River" may be a name or hold one."""
    names = binder.mentions(text, shelf.kinds, lambda word: bool(shelf.count(word)))
    ranked = sorted([*names, *numbers_in(text)], key=lambda e: (e.start - e.end, not e.is_exact))
    ranked = [each for each in ranked if _is_value(text, each, shelf)]
    ways = [first := _apart(ranked)]
    for whole in (each for each in first if not each.number):
        other = _apart([each for each in ranked if each[:2] != whole[:2]])
        inner = {word for e in other if e not in first for word in stems(text[e.start : e.end])}
        if inner and all(map(shelf.count, {*stems(text[whole.start : whole.end])} - inner)):
            ways.append(other)
    return [_asked(text, way) for way in ways[:_MOST_READINGS]]


def _is_value(text: str, mention: Mention, shelf: Shelf) -> bool:
    """A database may hold "first" or "may", which the examples mostly use as plain words."""
    if mention.number and mention.is_exact:
        return True
    words = (said := phrase(text, mention)).split()
    cues = map(" ".join, pairwise(words)) if words[1:] else words
    return shelf.count_as_value(said) >= min(map(shelf.count, cues), default=0)


def _apart(ranked: list[Mention]) -> list[Mention]:
    kept: list[Mention] = []
    for each in ranked:
        if not any(overlap(each, other) for other in kept):
            kept.append(each)
    return kept


def _asked(text: str, mentions: list[Mention]) -> Asked:
    question, starts = masked(text, mentions)
    return Asked(question, {starts.index(each.start): each for each in mentions})
