"""Requests and replies as turns, from OpenAI, Anthropic, OpenTelemetry and LangChain."""

import json
import re
from collections.abc import Mapping
from typing import Any

from armrag.core.forms import Tool, tools_in
from armrag.core.json_values import json_values
from armrag.core.messages import Part, Text, Thinking, ToolCall, ToolResult, Turn
from armrag.readers.logs.records import Bill, Omission
from armrag.readers.logs.runs import runs_in
from armrag.readers.turns import always_searches, turn_of

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_LANGCHAIN_ROLES = ("human", "ai", "tool", "system")
"""Its messages give theirs as `type`."""
_ITEMS = ("message", "function_call", "reasoning", "web_search_call", "file_search_call")
_BLOCKS = ("text", "tool_use", "thinking")
_MESSAGES = re.compile(r'\s*[\[{].{0,200}?"(?:role|messages|tools)"\s*:', re.DOTALL)
_UNFINISHED = ("length", "max_tokens", "content_filter", "refusal", "error", "incomplete")


def parsed(value: Any) -> Any:
    """What a field holds, where that may be written as JSON in a string."""
    is_json = isinstance(value, str) and value.lstrip().startswith(("{", "[", '"'))
    return values[0] if is_json and len(values := json_values(value)) == 1 else value


def is_shortened(value: Any) -> bool:
    """Whether it begins as messages do, and is not JSON. Exporters cut long fields short."""
    return isinstance(value, str) and bool(_MESSAGES.match(value)) and not json_values(value)


def turn_in(message: Mapping[str, Any]) -> Turn:
    """One message, or one item of the Responses API."""
    blocks = message.get("parts", message.get("content"))
    rest = {key: message[key] for key in message.keys() - {"parts", "content", "tool_calls"}}
    calls = [_call(call.get("function") or call, call) for call in message.get("tool_calls") or ()]
    if message.get("type") in _LANGCHAIN_ROLES:
        rest = {"role": message["type"]} | rest
    turn = turn_of(rest | {"content": None if isinstance(blocks, list) else blocks})
    parts = [part for block in blocks for part in _parts(block)] if isinstance(blocks, list) else []
    role = turn.role.lower()
    return Turn(_ROLES.get(role, role), (*turn.parts, *parts, *calls))


def request_in(given: Any) -> tuple[list[Turn], tuple[Tool, ...]]:
    """A request's turns and tools, from its body, its messages or its only text."""
    body = given if isinstance(given, dict) and "role" not in given else {"messages": given}
    said: Any = next((body[key] for key in ("messages", "input", "prompt") if body.get(key)), [])
    messages = [{"role": "user", "content": said}] if isinstance(said, str) else _listed(said)
    if not all(isinstance(each, dict) and each.keys() & {"role", "type"} for each in messages):
        return [], ()
    if system := body.get("instructions") or body.get("system"):
        messages = [{"role": "system", "content": system}, *messages]
    # LangChain's handler lists the tools as messages.
    offered = [m for m in messages if m.get("role") == "tool" and tools_in([m.get("content")])]
    offered = [each for each in offered if "tool_call_id" not in each]
    tools = parsed(body.get("tools") or body.get("functions")) or [m["content"] for m in offered]
    turns = [turn_in(each) for each in messages if each not in offered]
    return turns + [Turn("", (ToolResult(),))] * always_searches(body), tools_in(tools)


def is_chained(request: Any) -> bool:
    """Whether the provider kept its earlier turns."""
    keys = ("previous_response_id", "conversation")
    return isinstance(request, dict) and any(map(request.get, keys))


