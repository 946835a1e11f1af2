"""Tools, their results and a schema in plain words, for a model that takes them in no other way."""

import json
from collections.abc import Sequence

from armrag.core.forms import Form, Schema
from armrag.core.records import Message

_HOW_TO_CALL = (
    'To call a tool, reply with only {"name": "its name", "arguments": {...}}. Leave out any '
    "argument that the request does not give. To call several at once, reply with a list of calls."
)


def with_tools(messages: Sequence[Message], form: Form) -> list[Message]:
    """With the tools in the system prompt."""
    if not form.tools:
        return [*messages]
    listed = (json.dumps(tool.to_json()["function"], ensure_ascii=False) for tool in form.tools)
    when = "You must call one." if form.must_call else "If none is needed, reply without one."
    return _told(messages, "\n".join(["You have these tools:", *listed, f"{_HOW_TO_CALL} {when}"]))


def with_schema(messages: Sequence[Message], schema: Schema | None) -> list[Message]:
    """With the schema in the system prompt."""
    if schema is None:
        return [*messages]
    fit = f" that fits this schema: {json.dumps(schema, ensure_ascii=False)}" if schema else "."
    return _told(messages, f"Answer with JSON{fit}")


def with_results_told(messages: Sequence[Message]) -> list[Message]:
    """With the tools' results as the user's words, since many templates want turns to alternate."""
    turns: list[Message] = []
    follows_result = False
    for message in messages:
        is_result = message["role"] == "tool"
        if is_result:
            message = Message(role="user", content=f"The tool returned: {message['content']}")
        if follows_result and message["role"] == "user":
            joined = f"{turns.pop()['content']}\n\n{message['content']}"
            message = Message(role="user", content=joined)
        turns.append(message)
        follows_result = is_result
    return turns


def _told(messages: Sequence[Message], text: str) -> list[Message]:
    """It goes first, since the end of the instructions may differ from one request to the next."""
    own = [message["content"] for message in messages[:1] if message["role"] == "system"]
    return [Message(role="system", content="\n\n".join([text, *own])), *messages[len(own) :]]
