"""Make a template of a solution: each value that came from its question becomes a slot."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from armrag.memory.reuse.masking import Masked, masked, overlap
from armrag.memory.reuse.numbering import Habits, Match, with_numbers
from armrag.tasks.binding.base import Mention
from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import Piece, Slot, Value
from armrag.tasks.binding.words import WORD, stem, stems


@dataclass(frozen=True)
class Example:
    """A solved question, and the template of its solution."""

    id: str
    question: Masked
    template: Piece
    fills: tuple[int, ...]
    """For each slot, the word of the question that filled it."""
    spans: tuple[tuple[int, int], ...]
    """And the characters of that word."""
    text: str = ""
    """The question as it was put, where values may be any words. None is then masked."""

    @property
    def shape(self) -> str:
        """Shared by templates that give one kind of answer, whatever they filter on."""
        return f"{self.template.head.role} {self.template.head.key}"

    @property
    def slots(self) -> list[Slot]:
        """Its template's."""
        return [slot for value in self.template.values for slot in value.slots]

    @cached_property
    def is_clear(self) -> bool:
        """False if two of its values are equal, so that either may have filled a slot."""
        return len({text for _, text in self.question.said}) == len(self.question.said)


def example_of(name: str, question: str, tree: Piece, habits: Habits) -> Example:
    """Of two names that overlap in the question, the longer is the value."""
    matches = [_as_name(value, question) for value in tree.values]
    names: list[Mention] = []
    for each in sorted((e for m in matches for e in m.mentions), key=lambda e: e.start - e.end):
        if all(each[:2] == other[:2] or not overlap(each, other) for other in names):
            names.append(each)
    numbers = [n for n in numbers_in(question) if not any(overlap(n, each) for each in names)]
    rest = [at for at, m in enumerate(matches) if not (m.mentions and m.mentions[0] in names)]
    numbered = with_numbers([tree.values[at] for at in rest], numbers, habits)
    for at, match in zip(rest, numbered, strict=True):
        matches[at] = match
    used = [each for match in matches for each in match.mentions]
    asked, starts = masked(question, [*used, *(each for each in numbers if each.is_exact)])
    sources = {id(match.value): match.mentions for match in matches}
    template = _ordered(tree.with_values(match.value for match in matches))
    spans = tuple(each[:2] for value in template.values for each in sources[id(value)])
    return Example(name, asked, template, tuple(starts.index(at) for at, _ in spans), spans)


def _as_name(value: Value, question: str) -> Match:
    """Its text, or the part between its wildcards, where the question has those words."""
    inner = value.text.strip("%") if value.kind.startswith("like") else value.text
    if not (value.kind and value.is_text and re.search(r"[^\W\d]", inner)):
        return Match(value)
    whole = rf"(?<!\w){re.escape(inner)}(?!\w)"
    found = re.search(whole, question) or (len(inner) > 2 and re.search(whole, question, re.I))
    spans = [found.span()] if found else []
    if not spans and len(inner) > 2 and "%" not in inner:
        words, wanted = [*WORD.finditer(question)], stems(inner)
        keys = [stem(word[0]) for word in words]
        starts = (at for at in range(len(keys)) if keys[at : at + len(wanted)] == wanted)
        spans = [(words[at].start(), words[at + len(wanted) - 1].end()) for at in starts]
    if not spans:
        return Match(value)
    before, _, after = value.text.partition(inner)
    slotted = replace(value, texts=(before, after), slots=(Slot(value.kind),))
    return Match(slotted, (Mention(*spans[0], {value.kind: inner}),))


def _ordered(piece: Piece) -> Piece:
    return piece.holding(_ordered(e) if isinstance(e, Piece) else e for e in piece.inner)
