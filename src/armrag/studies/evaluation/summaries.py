"""An arm's totals: in all, by stage, and by whether a question's shape was seen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from armrag.core.prices import Prices
from armrag.core.records import Stage, Usage
from armrag.studies.evaluation.outcomes import Outcome
from armrag.studies.evaluation.statistics import wilson_interval

Baselines = Mapping[str, Sequence[Outcome]]


@dataclass(frozen=True, kw_only=True)
class StageSummary:
    """The questions that ended at a stage, and every call that it made, whoever then answered."""

    questions: int
    answered: float
    """A share of all questions."""
    right: int
    accuracy: float | None
    """A share of its own questions."""
    baselines: dict[str, float | None]
    """The accuracy of `none` and of `fallback` on those same questions."""
    calls: int
    prompt_tokens: int
    output_tokens: int
    cost: float | None
    cost_per_right: float | None
    tokens_per_right: float | None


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
    answered: float
    """Like `accuracy`, a share of all questions."""
    error: float | None
    """The share of the answers given that are not right."""
    error_interval: tuple[float, float] | None
    seen: int
    unseen: int
    accuracy_seen: float | None
    accuracy_unseen: float | None
    unanswerable: int
    unanswerable_answered: float | None
    cost: float | None
    """None if some call has no price."""
    cost_per_right: float | None
    tokens_per_right: float | None
    stages: dict[Stage, StageSummary]

    @property
    def tokens(self) -> int:
        """Those read and written."""
        return self.prompt_tokens + self.output_tokens


def summary(
    outcomes: Sequence[Outcome], unanswerable: Sequence[bool], prices: Prices, baselines: Baselines
) -> ArmSummary:
    """`unanswerable` marks the questions to abstain on."""
    stages = {stage: _stage(stage, outcomes, prices, baselines) for stage in get_args(Stage)}
    costs = [each.cost for each in stages.values()]
    cost = None if None in costs else sum(filter(None, costs), 0.0)
    usage = sum((Usage(e.samples, e.prompt_tokens, e.output_tokens) for e in outcomes), Usage())
    right = sum(bool(each.correct) for each in outcomes)
    errors = [not each.correct for each in outcomes if each.answered]
    seen, unseen = ([e.correct for e in outcomes if e.seen is kind] for kind in (True, False))
    return ArmSummary(
        accuracy=right / len(outcomes),
        interval=wilson_interval(right, len(outcomes)),
        right=right,
        unchecked=sum(each.correct is None for each in outcomes),
        cut_off=sum(each.cut_off for each in outcomes),
        **vars(usage),
        seconds=round(sum(each.seconds for each in outcomes), 1),
        answered=len(errors) / len(outcomes),
        error=share(errors),
        error_interval=wilson_interval(sum(errors), len(errors)) if errors else None,
        seen=len(seen),
        unseen=len(unseen),
        accuracy_seen=share(seen),
        accuracy_unseen=share(unseen),
        unanswerable=sum(unanswerable),
        unanswerable_answered=share(
            each.answered for each, is_one in zip(outcomes, unanswerable, strict=True) if is_one
        ),
        cost=cost,
        cost_per_right=ratio(cost, right),
        tokens_per_right=ratio(usage.prompt_tokens + usage.output_tokens, right),
        stages=stages,
    )


def share(marks: Iterable[bool | None]) -> float | None:
    """Of those that are true. None if there are none at all."""
    counted = [bool(mark) for mark in marks]
    return ratio(sum(counted), len(counted))


def ratio(amount: float | None, whole: float | None) -> float | None:
    """None if either is not known, or the second is 0."""
    return amount / whole if amount is not None and whole else None


def _stage(
    stage: Stage, outcomes: Sequence[Outcome], prices: Prices, baselines: Baselines
) -> StageSummary:
    """A reply that holds no answer counts under `abstain`."""
    own = [at for at, e in enumerate(outcomes) if (e.stage if e.answered else "abstain") == stage]
    usage = sum((each.usage.get(stage, Usage()) for each in outcomes), Usage())
    right, cost = sum(bool(outcomes[at].correct) for at in own), prices.cost(stage, usage)
    return StageSummary(
        questions=len(own),
        answered=sum(outcomes[at].answered for at in own) / len(outcomes),
        right=right,
        accuracy=ratio(right, len(own)),
        baselines={name: share(its[at].correct for at in own) for name, its in baselines.items()},
        **vars(usage),
        cost=cost,
        cost_per_right=ratio(cost, right),
        tokens_per_right=ratio(usage.prompt_tokens + usage.output_tokens, right),
    )
