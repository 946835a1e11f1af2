"""What an evaluation found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

from armrag.core.records import Problem
from armrag.studies.evaluation.statistics import mcnemar_p, paired_interval, wilson_interval

_SIGNIFICANT = 0.05
_FEWEST_QUESTIONS = 30


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One question in one arm."""

    text: str = ""
    extracted: str | None = None
    correct: bool | None
    reason: str = ""
    hints: tuple[str, ...] = ()
    cut_off: bool = False
    samples: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class ArmSummary:
    """One arm's totals. A reply that was cut off or could not be checked is not right."""

    accuracy: float
    interval: tuple[float, float]
    right: int
    unchecked: int
    cut_off: int
    calls: int
    prompt_tokens: int
    output_tokens: int
    seconds: float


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

    @property
    def n(self) -> int:
        """The number of questions."""
        return len(self.problems)

    @property
    def arms(self) -> dict[str, ArmSummary]:
        """Each arm's totals."""
        return {name: _summary(outcomes) for name, outcomes in self.outcomes.items()}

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


def _summary(outcomes: Sequence[Outcome]) -> ArmSummary:
    right = sum(bool(outcome.correct) for outcome in outcomes)
    return ArmSummary(
        accuracy=right / len(outcomes),
        interval=wilson_interval(right, len(outcomes)),
        right=right,
        unchecked=sum(outcome.correct is None for outcome in outcomes),
        cut_off=sum(outcome.cut_off for outcome in outcomes),
        calls=sum(outcome.samples for outcome in outcomes),
        prompt_tokens=sum(outcome.prompt_tokens for outcome in outcomes),
        output_tokens=sum(outcome.output_tokens for outcome in outcomes),
        seconds=round(sum(outcome.seconds for outcome in outcomes), 1),
    )
