"""What an evaluation found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Any

from armrag.core.prices import Prices
from armrag.core.records import Problem
from armrag.studies.evaluation.outcomes import Outcome
from armrag.studies.evaluation.statistics import mcnemar_p, paired_interval
from armrag.studies.evaluation.summaries import ArmSummary, ratio, summary

BASELINES = ("none", "fallback")
"""No memory, and the strong model alone."""
_SIGNIFICANT = 0.05
_FEWEST_QUESTIONS = 30


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One arm against a baseline, on the same questions."""

    arm: str
    baseline: str
    difference: float
    interval: tuple[float, float]
    p: float
    fixed: int
    broken: int
    cost_ratio: float | None
    token_ratio: float | None
    """These two are the arm's as a multiple of the baseline's."""

    @property
    def verdict(self) -> str:
        """The finding, in words."""
        if self.p >= _SIGNIFICANT:
            return "cannot tell"
        return "better" if self.difference > 0 else "worse"


@dataclass(frozen=True)
class Evaluation:
    """Every question's outcome in every arm. Controls come before retrievers."""

    settings: dict[str, Any]
    problems: Sequence[Problem]
    outcomes: dict[str, list[Outcome]]
    leaked: int
    """How many of the questions the memory already held."""
    prices: Prices = field(default_factory=Prices)

    @property
    def n(self) -> int:
        """The number of questions."""
        return len(self.problems)

    @cached_property
    def arms(self) -> dict[str, ArmSummary]:
        """Each arm's totals."""
        is_allowed = bool(self.settings.get("unanswerable"))
        unanswerable = [is_allowed and not problem.answer for problem in self.problems]
        found = {}
        for name, outcomes in self.outcomes.items():
            baselines = {b: self.outcomes[b] for b in BASELINES if b in self.outcomes and b != name}
            found[name] = summary(outcomes, unanswerable, self.prices, baselines)
        return found

    @property
    def comparisons(self) -> list[Comparison]:
        """Each arm against each earlier one."""
        found = []
        for baseline, arm in sorted(
            combinations(self.outcomes, 2), key=lambda pair: -list(self.outcomes).index(pair[1])
        ):
            fixed, broken = len(self.fixed(arm, baseline)), len(self.fixed(baseline, arm))
            found.append(
                Comparison(
                    arm=arm,
                    baseline=baseline,
                    difference=(fixed - broken) / self.n,
                    interval=paired_interval(fixed, broken, self.n),
                    p=mcnemar_p(fixed, broken),
                    fixed=fixed,
                    broken=broken,
                    cost_ratio=ratio(self.arms[arm].cost, self.arms[baseline].cost),
                    token_ratio=ratio(self.arms[arm].tokens, self.arms[baseline].tokens),
                )
            )
        return found

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        found = []
        if self.leaked:
            found.append(
                f"{self.leaked} of {self.n} test questions are already in the memory, which "
                "flatters every arm that uses it. Test on other questions."
            )
        if unclear := [each for each in self.comparisons if each.p >= _SIGNIFICANT]:
            pairs = ", ".join(f"{each.arm} from {each.baseline}" for each in unclear)
            found.append(
                f"n = {self.n} is too small to tell {pairs}: chance could explain the difference. "
                "More questions would narrow the intervals."
            )
        elif self.n < _FEWEST_QUESTIONS:
            found.append(f"n = {self.n} is too small to tell an accuracy closely. Add questions.")
        for name, arm in self.arms.items():
            if arm.cut_off or arm.unchecked:
                found.append(
                    f"In {name}, {arm.cut_off} replies were cut off and {arm.unchecked} could not "
                    "be checked. They count as not right."
                )
        if self.prices != Prices() and any(arm.cost is None for arm in self.arms.values()):
            missing = "--fallback-price" if self.prices.model else "--price"
            found.append(f"Some calls have no price, so their cost is not known. Give {missing}.")
        return found

    def fixed(self, arm: str, baseline: str) -> list[int]:
        """The questions, by index, that `arm` has right and `baseline` does not."""
        pairs = enumerate(zip(self.outcomes[arm], self.outcomes[baseline], strict=True))
        return [index for index, (own, other) in pairs if own.correct and not other.correct]

    def records(self) -> list[dict[str, Any]]:
        """For each question, its outcome in each arm, as JSON values."""
        return [
            {
                "question": problem.question,
                "answer": problem.answer,
                "line": problem.line,
                "arms": {name: asdict(outcomes[index]) for name, outcomes in self.outcomes.items()},
            }
            for index, problem in enumerate(self.problems)
        ]

    def to_json(self) -> dict[str, Any]:
        """The summary, as JSON values."""
        return {
            "n": self.n,
            "arms": {name: asdict(arm) for name, arm in self.arms.items()},
            "comparisons": [asdict(each) | {"verdict": each.verdict} for each in self.comparisons],
            "leaked": self.leaked,
            "warnings": self.warnings,
            "settings": self.settings,
        }
