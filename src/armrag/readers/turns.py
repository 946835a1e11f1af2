"""Read the messages and items of OpenAI's and Anthropic's APIs as typed turns."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from armrag.core.messages import Attachment, Part, Text, Thinking, ToolCall, ToolResult, Turn

_TEXTS = ("text", "input_text", "output_text")
_NOT_TEXTS = ("input_image", "input_file", "computer_screenshot")
_ROLES = ("tool", "function", "ipython")
_KINDS = ("_output", "_result", "_results", "item_reference", "compaction")
"""The last two stand for earlier items, which cannot be read here."""
_SOURCES = ("annotations", "citations", "search_results", "executed_tools")
_SEARCHES = ("web_search_options", "search_parameters", "data_sources", "enable_search")


def turn_of(given: object) -> Turn:
    """Whatever a client or a server sent in a message's place."""
    item: dict[str, Any] = given if isinstance(given, dict) else {}
    role, content = item.get("role"), item.get("content") or ""
    said = content if isinstance(content, list) else [{"type": "text", "text": content}]
    parts = [*map(_part, said), *_calls(item)]
    if isinstance(thought := item.get("reasoning_content"), str):
        parts.insert(0, Thinking(thought))
    name = str(item.get("tool_call_id") or item.get("call_id") or "")
    if role in _ROLES:
        parts = [ToolResult(name, Turn("", tuple(parts)).text)]
    elif is_result(item):
        parts.append(ToolResult(name, _as_text(item.get("output") or "")))
    return Turn(role if isinstance(role, str) else "", tuple(parts))


def is_result(item: object) -> bool:
    """Whether a message, an item or a reply is a tool's result, or cites one."""
    if not isinstance(item, dict):
        return False
    content = item.get("content")
    parts = [item, item.get("context"), *(content if isinstance(content, list) else ())]
    return any(_shows_result(part) for part in parts if isinstance(part, dict))


def always_searches(body: Mapping[str, Any]) -> bool:
    """Whether a request has the provider look things up, though the reply may not show it."""
    return any(body.get(name) not in (None, False, []) for name in _SEARCHES)


def _part(given: object) -> Part:
    part: dict[str, Any] = given if isinstance(given, dict) else {}
    if (kind := str(part.get("type"))) in _TEXTS and isinstance(part.get("text"), str):
        return Text(part["text"])
    if kind == "tool_use":
        return ToolCall(str(part.get("id")), str(part.get("name")), _as_text(part.get("input", {})))
    if kind == "tool_result":
        return ToolResult(
            str(part.get("tool_use_id")), turn_of({"content": part.get("content")}).text
        )
    if kind in {"thinking", "redacted_thinking", "reasoning_text"}:
        return Thinking(_as_text(part.get("thinking") or part.get("text") or ""))
    return Attachment(kind)


def _calls(item: dict[str, Any]) -> Iterator[ToolCall]:
    listed = item.get("tool_calls")
    for call in (*(listed if isinstance(listed, list) else ()), item.get("function_call"), item):
        if not isinstance(call, dict) or (call is item and "arguments" not in item):
            continue
        if isinstance(named := call.get("function") or call, dict):
            name = str(call.get("call_id") or call.get("id") or "")
            yield ToolCall(name, str(named.get("name", "")), _as_text(named.get("arguments", "")))


def _as_text(value: object) -> str:
    """Without any picture or file among a tool's output."""
    if isinstance(value, list):
        value = [p for p in value if not (isinstance(p, dict) and p.get("type") in _NOT_TEXTS)]
    elif isinstance(value, dict) and value.get("type") in _NOT_TEXTS:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _shows_result(part: Mapping[str, Any]) -> bool:
    kind = str(part.get("type"))
    # A call that the application has to answer has a call_id. The provider runs the others.
    is_run = kind.endswith("_call") and "call_id" not in part and kind != "function_call"
    has_sources = any(map(part.get, _SOURCES))
    return part.get("role") in _ROLES or kind.endswith(_KINDS) or is_run or has_sources
