"""Go past whole templates: add, drop or swap a piece while that brings one nearer the forecast."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from armrag.core.records import Vectors
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.forecast import Forecast
from armrag.tasks.binding.pieces import Piece

_NEAREST, _LIKELIEST = 8, 3
_STEPS, _BEAM, _OF_A_SITE, _MENDED = 3, 4, 2, 2
_UNFILLABLE = 10_000
"""Added to a distance for each slot that the question cannot fill."""


class Candidate(NamedTuple):
    """A template that may suit the question."""

    template: Piece
    sources: tuple[Example, ...]
    """The example that it began as, and then the one behind each change."""
    distance: float


class _Edit(NamedTuple):
    distance: float
    start: Candidate
    old: Piece
    """It is dropped or swapped; or if it is a set, added to."""
    new: Piece | None
    source: Example


def stored(forecast: Forecast) -> list[Candidate]:
    """Of the neighbours' templates that can be filled, the nearest and the likeliest as wholes."""
    fillable = [each for each in _ranked(forecast) if each.distance < _UNFILLABLE]
    by_share = sorted(fillable, key=lambda each: -forecast.shares[each.template.key])
    return [*dict.fromkeys([*fillable[:_NEAREST], *by_share[:_LIKELIEST]])]


def recombined(forecast: Forecast) -> list[Candidate]:
    """Those, and the nearest that a few changes make of them."""
    found = {each.template.key: each for each in stored(forecast)}
    whole = {each.template.key: each for each in _ranked(forecast)}
    unfillable = [each for each in whole.values() if each.distance >= _UNFILLABLE]
    unfillable.sort(key=lambda each: each.distance % _UNFILLABLE)
    beam, search = [*[*found.values()][:_BEAM], *unfillable[:_MENDED]], _Search(forecast)
    for _ in range(_STEPS):
        edits = sorted((e for each in beam for e in search.edits(each)), key=lambda e: e.distance)
        beam = []
        for made in map(_applied, edits[: 4 * _BEAM]):
            if (key := made.template.key) not in found:
                beam.append(found.setdefault(key, whole.get(key, made)))
            if len(beam) == _BEAM:
                break
    return [each for each in found.values() if each.distance < _UNFILLABLE]


def _ranked(forecast: Forecast) -> list[Candidate]:
    firsts = (forecast.examples[own[0]] for own in forecast.holders.values())
    costs = forecast.distances(forecast.counts) + _barred(forecast, forecast.counts)
    found = (
        Candidate(e.template, (e,), cost) for e, cost in zip(firsts, costs.tolist(), strict=True)
    )
    return sorted(found, key=lambda each: each.distance)


def _barred(forecast: Forecast, counts: Vectors) -> Vectors:
    penalties: Vectors = _UNFILLABLE * counts[..., forecast.lacking].sum(-1)
    return penalties


class _Search:
    """Parts add up, so an edit's distance is known before the edit is made."""

    def __init__(self, forecast: Forecast) -> None:
        self._forecast, self._options = forecast, cache(self._find_options)

    def edits(self, start: Candidate) -> Iterator[_Edit]:
        """Equal pieces change together, as where one filter is in a query and in its subquery."""
        forecast, pieces = self._forecast, start.template.pieces
        sites = {_name(each): each for each in pieces if each.role or each.members}
        times, optional = Counter(map(_name, pieces)), {each.members for each in pieces} - {""}
        whole, *counts = forecast.counted([start.template, *sites.values()])
        for (name, old), own in zip(sites.items(), counts, strict=True):
            rest = whole if old.members else whole - times[name] * own
            base = float(forecast.distances(rest) + _barred(forecast, rest))
            if old.role in optional and base < start.distance:
                yield _Edit(base, start, old, None, start.sources[0])
            options, rows, squares, barred = self._options(old.members or old.role)
            gains = 2 * rows @ (forecast.expected - rest) - times[name] * squares - barred
            costs = base - times[name] * gains
            for at in np.argsort(costs)[:_OF_A_SITE]:
                is_held = old.members and any(e.key == options[at][0].key for e in old.inner)
                if costs[at] < start.distance - 0.01 and not is_held:
                    yield _Edit(float(costs[at]), start, old, *options[at])

    def _find_options(
        self, role: str
    ) -> tuple[list[tuple[Piece, Example]], Vectors, Vectors, Vectors]:
        options = [*self._forecast.by_role[role].values()]
        rows = self._forecast.counted([piece for piece, _ in options])
        return options, rows, np.square(rows).sum(1), _barred(self._forecast, rows)


def _name(piece: Piece) -> tuple[str, str, str]:
    return piece.role, piece.members, piece.key


def _applied(edit: _Edit) -> Candidate:
    old, new = _name(edit.old), edit.new

    def change(piece: Piece) -> Piece | None:
        if new and _name(piece) == old:
            return piece.holding([*piece.inner, new]) if piece.members else new
        if new or not piece.members:
            return None
        kept = [each for each in piece.inner if isinstance(each, Piece) and _name(each) != old]
        is_same = len(kept) == len(piece.inner)
        return None if is_same else piece.holding(each.changed(change) for each in kept)

    sources = (*edit.start.sources, edit.source)
    return Candidate(edit.start.template.changed(change), sources, edit.distance)
