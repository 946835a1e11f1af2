"""Tell when a template holds something that was true only of the asker or the day it came from."""

import re
from datetime import UTC, datetime

from armrag.core.instructions import has_particulars
from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import NUMBER, Piece

_DATE = re.compile(r"(?:19|2[01])\d\d(?:-\d\d){0,2}(?!\d)")
_OF_A_PERSON = re.compile(r"(?:id|name|mail|user|owner|login|tenant)s?:", re.IGNORECASE)


def stale_constant(template: Piece, created: str, instructions: str) -> str | None:
    """A constant that the question did not give, and that may not hold now.

    "Last month" became a date on the day that it was asked. And instructions count as the same
    whatever date, id or name they give, though a solution may have used it.
    """
    is_particular = has_particulars(instructions)
    for value in (each for each in template.values if not each.slots):
        date = _DATE.match(value.text)
        if is_particular and (date or _OF_A_PERSON.search(value.place)):
            if not _is_given(date[0] if date else value.text.strip("%"), instructions):
                return value.text
        elif date and _has_passed(date[0], created):
            return value.text
    return None


def _is_given(value: str, instructions: str) -> bool:
    """A date may be spelt in any way, so long as its fields stand together."""
    if not _DATE.fullmatch(value):
        return bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", instructions))
    fields = sorted(map(float, value.split("-")))
    given = [float(each.readings[NUMBER]) for each in numbers_in(instructions)]
    return any(sorted(given[at : at + len(fields)]) == fields for at in range(len(given)))


def _has_passed(date: str, created: str) -> bool:
    """Whether a date is near an entry's day, and it is now another day, month or year."""
    is_near = created[:4].isdecimal() and abs(int(date[:4]) - int(created[:4])) <= 1
    return is_near and not datetime.now(UTC).isoformat().startswith(created[: len(date)])
