"""Find the numbers in a question. Each field of a date is one, and so is a month's name."""

import re
from collections.abc import Iterator
from decimal import Decimal

from armrag.tasks.binding.base import Mention
from armrag.tasks.binding.pieces import DAY, MONTH, NUMBER, YEAR
from armrag.tasks.quantities import NUMBER_WORDS

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name: str(number) for number, name in enumerate(_NAMES.split(), 1)}
_WORDS = {word: value for word, value in NUMBER_WORDS.items() if value}
_POWERS = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "billion": 9}
_FIELDS = {YEAR: range(1900, 2200), MONTH: range(1, 13), DAY: range(1, 32)}
_NUMBER = re.compile(
    rf"\b(?P<month>{'|'.join(_MONTHS)})\b"
    r"|(?:(?P<field>(?<![\d.])\d\d?(?=\.\d\d?\.\d)|(?<=\d\.)\d+)"
    r"|(?P<sign>(?<![^\s(=<>$])[-\u2212][$\u20ac\u00a3]?)?(?<![A-Za-z\d])"
    r"(?P<digits>\d{1,18}(?:,\d{3}(?!\d)){0,5}(?:\.\d{1,18})?|(?<!\.)\.\d{1,18})"
    rf"|\b(?P<word>{'|'.join(_WORDS)})(?:(?<=ty)[ -](?P<unit>{'|'.join([*_WORDS][:9])}))?\b)"
    rf"(?: ?(?P<power>{'|'.join(_POWERS)})\b)?",
    re.IGNORECASE | re.ASCII,
)


def numbers_in(question: str) -> Iterator[Mention]:
    """In order. One in words is not exact, since "one" and "may" have other uses."""
    for found in _NUMBER.finditer(question):
        if found["month"]:
            yield Mention(*found.span(), {MONTH: _MONTHS[found["month"].lower()]}, is_exact=False)
            continue
        spelled = (_WORDS[word.lower()] for word in found.group("word", "unit") if word)
        digits = (found["field"] or found["digits"] or str(sum(spelled))).replace(",", "")
        value = Decimal(f"-{digits}" if found["sign"] else digits)
        text = f"{value.scaleb(_POWERS[found['power'].lower()]) if found['power'] else value:f}"
        text = digits if digits.isdecimal() and Decimal(digits) == Decimal(text) else text
        fields = [kind for kind, own in _FIELDS.items() if text.isdecimal() and int(text) in own]
        yield Mention(*found.span(), dict.fromkeys([NUMBER, *fields], text), not found["word"])
