"""Chat completions and the Responses API: what a request asks, and what a reply says."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armrag.core.conversation import refers_back
from armrag.core.errors import InputError
from armrag.core.messages import Attachment, ToolResult
from armrag.core.records import Flaw, Message, PendingReply
from armrag.learning.review import OWN_ID
from armrag.models.endings import is_cut_off
from armrag.pipeline.prompts import Prompt
from armrag.readers.turns import always_searches, is_result, turn_of

Json = dict[str, Any]

OWN_RESPONSE = "own"
"""Stands for the upstream's part of the id of a response that the upstream never saw."""
_EXAMPLES = "Verified replies to similar requests, which are not part of this conversation:"
_WRAPPED = re.compile(rf"\Aresp_{OWN_ID.pattern}_")
_MOST_TOKENS = 10**9


def upstream_id(given: str) -> str:
    """The upstream's part of a response's id."""
    return _WRAPPED.sub("", given)


class Conversation:
    """A request's conversation."""

    def __init__(self, items: list[Any], *, is_chained: bool = False) -> None:
        self.is_chained = is_chained
        """The upstream holds the earlier turns, and would keep any that we add."""
        self.is_context_known = not is_chained
        self._items, self.turns = items, list(map(turn_of, items))
        self.has_tool_result = any(turn.has(ToolResult) for turn in self.turns)
        """The model can read one, from this turn or an earlier one."""
        self.follows_unseen = False
        """It is chained to an unknown reply, in which a tool may have had a part."""
        roles = [turn.role for turn in self.turns]
        self._start = next((i for i, turn in enumerate(self.turns) if not turn.is_instruction), 0)
        latest = max((at for at, role in enumerate(roles) if role == "user"), default=-1)
        self.question = self.turns[latest].text.strip() if latest >= 0 else ""
        self.goes_on = 0 <= latest < len(roles) - 1
        """The model has already begun on this question, as when a tool's result comes back."""
        earlier = self.turns[: max(0, latest)]
        self.context = [
            Message(role=turn.role, content=turn.text)
            for turn in earlier
            if turn.role in {"user", "assistant"} and turn.text.strip()
        ]
        while latest > 0 and roles[latest - 1] == "user":
            latest -= 1
        self._request = latest
        read = self.turns[0 if refers_back(self.question) else latest :]
        self.is_all_text = not any(turn.has(Attachment) for turn in read if turn.role == "user")

    @property
    def flaw(self) -> Flaw:
        """Why no reply to this can be a hint."""
        if not self.is_all_text:
            return "not text"
        lacks_turns = refers_back(self.question) and not self.is_context_known
        return "no context" if lacks_turns or self.follows_unseen else ""

    def follow(self, earlier: PendingReply) -> None:
        """Take the earlier turns from the reply that this request is chained to."""
        said = [("user", earlier.question), ("assistant", earlier.reply)] * bool(self.question)
        turns = [Message(role=role, content=text) for role, text in said if text]
        self.context = [*earlier.context, *turns, *self.context]
        self.goes_on, self.question = not self.question, self.question or earlier.question
        self.is_context_known = earlier.flaw not in {"no context", "not text"}
        self.has_tool_result |= earlier.flaw == "tool result"
        self.follows_unseen = earlier.flaw in {"no context", "too long"}
        self.is_all_text &= not (self.goes_on and earlier.flaw == "not text")

    def unchained(self, earlier: PendingReply, body: Json) -> Json:
        """The request, with the turns of a reply that the upstream never saw in place of its id."""
        said = [("user", earlier.question), ("assistant", earlier.reply)]
        turns = [Message(role=role, content=text) for role, text in said]
        kept = {name: value for name, value in body.items() if name != "previous_response_id"}
        return kept | {"input": [*turns, *self._items]}

    def with_hints(self, prompt: Prompt, body: Json, field: str) -> Json:
        """The fields of a request that a prompt changes. The client's own items stay as they are.

        Where the upstream would keep added turns, they join the instructions, which it does not.
        """
        if self.is_chained:
            shown = [f"{turn['role']}: {turn['content']}" for turn in prompt.examples]
            parts = [body.get("instructions"), prompt.system, shown and _EXAMPLES, *shown]
            parts += [turn["content"] for turn in prompt.offer[:1]]
            return {"instructions": "\n\n".join(map(str, filter(None, parts)))}
        items, start, request = self._items, self._start, self._request
        head, instructions = items[:start], prompt.system  # many templates take one system turn
        if instructions and head and not self.turns[start - 1].has(Attachment):
            head[-1] = head[-1] | {"content": f"{self.turns[start - 1].text}\n\n{instructions}"}
        elif instructions:
            head.append(Message(role="system", content=instructions))
        earlier, asked = items[start:request], [*items[request:], *prompt.retry]
        return {field: [*head, *prompt.examples, *earlier, *prompt.offer, *asked]}


