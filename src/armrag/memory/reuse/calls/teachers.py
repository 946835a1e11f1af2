"""An example as the tagger learns from it: its words, and the label of those that were values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from armrag.memory.reuse.calls.words import Span, WordReader, Words
from armrag.memory.reuse.examples import Example
from armrag.tasks.binding.pieces import Value

Label = tuple[str, ...]
"""The places that some words fill. There are several where calls share a value."""

_OWN_WORDS, _OTHERS_WORDS, _DEEPEST = 3500, 1200, 5000
"""How many words teach the tagger: of examples with one head, and of others with its labels."""


class Tag(NamedTuple):
    """Some words of a question that are a value."""

    first: int
    end: int
    label: Label

    def span(self, words: Words) -> Span:
        """Its characters."""
        return words.spans[self.first][0], words.spans[self.end - 1][1]


@dataclass(frozen=True)
class Teacher:
    """`is_own` if it has the head that is being filled."""

    example: Example
    words: Words
    is_own: bool

    @cached_property
    def slots(self) -> list[tuple[Value, str]]:
        """Each leaf that came from the question, and what was said for it."""
        text, spans = self.example.text, self.example.spans
        return [
            (leaf, text[a:b]) for leaf, (a, b) in zip(_slotted(self.example), spans, strict=True)
        ]

    @cached_property
    def tags(self) -> list[Tag]:
        """In the question's order."""
        labels: dict[tuple[int, int], dict[str, None]] = {}
        for leaf, span in zip(_slotted(self.example), self.example.spans, strict=True):
            labels.setdefault(span, {})[leaf.place] = None
        starts, ends = zip(*self.words.spans, strict=True) if labels else ((), ())
        return sorted(
            Tag(starts.index(a), ends.index(b) + 1, (*e,)) for (a, b), e in labels.items()
        )

    @cached_property
    def plain(self) -> list[str]:
        """The stems of its other words."""
        return outside(self.words.stems, self.tags)


def outside(words: Sequence[str], tags: Sequence[Tag]) -> list[str]:
    """Those that are in no tag."""
    tagged = {at for tag in tags for at in range(tag.first, tag.end)}
    return [word for at, word in enumerate(words) if at not in tagged]


def teachers_for(head: str, nearest: Sequence[Example], read: WordReader) -> list[Teacher]:
    """Its own come first, each kind in the order that they are given in."""
    own = [*_within((e for e in nearest if e.template.head.key == head), _OWN_WORDS)]
    places = {leaf.place for each in own for leaf in _slotted(each)}
    others = (
        each
        for each in islice(nearest, _DEEPEST)
        if each.template.head.key != head and any(e.place in places for e in _slotted(each))
    )
    chosen = [*own, *_within(others, _OTHERS_WORDS)]
    words = read([each.text for each in chosen])
    return [Teacher(each, words[at], at < len(own)) for at, each in enumerate(chosen)]


def _slotted(example: Example) -> list[Value]:
    return [leaf for leaf in example.template.values if leaf.slots]


def _within(examples: Iterator[Example], words: int) -> Iterator[Example]:
    for each in examples:
        yield each
        if (words := words - len(each.question.words) - 1) < 0:
            return
