"""What a reply says, whole or streamed, in each of the APIs."""

import json
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from armrag.core.calls import calls_text
from armrag.core.messages import Text, ToolCall, Turn, as_step
from armrag.core.records import Flaw
from armrag.models.endings import is_cut_off
from armrag.readers.turns import is_result, turn_of

Json = dict[str, Any]

OWN_RESPONSE = "own"
"""Stands for the upstream's part of the id of a response that the upstream never saw."""
_MOST_TOKENS = 10**9
_CALLED = ("tool_calls", "function_call", "tool_use")
_READ = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class ReplyReader(ABC):
    """Follows one reply, whole or streamed, as it passes. `cap` is the most tokens it may have."""

    def __init__(self, name: str, cap: int | None) -> None:
        self.name, self.model, self._cap = name, "", cap
        self._flaw: Flaw = ""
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
        self._calls: list[ToolCall] = []
        self._fragments: list[list[str]] = []
        """Of each call's arguments."""

    @property
    def turn(self) -> Turn:
        """Its words and its calls, so far."""
        pairs = zip(self._calls, self._fragments, strict=True)
        calls = (replace(call, arguments="".join(pieces)) for call, pieces in pairs)
        return Turn("assistant", (Text("".join(self._pieces)), *calls))

    @property
    def text(self) -> str:
        """Its calls if it makes any, and otherwise its words."""
        turn = self.turn
        return (calls_text([as_step(turn.calls)]) or turn.written) if turn.calls else turn.text

    @property
    def flaw(self) -> Flaw:
        """Why it cannot be stored as it is."""
        return self._flaw or ("tool call" if self._calls and not as_step(self.turn.calls) else "")

    def see(self, value: Json) -> Json | None:
        """Read a reply or an event. Returns the part of it that has the reply's id, if any."""
        if value.get("error") or value.get("type") == "error":
            self.has_failed = True
            return None
        try:
            return self._see(value)
        except (AttributeError, LookupError, TypeError):  # it passes on, unread
            self._flaw = self._flaw or "cut off"
            return None

    @abstractmethod
    def end(self, *, is_stream: bool) -> None:
        """The upstream says that it has sent everything."""

    @abstractmethod
    def shown_id(self, upstreams: object) -> str:
        """The id that the client gets."""

    @abstractmethod
    def _see(self, value: Json) -> Json | None: ...

    def _begin(self, call: ToolCall) -> int:
        """Gives its place among the calls."""
        self._calls.append(call)
        self._fragments.append([call.arguments])
        return len(self._calls) - 1

    def _note_reason(self, reason: object) -> None:
        if reason not in _CALLED and is_cut_off(reason):
            self._flaw = self._flaw or "cut off"

    def _note(self, reply: Json, read: str, written: str) -> None:
        self.model = str(reply.get("model") or self.model)
        counts: list[Any] = [(reply.get("usage") or {}).get(name) for name in (read, written)]
        if all(isinstance(count, int) and 0 <= count < _MOST_TOKENS for count in counts):
            self.tokens = counts[0], counts[1]


class ChatReader(ReplyReader):
    """Chat completions."""

    def __init__(self, name: str, cap: int | None) -> None:
        super().__init__(name, cap)
        self._places: dict[object, int] = {}
        """Of the latest call with each index, among the calls."""

    def shown_id(self, upstreams: object) -> str:
        return f"chatcmpl-{self.name}"

    def end(self, *, is_stream: bool) -> None:
        if not self.is_whole and is_cut_off(None, self.tokens and self.tokens[1], self._cap):
            self._flaw = self._flaw or "cut off"
        self.is_whole, self.is_final = is_stream or bool(self._finished), True

    def _see(self, value: Json) -> Json | None:
        self._note(value, "prompt_tokens", "completion_tokens")
        self.has_tool_result |= is_result(value)
        for choice in value.get("choices") or ():
            said = choice.get("delta") or {}
            if not (self._pieces or turn_of(said).written) or "delta" not in choice:
                said = choice.get("message") or said
            self.has_tool_result |= is_result(said)
            self._pieces.append("" if choice.get("index") else turn_of(said).text)
            finish = str(choice.get("finish_reason") or "").lower()
            if not choice.get("index"):
                self._read_calls(said)
            self._note_reason(finish)
            index = choice.get("index") or 0
            self._finished[index] = self._finished.get(index) or bool(finish)
            self.is_whole = all(self._finished.values())
        self._flaw = "several" if len(self._finished) > 1 else self._flaw
        return value if "choices" in value else None

    def _read_calls(self, said: Json) -> None:
        """Fragments join by their index. Some servers give every call the same one, or none."""
        legacy = [{"function": own} for own in [said.get("function_call")] if own]
        for given in (*(said.get("tool_calls") or ()), *legacy):
            function, name = given.get("function") or {}, str(given.get("id") or "")
            arguments = function.get("arguments") or ""
            arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
            call = ToolCall(name, str(function.get("name") or ""), arguments)
            at = self._places.get(index := given.get("index"))
            is_new = at is None or (
                call.name and (index is None or name not in ("", self._calls[at].id))
            )
            if at is None or is_new:
                self._places[index] = self._begin(call)
            else:
                self._fragments[at].append(arguments)


