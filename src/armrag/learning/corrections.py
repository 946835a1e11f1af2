"""Read a correction or an expected answer, which may be text, tool calls or other JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from armrag.core.calls import Step, calls_text, step_of
from armrag.core.errors import InputError
from armrag.core.forms import Form
from armrag.core.json_values import DEEPEST, json_values, nests_within
from armrag.core.messages import as_step
from armrag.core.records import PendingReply, Reference, storable
from armrag.readers.turns import turn_of
from armrag.tasks import Task
from armrag.tasks.custom import FunctionTask
from armrag.tasks.structured import CallTask, JsonTask, StructuredTask, within

Given = str | Mapping[str, Any] | Sequence[Any]


def correction_text(given: Given, held: PendingReply, task: Task | None) -> str:
    """Calls are written in our one way, unless the application reads them from the reply's text."""
    text, form = _as_text(given), held.served.form
    if not (held.served.has_tools or isinstance(task, CallTask)):
        return text
    steps, tools = _steps(text), {tool.name for tool in form.tools or ()}
    if not (steps or isinstance(given, str)) and form.schema is None:
        raise InputError('Give a call as {"name": …, "arguments": {…}}, and words as a string.')
    # {"name": "Ann"} may be a call with no arguments, or what the schema asks for.
    is_value = form.schema is not None and not any(c.name in tools for s in steps for c in s)
    is_read_as_text = not held.served.has_tools and isinstance(given, str)
    return text if not steps or is_value or is_read_as_text else calls_text(steps)


def expected_reference(given: Given, held: PendingReply, task: Task | None) -> Reference:
    """A list of texts or numbers gives alternatives, except where the reply was to be JSON."""
    is_json = isinstance(task, JsonTask) or (task is None and held.served.form.schema is not None)
    is_flat = isinstance(given, list | tuple) and all(type(e) in (str, int, float) for e in given)
    if is_flat and (isinstance(given, tuple) or not is_json):
        return tuple(correction_text(str(each), held, task) for each in given)
    return correction_text(given, held, task)


def data_task(text: str, held: PendingReply, task: Task | None) -> Task | None:
    """What checks a text that is calls, or the JSON that was asked for. Other texts have none."""
    form, steps = held.served.form, _steps(text)
    if steps and '"arguments"' in text and (form.tools or form.schema is None):
        return CallTask(form) if form.tools or not isinstance(task, CallTask) else task
    if form.schema is not None and (not task or isinstance(task, StructuredTask) or _is_data(text)):
        return JsonTask(form)
    return None


def checker(text: str, held: PendingReply, task: Task | None) -> Task | None:
    """What says whether a text may be stored as the reply to a request."""
    if isinstance(task, CallTask) and held.served.form != Form():
        task = within(task, held.served.form)
    return data_task(text, held, task) or task


def judge_for(expected: Reference, held: PendingReply, task: Task | None) -> Task | None:
    """Data is compared by value, unless the user's own function is to judge it."""
    first = expected if isinstance(expected, str) else expected[0]
    return None if isinstance(task, FunctionTask) else data_task(first, held, task)


def _as_text(given: Given) -> str:
    if isinstance(given, str):
        return storable(given)
    value = dict(given) if isinstance(given, Mapping) else [*given]
    if not nests_within(value):
        raise InputError(f"The feedback nests over {DEEPEST} levels deep. Flatten it.")
    try:
        return storable(json.dumps(value, ensure_ascii=False, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"The feedback is not JSON: {error}. Give text or JSON values.") from None


def _is_data(text: str) -> bool:
    return [isinstance(value, dict | list) for value in json_values(text)] == [True]


def _steps(text: str) -> list[Step]:
    """A run is a line for each step, a list of lists, or a list of the assistant's messages."""
    values = json_values(text)
    if len(values) == 1 and isinstance(values[0], list) and not _is_one_step(values[0]):
        values = values[0]
    steps = [step_of(value) or _calls_within(value) for value in values]
    return steps if all(steps) else []


def _is_one_step(items: list[Any]) -> bool:
    return not any(isinstance(e, list) or _is_message(e) for e in items)


def _is_message(item: object) -> bool:
    """One that is an item of a response stands beside that response's calls."""
    return (
        isinstance(item, dict)
        and "role" in item
        and (item.get("type") is None or "stop_reason" in item)
    )


def _calls_within(value: object) -> Step:
    """Those of a message, its blocks or a response's items, with whatever else a client adds."""
    listed = (
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)
    )
    wrappers = {"tool_use": "content", "function": "tool_calls"}
    calls = []
    for item in listed:
        if field := wrappers.get(kind := str(item.get("type"))):
            calls += turn_of({field: [item]}).calls
        elif "role" in item or kind == "function_call":
            calls += turn_of(item).calls
    return as_step(calls)
