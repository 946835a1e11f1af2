"""Find the numbers in a question. Each field of a date is one, and so is a month's name."""

import re
from collections.abc import Iterator
from decimal import Decimal

from armrag.tasks.binding.base import Mention
from armrag.tasks.binding.pieces import NUMBER

_COUNTS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_MONTHS = "january february march april may june july august september october november december"
_WORDS = (
    {word: value for value, word in enumerate(_COUNTS.split(), 1)}
    | {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
    | {word: value for value, word in enumerate(_MONTHS.split(), 1)}
)
_POWERS = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "billion": 9}
_NUMBER = re.compile(
    r"(?:(?P<field>(?<![\d.])\d\d?(?=\.\d\d?\.\d)|(?<=\d\.)\d+)"
    r"|(?<![A-Za-z\d])(?P<digits>(?:(?<![^\s(])-)?\d{1,18}(?:,\d{3}(?!\d)){0,5}(?:\.\d{1,18})?)"
    rf"|\b(?P<word>{'|'.join(_WORDS)})(?:(?<=ty)[ -](?P<unit>{'|'.join(_COUNTS.split()[:9])}))?\b)"
    rf"(?: ?(?P<power>{'|'.join(_POWERS)})\b)?",
    re.IGNORECASE | re.ASCII,
)


def numbers_in(question: str) -> Iterator[Mention]:
    """In order. One in words is not exact, since "one" and "may" have other uses."""
    for found in _NUMBER.finditer(question):
        spelled = (_WORDS[word.lower()] for word in found.group("word", "unit") if word)
        value = (found["field"] or found["digits"] or str(sum(spelled))).replace(",", "")
        if found["power"]:
            value = f"{Decimal(value).scaleb(_POWERS[found['power'].lower()]):f}"
        yield Mention(found.start(), found.end(), {NUMBER: value}, not found["word"])
