"""The ways in which some words of a question become an argument's value."""

import re
from collections.abc import Callable, Collection
from decimal import Decimal

from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import NUMBER

DIGITS = "digits"


def _digits(said: str) -> str:
    found = [each.readings[NUMBER] for each in numbers_in(said) if NUMBER in each.readings]
    return found[0] if len(found) == 1 else ""


def _number(said: str) -> str:
    return (digits := _digits(said)) and f"{Decimal(digits).normalize():f}"


STYLES: dict[str, Callable[[str], str]] = {
    "as said": str,
    "lower": str.lower,
    "upper": str.upper,
    "title": str.title,
    "snake": lambda said: re.sub(r"[\s-]+", "_", said.lower()),
    "upper snake": lambda said: re.sub(r"[\s-]+", "_", said.upper()),
    "hyphens": lambda said: re.sub(r"\s+", "-", said.lower()),
    DIGITS: _digits,
    NUMBER: _number,
}
"""Each gives nothing for words that it cannot read. Only the last gives no text, but a number."""


def usual_style(known: Collection[tuple[str, str]]) -> str:
    """The plainest style that gives most of some values, each as its style and what was said."""
    values = [(style == NUMBER, said, STYLES[style](said)) for style, said in known]

    def fits(style: str) -> int:
        is_number, write = style == NUMBER, STYLES[style]
        return sum(own == is_number and write(said) == value for own, said, value in values)

    return max(STYLES, key=fits) if {style for style, _ in known} != {"as said"} else "as said"
