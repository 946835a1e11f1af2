"""Predict a question's solution shape, as a point whose dot products are expected likenesses.

Shapes become points through their likeness to some landmark shapes (Nyström's method). One
regression maps a question's cues and vector to its point. A second corrects the first's results,
since likeness does not grow evenly with the cues.
"""

import json
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from armrag.encoders import normalised
from armrag.records import Vectors
from armrag.shapes import Parts, likeness
from armrag.structure.cues import cues
from armrag.structure.ridge import Ridge, fit_ridge

_LANDMARKS, _DIMENSIONS, _CUES, _CENTRES = 600, 128, 3000, 600
_MEANING_SHARE = 0.3
"""The variance of a question's vector, against that of its cues."""


@dataclass(frozen=True)
class ShapeSpace:
    """Where shapes lie."""

    landmarks: list[Parts]
    axes: Vectors

    @classmethod
    def around(cls, shapes: Sequence[Parts]) -> "ShapeSpace":
        """A space that suits these shapes, and the commonest best."""
        drawn = random.Random(0).sample(shapes, min(len(shapes), _LANDMARKS))
        spread, axes = np.linalg.eigh(likeness(drawn, drawn).astype(float))
        kept = np.flatnonzero(spread > 1e-4)[-_DIMENSIONS:]
        return cls(drawn, (axes[:, kept] / np.sqrt(spread[kept])).astype(np.float32))

    def points(self, shapes: Sequence[Parts]) -> Vectors:
        """A row for each shape."""
        return likeness(shapes, self.landmarks) @ self.axes


@dataclass(frozen=True)
class _Reader:
    """Turns questions into the first regression's rows."""

    hashes: list[int]
    vector_scale: float

    @cached_property
    def _columns(self) -> dict[int, int]:
        return {cue: at for at, cue in enumerate(self.hashes)}

    def rows(self, found: Sequence[Counter[int]], vectors: Vectors) -> Vectors:
        counts = np.zeros((len(found), len(self.hashes)), np.float32)
        for row, own in zip(counts, found, strict=True):
            known = own.keys() & self._columns.keys()
            row[[self._columns[cue] for cue in known]] = [own[cue] for cue in known]
        return np.hstack([np.sqrt(counts), normalised(vectors) * self.vector_scale])


@dataclass(frozen=True)
class Forecast:
    """From questions to points in `space`."""

    space: ShapeSpace
    reader: _Reader
    first: Ridge
    centres: Vectors
    second: Ridge

    def points(self, questions: Sequence[str], vectors: Vectors) -> Vectors:
        """A row for each question."""
        rough = self.first(self.reader.rows(list(map(cues, questions)), vectors))
        return self.second(_nearness(rough, self.centres))

    def arrays(self) -> dict[str, Any]:
        """Everything, for NumPy to save."""
        plain = json.dumps([self.space.landmarks, self.reader.hashes, self.reader.vector_scale])
        return {
            "plain": np.frombuffer(plain.encode(), np.uint8),
            "axes": self.space.axes,
            "first": np.vstack([self.first.weights, self.first.offset]),
            "centres": self.centres,
            "second": np.vstack([self.second.weights, self.second.offset]),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Forecast":
        """The inverse of `arrays`."""
        landmarks, hashes, scale = json.loads(arrays["plain"].tobytes())
        first, second = (Ridge(rows[:-1], rows[-1]) for rows in (arrays["first"], arrays["second"]))
        space = ShapeSpace(landmarks, arrays["axes"])
        return cls(space, _Reader(hashes, scale), first, arrays["centres"], second)


def fit_forecast(
    questions: Sequence[str], vectors: Vectors, shapes: Sequence[Parts]
) -> tuple[Forecast, Vectors]:
    """A forecast, and its point for each question had that question been left out."""
    space, found = ShapeSpace.around(shapes), list(map(cues, questions))
    common = Counter(cue for own in found for cue in own).most_common(_CUES)
    hashes = [cue for cue, count in common if count > 1]
    rows = _Reader(hashes, 1.0).rows(found, vectors)
    worded, meant = (float(part.var(0).sum()) for part in np.hsplit(rows, [len(hashes)]))
    scale = (_MEANING_SHARE * max(worded, 1) / max(meant, 1e-6)) ** 0.5
    rows[:, len(hashes) :] *= scale
    targets = space.points(shapes)
    first, rough = fit_ridge(rows, targets)
    centres = rough[random.Random(0).sample(range(len(rough)), min(len(rough) // 4, _CENTRES))]
    second, unseen = fit_ridge(_nearness(rough, centres), targets)
    return Forecast(space, _Reader(hashes, scale), first, centres, second), unseen


def _nearness(points: Vectors, centres: Vectors) -> Vectors:
    """Each point, beside a Gaussian of its distance from each centre."""
    unit = max(float(centres.var(0).sum()), 1e-6) ** 0.5
    points, centres = points / unit, centres / unit
    squares = (points * points).sum(1)[:, None] + (centres * centres).sum(1)
    return np.hstack([points, np.exp(points @ centres.T - squares / 2)])
