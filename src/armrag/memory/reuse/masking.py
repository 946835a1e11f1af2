"""A question without its values, which is what shows how it is solved."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from armrag.tasks.binding.base import Mention
from armrag.tasks.binding.words import WORD, stem, stems

A_NAME, A_NUMBER = "<name>", "<number>"
_TOKEN = re.compile(rf"{WORD.pattern}|[/%<>=$+*\u20ac\u00a3\u2260\u2264\u2265]|!(?==)")
_CONTRACTED = re.compile(
    r"\b(ca|wo|do|does|did|is|are|was|were|has|have|had|could|would|should)(?:n['\u2019]?t|nnot)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Masked:
    """Its words are stems. A value among them is replaced by `A_NAME` or `A_NUMBER`."""

    words: tuple[str, ...]
    said: tuple[tuple[int, str], ...]
    """The place of each value, and how it was put."""

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """Its words, in no order."""
        return frozenset(self.words)

    def unused(self, fills: Sequence[int]) -> tuple[str, ...]:
        """The values that are not at any of some places."""
        return tuple(sorted(text for at, text in self.said if at not in fills))

    @cached_property
    def cues(self) -> Counter[str]:
        """Its words, and their pairs."""
        pairs = pairwise(("<start>", *self.words, "<end>"))
        return Counter([*self.words, *map(" ".join, pairs)])

    @cached_property
    def around(self) -> dict[int, tuple[str, ...]]:
        """What tells each value from another: the words on either side, and its length."""
        padded, found = ("", "", *self.words, "", ""), {}
        for at, said in self.said:
            before, after = padded[at : at + 2], padded[at + 3 : at + 5]
            size = str(min(len(said), 5)) if said.isdecimal() else "text"
            found[at] = (before[1], after[0], " ".join(before), " ".join(after), size)
        return dict(found)


def masked(question: str, mentions: Iterable[Mention]) -> tuple[Masked, list[int]]:
    """Without some mentions, which must not overlap. Also where each of its words starts."""
    found: list[tuple[int, str]] = []
    said, end = [], 0
    for each in sorted({each.start: each for each in mentions}.values(), key=lambda e: e.start):
        found += _tokens(question, end, each.start)
        said.append((len(found), phrase(question, each)))
        found.append((each.start, A_NUMBER if each.number else A_NAME))
        end = each.end
    found += _tokens(question, end, len(question))
    return Masked(tuple(word for _, word in found), tuple(said)), [start for start, _ in found]


def phrase(question: str, mention: Mention) -> str:
    """How a value was put: a number in digits as those, and anything else as its stems."""
    if mention.number and mention.is_exact:
        return mention.number
    return " ".join(stems(question[mention.start : mention.end]))


def overlap(a: Mention, b: Mention) -> bool:
    """Whether two share any character."""
    return a.start < b.end and b.start < a.end


def _tokens(question: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    for short in _CONTRACTED.finditer(question, start, end):
        yield from _tokens(question, start, short.start() + len(short[1]))
        yield short.end() - 1, "not"
        start = short.end()
    yield from ((each.start(), stem(each[0])) for each in _TOKEN.finditer(question, start, end))
