"""Beyond the ARM-RAG paper: keep only short, sound rationales, and show them only where sure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from armrag.core.entries import Solution
from armrag.studies.reproduction.arm_rag_calls import Marked
from armrag.tasks.binding.arithmetic import adds_up


def shortest_sound(entries: Sequence[Solution]) -> list[Solution]:
    """For each problem, the shortest of its rationales whose arithmetic holds."""
    sound = (entry for entry in entries if adds_up(entry.rationale, str(entry.answer)))
    return [
        min(alike, key=lambda entry: len(entry.rationale))
        for _, alike in groupby(sound, lambda entry: entry.question)
    ]


@dataclass(frozen=True)
class Gate:
    """`k` hints are shown if the best scores at least `least`."""

    k: int
    least: float

    def pick(self, plain: Sequence[Marked], hinted: Sequence[Marked]) -> list[Marked]:
        """For each problem, the attempt that the gate would have made."""
        pairs = zip(plain, hinted, strict=True)
        return [helped if _sureness(helped) >= self.least else alone for alone, helped in pairs]


def best_gate(plain: Sequence[Marked], hinted: Mapping[int, Sequence[Marked]]) -> Gate:
    """The one that gets most right, given the attempts at each k. A tie goes to fewer hints."""
    gates = [Gate(k, _sureness(attempt)) for k, attempts in hinted.items() for attempt in attempts]

    def worth(gate: Gate) -> tuple[int, int, float]:
        return sum(each.is_right for each in gate.pick(plain, hinted[gate.k])), -gate.k, gate.least

    always, never = (Gate(min(hinted), least) for least in (-math.inf, math.inf))
    return max([*gates, never], key=worth) if gates else always


def _sureness(marked: Marked) -> float:
    return max((hit.score for hit in marked.attempt.sources), default=-math.inf)
