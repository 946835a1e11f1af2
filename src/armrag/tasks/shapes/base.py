"""How a problem was solved, apart from what it was about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from armrag.core.records import Vectors

Parts = Mapping[str, float]
Uses = Mapping[float, Parts]
"""For each number that a calculation starts from, how often it has each role."""


@dataclass(frozen=True)
class Shape:
    """A solution's parts, each with a weight, and its group in the taxonomy."""

    parts: Parts
    group: str
    uses: Uses = field(default_factory=dict)


def likeness(these: Sequence[Parts], those: Sequence[Parts]) -> Vectors:
    """The weighted Jaccard similarity of each pair: (these, those)."""
    shared = np.zeros((len(these), len(those)), np.float32)
    left, right = _by_part(these), _by_part(those)
    for name in left.keys() & right.keys():
        rows, columns = left[name], right[name]
        least = np.minimum.outer([*rows.values()], [*columns.values()])
        shared[np.ix_([*rows], [*columns])] += least
    totals = np.add.outer(*([sum(parts.values()) for parts in side] for side in (these, those)))
    return np.asarray(shared / np.maximum(totals - shared, 1e-9), np.float32)


def _by_part(shapes: Sequence[Parts]) -> dict[str, dict[int, float]]:
    holders: dict[str, dict[int, float]] = {}
    for at, parts in enumerate(shapes):
        for name, weight in parts.items():
            holders.setdefault(name, {})[at] = weight
    return holders
