"""Turns whose text is tool calls, laid out as each API wants calls.

Every API wants each call answered. An example's results were never kept, so a note stands in,
unless turns of the role `tool` follow the calls.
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


def chat_messages(turns: Sequence[Message]) -> list[Json]:
    """For chat completions."""
    found: list[Json] = []
    for part in _parts(turns):
        if not isinstance(part, list):
            found.append({**part})
            continue
        calls = [
            {"id": id, "type": "function", "function": _function(call)} for id, call, _ in part
        ]
        found.append({"role": "assistant", "content": None, "tool_calls": calls})
        found += [{"role": "tool", "tool_call_id": id, "content": got} for id, _, got in part]
    return found


def response_items(turns: Sequence[Message]) -> list[Json]:
    """For the Responses API."""
    found: list[Json] = []
    for part in _parts(turns):
        if not isinstance(part, list):
            found.append({**part})
            continue
        found += [
            {"type": "function_call", "call_id": id, **_function(call)} for id, call, _ in part
        ]
        result = {"type": "function_call_output"}
        found += [result | {"call_id": id, "output": got} for id, _, got in part]
    return found


def anthropic_messages(turns: Sequence[Message]) -> list[Json]:
    """For Anthropic's API, which joins two turns of one role itself. None may be the system's."""
    found: list[Json] = []
    for part in _parts(turns):
        if not isinstance(part, list):
            found.append({**part})
            continue
        uses = [
            {"type": "tool_use", "id": id, "name": call.name, "input": call.arguments}
            for id, call, _ in part
        ]
        results = [
            {"type": "tool_result", "tool_use_id": id, "content": got} for id, _, got in part
        ]
        found += [{"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    return found


def _parts(turns: Sequence[Message]) -> Iterator[Message | _Step]:
    """Each turn, or each of its steps. The same turns give the same ids, so that a cache holds."""
    whole = digest(turns)
    waiting = deque(enumerate(turns))

    def result() -> str:
        is_given = waiting and waiting[0][1]["role"] == "tool"
        return waiting.popleft()[1]["content"] if is_given else NO_RESULT

    while waiting:
        at, turn = waiting.popleft()
        if not (steps := steps_in(turn["content"]) if turn["role"] == "assistant" else []):
            yield turn
        for number, step in enumerate(steps):
            # Mistral takes only ids of nine letters and digits.
            yield [
                (digest(whole, at, number, n)[:9], call, result()) for n, call in enumerate(step)
            ]


def _function(call: Call) -> Json:
    return {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
