"""Choose the threshold above which at most some share of answers is wrong, with 95% confidence.

Thresholds are tested from the strictest down, each by the exact binomial test. The 5% is spent at
a few fixed points, and passes on to the next threshold only while tests succeed (Wiens's fallback
procedure, as in Learn then Test). So trying many thresholds does not flatter the one chosen.
"""

from collections.abc import Sequence
from itertools import accumulate, count
from math import ceil, exp, lgamma, log

import numpy as np

from armrag.pipeline.bound import log_odds

_RISK, _THRESHOLDS = 0.05, 24
_MOST_NEEDED = 100_000


def fewest(max_error: float, risk: float = _RISK) -> int:
    """How many answers, all right, can show a bound."""
    return ceil(log(risk) / log(1 - max_error))


def passing(probabilities: Sequence[float], right: Sequence[bool], max_error: float) -> int:
    """How many of some answers, surest first, are within the bound."""
    size = len(right)
    cuts = [n for n in range(1, size + 1) if n == size or probabilities[n] < probabilities[n - 1]]
    cuts = cuts[:: -max(1, len(cuts) // _THRESHOLDS)][::-1]
    starts = [n for n in (size // 4, size // 2) if n >= 2 * fewest(max_error)]
    starts.append(min(size, max(3 * size // 4, fewest(max_error))))
    wrong, risk, best = [0, *accumulate(not each for each in right)], 0.0, 0
    share = _RISK / len(starts)
    for n in cuts:
        while starts and starts[0] <= n:
            risk, starts = risk + share, starts[1:]
        if risk and _at_most(wrong[n], n, max_error) <= risk:
            best = n
        else:
            risk = 0
    return best


def needed(right: Sequence[bool], max_error: float) -> float | None:
    """How many times as many answers would pass, at these rates. None if no number would."""
    sizes = {max(1, len(right) * quarters // 4) for quarters in (1, 2, 3)} | {len(right)}
    factors = []
    for n in sizes:
        if (rate := right[:n].count(False) / n) < max_error:
            tried = (ceil(n * 1.1**step) for step in count(1))
            enough = (
                m
                for m in tried
                if m > _MOST_NEEDED or _at_most(ceil(rate * m), m, max_error) <= _RISK
            )
            factors.append(next(enough) / n)
    return min(factors, default=None)


def scaling(probabilities: Sequence[float], right: Sequence[bool]) -> tuple[float, float]:
    """Platt's slope and offset. With little evidence they stay near 1 and 0."""
    rows = np.array([(log_odds(each), 1.0) for each in probabilities]).reshape(-1, 2)
    usual, pull = np.array([1.0, 0.0]), np.diag([4.0, 1.0])
    found = usual.copy()
    for _ in range(50):
        chances = 1 / (1 + np.exp(-(rows @ found).clip(-30, 30)))
        slope = rows.T @ (chances - np.array(right, float)) + pull @ (found - usual)
        curve = rows.T @ (rows * (chances * (1 - chances)).clip(0.02)[:, None]) + pull
        found -= np.linalg.solve(curve, slope)
    return max(0.1, float(found[0])), float(found[1])


def _at_most(wrong: int, n: int, rate: float) -> float:
    """The chance of so few errors, if each answer is wrong at that rate."""
    ways = (lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) for k in range(wrong + 1))
    return sum(exp(own + k * log(rate) + (n - k) * log(1 - rate)) for k, own in enumerate(ways))
