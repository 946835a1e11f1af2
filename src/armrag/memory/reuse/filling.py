"""Choose which of a question's values fills each slot, by how the neighbours filled theirs."""

from collections import defaultdict
from functools import cache
from math import exp, log
from typing import NamedTuple

from armrag.memory.reuse.forecast import Forecast
from armrag.memory.reuse.masking import A_NUMBER
from armrag.memory.reuse.reading import Asked
from armrag.tasks.binding.pieces import Piece, SlotName

_BEAM, _TEACHERS = 6, 30
_SHARPNESS = 6
"""How much more the likest neighbours count."""
_UNCLEAR = 0.002
"""What an example counts for if two of its values are equal."""
_WITHIN_A_DATE = frozenset([A_NUMBER, "/", "of", "in", "at", "the", "st", "nd", "rd", "th"])
_FOR_A_NEW_VALUE, _FOR_AN_UNSEEN_TIE, _FOR_AN_UNSEEN_SLOT = 4.0, -2.0, -1.4


class Filling(NamedTuple):
    """A template with no slot left."""

    tree: Piece
    fills: tuple[int, ...]
    """For each slot, the masked word that filled it."""
    given: tuple[tuple[int, int, str], ...]
    """And where that is in the question, and what it was read as."""
    fit: float = 0.0
    """The logarithm of how usual its least usual choice is."""
    doubt: float = 0.0
    """How near the next best filling comes, from 0 to 1."""


class Filler:
    """For one question."""

    def __init__(self, asked: Asked, forecast: Forecast) -> None:
        self._asked, self._examples = asked, forecast.examples
        self._filled = defaultdict[SlotName, dict[int, int]](dict)
        """For each slot, the word that filled it in each of the likest neighbours that have it."""
        for at, example in enumerate(forecast.examples):
            for name, fill in zip(example.template.slot_names, example.fills, strict=True):
                if len(self._filled[name]) < _TEACHERS:
                    self._filled[name][at] = fill
        trust = [1 if each.is_clear else _UNCLEAR for each in forecast.examples]
        self._weights: list[float] = (forecast.likeness.clip(0.01) ** _SHARPNESS * trust).tolist()
        self._suits, self._orders = cache(self._suitability), cache(self._order_shares)

    def __call__(self, template: Piece) -> Filling | None:
        """None if some slot cannot be filled."""
        names, mentions = template.slot_names, self._asked.mentions
        beam: list[tuple[float, float, tuple[int, ...]]] = [(0.0, 0.0, ())]
        for name in names:
            grown = []
            for at in (at for at, each in mentions.items() if name.kind in each.readings):
                suits = self._suits(name, at) if len(mentions) > 1 else 0.0
                for score, worst, fills in beam:
                    if name.follows and (at in fills[-1:] or self._are_apart(fills[-1], at)):
                        continue
                    earlier = zip(names, fills, strict=False)
                    orders = [self._orders(other, name)[_order(own, at)] for other, own in earlier]
                    gain = suits + sum(orders) + _FOR_A_NEW_VALUE * (at not in fills)
                    grown.append((score + gain, min(worst, suits, *orders), (*fills, at)))
            if not (beam := sorted(grown, reverse=True)[:_BEAM]):
                return None
        (best, worst, fills), *others = beam
        given = self._given(template, fills)
        rivals = (
            exp(score - best) for score, _, own in others if self._given(template, own) != given
        )
        left = iter(given)
        tree = template.with_values(value.filled(left) for value in template.values)
        spans = ((*mentions[at][:2], text) for at, text in zip(fills, given, strict=True))
        return Filling(tree, fills, tuple(spans), worst, next(rivals, 0.0))

    def _are_apart(self, first: int, second: int) -> bool:
        """Whether two values cannot be fields of one date."""
        start, end = sorted((first, second))
        return not {*self._asked.question.words[start:end]} <= _WITHIN_A_DATE

    def _given(self, template: Piece, fills: tuple[int, ...]) -> list[str]:
        pairs = zip(template.slot_names, fills, strict=True)
        return [self._asked.mentions[at].readings[name.kind] for name, at in pairs]

    def _suitability(self, name: SlotName, at: int) -> float:
        """By how often what is around a word was also around those that filled the slot."""
        around, teachers = self._asked.question.around[at], self._filled[name]
        if not (total := sum(self._weights[each] for each in teachers)):
            return _FOR_AN_UNSEEN_SLOT
        agreeing = [0.0] * len(around)
        for each, fill in teachers.items():
            for sort, sign in enumerate(self._examples[each].question.around[fill]):
                agreeing[sort] += self._weights[each] * (sign == around[sort])
        return sum(_smoothed(share / total) for share in agreeing) / 2

    def _order_shares(self, first: SlotName, second: SlotName) -> list[float]:
        """How often the one's value comes before the other's, is the same, or comes after."""
        these, those, shares = self._filled[first], self._filled[second], [0.0, 0.0, 0.0]
        for each in these.keys() & those.keys():
            shares[_order(these[each], those[each])] += self._weights[each]
        if not (total := sum(shares)):
            return [0.0, _FOR_AN_UNSEEN_TIE * (first.place != second.place), 0.0]
        return [_smoothed(share / total) for share in shares]


def _order(first: int, second: int) -> int:
    return (first >= second) + (first > second)


def _smoothed(share: float) -> float:
    return log(0.1 + 0.9 * share)
