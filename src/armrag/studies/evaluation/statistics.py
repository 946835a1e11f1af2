"""Intervals and tests for the outcomes of questions. All intervals are 95%."""

from collections.abc import Sequence
from fractions import Fraction
from math import comb, hypot, sqrt
from operator import gt, sub
from statistics import fmean, pstdev

_Z = 1.959964


def as_digits(marks: Sequence[bool]) -> str:
    """Outcomes in few bytes: 1 for each that is right, and 0 for the others."""
    return "".join("01"[mark] for mark in marks)


def wilson_interval(right: int, n: int) -> tuple[float, float]:
    """Wilson's score interval for an accuracy."""
    centre = (right + _Z**2 / 2) / (n + _Z**2)
    half = _Z * sqrt(right * (n - right) / n + _Z**2 / 4) / (n + _Z**2)
    return (centre - half if right else 0.0), (centre + half if right < n else 1.0)


def paired_interval(fixed: int, broken: int, n: int) -> tuple[float, float]:
    """Agresti and Min's interval for the difference of two accuracies on the same questions."""
    gained, lost, total = fixed + 0.5, broken + 0.5, n + 2
    centre = (gained - lost) / total
    half = _Z * sqrt(gained + lost - (gained - lost) ** 2 / total) / total
    return max(-1.0, centre - half), min(1.0, centre + half)


def mcnemar_p(fixed: int, broken: int) -> float:
    """McNemar's exact test, two-sided: how often chance would split the changes this unevenly."""
    changed = fixed + broken
    tail = sum(comb(changed, count) for count in range(min(fixed, broken) + 1))
    return min(1.0, float(Fraction(2 * tail, 2**changed)))


def paired_gain(marks: Sequence[bool], baseline: Sequence[bool]) -> tuple[float, float, float]:
    """The difference of two accuracies on the same questions, and the ends of its interval."""
    fixed, broken = sum(map(gt, marks, baseline)), sum(map(gt, baseline, marks))
    return ((fixed - broken) / len(marks), *paired_interval(fixed, broken, len(marks)))


def mean_gain(scores: Sequence[float], baseline: Sequence[float]) -> tuple[float, float, float]:
    """`paired_gain` for graded outcomes, by the normal approximation."""
    gains = list(map(sub, scores, baseline))
    half = _Z * pstdev(gains) / sqrt(max(1, len(gains) - 1))
    return fmean(gains), fmean(gains) - half, fmean(gains) + half


def unpaired_interval(right: int, n: int, other_right: int, other_n: int) -> tuple[float, float]:
    """Newcombe's interval for the difference of two accuracies on different questions."""
    a, (a_low, a_high) = right / n, wilson_interval(right, n)
    b, (b_low, b_high) = other_right / other_n, wilson_interval(other_right, other_n)
    return a - b - hypot(a - a_low, b_high - b), a - b + hypot(a_high - a, b - b_low)
