"""Turns whose text is tool calls, laid out as each API wants calls.

Every API wants each call answered. The turns of the role `tool` that follow some calls are their
results, in order. An example's results were never kept, so a note stands in.
"""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from armrag.core.calls import Call, steps_in
from armrag.core.records import Message, digest

Json = dict[str, Any]
_Step = list[tuple[str, Call, str]]

NO_RESULT = "(The result is not shown.)"


def chat_messages(turns: Sequence[Message], place: int = 0) -> list[Json]:
    """For chat completions. The same turns at another `place` in a request get other ids."""
    found: list[Json] = []
    for part in _parts(turns, place):
        if not isinstance(part, list):
            found.append({**part})
            continue
        calls = [chat_call(id, call) for id, call, _ in part]
        found.append({"role": "assistant", "content": None, "tool_calls": calls})
        found += [{"role": "tool", "tool_call_id": id, "content": said} for id, _, said in part]
    return found


def response_items(turns: Sequence[Message], place: int = 0) -> list[Json]:
    """For the Responses API."""
    found: list[Json] = []
    for part in _parts(turns, place):
        if not isinstance(part, list):
            found.append({**part})
            continue
        found += [call_item(id, call) for id, call, _ in part]
        kind = {"type": "function_call_output"}
        found += [kind | {"output": said, "call_id": id} for id, _, said in part]
    return found


def anthropic_messages(turns: Sequence[Message], place: int = 0) -> list[Json]:
    """For Anthropic's API, which joins two turns of one role itself. None may be the system's."""
    found: list[Json] = []
    for part in _parts(turns, place):
        if not isinstance(part, list):
            found.append({**part})
            continue
        uses = [tool_use(id, call) for id, call, _ in part]
        kind = {"type": "tool_result"}
        results = [kind | {"tool_use_id": id, "content": said} for id, _, said in part]
        found += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    return found


def chat_call(id: str, call: Call) -> Json:
    """One call, in a chat completion."""
    return {"id": id, "type": "function", "function": _function(call)}


def call_item(id: str, call: Call) -> Json:
    """One call, in the Responses API."""
    return {"type": "function_call", "call_id": id, **_function(call)}


def tool_use(id: str, call: Call) -> Json:
    """One call, in Anthropic's API."""
    return {"type": "tool_use", "id": id, "name": call.name, "input": call.arguments}


def _parts(turns: Sequence[Message], place: int) -> Iterator[Message | _Step]:
    """Each turn, or each of its steps. Later turns change no id, so that a cache holds."""
    so_far, waiting = digest(place), deque(turns)

    def result() -> str:
        is_given = waiting and waiting[0]["role"] == "tool"
        return waiting.popleft()["content"] if is_given else NO_RESULT

    while waiting:
        so_far = digest(so_far, turn := waiting.popleft())
        if not (steps := steps_in(turn["content"]) if turn["role"] == "assistant" else []):
            yield turn
        for number, step in enumerate(steps):
            # Mistral takes only ids of nine letters and digits.
            yield [(digest(so_far, number, n)[:9], call, result()) for n, call in enumerate(step)]


def _function(call: Call) -> Json:
    return {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
