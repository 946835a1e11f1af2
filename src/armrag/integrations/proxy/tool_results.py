"""Signs that a reply may rest on what a tool returned, which may differ next time."""

from collections.abc import Mapping
from typing import Any

_ROLES = ("tool", "function", "ipython")
_KINDS = ("_output", "_result", "_results", "item_reference", "compaction")
"""The last two stand for earlier items, which cannot be read here."""
_SOURCES = ("annotations", "citations", "search_results", "executed_tools")
_SEARCHES = ("web_search_options", "search_parameters", "data_sources", "enable_search")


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


def _shows_result(part: Mapping[str, Any]) -> bool:
    kind = str(part.get("type"))
    # A call that the application has to answer has a call_id. The provider runs the others.
    is_run = kind.endswith("_call") and "call_id" not in part and kind != "function_call"
    has_sources = any(map(part.get, _SOURCES))
    return part.get("role") in _ROLES or kind.endswith(_KINDS) or is_run or has_sources
