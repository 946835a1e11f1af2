"""Ridge regression that chooses each target's penalty, by leaving rows out in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armrag.core.records import Vectors

_PENALTIES = 10.0 ** np.arange(-3, 1.6, 0.5)
"""As multiples of a row's mean squared length."""


@dataclass(frozen=True)
class Ridge:
    """A linear map."""

    weights: Vectors
    offset: Vectors

    @classmethod
    def unstacked(cls, rows: Vectors) -> "Ridge":
        """The inverse of `stacked`."""
        return cls(rows[:-1], rows[-1])

    def stacked(self) -> Vectors:
        """As one array."""
        return np.vstack([self.weights, self.offset])

    def __call__(self, rows: Vectors) -> Vectors:
        """Predictions."""
        return rows @ self.weights + self.offset


def fit_ridge(
    rows: Vectors, targets: Vectors, groups: Sequence[slice] = ()
) -> tuple[Ridge, Vectors]:
    """The map, and each row's prediction by a map that was fitted without it, or its group."""
    count, centre, mean = len(rows), rows.mean(0), targets.mean(0)
    rows, wanted = rows - centre, targets - mean
    is_wide = rows.shape[1] > count
    spread, axes = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
    kept = spread > 1e-6 * max(spread[-1], 1e-6)
    spread, axes = spread[kept], axes[:, kept]
    basis = axes if is_wide else rows @ (axes / np.sqrt(spread))
    along, squares = basis.T @ wanted, basis * basis

    def misses(penalties: Vectors) -> Vectors:
        shrink = spread[:, None] / (spread[:, None] + penalties)
        leverage = squares @ shrink + 1 / count
        missed: Vectors = (wanted - basis @ (shrink * along)) / (1 - leverage).clip(1e-6)
        return missed

    tried = (_PENALTIES * spread.sum() / count).astype(np.float32)
    penalties = tried[np.argmin([np.square(misses(each)).sum(0) for each in tried], 0)]
    weights = rows.T @ (basis @ (along / (spread[:, None] + penalties)))
    missed, shrink = misses(penalties), spread / (spread + penalties[:, None])
    for group in groups:
        own = basis[group]
        leverage = own * shrink[:, None] @ own.T + 1 / count  # (targets, rows, rows)
        seen = (wanted[group] - own @ (shrink.T * along)).T[..., None]
        kept = (1 + 1e-6) * np.eye(len(own)) - leverage
        missed[group] = np.linalg.solve(kept, seen)[..., 0].T
    return Ridge(weights, mean - centre @ weights), targets - missed
