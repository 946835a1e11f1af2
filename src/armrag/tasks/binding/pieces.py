"""A solution as a syntax tree. With slots in place of its question's values, it is a template."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from itertools import chain, zip_longest
from typing import NamedTuple

NUMERIC = NUMBER, YEAR, MONTH, DAY = "number", "year", "month", "day"
"""The kinds of slot that every task has."""


class Slot(NamedTuple):
    """A hole in a value, for something of its kind that a question names."""

    kind: str
    width: int = 0
    """The digits that a number is padded to, as in a date."""
    power: int = 0
    """Of ten, as when dollars are asked for and cents are stored."""
    shift: int = 0
    """What is added, as when a year's range ends at the next."""

    def written(self, given: str) -> str:
        """What it holds, for what a question gives."""
        if self.kind not in NUMERIC or not (self.width or self.power or self.shift):
            return given
        return f"{Decimal(given).scaleb(self.power) + self.shift:f}".zfill(self.width)


class SlotName(NamedTuple):
    """What a slot has in common with its like in other templates."""

    place: str
    kind: str
    turn: int
    """How many with that place come before it."""
    follows: bool
    """The slot before it is in the same value."""


@dataclass(frozen=True)
class Value:
    """A leaf. Its slots stand between its texts."""

    place: str
    """What it is compared with, if anything, and then after a colon, how it is used."""
    texts: tuple[str, ...]
    is_text: bool = False
    kind: str = ""
    """Which of the task's own names it can be. With none, only its numbers can change."""
    slots: tuple[Slot, ...] = ()

    @property
    def text(self) -> str:
        """With a question mark for each slot."""
        return "?".join(self.texts)

    @cached_property
    def key(self) -> str:
        """Equal for leaves that are written alike."""
        slots = ["<{} {} {} {}>".format(*slot) for slot in self.slots]
        return (
            repr(interleaved(self.texts, slots)) if self.is_text else interleaved(self.texts, slots)
        )

    def filled(self, given: Iterator[str]) -> "Value":
        """With no slot left."""
        if not self.slots:
            return self
        text = interleaved(self.texts, [slot.written(next(given)) for slot in self.slots])
        return Value(self.place, (text,), self.is_text, self.kind)


@dataclass(frozen=True, eq=False)
class Piece:
    """A branch. What is inside it stands between its texts, which are in the task's own notation.

    One piece can take the place of another with the same role, unless that is empty.
    """

    role: str
    texts: tuple[str, ...]
    inner: "tuple[Piece | Value, ...]" = ()
    members: str = field(default="", kw_only=True)
    """If it is a set, such as of filters, the role of what can be added to it. It has no texts."""

    @cached_property
    def key(self) -> str:
        """Equal for trees that are written alike."""
        keys = [each.key for each in self.inner]
        return f"{{{' & '.join(keys)}}}" if self.members else interleaved(self.texts, keys)

    @cached_property
    def values(self) -> tuple[Value, ...]:
        """Its leaves, in order."""
        nested = (each.values if isinstance(each, Piece) else (each,) for each in self.inner)
        return tuple(chain.from_iterable(nested))

    @cached_property
    def pieces(self) -> "tuple[Piece, ...]":
        """Every branch below it."""
        below = (each for each in self.inner if isinstance(each, Piece))
        return tuple(chain.from_iterable((each, *each.pieces) for each in below))

    @property
    def head(self) -> "Piece":
        """What says what kind of answer it gives, as a query's columns do; or else all of it."""
        return next((each for each in self.inner if isinstance(each, Piece) and each.role), self)

    @cached_property
    def slot_names(self) -> tuple[SlotName, ...]:
        """For each of its slots, in order."""
        seen, names = Counter[tuple[str, str]](), []
        for value in self.values:
            for at, slot in enumerate(value.slots):
                place = f"{value.place} {value.text}"
                names.append(SlotName(place, slot.kind, seen[place, slot.kind], at > 0))
                seen[place, slot.kind] += 1
        return tuple(names)

    def holding(self, inner: "Iterable[Piece | Value]") -> "Piece":
        """With others inside it. A set is kept in one order."""
        held = sorted(inner, key=lambda each: each.key) if self.members else inner
        return Piece(self.role, self.texts, tuple(held), members=self.members)

    def with_values(self, values: Iterator[Value]) -> "Piece":
        """With other leaves, taken in order. No set is put in order again."""
        inner = (
            e.with_values(values) if isinstance(e, Piece) else next(values) for e in self.inner
        )
        return Piece(self.role, self.texts, tuple(inner), members=self.members)

    def changed(self, change: "Callable[[Piece], Piece | None]") -> "Piece":
        """With each outermost piece that `change` gives another for replaced by that."""
        if other := change(self):
            return other
        inner = [each.changed(change) if isinstance(each, Piece) else each for each in self.inner]
        is_same = all(new is old for new, old in zip(inner, self.inner, strict=True))
        return self if is_same else self.holding(inner)


def interleaved(texts: Iterable[str], between: Iterable[str]) -> str:
    """Some texts, with others in their gaps."""
    return "".join(chain.from_iterable(zip_longest(texts, between, fillvalue="")))