def reply_in(given: Any) -> tuple[list[Turn], Omission]:
    """From a response's body, its messages or its text. Any other value is a reply in JSON."""
    value = parsed(given)
    body = value if isinstance(value, dict) else {}
    items = _listed(value)
    if said := _since_request(value):
        return said, ""
    if body.get("object") == "response":
        items = body.get("output") or []
    elif isinstance(choices := body.get("choices"), list) and all(map(_is_choice, choices)):
        items = [{**each, **(each.get("message") or {"content": each["text"]})} for each in choices]
    elif items and all(isinstance(each, dict) and _is_block(each) for each in items):
        items = [{"role": "assistant", "content": items}]
    elif not (items and all(map(_is_message, items))):
        return [Turn("assistant", (Text(_text(value if isinstance(value, str) else given)),))], ""
    turns = [turn_in(item) for item in items]
    reasons = ("finish_reason", "stop_reason", "status")
    if any(each.get(key) in _UNFINISHED for each in (body, *items) for key in reasons):
        return turns, "cut off"
    are_choices = all("type" not in each and each.get("role") == "assistant" for each in items)
    return turns, "several choices" if are_choices and items[1:] else ""


def bill_in(usage: Mapping[str, Any], cost: Any = None) -> Bill:
    """Each kind of token that is counted apart, such as those read from a cache, is added."""

    def total(*words: str) -> int:
        counts = (number(usage[key]) for key in usage if any(word in key for word in words))
        return round(sum(filter(None, counts)))

    return Bill(total("input", "prompt"), total("output", "completion"), number(cost) or None)


def number(value: Any) -> float | None:
    """From JSON, or from a table's cell."""
    values = json_values(value) if isinstance(value, str) else [value]
    is_number = len(values) == 1 and isinstance(values[0], int | float)
    return float(values[0]) if is_number else None


def _since_request(output: Any) -> list[Turn]:
    """An agent's output may be its whole chat, with the tools' results, or its `messages`."""
    is_wrapped = isinstance(output, dict) and "messages" in output
    chat = output["messages"] if is_wrapped else output
    if not (isinstance(chat, list) and all(map(_is_said, chat))):
        return []
    turns = [*map(turn_in, chat)]
    if not any(turn.role == "assistant" for turn in turns):
        return []
    if runs := runs_in(turns):
        return turns[runs[-1].middle :]
    return turns if is_wrapped or any("role" not in each for each in chat) else []


def _is_said(value: Any) -> bool:
    has_role = isinstance(value, dict) and (
        "role" in value or value.get("type") in _LANGCHAIN_ROLES
    )
    return has_role and bool(value.keys() & {"content", "parts", "tool_calls"})


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_choice(value: Any) -> bool:
    return isinstance(value, dict) and ("message" in value or {"text", "index"} <= value.keys())


def _is_block(value: Mapping[str, Any]) -> bool:
    return value.get("type") in _BLOCKS and bool(value.keys() & {"text", "input", "thinking"})


def _is_message(value: Any) -> bool:
    """A reply in JSON may have a `role` or a `type` of its own."""
    if not isinstance(value, dict):
        return False
    is_item = value.get("type") in _ITEMS and value.keys() & {"id", "call_id", "role"}
    has_content = value.keys() & {"content", "parts", "tool_calls", "function_call"}
    return bool(is_item or (value.get("role") in ("assistant", "tool", *_ROLES) and has_content))


def _parts(block: Any) -> tuple[Part, ...]:
    if isinstance(block, str):
        return (Text(block),)
    kind = str(block.get("type"))
    if kind == "tool_call":
        return (_call(block, block),)
    if kind.endswith(("tool_call_response", "tool_result")) or kind.startswith("server_tool"):
        return (ToolResult(),)
    if kind == "reasoning":
        return (Thinking(""),)
    text = {"text": block["content"]} if kind == "text" and "content" in block else {}
    return turn_of({"content": [block | text]}).parts


def _call(function: Mapping[str, Any], whole: Mapping[str, Any]) -> ToolCall:
    arguments = next(
        (function[key] for key in ("arguments", "input", "args") if key in function), ""
    )
    return ToolCall(str(whole.get("id") or ""), str(function.get("name") or ""), _text(arguments))


def _text(value: Any) -> str:
    if isinstance(value, str) or value is None:
        return value or ""
    return json.dumps(value, ensure_ascii=False)
