"""Tool calls as text, which is how a reply, a reference and an entry hold them.

A step is one line of JSON: a call, or a list of calls that are made together. A run of several
steps has a line for each. No tool's result is ever part of it.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from armrag.core.json_values import json_values


class Call(NamedTuple):
    """A tool's name, and what it is to be given."""

    name: str
    arguments: Mapping[str, Any]


Step = Sequence[Call]


def calls_text(steps: Iterable[Step]) -> str:
    """The one way in which they are written."""
    lists = ([call._asdict() for call in step] for step in steps if step)
    return "\n".join(json.dumps(own if own[1:] else own[0], ensure_ascii=False) for own in lists)


def steps_in(text: str) -> list[Step]:
    """The steps of a text that holds only calls. Any other text has none."""
    if '"arguments"' not in text:
        return []
    steps = [step_of(value) for value in json_values(text)]
    return steps if all(steps) else []


def step_of(value: object) -> Step:
    """The calls in a JSON value, or none if it holds anything else.

    A call may be as either of OpenAI's APIs or as Anthropic's writes it.
    """
    given = value.get("tool_calls", value) if isinstance(value, dict) else value
    calls = [_call_of(each) for each in (given if isinstance(given, list) else [given])]
    return [] if None in calls else [call for call in calls if call]


def _call_of(value: object) -> Call | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not (isinstance(value, dict) and isinstance(name := value.get("name"), str) and name):
        return None
    fields = value.keys() - {"name", "id", "call_id", "type", "status", "index", "caller"}
    if len(fields) > 1 or fields - {"arguments", "input", "parameters", "args"}:
        return None
    arguments = value[fields.pop()] if fields else None
    if isinstance(arguments, str) and len(parsed := json_values(arguments.strip() or "{}")) == 1:
        (arguments,) = parsed
    return Call(name, arguments or {}) if isinstance(arguments, dict | None) else None