class ReplyReader(ABC):
    """Follows one reply, whole or streamed, as it passes. `cap` is the most tokens it may have."""

    def __init__(self, name: str, cap: int | None) -> None:
        self.name, self.model, self._cap = name, "", cap
        self.flaw: Flaw = ""
        self.is_whole = self.has_failed = self.has_tool_result = False
        self.is_final = False
        """Nothing that follows can change it, as a content filter's late verdict would."""
        self.own_fields: Json = {}
        """The client's own values for fields that a reply echoes, and that hints were added to."""
        self.is_own = False
        """The upstream never saw it, so a request that is chained to it needs its turns."""
        self.tokens: tuple[int, int] | None = None
        self._pieces: list[str] = []
        self._finished: dict[object, bool] = {}

    @property
    def text(self) -> str:
        """So far."""
        return "".join(self._pieces)

    def see(self, value: Json) -> Json | None:
        """Read a reply or an event. Returns the part of it that has the reply's id, if any."""
        if value.get("error") or value.get("type") == "error":
            self.has_failed = True
            return None
        try:
            return self._see(value)
        except (AttributeError, LookupError, TypeError):  # it passes on, unread
            self.flaw = self.flaw or "cut off"
            return None

    @abstractmethod
    def end(self, *, is_stream: bool) -> None:
        """The upstream says that it has sent everything."""

    @abstractmethod
    def shown_id(self, upstreams: object) -> str:
        """The id that the client gets."""

    @abstractmethod
    def _see(self, value: Json) -> Json | None: ...

    def _note(self, reply: Json, read: str, written: str) -> None:
        self.model = str(reply.get("model") or self.model)
        counts: list[Any] = [(reply.get("usage") or {}).get(name) for name in (read, written)]
        if all(isinstance(count, int) and 0 <= count < _MOST_TOKENS for count in counts):
            self.tokens = counts[0], counts[1]


class _ChatReader(ReplyReader):
    def shown_id(self, upstreams: object) -> str:
        return f"chatcmpl-{self.name}"

    def end(self, *, is_stream: bool) -> None:
        if not self.is_whole and is_cut_off(None, self.tokens and self.tokens[1], self._cap):
            self.flaw = self.flaw or "cut off"
        self.is_whole, self.is_final = is_stream or bool(self._finished), True

    def _see(self, value: Json) -> Json | None:
        self._note(value, "prompt_tokens", "completion_tokens")
        self.has_tool_result |= is_result(value)
        for choice in value.get("choices") or ():
            said = choice.get("delta") or {}
            if not (self._pieces or turn_of(said).text) or "delta" not in choice:
                said = choice.get("message") or said
            self.has_tool_result |= is_result(said)
            self._pieces.append("" if choice.get("index") else turn_of(said).text)
            finish = str(choice.get("finish_reason") or "").lower()
            if said.get("tool_calls") or said.get("function_call") or finish == "tool_calls":
                self.flaw = "tool call"
            elif is_cut_off(finish):
                self.flaw = self.flaw or "cut off"
            index = choice.get("index") or 0
            self._finished[index] = self._finished.get(index) or bool(finish)
            self.is_whole = all(self._finished.values())
        self.flaw = "several" if len(self._finished) > 1 else self.flaw
        return value if "choices" in value else None


class _ResponsesReader(ReplyReader):
    def shown_id(self, upstreams: object) -> str:
        return f"resp_{self.name}_{OWN_RESPONSE if self.is_own else upstreams or ''}"

    def end(self, *, is_stream: bool) -> None:
        if is_stream and not self.is_whole:  # it never said that the reply was complete
            self.is_whole = self.is_final = True
            self.flaw = self.flaw or "cut off"

    def _see(self, value: Json) -> Json | None:
        if value.get("type") == "response.output_text.delta":
            self._pieces.append(str(value["delta"]))
        self.has_tool_result |= is_result(value.get("item")) or bool(value.get("annotation"))
        reply: Json | None = value.get("response") if "type" in value else value
        if reply is None:
            return None
        reply.update({name: own for name, own in self.own_fields.items() if name in reply})
        self._note(reply, "input_tokens", "output_tokens")
        status = str(reply.get("status") or value.get("type", "completed")).rpartition(".")[2]
        self.has_failed |= status in {"failed", "cancelled"}
        if status in {"completed", "incomplete"}:
            self.is_whole = self.is_final = True
            output = reply.get("output") or []
            self.has_tool_result |= any(map(is_result, output))
            said = [turn_of(item).text for item in output if item.get("type") == "message"]
            self._pieces = said[-1:] or self._pieces
            if any("call_id" in item for item in output):
                self.flaw = "tool call"
            elif status == "incomplete" or self._is_cut_off(reply, output):
                self.flaw = "cut off"
        return reply

    def _is_cut_off(self, reply: Json, output: list[Json]) -> bool:
        """Whatever its status, since Ollama's is always `completed`."""
        written = (reply.get("usage") or {}).get("output_tokens")
        return (
            any(is_cut_off(None, written, c) for c in (self._cap, reply.get("max_output_tokens")))
            or bool((reply.get("incomplete_details") or {}).get("reason"))
            or any(item.get("status") == "incomplete" for item in output)
        )


@dataclass(frozen=True)
class Dialect:
    """Where one API keeps things."""

    path: str
    field: str
    reader: type[ReplyReader]

    def asked(self, body: Mapping[str, Any]) -> Conversation:
        """The request's conversation."""
        items = body.get(self.field)
        if self is RESPONSES and (items is None or isinstance(items, str)):
            items = [] if items is None else [{"role": "user", "content": items}]
        if not isinstance(items, list):
            raise InputError(f"Give {self.field} as a list of messages.")
        is_chained = bool(body.get("previous_response_id") or body.get("conversation"))
        asked = Conversation(items, is_chained=is_chained and self is RESPONSES)
        asked.follows_unseen = asked.is_chained and bool(body.get("previous_response_id"))
        # The upstream keeps a conversation's turns, and any of them may have used these tools.
        may_have_used = body.get("conversation") and (body.get("tools") or body.get("prompt"))
        asked.has_tool_result |= always_searches(body) or bool(may_have_used)
        return asked


CHAT = Dialect("chat/completions", "messages", _ChatReader)
RESPONSES = Dialect("responses", "input", _ResponsesReader)


def reply_cap(body: Mapping[str, Any]) -> int | None:
    """The longest reply that the request allows."""
    caps = map(body.get, ("max_completion_tokens", "max_output_tokens", "max_tokens"))
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)
