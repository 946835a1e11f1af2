"""Foretell the parts of a question's solution, by kernel ridge regression on its neighbours.

The regression is solved anew for each question. So there is nothing to refit when an entry comes
or goes, and no entry that the asker may not be shown has any weight.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from armrag.core.records import Vectors
from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.parts import slot_part
from armrag.memory.reuse.reading import Asked
from armrag.tasks.binding.pieces import Piece

_NEIGHBOURS, _NEIGHBOURS_OF_A_PART = 150, 60
_MEANING_SHARE, _OFFSET, _PENALTY = 0.3, 0.3, 0.05


class Forecast:
    """With no `cosines` between the question's vector and the shelf's, it goes by wording alone."""

    def __init__(self, shelf: Shelf, asked: Asked, cosines: "Vectors | None") -> None:
        self._parts, offered = shelf.library.parts, asked.offered
        worded = shelf.likeness(asked.question, offered)
        meant = worded if cosines is None else cosines
        likeness = _mixed(worded, meant)
        count = _NEIGHBOURS_OF_A_PART if cosines is None else _NEIGHBOURS
        self.order = np.argsort(-likeness, kind="stable")
        """All of the shelf, likest first."""
        near = self.order[:count]
        self.examples = [shelf.library.examples[row] for row in shelf.rows[near]]
        self.likeness, self.meant = likeness[near], meant[near]
        gram = shelf.gram(near)
        if cosines is not None:
            vectors = shelf.library.vectors[shelf.rows[near]]
            gram = _mixed(gram, vectors @ vectors.T)
        kernel = gram + _OFFSET + _PENALTY * np.eye(len(near), dtype=np.float32)
        weights = np.linalg.solve(kernel, self.likeness + _OFFSET)
        self.weights: list[float] = weights.tolist()
        """What each of its examples counts for."""

        self.holders: dict[str, list[int]] = {}
        """The examples of each template, likest first."""
        for at, each in enumerate(self.examples):
            self.holders.setdefault(each.template.key, []).append(at)
        self.templates = [self.examples[own[0]].template for own in self.holders.values()]
        self.membership = np.zeros((len(near), len(self.templates)), np.float32)
        for column, own in enumerate(self.holders.values()):
            self.membership[own, column] = 1
        shares = weights @ self.membership
        self.shares: dict[str, float] = dict(zip(self.holders, shares.tolist(), strict=True))
        """Each template's forecast as a whole."""

        self.parts = numbers = np.unique(np.concatenate([*map(self._parts, self.templates)]))
        """The part in each column."""
        self._width = len(numbers) + 1
        """The last column is for all the parts that no neighbour has."""
        self._columns = np.full(len(self._parts.numbering) + 1, len(numbers))
        self._columns[numbers] = np.arange(len(numbers))
        self.counts = self.counted(self.templates)
        self.expected = (shares @ self.counts).clip(0)
        lacking = (slot_part(kind) for kind in shelf.kinds if kind not in offered)
        known = (self._parts.numbering.get(part, len(self._columns)) for part in lacking)
        columns = self._columns.take(np.fromiter(known, np.intp), mode="clip")
        self.lacking = columns[columns < len(numbers)]
        """The columns of the slots that the question cannot fill."""

    def counted(self, pieces: Sequence[Piece]) -> Vectors:
        """A row for each piece, with how often it has each part."""
        parts = [*map(self._parts, pieces)]
        columns = self._columns.take(np.concatenate([np.empty(0, np.intp), *parts]), mode="clip")
        rows = np.repeat(np.arange(len(parts)), [*map(len, parts)]) if parts else columns
        counts = np.bincount(columns + self._width * rows, minlength=len(parts) * self._width)
        return counts.astype(np.float32).reshape(-1, self._width)

    def distances(self, counts: Vectors) -> Vectors:
        """Of some rows from the forecast, squared."""
        squares: Vectors = np.square(counts - self.expected).sum(-1)
        return squares

    @cached_property
    def kin(self) -> dict[str, list[int]]:
        """The examples with each head."""
        found = defaultdict[str, list[int]](list)
        for at, each in enumerate(self.examples):
            found[each.template.head.key].append(at)
        return found

    @cached_property
    def by_role(self) -> dict[str, dict[str, tuple[Piece, Example]]]:
        """The neighbours' pieces, each with the likest example that has it."""
        found = defaultdict[str, dict[str, tuple[Piece, Example]]](dict)
        for template, own in zip(self.templates, self.holders.values(), strict=True):
            for piece in template.pieces:
                found[piece.role].setdefault(piece.key, (piece, self.examples[own[0]]))
        return found


def _mixed(worded: Vectors, meant: Vectors) -> Vectors:
    return (1 - _MEANING_SHARE) * worded + _MEANING_SHARE * meant
