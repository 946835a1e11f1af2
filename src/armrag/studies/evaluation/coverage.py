"""Error against coverage: what reuse gets wrong, as it answers ever less sure questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from armrag.studies.evaluation.outcomes import Outcome
from armrag.studies.evaluation.results import Evaluation

_TOPS = (0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
_NOISY = 0.05
"""Below this coverage an error rests on too few answers to set the plot's scale."""


class Point(NamedTuple):
    """The share of all questions that are answered, and the share of those that are wrong."""

    coverage: float
    error: float


@dataclass(frozen=True)
class Plot:
    """The `reuse` arm's curve, and where the cascade stands."""

    curve: list[Point]
    max_error: float | None
    reused: Point | None
    """What the cascade's reuse stage answered."""
    whole: Point | None
    """What all its stages did, if that is more."""

    @property
    def top(self) -> float:
        """The highest error on the axis."""
        steady = [each for each in self.curve if each.coverage >= _NOISY] or self.curve
        shown = [each.error for each in (*steady, self.reused, self.whole) if each]
        highest = max(*shown, 1.2 * (self.max_error or 0))
        return next((top for top in _TOPS if top >= highest), 1.0)


def curve(outcomes: Sequence[Outcome]) -> list[Point]:
    """A point for each confidence, surest first. A guess with an objection is never given."""
    given = [each for each in outcomes if each.answered and not each.objection]
    given.sort(key=lambda each: -(each.confidence or 0))
    points, answered, wrong = [], 0, 0
    for _, equals in groupby(given, lambda each: each.confidence):
        errors = [not each.correct for each in equals]
        answered, wrong = answered + len(errors), wrong + sum(errors)
        points.append(Point(answered / len(outcomes), wrong / answered))
    return points


def plot(evaluation: Evaluation) -> Plot | None:
    """None unless the `reuse` arm has a guess that could be given."""
    if not (points := curve(evaluation.outcomes.get("reuse", ()))):
        return None
    reused = whole = None
    if cascade := evaluation.arms.get("cascade"):
        if (stage := cascade.stages["reuse"]).accuracy is not None:
            reused = Point(stage.answered, 1 - stage.accuracy)
        if cascade.error is not None and cascade.answered > stage.answered:
            whole = Point(cascade.answered, cascade.error)
    return Plot(points, evaluation.settings.get("max_error"), reused, whole)
