"""Read the shape of a solution: as SQL, Python or arithmetic, or failing those, as words."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from armrag.core.calls import steps_in
from armrag.core.errors import InputError
from armrag.core.records import Problem, alternatives
from armrag.tasks.shapes.arithmetic import ROLES, arithmetic_shape
from armrag.tasks.shapes.base import Parts, Shape, Uses, likeness
from armrag.tasks.shapes.python import python_shape
from armrag.tasks.shapes.sql import sql_shape

__all__ = [
    "FORMLESS",
    "ROLES",
    "Parts",
    "Shape",
    "ShapeReader",
    "Uses",
    "likeness",
    "own_shape",
    "shape_of",
]

ShapeReader = Callable[[Problem], str | Iterable[str] | Mapping[str, float]]
"""A user's own: from a solved problem to a name, to parts, or to parts with weights."""

FORMLESS = "no working"
_MOST_CHARACTERS = 20_000
_MOST_BARE_WORDS = 5
_LABEL = re.compile(r"[^\W\d]{2}[\w'&/?-]*(?: [^\W\d][\w'&/?-]*){0,4}")
"""A short answer in words. It counts for as much as all of a rationale's wording."""


def shape_of(solved: Problem) -> Shape:
    """The shape of a problem's rationale, or with none, of its answer."""
    answer = next(iter(alternatives(solved.answer)), "") or solved.rationale.strip()
    text = (solved.rationale or answer)[:_MOST_CHARACTERS]
    if steps := steps_in(text):
        calls = [call for step in steps for call in step]
        parts = (f"{call.name} {name}" for call in calls for name in ("", *call.arguments))
        return Shape(dict.fromkeys(parts, 1.0), ", ".join(call.name for call in calls))
    if _LABEL.fullmatch(answer) and not sql_shape(answer):
        return Shape(_wording(text) | {f"answer {answer.casefold()}": 1.0}, answer)
    is_prose = len(text.split()) > _MOST_BARE_WORDS
    return (
        sql_shape(text)
        or python_shape(text)
        or arithmetic_shape(text, solved.question)
        or Shape(_wording(text), "reasoning in words" if is_prose else FORMLESS)
    )


def own_shape(reader: ShapeReader, solved: Problem) -> Shape:
    """The shape that a user's function gives. Its heaviest part names the group."""
    try:
        given = reader(solved)
        counted = Counter([given] if isinstance(given, str) else given)
        parts = {str(name): float(weight) for name, weight in counted.items() if weight > 0}
    except Exception as error:
        raise InputError(
            f"The shape function failed on {solved.place} ({error!r}). It takes a Problem, and "
            "returns a name, a list of parts, or a mapping of parts to weights."
        ) from error
    return Shape(parts or {"none": 1}, max(parts, key=parts.__getitem__, default="none"))


def _wording(text: str) -> dict[str, float]:
    words = set(re.findall(r"[^\W\d_]+", text.casefold()))
    return {f"word {word}": 1 / len(words) for word in sorted(words)} or {"no words": 1.0}
