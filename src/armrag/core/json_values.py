"""JSON as a model or a person writes it, and what makes two values equal."""

import json
import math
import re
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Any, NoReturn

DEEPEST = 50
_SPACE, _OPENING = re.compile(r"\s*"), re.compile(r"[{\[]")
_MOST_OPENINGS = 200


def json_values(text: str) -> list[Any]:
    """The values that make up a text, one after another. It has none if it holds anything else."""
    values, at = [], _skip(text, 0)
    while at < len(text):
        if not (found := _value_at(text, at)):
            return []
        values.append(found[0])
        at = _skip(text, found[1])
    return values


def embedded_values(text: str) -> Iterator[Any]:
    """The objects and lists among a text's other words.

    Nothing is taken from inside one that is broken, where it would pass for the whole.
    """
    end = 0
    for opening in islice(_OPENING.finditer(text), _MOST_OPENINGS):
        if opening.start() >= end:
            found = _value_at(text, opening.start())
            end = found[1] if found else _end_of_brackets(text, opening.start())
            yield from found[:1] if found else ()


def by_value(value: Any) -> Hashable:
    """Equal whatever the order of keys, and for 1 and 1.0, but not for 1 and true."""
    if isinstance(value, dict):
        return frozenset((key, by_value(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(by_value, value))
    return b"%r" % value if isinstance(value, bool) else value  # no JSON value is bytes


def nests_within(value: object, depth: int = DEEPEST) -> bool:
    """Whether its objects and lists go no deeper than that."""
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(nests_within(item, depth - 1) for item in items)


def _value_at(text: str, at: int) -> tuple[Any, int] | None:
    try:
        value, end = _DECODER.raw_decode(text, at)
    except (ValueError, RecursionError):
        return None
    return (value, end) if nests_within(value) else None


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for bracket in re.compile(r"[\[\]{}]").finditer(text, start):
        if not (depth := depth + (1 if bracket[0] in "[{" else -1)):
            return bracket.end()
    return len(text)


def _skip(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _refuse(text)


def _refuse(text: str) -> NoReturn:
    raise ValueError(text)


_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_refuse)
