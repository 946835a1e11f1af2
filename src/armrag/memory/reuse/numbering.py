"""Tell which of a solution's numbers came from its question.

Where that is unclear, a number stays as it is, and the template serves only that number.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from armrag.core.records import digest
from armrag.tasks.binding.base import Mention
from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import DAY, MONTH, NUMBER, YEAR, Piece, Slot, Value

_DIGITS = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)(?![\d.])")
_DATE_FIELDS = re.compile(r"[\d%:/ -]+")
_YEAR_FIRST = re.compile(r"\d{4}[-/]\d\d")
_MIDNIGHT = r"(?:[ T]00:00(?::00)?)?"
_YEAR_BEGINS = re.compile(rf"\?-01(?:-01)?{_MIDNIGHT}")
_BOUND = re.compile(
    rf"{_YEAR_BEGINS.pattern}|\?-\?-[?0]1?{_MIDNIGHT}|\?-(?:12|12-31|\?-\?)(?:[ T]23:59(?::59)?)?"
)
"""A date at which the year, month or day that a question gives begins or ends."""
_COMMON = {"0", "1"}
_SMALL = 100
_POWERS = (2, -2, 3, -3)

Habits = Counter[str]
"""How often each value stands in its place though its question does not give it."""


class Match(NamedTuple):
    """A value, perhaps with slots, and what filled each."""

    value: Value
    mentions: tuple[Mention, ...] = ()

    @property
    def starts(self) -> set[int]:
        """Where those are in the question."""
        return {each.start for each in self.mentions}


def habits_of(solved: Iterable[tuple[str, Piece]]) -> Habits:
    """From questions and their trees."""
    habits = Habits()
    for question, tree in solved:
        given = set(map(_worth, numbers_in(question)))
        for value in tree.values:
            if (own := {*map(Decimal, _DIGITS.findall(value.text))}) and not own & given:
                habits[_habit(value)] += 1
    return habits


def with_numbers(values: Sequence[Value], numbers: list[Mention], habits: Habits) -> list[Match]:
    """A value that is often there unasked, as in LIMIT 1, gets only a number that is free."""
    found = list(map(Match, values))
    users = defaultdict[int, list[Value]](list)

    def usualness(value: Value) -> float:
        return habits[_habit(value)] + (value.text in _COMMON) / 2

    for derive in (_as_given, _as_derived):
        for at in sorted(range(len(values)), key=lambda at: usualness(values[at])):
            freest = sorted(numbers, key=lambda each: (not each.is_exact, len(users[each.start])))
            value = values[at]
            if found[at].mentions or not (match := next(derive(value, freest, users), None)):
                continue
            others = [[v for v in users[start] if v.place != value.place] for start in match.starts]
            if derive is _as_derived or not (usualness(value) and all(others)):
                found[at] = match
                for start in match.starts:
                    users[start].append(value)
    unclear = {start for start, own in users.items() if _are_rivals(own)}
    unclear |= _half_understood(values, found)
    return [Match(v) if unclear & m.starts else m for v, m in zip(values, found, strict=True)]


def _as_given(value: Value, numbers: list[Mention], _users: object) -> Iterator[Match]:
    """With a slot for each of its numbers, or for the leading fields of a range's bound."""
    parts = _DIGITS.split(value.text) if value.is_text else ["", value.text, ""]
    is_date = value.is_text and bool(_DATE_FIELDS.fullmatch(value.text))
    slots: list[Slot] = []
    mentions: list[Mention] = []
    for digits in parts[1::2]:
        equal = (e for e in numbers if _worth(e) == Decimal(digits) and e not in mentions)
        if not (mention := next(equal, None)) or (value.text == "1" and not mention.is_exact):
            break
        is_padded = value.is_text and ((is_date and len(digits) == 2) or re.match(r"0\d", digits))
        slots.append(Slot(_kind(value, len(slots), mention), len(digits) if is_padded else 0))
        mentions.append(mention)
    texts = (*parts[: 2 * len(slots) : 2], "".join(parts[2 * len(slots) :]))
    slotted = replace(value, texts=texts, slots=tuple(slots))
    if slots and (len(slots) == len(parts) // 2 or _BOUND.fullmatch(slotted.text)):
        yield Match(slotted, tuple(mentions))


def _kind(value: Value, at: int, mention: Mention) -> str:
    """A date's field takes only its like, however the next question orders them."""
    field = (YEAR, MONTH, DAY)[at : at + 1] if _YEAR_FIRST.match(value.text) else ()
    return next(kind for kind in (*field, YEAR, NUMBER, MONTH) if kind in mention.readings)


def _as_derived(
    value: Value, numbers: list[Mention], users: dict[int, list[Value]]
) -> Iterator[Match]:
    """As the start of the year after one that is given, or as a number in other units."""
    for each in numbers:
        next_year = f"{_worth(each) + 1:f}"
        rest = value.text.removeprefix(next_year)
        bounds = [rest, *(other.text[len(next_year) :] for other in users[each.start])]
        are_years = YEAR in each.readings and all(_YEAR_BEGINS.fullmatch(f"?{b}") for b in bounds)
        if rest != value.text and are_years:
            yield Match(replace(value, texts=("", rest), slots=(Slot(YEAR, shift=1),)), (each,))
        for power in _POWERS if each.is_exact and not (value.is_text or users[each.start]) else ():
            if value.text not in _COMMON and _worth(each).scaleb(power) == Decimal(value.text):
                slot = Slot(NUMBER, power=power)
                yield Match(replace(value, texts=("", ""), slots=(slot,)), (each,))


def _are_rivals(users: list[Value]) -> bool:
    """Whether a small number stands in two places, of which one may be a coincidence."""
    return len({v.place for v in users if not v.is_text and abs(Decimal(v.text)) < _SMALL}) > 1


def _half_understood(values: Sequence[Value], found: list[Match]) -> set[int]:
    """The numbers at one end of a range whose other end may have been worked out from them."""

    def likeness(value: Value) -> tuple[str, str]:
        return value.place.rpartition(":")[0], _DIGITS.sub("?", value.text)

    pairs = [*zip(values, found, strict=True)]
    fixed = {likeness(v) for v, match in pairs if not match.mentions and v.text not in _COMMON}
    unclear = (match.starts for v, match in pairs if likeness(v) in fixed and likeness(v)[0])
    return set().union(*unclear)


def _worth(number: Mention) -> Decimal:
    return Decimal(number.number or 0)


def _habit(value: Value) -> str:
    """Hashed, so that the counts do not spell out an entry that is later forgotten."""
    return digest(value.place, value.text)
