"""What keeps a filled call from being the answer, however probable it is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from armrag.memory.reuse.calls.styles import DIGITS
from armrag.memory.reuse.calls.teachers import Tag, Teacher, outside
from armrag.memory.reuse.calls.words import Words
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.masking import masked
from armrag.memory.reuse.objections import to_the_kind_of_answer
from armrag.memory.reuse.wording import FILLERS, negations
from armrag.tasks.binding.calls import tools_of
from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import NUMBER, Piece
from armrag.tasks.binding.words import stems

_NEAR, _PROOF_OF_NO_BEARING, _PROOF_OF_A_BOND, _PROOF_OF_A_HABIT = 3, 3, 3, 10
_SELDOM = 0.05
_JOINERS = frozenset(["and", "or"])
_ORDINAL = re.compile(r"\A(?:st|nd|rd|th)\Z")
_PRONOUNS = frozenset(stems("it him her them this that these those"))
_TIMES = frozenset(
    stems(
        "tomorrow tonight yesterday later morning afternoon evening night noon midnight weekend "
        "week month monday tuesday wednesday thursday friday saturday sunday"
    )
)


@dataclass(frozen=True)
class Objections:
    """To one template, filled with some tags of a question. `teachers` all have its head."""

    text: str
    words: Words
    tags: Sequence[Tag]
    template: Piece
    teachers: Sequence[Teacher]
    shelf: Shelf
    examples: Sequence[Example]
    """All that are on the shelf."""

    def __call__(self) -> Iterator[str]:
        """Any word that is no value may ask for another call, as "off" does in place of "on"."""
        plain, constants = _plain(self.text, self.words, self.tags), _constants(self.template)
        yield from self._to_stray_words(plain)
        alike = [each for each in self.teachers if _constants(each.example.template) == constants]
        near = [_plain(e.example.text, e.words, e.tags) for e in (alike or self.teachers)[:_NEAR]]
        if negations(plain) not in map(negations, near):
            yield "one of the two questions has a negation that the other lacks"
        unused = _numbers(outside(self.words.stems, self.tags))
        spare = {_numbers(each.plain) for each in alike}
        has_number = any(text[-1:].isdecimal() for _, text in constants)
        if unused and unused not in spare and (has_number or len(spare) <= _PROOF_OF_NO_BEARING):
            yield f"it has no use for “{unused[0]}”"
        for tag in self.tags:
            yield from self._to_value(tag)
        if len(self.teachers) >= _PROOF_OF_A_HABIT:
            yield from self._to_broken_habits()

    def points_to(self, name: str) -> bool:
        """Whether the question has a word of some name, which its head's own seldom have."""
        shared = {*outside(self.words.stems, self.tags)} & {*stems(name)} - FILLERS
        uses = (sum(word in each.plain for each in self.teachers) for word in shared)
        return any(count < _SELDOM * len(self.teachers) for count in uses)

    def _to_stray_words(self, plain: Sequence[str]) -> Iterator[str]:
        """The call would drop a condition, or a second request."""
        own, met = {*tools_of(self.template.head.key)}, {w for e in self.teachers for w in e.plain}
        for word in sorted(each for each in {*plain} - FILLERS - met if not each[0].isdecimal()):
            if not (count := self.shelf.count(word)):
                yield f"no solved question says “{word}”"
            elif word in _TIMES:
                yield f"it has no use for “{word}”"
            elif count >= _PROOF_OF_A_BOND and (tool := self._only_tool(word, own)):
                yield f"only questions for {tool} say “{word}”"

    def _only_tool(self, word: str, own: set[str]) -> str:
        """One that all the questions with a word call, where none of them calls any of `own`."""
        heads = {e.template.head.key for e in self.examples if word in e.question.vocabulary}
        called = [{*tools_of(head)} for head in heads]
        is_foreign = called and all(map(own.isdisjoint, called))
        return min(set.intersection(*called), default="") if is_foreign else ""

    def _to_value(self, tag: Tag) -> Iterator[str]:
        """To what is unlike all the values that its argument has had."""
        known = [(e, own) for e in self.teachers for own in e.tags if own.label == tag.label]
        said = self.words.stems[tag.first : tag.end]
        if {*said} <= _PRONOUNS and all(e.words.stems[o.first : o.end] != said for e, o in known):
            yield f"“{said[0]}” refers to something that the question does not name"
        styles = {e.slots[0].kind for e in self.template.values if e.slots and e.place in tag.label}
        lost = _unread(self.text, self.words, tag) if styles & {NUMBER, DIGITS} else ""
        if lost and all(_unread(e.example.text, e.words, own) != lost for e, own in known):
            yield f"it would read a number without its “{lost[:20]}”"
        is_several = len(self.teachers) >= _PROOF_OF_A_HABIT and _is_joined(self.words, tag)
        if is_several and not any(_is_joined(each.words, own) for each, own in known):
            yield "one of its values may be several"

    def _to_broken_habits(self) -> Iterator[str]:
        question, examples = masked(self.text, [])[0], [each.example for each in self.teachers]
        always = frozenset.intersection(*(each.question.vocabulary for each in examples))
        for word in sorted(always - FILLERS - question.vocabulary):
            yield f"its questions all say “{word}”"
        yield from to_the_kind_of_answer(question, examples)


def _unread(text: str, words: Words, tag: Tag) -> str:
    """What is said with a number, and is no part of its value, such as a sign or a unit."""
    start, end = tag.span(words)
    if not (number := next((e for e in numbers_in(text[start:end]) if NUMBER in e.readings), None)):
        return ""
    sign = re.search(r"(?<!\w)(?:[-\u2212][$\u20ac\u00a3]?|\.)\Z", text[:start])
    rest = text[start : start + number.start] + text[start + number.end : end]
    rest = _ORDINAL.sub("", rest.strip().lower())
    return "".join([sign[0] if sign else "", rest, "%" * text.startswith("%", end)])


def _plain(text: str, words: Words, tags: Sequence[Tag]) -> list[str]:
    """As the library has a question's words."""
    edges = [at for tag in tags for at in tag.span(words)]
    parts = zip([0, *edges[1::2]], [*edges[::2], len(text)], strict=True)
    return [word for start, end in parts for word in masked(text[start:end], [])[0].words]


def _constants(template: Piece) -> list[tuple[str, str]]:
    return [(leaf.place, leaf.text) for leaf in template.values if not leaf.slots]


def _is_joined(words: Words, tag: Tag) -> bool:
    return not _JOINERS.isdisjoint(words.stems[tag.first : tag.end])


def _numbers(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word[:1].isdecimal())
