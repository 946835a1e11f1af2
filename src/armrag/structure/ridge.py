"""Ridge regression that chooses its own penalty, by leaving each row out in closed form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armrag.records import Vectors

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

    def misses(penalty: float) -> Vectors:
        shrink = spread / (spread + penalty)
        leverage = (squares @ shrink)[:, None] + 1 / count
        missed: Vectors = (wanted - basis @ (shrink[:, None] * along)) / (1 - leverage).clip(1e-6)
        return missed

    penalties = (_PENALTIES * spread.sum() / count).tolist()
    penalty = min(penalties, key=lambda each: float(np.square(misses(each)).sum()))
    weights = rows.T @ (basis @ (along / (spread + penalty)[:, None]))
    missed, shrink = misses(penalty), spread / (spread + penalty)
    for group in groups:
        leverage = (basis[group] * shrink) @ basis[group].T + 1 / count
        seen = wanted[group] - basis[group] @ (shrink[:, None] * along)
        missed[group] = np.linalg.solve((1 + 1e-6) * np.eye(len(seen)) - leverage, seen)
    return Ridge(weights, mean - centre @ weights), targets - missed
