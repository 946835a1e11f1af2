"""Put hints among a client's messages, so that each request extends the one before it."""

from collections.abc import Mapping
from typing import Any

from armrag.core.messages import Attachment
from armrag.core.records import Message
from armrag.core.serving import Shown
from armrag.integrations.proxy.asking import Conversation
from armrag.integrations.proxy.dialects import CHAT, MESSAGES, RESPONSES, Dialect, Json

_EXAMPLES = "Verified replies to similar requests, which are not part of this conversation:"
_NOTED = "I will bear that in mind."


def placed(
    dialect: Dialect, asked: Conversation, body: Json, system: str, added: Mapping[int, Shown]
) -> Json:
    """The fields of a request that change. The client's own items stay as they are.

    `system` is the same for every turn, and `added` goes by where each request begins.
    """
    if dialect is RESPONSES and body.get("conversation"):
        return _as_instructions(body, system, added.get(asked.latest.start, Shown()))
    # A chain of responses keeps its items, but not its instructions.
    opening = -1 if dialect is RESPONSES else asked.start
    items: list[Any] = []
    taken = 0
    for request in asked.requests:
        if not (shown := added.get(request.start)):
            continue
        before = [*shown.turns]
        if shown.remarks and request.start == opening:
            system = _joined(system, shown.remarks)
        elif shown.remarks:
            before += [Message(role="user", content=shown.remarks)]
            before += [Message(role="assistant", content=_NOTED)]
        lay_out = dialect.codec if shown.has_tools else lambda turns, _: [*turns]
        items += [*asked.items[taken : request.start], *lay_out(before, request.start)]
        items += [*asked.items[request.start : request.stop], *lay_out(shown.retry, request.start)]
        taken = request.stop
    items += asked.items[taken:]
    if system and dialect is CHAT:
        return {dialect.field: _with_system_turn(asked, items, system)}
    fields: Json = {dialect.field: items} if len(items) > len(asked.items) else {}
    return fields | (_with_system(dialect, body, system) if system else {})


def _with_system_turn(asked: Conversation, items: list[Any], system: str) -> list[Any]:
    """Many templates take only one."""
    at = asked.start
    if at and not (last := asked.turns[at - 1]).has(Attachment):
        given = items[at - 1].get("content")
        is_marked = isinstance(given, list) and any(
            part.keys() - {"type", "text"} for part in given
        )
        content = [*given, _block(system)] if is_marked else _joined(last.text, system)
        return [*items[: at - 1], items[at - 1] | {"content": content}, *items[at:]]
    return [*items[:at], Message(role="system", content=system), *items[at:]]


def _with_system(dialect: Dialect, body: Json, system: str) -> Json:
    """After any of the client's blocks, whose cache markers then still hold."""
    given = body.get(dialect.instructions)
    has_blocks = dialect is MESSAGES and isinstance(given, list)
    own = [*(given or ()), _block(system)] if has_blocks else _joined(given, system)
    return {dialect.instructions: own}


def _as_instructions(body: Json, system: str, shown: Shown) -> Json:
    """The application can list a conversation's items, so none is added to it."""
    said = [f"{turn['role']}: {turn['content']}" for turn in shown.turns]
    added = _joined(system, shown.remarks, said and _EXAMPLES, *said)
    return _with_system(RESPONSES, body, added) if added else {}


def _block(text: str) -> Json:
    return {"type": "text", "text": text}


def _joined(*parts: object) -> str:
    return "\n\n".join(map(str, filter(None, parts)))
