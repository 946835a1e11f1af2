"""Tell when a template holds something that was true only of the asker or the day it came from."""

import re
from datetime import UTC, datetime

from armrag.core.instructions import has_particulars
from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import Piece, Value

_YEAR = r"(?:19|2[01])\d\d"
_DATE = re.compile(
    rf"({_YEAR})(?:[-/.]?(\d\d)(?:[-/.]?(\d\d))?)?(?![\d.])|(\d\d?)[-/.](\d\d?)[-/.]({_YEAR})"
)
_EPOCH = re.compile(r"(1\d{9})(?:\d{3})?")
_OF_A_PERSON = re.compile(r"(?:id|name|mail|user|owner|login|tenant)s?(?::|\"]$)", re.IGNORECASE)


def stale_constant(template: Piece, created: str, instructions: str) -> str | None:
    """A constant that the question did not give, and that may not hold now.

    "Last month" became a date on the day that it was asked. And instructions count as the same
    whatever date, id or name they give, though a solution may have used it.
    """
    is_particular = has_particulars(instructions)
    constants = [each for each in template.values if not each.slots]
    has_month = any("month" in each.place.lower() for each in constants)
    for value in constants:
        fields = _date_fields(value)
        if is_particular and (fields or _OF_A_PERSON.search(value.place)):
            if not _is_given(value, fields, instructions):
                return value.text
        elif fields and _has_passed(max(fields), max(len(fields), 1 + has_month), created):
            return value.text
    return None


def _date_fields(value: Value) -> list[int]:
    """Its year, and any month and day, in any order."""
    if epoch := _EPOCH.fullmatch(value.text):
        return [*datetime.fromtimestamp(int(epoch[1]), UTC).timetuple()[:3]]
    date = _DATE.match(value.text)
    fields = [int(each) for each in date.groups() if each] if date else []
    return fields if sum(each > 31 for each in fields) == 1 else []


def _is_given(value: Value, fields: list[int], instructions: str) -> bool:
    """A date may be spelt in any way, so long as its fields stand together."""
    if not fields:
        return bool(re.search(rf"(?<!\w){re.escape(value.text.strip('%'))}(?!\w)", instructions))
    given = [float(each.number or 0) for each in numbers_in(instructions)]
    return any(sorted(given[at : at + len(fields)]) == sorted(fields) for at in range(len(given)))


def _has_passed(year: int, fields: int, created: str) -> bool:
    """Whether a date is near an entry's day, and it is now another day, month or year."""
    is_near = created[:4].isdecimal() and abs(year - int(created[:4])) <= 1
    return is_near and not datetime.now(UTC).isoformat().startswith(created[: 1 + 3 * fields])
