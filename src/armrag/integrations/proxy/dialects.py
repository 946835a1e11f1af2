"""Where each API keeps things: chat completions, Responses, and Anthropic's Messages."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from armrag.core.calls import steps_in
from armrag.core.errors import InputError
from armrag.core.records import Message, PendingReply, owner_name
from armrag.integrations.proxy.asking import Conversation
from armrag.integrations.proxy.reading import (
    ChatReader,
    MessagesReader,
    ReplyReader,
    ResponsesReader,
)
from armrag.integrations.proxy.reading import Json as Json
from armrag.learning.review import OWN_ID
from armrag.models import codecs
from armrag.readers.turns import always_searches, turn_of

_WRAPPED = re.compile(rf"\Aresp_{OWN_ID.pattern}_")


@dataclass(frozen=True)
class Dialect:
    """`field` holds a request's turns, and `instructions` any system prompt that is no turn."""

    path: str
    field: str
    instructions: str
    reader: type[ReplyReader]
    codec: Callable[[Sequence[Message], int], list[Json]]

    def asked(self, body: Mapping[str, Any], named: str = "") -> Conversation:
        """The request's conversation. `named` is its question, if the application says."""
        own = turn_of({"content": body.get(self.instructions)}).text
        is_chained = bool(body.get("previous_response_id") or body.get("conversation"))
        is_chained &= self is RESPONSES
        asked = Conversation(self.items(body), own, named, is_chained=is_chained)
        asked.user = self.end_user(body)
        asked.follows_unseen = is_chained and bool(body.get("previous_response_id"))
        # The upstream keeps a conversation's turns, and any of them may have used these tools.
        may_have_used = body.get("conversation") and (body.get("tools") or body.get("prompt"))
        asked.has_tool_result |= always_searches(body) or bool(may_have_used)
        return asked

    def end_user(self, body: Mapping[str, Any]) -> str:
        """Whom the application says that the request is for."""
        given = [body.get(name) for name in ("safety_identifier", "user")]
        if self is MESSAGES and isinstance(listed := body.get("metadata"), dict):
            given = [listed.get("user_id")]
        return next(filter(None, (owner_name(str(name)) for name in given if name is not None)), "")

    def items(self, body: Mapping[str, Any]) -> list[Any]:
        """The request's turns, as it has them."""
        items = body.get(self.field)
        if self is RESPONSES and (items is None or isinstance(items, str)):
            items = [] if items is None else [{"role": "user", "content": items}]
        if not isinstance(items, list):
            raise InputError(f"Give {self.field} as a list of messages.")
        return items


CHAT = Dialect("chat/completions", "messages", "instructions", ChatReader, codecs.chat_messages)
RESPONSES = Dialect("responses", "input", "instructions", ResponsesReader, codecs.response_items)
MESSAGES = Dialect("messages", "messages", "system", MessagesReader, codecs.anthropic_messages)


def upstream_id(given: str) -> str:
    """The upstream's part of a response's id."""
    return _WRAPPED.sub("", given)


def unchained(earlier: PendingReply, body: Json) -> Json:
    """A request, with the turns of a response that the upstream never saw in place of its id."""
    calls = [call for step in steps_in(earlier.reply) for call in step]
    made = [codecs.call_item(*pair) for pair in zip(earlier.served.call_ids, calls, strict=False)]
    replied = made or [{"role": "assistant", "content": earlier.reply}]
    kept = {name: value for name, value in body.items() if name != "previous_response_id"}
    asked = {"role": "user", "content": earlier.question}
    return kept | {"input": [asked, *replied, *RESPONSES.items(body)]}


def reply_cap(body: Mapping[str, Any]) -> int | None:
    """The longest reply that the request allows."""
    caps = map(body.get, ("max_completion_tokens", "max_output_tokens", "max_tokens"))
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)
