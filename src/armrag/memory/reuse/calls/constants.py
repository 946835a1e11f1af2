"""Foretell the arguments that a question does not say, such as a unit, a flag or a category."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from armrag.memory.reuse.calls.examples import worked_out
from armrag.memory.reuse.calls.styles import STYLES
from armrag.memory.reuse.calls.teachers import Teacher
from armrag.tasks.binding.calls import WORKED_OUT
from armrag.tasks.binding.pieces import Value

Leaves = tuple[Value, ...]

_FEWEST_USES, _MOST_CHOICES, _WORTH_A_CHOICE = 2, 3, 0.15
_NEVER_WORKED_OUT = {"true", "false", "null", "[]", "{}"}


class Choice(NamedTuple):
    """What stands in the places that the question leaves unfilled."""

    leaves: Leaves
    doubt: float
    """The share of the forecast that goes against them, summed over those places."""
    unknown: Leaves
    """The places that may need a value to be worked out."""


class Constants:
    """For one question and one head. A value that only one example has was worked out for it."""

    def __init__(self, teachers: Sequence[Teacher], weights: Mapping[str, float]) -> None:
        own = [each for each in teachers if each.is_own]
        by_place = {each.example.id: _by_place(each) for each in own}
        uses = Counter(leaves for places in by_place.values() for leaves in places.values())
        unsaid = {
            places[leaf.place]
            for each in own
            for places in [by_place[each.example.id]]
            for leaf in each.example.template.values
            if not leaf.slots
        }
        self._shares = defaultdict[str, dict[Leaves, float]](lambda: defaultdict(float))
        for name, places in by_place.items():
            for place, leaves in places.items():
                if leaves in unsaid:
                    kept = leaves if _is_constant(leaves, uses) else (worked_out(leaves[0]),)
                    self._shares[place][kept] += weights.get(name, 0)
        for shares in self._shares.values():
            shares[()] = 1 - sum(shares.values())

    def choices(self, filled: Collection[str]) -> list[Choice]:
        """The likeliest few, given the places that the question fills."""
        found = [Choice((), 0.0, ())]
        for place in sorted(self._shares.keys() - filled):
            ranked = sorted(self._shares[place].items(), key=lambda each: -each[1])
            likely = ranked[:1] + [each for each in ranked[1:] if each[1] >= _WORTH_A_CHOICE]
            unknown = tuple(e for leaves, _ in likely for e in leaves if e.kind == WORKED_OUT)
            longer = (
                Choice(each.leaves + leaves, each.doubt + max(0, 1 - share), each.unknown + unknown)
                for each in found
                for leaves, share in likely[:_MOST_CHOICES]
            )
            found = sorted(longer, key=lambda each: each.doubt)[:_MOST_CHOICES]
        return found


def said_leaves(teacher: Teacher) -> list[Value]:
    """Its leaves, with the values that its own question gave."""
    given = (STYLES[leaf.slots[0].kind](said) for leaf, said in teacher.slots)
    return [
        Value(leaf.place, (next(given),), leaf.is_text, leaf.kind) if leaf.slots else leaf
        for leaf in teacher.example.template.values
    ]


def lasting_leaves(teacher: Teacher, teachers: Sequence[Teacher]) -> list[Value]:
    """As `said_leaves`, but an unsaid value is worked out unless it is a constant of `teachers`."""
    uses = Counter(leaves for e in teachers if e.is_own for leaves in _by_place(e).values())
    places, template = _by_place(teacher), teacher.example.template
    return [
        said if leaf.slots or _is_constant(places[leaf.place], uses) else worked_out(leaf)
        for leaf, said in zip(template.values, said_leaves(teacher), strict=True)
    ]


def _by_place(teacher: Teacher) -> dict[str, Leaves]:
    found = defaultdict[str, Leaves](tuple)
    for leaf in said_leaves(teacher):
        found[leaf.place] += (leaf,)
    return found


def _is_constant(leaves: Leaves, uses: Counter[Leaves]) -> bool:
    if any(leaf.kind == WORKED_OUT for leaf in leaves):
        return False
    is_fixed = all(not e.text or (not e.is_text and e.text in _NEVER_WORKED_OUT) for e in leaves)
    return is_fixed or uses[leaves] >= _FEWEST_USES
