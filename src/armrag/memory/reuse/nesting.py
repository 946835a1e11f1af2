"""Nest one solution in another, where a question's end is itself a question.

In "rivers in the largest state", the last three words stand where a stored question had a name.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.filling import Filler, Filling
from armrag.memory.reuse.forecast import Forecast
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.masking import A_NAME, Masked
from armrag.memory.reuse.reading import Asked
from armrag.memory.reuse.recombining import stored
from armrag.tasks.binding.base import Binder, Mention
from armrag.tasks.binding.pieces import Piece

_NAME = "\0"
_FEWEST_WORDS, _MOST_WORDS = 2, 30
_SPLITS, _TRIED, _INNER, _OUTER = 2, 6, 3, 2


class _Half(NamedTuple):
    template: Piece
    filling: Filling
    source: Example
    share: float


class Nest(NamedTuple):
    """Two filled templates as one, with the forecast of each for its own half."""

    template: Piece
    filling: Filling
    sources: tuple[Example, ...]
    outer_share: float
    inner_share: float


def nests(asked: Asked, shelf: Shelf, binder: Binder) -> Iterator[Nest]:
    """At the places where both halves are likest some stored question."""

    def promise(at: int) -> float:
        halves = _outer(asked, at, ()), _inner(asked, at)
        outer, inner = (shelf.likeness(half.question, half.offered).max() for half in halves)
        return float(outer * inner**0.5)

    @cache
    def outers(at: int, kinds: tuple[str, ...]) -> list[_Half]:
        return [*islice(_solved(_outer(asked, at, kinds), shelf), _OUTER)]

    count = len(asked.question.words)
    places = range(_FEWEST_WORDS, count - _FEWEST_WORDS + 1) if count <= _MOST_WORDS else ()
    for at in sorted(places, key=promise, reverse=True)[:_SPLITS]:
        solved = _solved(_inner(asked, at), shelf)
        yielding = ((half, binder.yields(half.template, shelf.kinds)) for half in solved)
        for inner, kinds in islice((each for each in yielding if each[1]), _INNER):
            made = (_joined(outer, inner, at, binder) for outer in outers(at, tuple(kinds)))
            yield from filter(None, made)


def _joined(outer: _Half, inner: _Half, at: int, binder: Binder) -> Nest | None:
    pairs = zip(outer.template.values, outer.filling.tree.values, strict=True)
    named = outer.template.with_values(own if own.text == _NAME else slot for slot, own in pairs)
    template = binder.nested(named, _NAME, inner.template)
    tree = binder.nested(outer.filling.tree, _NAME, inner.filling.tree)
    if not (template and tree):
        return None
    fills = [each for each in outer.filling.fills if each != at]
    given = (*(each for each in outer.filling.given if each[2] != _NAME), *inner.filling.given)
    filling = Filling(tree, (*fills, *(at + each for each in inner.filling.fills)), given)
    return Nest(template, filling, (outer.source, inner.source), outer.share, inner.share)


def _solved(asked: Asked, shelf: Shelf) -> Iterator[_Half]:
    """The likeliest stored templates that use all its values."""
    forecast = Forecast(shelf, asked, None)
    filler, shares = Filler(asked, forecast), forecast.shares
    for each in sorted(stored(forecast), key=lambda each: -shares[each.template.key])[:_TRIED]:
        if (filling := filler(each.template)) and asked.mentions.keys() <= {*filling.fills}:
            yield _Half(each.template, filling, each.sources[0], shares[each.template.key])


def _outer(asked: Asked, at: int, kinds: Sequence[str]) -> Asked:
    words, said = asked.question.words, asked.question.said
    question = Masked((*words[:at], A_NAME), (*(each for each in said if each[0] < at), (at, "")))
    mentions = {place: each for place, each in asked.mentions.items() if place < at}
    return Asked(question, mentions | {at: Mention(0, 0, dict.fromkeys(kinds, _NAME))})


def _inner(asked: Asked, at: int) -> Asked:
    said = tuple((place - at, text) for place, text in asked.question.said if place >= at)
    mentions = {place - at: each for place, each in asked.mentions.items() if place >= at}
    return Asked(Masked(asked.question.words[at:], said), mentions)
