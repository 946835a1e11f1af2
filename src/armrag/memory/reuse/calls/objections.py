"""What keeps a filled call from being the answer, however probable it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from armrag.memory.reuse.calls.teachers import Tag, Teacher, outside
from armrag.memory.reuse.calls.words import Words
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.masking import masked
from armrag.memory.reuse.objections import to_the_kind_of_answer
from armrag.memory.reuse.wording import FILLERS, NEGATIONS
from armrag.tasks.binding.pieces import Piece

_NEAR, _PROOF_OF_NO_BEARING, _PROOF_OF_A_HABIT = 3, 3, 10
_JOINERS = frozenset(["and", "or"])


@dataclass(frozen=True)
class Objections:
    """To one template, filled with some tags of a question. `teachers` all have its head."""

    text: str
    words: Words
    tags: Sequence[Tag]
    template: Piece
    teachers: Sequence[Teacher]
    shelf: Shelf

    def __call__(self) -> Iterator[str]:
        """Any word that is no value may ask for another call, as "off" does in place of "on"."""
        plain, constants = _plain(self.text, self.words, self.tags), _constants(self.template)
        for word in sorted({*plain} - FILLERS):
            if word.isalpha() and not self.shelf.count(word):
                yield f"no solved question says “{word}”"
        alike = [each for each in self.teachers if _constants(each.example.template) == constants]
        near = [_plain(e.example.text, e.words, e.tags) for e in (alike or self.teachers)[:_NEAR]]
        if _negations(plain) not in map(_negations, near):
            yield "one of the two questions has a negation that the other lacks"
        unused = _numbers(outside(self.words.stems, self.tags))
        spare = {_numbers(each.plain) for each in alike}
        has_number = any(text[-1:].isdecimal() for _, text in constants)
        if unused and unused not in spare and (has_number or len(spare) <= _PROOF_OF_NO_BEARING):
            yield f"it has no use for “{unused[0]}”"
        if len(self.teachers) >= _PROOF_OF_A_HABIT:
            yield from self._to_broken_habits()

    def _to_broken_habits(self) -> Iterator[str]:
        question, examples = masked(self.text, [])[0], [each.example for each in self.teachers]
        always = frozenset.intersection(*(each.question.vocabulary for each in examples))
        for word in sorted(always - FILLERS - question.vocabulary):
            yield f"its questions all say “{word}”"
        yield from to_the_kind_of_answer(question, examples)
        for tag in (each for each in self.tags if _is_joined(self.words, each)):
            known = [
                (e.words, own) for e in self.teachers for own in e.tags if own.label == tag.label
            ]
            if not any(_is_joined(*each) for each in known):
                yield "one of its values may be several"


def _plain(text: str, words: Words, tags: Sequence[Tag]) -> list[str]:
    """As the library has a question's words."""
    edges = [at for tag in tags for at in (words.spans[tag.first][0], words.spans[tag.end - 1][1])]
    parts = zip([0, *edges[1::2]], [*edges[::2], len(text)], strict=True)
    return [word for start, end in parts for word in masked(text[start:end], [])[0].words]


def _constants(template: Piece) -> list[tuple[str, str]]:
    return [(leaf.place, leaf.text) for leaf in template.values if not leaf.slots]


def _is_joined(words: Words, tag: Tag) -> bool:
    return not _JOINERS.isdisjoint(words.stems[tag.first : tag.end])


def _negations(words: Sequence[str]) -> int:
    return sum(word in NEGATIONS for word in words)


def _numbers(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word[:1].isdecimal())
