"""What feedback on live traffic shows: the learning curve, the holdout comparison, the cost."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from armrag.core.prices import Prices
from armrag.core.records import Channel, Spent, Stage, Usage
from armrag.memory.collection import Memory
from armrag.studies.evaluation.statistics import unpaired_interval, wilson_interval

_ARMS: tuple[Channel, ...] = ("memory", "holdout")
_STAGES: dict[Stage, Channel] = {
    "reuse": "reuse",
    "model": "memory",
    "repair": "repair",
    "fallback": "fallback",
    "abstain": "abstain",
}
_COUNTED_AS: dict[Channel, Channel] = dict.fromkeys(_STAGES.values(), "memory")
_COUNTED_AS["holdout"] = "holdout"
_DIRECT: tuple[Channel, ...] = ("direct", "direct reuse")
_REUSED = {"reuse", "direct reuse"}
_UNCALLED = {*_REUSED, "abstain"}
_SERIES: dict[str, tuple[Channel, ...]] = {
    "answers": ("memory", "direct"),
    "direct": ("direct",),
    **{arm: (arm,) for arm in _ARMS},
}
FEWEST_COMPARED = 20
"""In each arm, before anything is said of their difference."""
_LEVEL_WITHIN = 0.1
_MOST_VERDICTS = 200_000
_MOST_POINTS, _FEWEST_IN_A_POINT = 12, 20
_DAYS = 30


def traffic(memory: Memory, prices: Prices | None = None) -> dict[str, Any]:
    """As JSON values. `answers` are all that the memory had a part in, whoever asked.

    Only the proxy's replies are in the `arms`, since only they are held out at random.
    """
    judged = sorted(
        (created, _COUNTED_AS.get(channel, "direct"), right)
        for channel in (*_COUNTED_AS, *_DIRECT)
        for created, right in memory.replies.verdicts(channel, _MOST_VERDICTS)
    )
    marks = [(arm, right) for _, arm, right in judged]
    points = min(_MOST_POINTS, max(1, len(marks) // _FEWEST_IN_A_POINT)) if marks else 0
    ends = [len(marks) * at // points for at in range(1, points + 1)]
    curve = [
        {"judged": end, **_accuracies(marks[start:end])}
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    overall, spent = _accuracies(marks), memory.replies.usage()
    arms = {arm: overall[arm] for arm in _ARMS if arm in overall}
    return {
        "curve": curve,
        "answers": overall.get("answers"),
        "direct": overall.get("direct"),
        "arms": arms,
        "gain": _gain(*arms.values()) if len(arms) == len(_ARMS) else None,
        "usage": _usage(spent),
        "savings": _savings([each for each in spent if each.arm != "holdout"], prices or Prices()),
    }


def by_stage(memory: Memory, prices: Prices) -> dict[str, Any]:
    """The proxy's requests, by the stage at which they ended, as JSON values.

    A stage's calls include the earlier ones of its requests.
    """
    spent = [each for each in memory.replies.usage() if each.arm in _COUNTED_AS]
    ours = [each for each in spent if each.arm != "holdout"]
    total = sum(each.number for each in ours if not each.unused)
    stages = {
        stage: _served(memory, [each for each in ours if each.arm == channel], prices, total)
        for stage, channel in _STAGES.items()
        if any(each.arm == channel for each in ours)
    }
    held_out = [each for each in spent if each.arm == "holdout"]
    return {
        "stages": stages,
        "memory": _all_stages(memory, ours, stages, prices) if total else None,
        "holdout": _served(memory, held_out, prices, None) if held_out else None,
        "estimated_fallback_cost": _at_fallback_price(ours, held_out, total, prices),
    }


def _served(
    memory: Memory, spent: Sequence[Spent], prices: Prices, total: int | None
) -> dict[str, Any]:
    """The judged replies stand for the rest in the cost of a right answer."""
    requests = sum(each.number for each in spent if not each.unused)
    answered = sum(each.number for each in spent if not each.unused and each.arm != "abstain")
    marks = [
        right
        for channel in {each.arm for each in spent}
        for _, right in memory.replies.verdicts(channel, _MOST_VERDICTS)
    ]
    accuracy = sum(marks) / len(marks) if marks else None
    calls = _calls(spent)
    cost = _cost(calls, prices)
    right = answered * (accuracy or 0)
    return {
        "requests": requests,
        "share": requests / total if total else None,
        "answered": answered / requests if requests else 0.0,
        "judged": len(marks),
        "accuracy": accuracy,
        **asdict(sum((usage for _, usage in calls), Usage())),
        "cost": cost,
        "cost_per_right": cost / right if right and cost is not None else None,
    }


def _all_stages(
    memory: Memory, spent: Sequence[Spent], stages: dict[Stage, Any], prices: Prices
) -> dict[str, Any]:
    """One stage may be judged more often than another, so each has its own accuracy if it can."""
    whole = _served(memory, spent, prices, None)
    answering = [row for stage, row in stages.items() if stage != "abstain"]
    judged = [row for row in answering if row["judged"]]
    right = sum(row["requests"] * row["accuracy"] for row in judged)
    if not right or whole["cost"] is None:
        return whole | {"cost_per_right": None}
    right *= sum(row["requests"] for row in answering) / sum(row["requests"] for row in judged)
    return whole | {"cost_per_right": whole["cost"] / right}


def _calls(spent: Sequence[Spent]) -> list[tuple[Stage, Usage]]:
    """Each with the stage whose price it has."""
    return [
        (
            each.unused or ("fallback" if each.arm == "fallback" else "model"),
            Usage(each.number, each.prompt_tokens, each.output_tokens),
        )
        for each in spent
        if each.unused or each.arm not in _UNCALLED
    ]


def _at_fallback_price(
    ours: Sequence[Spent], held_out: Sequence[Spent], requests: int, prices: Prices
) -> float | None:
    """As if each request had been one call of the mean length."""
    usage = sum((each for _, each in _calls(ours) or _calls(held_out)), Usage())
    cost = prices.cost("fallback", usage)
    return cost * requests / usage.calls if cost is not None and usage.calls and requests else None


def _accuracies(marks: list[tuple[Channel, bool]]) -> dict[str, dict[str, Any]]:
    counts = Counter(marks)
    totals = {
        name: [sum(counts[arm, right] for arm in arms) for right in (True, False)]
        for name, arms in _SERIES.items()
    }
    return {
        name: {"n": n, "right": right, "accuracy": right / n, "interval": wilson_interval(right, n)}
        for name, (right, wrong) in totals.items()
        if (n := right + wrong)
    }


def _gain(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """A handful of verdicts shows nothing, however they fall. Many can show that little differs."""
    low, high = unpaired_interval(ours["right"], ours["n"], theirs["right"], theirs["n"])
    finding = "unclear"
    if min(ours["n"], theirs["n"]) < FEWEST_COMPARED:
        finding = "too few"
    elif low > 0 or high < 0:
        finding = "helps" if low > 0 else "harms"
    elif max(-low, high) <= _LEVEL_WITHIN:
        finding = "level"
    difference = ours["accuracy"] - theirs["accuracy"]
    return {"difference": difference, "interval": (low, high), "finding": finding}


def _savings(spent: Sequence[Spent], prices: Prices) -> dict[str, Any]:
    """Each reused answer is taken to have spared what the other requests took on average."""
    days: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for each in spent:
        number = 0 if each.unused else each.number
        days[each.day].update(requests=number, reused=number * (each.arm in _REUSED))
    total, calls = sum(days.values(), Counter[str]()), _calls(spent)
    called = sum(each.number for each in spent if not each.unused and each.arm not in _UNCALLED)
    tokens = sum(usage.prompt_tokens + usage.output_tokens for _, usage in calls)
    cost, spared = _cost(calls, prices), total["reused"] / called if called else None
    return {
        "requests": total["requests"],
        "reused": total["reused"],
        "days": [{"day": day, **own} for day, own in days.items()][-_DAYS:],
        "spent": {"tokens": tokens, "cost": cost},
        "saved": {
            "tokens": None if spared is None else spared * tokens,
            "cost": None if spared is None or cost is None else spared * cost,
        },
    }


def _cost(calls: Sequence[tuple[Stage, Usage]], prices: Prices) -> float | None:
    costs = [prices.cost(stage, usage) for stage, usage in calls]
    return None if None in costs or prices == Prices() else float(sum(filter(None, costs)))


def _usage(spent: Sequence[Spent]) -> dict[str, Any]:
    by_arm: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_day: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for day, channel, unused, number, prompt_tokens, output_tokens in spent:
        requests = 0 if unused else number
        for totals in (by_arm[_COUNTED_AS.get(channel, "direct")], by_day[day]):
            totals.update(
                requests=requests, prompt_tokens=prompt_tokens, output_tokens=output_tokens
            )
    return {"arms": dict(by_arm), "days": dict([*by_day.items()][-_DAYS:])}
