"""Decide which of a column's values may go to a model that has not been told them."""

import re
from collections.abc import Mapping

from armrag.tasks.binding.words import uncamelled

MOST_CATEGORIES = 12
_LONGEST_CATEGORY = 40
_SECRET = re.compile(
    r"passw|passcode|passphrase|secret|token|credential|apikey"
    r"|\b(?:pass|pwd?|pin|hash|salt|otp|cvv|cvc|(?:api|private|access) key)\b"
)
_PERSONAL = re.compile(
    r"name|mail|phone|mobile|addr|street|birth|passport|licen[cs]e|salary|postcode"
    r"|diagnos|religio|ethnic"
    r"|\b(?:id|uuid|key|no|number|ssn|nin|tax|iban|card|account|ip|dob|zip|tel|login|handle|by"
    r"|first|last|user|customer|client|patient|employee|staff|person|member|owner|author|manager"
    r"|contact|student|teacher|doctor|agent|rep|assignee|buyer|seller|sender|recipient|payee"
    r"|note|comment|message)s?\b"
)
_CLASSIFYING = re.compile(
    r"\b(?:status|state|stage|type|kind|category|class|tier|level|plan|segment|priority|role"
    r"|method|channel|region|country|city|currency|unit|department|dept)(?: name)?\Z"
)
_IDENTIFIER = re.compile(r"@|://|(?:\d\D?){5}|(?=\S*\d)\S{12}")
_FULL_NAME = re.compile(r"\w+(?:[ ,.'-]+\w+){1,3}")


def is_secret(column: str) -> bool:
    """Whether it would tell too much even to confirm that the column holds a given value."""
    return bool(_SECRET.search(_words(column)))


def categories(column: str, counts: Mapping[str, int]) -> list[str]:
    """The repeated values of a column that sorts rows into a few kinds. Of any other, none."""
    words, repeated = _words(column), sorted(value for value, n in counts.items() if n > 1)
    if len(counts) > MOST_CATEGORIES or 2 * len(repeated) <= len(counts) or is_secret(column):
        return []
    if any(len(value) > _LONGEST_CATEGORY or _IDENTIFIER.search(value) for value in counts):
        return []
    names = sum(value.istitle() and bool(_FULL_NAME.fullmatch(value)) for value in counts)
    is_personal = _PERSONAL.search(words) or 2 * names > len(counts)
    return [] if is_personal and not _CLASSIFYING.search(words) else repeated


def _words(column: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", uncamelled(column))).lower()
