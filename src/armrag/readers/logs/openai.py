"""OpenAI's files for fine-tuning and for batches."""

from collections.abc import Iterator, Mapping
from typing import Any

from armrag.readers.logs.chats import bill_in, is_chained, number, reply_in, request_in, turn_in
from armrag.readers.logs.records import Curated, Generation, Half, Record


def is_tuning(row: Mapping[str, Any]) -> bool:
    """A problem file may keep a chat beside its question and answer."""
    is_chat = isinstance(row.get("messages"), list) and not {"question", "answer"} <= row.keys()
    return is_chat or {"input", "preferred_output"} <= row.keys()


def read_tuning(row: Mapping[str, Any]) -> Iterator[Record]:
    """A chat, or of a preference pair, only the preferred reply."""
    is_pair = "preferred_output" in row
    turns, tools = request_in(row["input"] if is_pair else {**row, "system": None})
    if not turns:
        raise ValueError("its messages must each be an object with a role")
    if is_pair:
        preferred = map(turn_in, row["preferred_output"])
        yield Curated([*turns, *preferred], tools, frozenset(range(len(turns))))
    else:
        unvouched = (
            at for at, each in enumerate(row["messages"]) if number(each.get("weight")) == 0
        )
        yield Curated(turns, tools, frozenset(unvouched))


def is_batch(row: Mapping[str, Any]) -> bool:
    """Whether it is from a batch's file of requests, of responses or of errors."""
    return "custom_id" in row and bool(row.keys() & {"body", "response", "error"})


def read_batch(row: Mapping[str, Any]) -> Iterator[Record]:
    """A response that failed has no body."""
    if "body" in row:
        yield Half(str(row["custom_id"]), False, {**row["body"]})
    else:
        response = row.get("response") or {}
        is_sound = not row.get("error") and (number(response.get("status_code")) or 200) == 200
        yield Half(str(row["custom_id"]), True, response.get("body") if is_sound else None)


def joined(request: Mapping[str, Any], response: Mapping[str, Any] | None) -> Generation:
    """One of a batch's calls, to chat completions or to the Responses API."""
    asked, tools = request_in(request)
    if not response or not response.keys() & {"choices", "output"} or response.get("error"):
        return Generation(asked=asked, said=[], omission="failed")
    said, omission = reply_in(
        {"object": "response", **response} if "output" in response else response
    )
    return Generation(
        asked=asked,
        said=said,
        tools=tools,
        time=number(response.get("created") or response.get("created_at")) or 0,
        model=str(response.get("model") or request.get("model") or ""),
        bill=bill_in(response.get("usage") or {}),
        omission="no context" if is_chained(request) else omission,
    )
