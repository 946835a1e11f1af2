"""Put first the waiting replies whose verdicts would teach the most."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from armrag.core.records import Channel
from armrag.memory.collection import Memory

RANDOMISED: frozenset[Channel] = frozenset(
    {"memory", "reuse", "repair", "fallback", "abstain", "holdout"}
)
"""The proxy's replies, of which some may have been held out."""
_RANKED = 500
_WEIGHTS: dict[Channel, float] = {
    "abstain": 3, "fallback": 3, "repair": 2, "reuse": 0.5, "direct reuse": 0.5
}  # fmt: skip


class Ranked(NamedTuple):
    """A waiting reply, and how many of those that were ranked put its question."""

    id: str
    asked: int


def ranked(memory: Memory, but: Collection[str], *, is_blind: bool) -> list[Ranked]:
    """The newest few hundred that are not among some ids, the most instructive first.

    A question that is asked often, or that the cheap stages failed at, teaches most. One that is
    solved already teaches little, and so does a second reply to it. While some replies are held
    out, the order `is_blind` to the stage, which would bias the comparison.
    """
    heads = memory.replies.heads(_RANKED + len(but))
    asked, left_out = Counter(problem for _, problem, _ in heads), {*but}
    solved = memory.lists.solved([*asked])
    taken = {problem for name, problem, _ in heads if name in left_out}
    keys = {}
    for name, problem, arm in heads:
        if name not in left_out:
            weight = 1 if is_blind and arm in RANDOMISED else _WEIGHTS.get(arm, 1)
            key = (problem in taken, problem in solved, -weight * asked[problem])
            keys[Ranked(name, asked[problem])] = key
            taken.add(problem)
    return sorted(keys, key=keys.__getitem__)
