"""Predict a question's solution shape, as a point whose dot products are expected likenesses.

Shapes become points through their likeness to some landmark shapes (Nyström's method). One
regression maps a question's cues and vector to its point. A second joins that with the expected
roles of its numbers, and corrects it, since likeness does not grow evenly with the cues.
"""

import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armrag.core.records import Vectors
from armrag.memory.structure.cues import Vocabulary, question_cues
from armrag.memory.structure.ridge import Ridge, fit_ridge
from armrag.memory.structure.roles import Roles, fit_roles
from armrag.memory.structure.wording import Wording
from armrag.models.encoders import normalised
from armrag.tasks.shapes import Parts, Shape, likeness

_LANDMARKS, _DIMENSIONS, _CUES, _CENTRES = 600, 128, 3000, 600
_MEANING_SHARE = 0.3
"""The variance of a question's vector, against that of its cues."""
_ROLE_SHARE = 0.5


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
class Forecast:
    """From questions to points in `space`."""

    space: ShapeSpace
    vocabulary: Vocabulary
    vector_scale: float
    first: Ridge
    roles: list[Roles]
    """For plain numbers, then for percentages."""
    role_scales: Vectors
    centres: Vectors
    second: Ridge

    def points(self, questions: Sequence[str], vectors: Vectors) -> Vectors:
        """A row for each question."""
        texts = list(map(Wording.of, questions))
        worded = self.vocabulary.rows(list(map(question_cues, texts)))
        rough = self.first(np.hstack([worded, normalised(vectors) * self.vector_scale]))
        used = np.stack([np.concatenate([roles(text) for roles in self.roles]) for text in texts])
        joined = np.hstack([rough, used * self.role_scales])
        return self.second(_nearness(joined, self.centres))

    def arrays(self) -> dict[str, Any]:
        """Everything, for NumPy to save."""
        hashes = [self.vocabulary.hashes, *(roles.vocabulary.hashes for roles in self.roles)]
        plain = json.dumps([self.space.landmarks, self.vector_scale, *hashes])
        return {
            "plain": np.frombuffer(plain.encode(), np.uint8),
            "axes": self.space.axes,
            "first": self.first.stacked(),
            **{f"roles {at}": roles.ridge.stacked() for at, roles in enumerate(self.roles)},
            "role_scales": self.role_scales,
            "centres": self.centres,
            "second": self.second.stacked(),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Forecast":
        """The inverse of `arrays`."""
        landmarks, scale, of_questions, *of_numbers = json.loads(arrays["plain"].tobytes())
        return cls(
            space=ShapeSpace(landmarks, arrays["axes"]),
            vocabulary=Vocabulary(of_questions),
            vector_scale=scale,
            first=Ridge.unstacked(arrays["first"]),
            roles=[
                Roles(bool(at), Vocabulary(hashes), Ridge.unstacked(arrays[f"roles {at}"]))
                for at, hashes in enumerate(of_numbers)
            ],
            role_scales=arrays["role_scales"],
            centres=arrays["centres"],
            second=Ridge.unstacked(arrays["second"]),
        )


def fit_forecast(
    questions: Sequence[str], vectors: Vectors, shapes: Sequence[Shape]
) -> tuple[Forecast, Vectors]:
    """A forecast, and its point for each question had that question been left out."""
    parts, texts = [shape.parts for shape in shapes], list(map(Wording.of, questions))
    space, found = ShapeSpace.around(parts), list(map(question_cues, texts))
    vocabulary, targets = Vocabulary.commonest(found, _CUES), space.points(parts)
    worded, meant = vocabulary.rows(found), normalised(vectors)
    scale = (_MEANING_SHARE * max(_variance(worded), 1) / _variance(meant)) ** 0.5
    first, rough = fit_ridge(np.hstack([worded, meant * scale]), targets)

    uses = [shape.uses for shape in shapes]
    fitted = [fit_roles(texts, uses, of_rates=of_rates) for of_rates in (False, True)]
    roles, used = [each for each, _ in fitted], np.hstack([rows for _, rows in fitted])
    spread = used.std(0).clip(1e-3)  # the square root lets rare roles, such as a discount, count
    role_scales = np.sqrt(_ROLE_SHARE * _variance(rough) / spread.sum() / spread)
    joined = np.hstack([rough, used * role_scales])
    centres = joined[random.Random(0).sample(range(len(joined)), min(len(joined) // 4, _CENTRES))]
    second, unseen = fit_ridge(_nearness(joined, centres), targets)
    return Forecast(space, vocabulary, scale, first, roles, role_scales, centres, second), unseen


def _variance(rows: Vectors) -> float:
    return max(float(rows.var(0).sum()), 1e-6)


def _nearness(points: Vectors, centres: Vectors) -> Vectors:
    """Each point, beside a Gaussian of its distance from each centre."""
    unit = _variance(centres) ** 0.5
    points, centres = points / unit, centres / unit
    squares = (points * points).sum(1)[:, None] + (centres * centres).sum(1)
    return np.hstack([points, np.exp(points @ centres.T - squares / 2)])
