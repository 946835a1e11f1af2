"""What feedback on live traffic shows: the learning curve, the holdout comparison, the cost."""

from collections import Counter, defaultdict
from typing import Any

from armrag.core.records import Channel
from armrag.memory.collection import Memory
from armrag.studies.evaluation.statistics import unpaired_interval, wilson_interval

_ARMS: tuple[Channel, ...] = ("memory", "holdout")
_MOST_VERDICTS = 200_000
_MOST_POINTS, _FEWEST_IN_A_POINT = 12, 20
_DAYS = 14


def traffic(memory: Memory) -> dict[str, Any]:
    """As JSON values. Only the proxy's replies count, since only they are held out at random."""
    judged = sorted(
        (created, arm, right)
        for arm in _ARMS
        for created, right in memory.replies.verdicts(arm, _MOST_VERDICTS)
    )
    marks = [(arm, right) for _, arm, right in judged]
    points = min(_MOST_POINTS, max(1, len(marks) // _FEWEST_IN_A_POINT)) if marks else 0
    ends = [len(marks) * at // points for at in range(1, points + 1)]
    curve = [
        {"judged": end, **_accuracies(marks[start:end])}
        for start, end in zip([0, *ends], ends, strict=False)
    ]
    arms, gain = _accuracies(marks), None
    if len(arms) == len(_ARMS):
        ours, theirs = (arms[arm] for arm in _ARMS)
        gain = {
            "difference": ours["accuracy"] - theirs["accuracy"],
            "interval": unpaired_interval(ours["right"], ours["n"], theirs["right"], theirs["n"]),
        }
    return {"curve": curve, "arms": arms, "gain": gain, "usage": _usage(memory)}


def _accuracies(marks: list[tuple[Channel, bool]]) -> dict[str, dict[str, Any]]:
    counts = Counter(marks)
    totals = {arm: (counts[arm, True], counts[arm, True] + counts[arm, False]) for arm in _ARMS}
    return {
        arm: {"n": n, "right": right, "accuracy": right / n, "interval": wilson_interval(right, n)}
        for arm, (right, n) in totals.items()
        if n
    }


def _usage(memory: Memory) -> dict[str, Any]:
    by_arm: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_day: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for day, arm, requests, prompt_tokens, output_tokens in memory.replies.usage():
        for totals in (by_arm[arm], by_day[day]):
            totals.update(
                requests=requests, prompt_tokens=prompt_tokens, output_tokens=output_tokens
            )
    return {"arms": dict(by_arm), "days": dict([*by_day.items()][-_DAYS:])}