class ResponsesReader(ReplyReader):
    """The Responses API."""

    def shown_id(self, upstreams: object) -> str:
        return f"resp_{self.name}_{OWN_RESPONSE if self.is_own else upstreams or ''}"

    def end(self, *, is_stream: bool) -> None:
        if is_stream and not self.is_whole:  # it never said that the reply was complete
            self.is_whole = self.is_final = True
            self._flaw = self._flaw or "cut off"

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
            self._calls, self._fragments = [], []
            for item in (item for item in output if "call_id" in item):
                is_function = item.get("type") == "function_call"
                self._begin(turn_of(item).calls[0] if is_function else ToolCall("", "", ""))
            if status == "incomplete" or self._is_cut_off(reply, output):
                self._flaw = "cut off"
        return reply

    def _is_cut_off(self, reply: Json, output: list[Json]) -> bool:
        """Whatever its status, since Ollama's is always `completed`."""
        written = (reply.get("usage") or {}).get("output_tokens")
        return (
            any(is_cut_off(None, written, c) for c in (self._cap, reply.get("max_output_tokens")))
            or bool((reply.get("incomplete_details") or {}).get("reason"))
            or any(item.get("status") == "incomplete" for item in output)
        )


class MessagesReader(ReplyReader):
    """Anthropic's API."""

    def __init__(self, name: str, cap: int | None) -> None:
        super().__init__(name, cap)
        self._usage: Json = {}
        self._places: dict[object, int] = {}
        """Of each block that is a call, among the calls."""

    def shown_id(self, upstreams: object) -> str:
        return f"msg_{self.name}"

    def end(self, *, is_stream: bool) -> None:
        self.is_final = True

    def _see(self, value: Json) -> Json | None:
        kind, at, delta = value.get("type"), value.get("index"), value.get("delta") or {}
        if kind == "content_block_start":
            self._read_block(value["content_block"], at)
        elif kind == "content_block_delta":
            self._pieces.append(str(delta.get("text") or ""))
            self.has_tool_result |= "citation" in delta
            if (piece := delta.get("partial_json")) and at in self._places:
                self._fragments[self._places[at]].append(str(piece))
        elif kind == "message_delta":
            self._read_end(delta | {"usage": value.get("usage")})
        elif kind == "message_stop":
            self.is_whole = self.is_final = True
        elif kind == "message_start" or "content" in value:
            message: Json = value["message"] if kind == "message_start" else value
            for block in message.get("content") or ():
                self._read_block(block, None)
            self._read_end(message)
            self.is_whole = message is value
            return message
        return None

    def _read_block(self, block: Json, at: object) -> None:
        turn = turn_of({"content": [block]})
        self._pieces.append(turn.text)
        self.has_tool_result |= is_result(block)
        for call in turn.calls:
            self._places[at] = self._begin(
                call if block.get("input") else replace(call, arguments="")
            )

    def _read_end(self, message: Json) -> None:
        """The tokens that were cached are counted apart from the others."""
        counts = (message.get("usage") or {}).items()
        self._usage |= {name: count for name, count in counts if isinstance(count, int)}
        read = sum(self._usage.get(name, 0) for name in _READ)
        self._note(message | {"usage": self._usage | {"read": read}}, "read", "output_tokens")
        self._note_reason(message.get("stop_reason"))
