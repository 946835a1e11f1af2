"""What keeps a filled call from being the answer, however probable it is."""

from collections.abc import Iterator, Sequence

from armrag.memory.reuse.calls.teachers import Tag, Teacher, outside
from armrag.memory.reuse.calls.words import Words
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.masking import masked
from armrag.memory.reuse.wording import FILLERS, NEGATIONS
from armrag.tasks.binding.pieces import Piece

_NEAR, _PROOF_OF_NO_BEARING = 3, 3


def to_wording(
    text: str,
    words: Words,
    tags: Sequence[Tag],
    template: Piece,
    teachers: Sequence[Teacher],
    shelf: Shelf,
) -> Iterator[str]:
    """Any word that is no value may ask for another call, as "off" does in place of "on"."""
    plain = _plain(text, words, tags)
    for word in sorted({*plain} - FILLERS):
        if word.isalpha() and not shelf.count(word):
            yield f"no solved question says “{word}”"
    alike = [e for e in teachers if _constants(e.example.template) == _constants(template)]
    near = [_plain(e.example.text, e.words, e.tags) for e in (alike or teachers)[:_NEAR]]
    if _negations(plain) not in map(_negations, near):
        yield "one of the two questions has a negation that the other lacks"
    unused, spare = _numbers(outside(words.stems, tags)), {_numbers(each.plain) for each in alike}
    has_number = any(text[-1:].isdecimal() for _, text in _constants(template))
    if unused and unused not in spare and (has_number or len(spare) <= _PROOF_OF_NO_BEARING):
        yield f"it has no use for “{unused[0]}”"


def _plain(text: str, words: Words, tags: Sequence[Tag]) -> list[str]:
    """As the library has a question's words."""
    edges = [at for tag in tags for at in (words.spans[tag.first][0], words.spans[tag.end - 1][1])]
    parts = zip([0, *edges[1::2]], [*edges[::2], len(text)], strict=True)
    return [word for start, end in parts for word in masked(text[start:end], [])[0].words]


def _constants(template: Piece) -> list[tuple[str, str]]:
    return [(leaf.place, leaf.text) for leaf in template.values if not leaf.slots]


def _negations(words: Sequence[str]) -> int:
    return sum(word in NEGATIONS for word in words)


def _numbers(words: Sequence[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word[:1].isdecimal())
