"""A reply from this process, written as each of the APIs writes its own."""

import json
import time
from abc import ABC, abstractmethod
from itertools import count
from secrets import token_hex

from armrag.core.calls import Call, steps_in
from armrag.core.records import Reply, digest
from armrag.integrations.proxy.dialects import CHAT, RESPONSES, Dialect, Json
from armrag.integrations.proxy.upstream import UpstreamReply, at_once
from armrag.models.codecs import call_item, chat_call, tool_use
from armrag.models.events import with_data

STREAM_HEADERS = ((b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"))


class Writer(ABC):
    """For one request: `whole`, or else `start`, each `piece` and `end`.

    Where the request offers tools, a reply that is calls has no pieces.
    """

    def __init__(self, model: str, request: Json) -> None:
        self._model, self._request = model, request
        self._id, self._created, self._numbers = token_hex(8), int(time.time()), count()
        self._has_words = False

    def calls(self, reply: Reply) -> list[tuple[str, Call]]:
        """With their ids. Of a run only the first step is made, since the rest need its results."""
        steps = steps_in(reply.text) if self._request.get("tools") else []
        return [
            (digest(self._id, n)[:9], call) for step in steps[:1] for n, call in enumerate(step)
        ]

    @abstractmethod
    def whole(self, reply: Reply) -> Json:
        """A reply that is not streamed."""

    @abstractmethod
    def start(self) -> bytes:
        """A stream's first events."""

    @abstractmethod
    def piece(self, text: str) -> bytes:
        """More text."""

    @abstractmethod
    def end(self, reply: Reply) -> bytes:
        """The last events."""


class ChatWriter(Writer):
    """Chat completions."""

    def whole(self, reply: Reply) -> Json:
        calls = [chat_call(*each) for each in self.calls(reply)]
        said: Json = {"content": None, "tool_calls": calls} if calls else {"content": reply.text}
        message = {"role": "assistant", **said}
        choice = {"index": 0, "message": message, "finish_reason": self._finish(reply)}
        return self._object(
            "chat.completion", [choice], usage=_usage(reply, "prompt", "completion")
        )

    def start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def piece(self, text: str) -> bytes:
        return self._chunk({"content": text})

    def end(self, reply: Reply) -> bytes:
        calls = [chat_call(*each) | {"index": n} for n, each in enumerate(self.calls(reply))]
        events = b"".join(self._chunk({"tool_calls": [call]}) for call in calls)
        events += self._chunk({}, self._finish(reply))
        options = self._request.get("stream_options")
        if isinstance(options, dict) and options.get("include_usage"):
            usage = _usage(reply, "prompt", "completion")
            events += with_data(b"", self._object("chat.completion.chunk", [], usage=usage))
        return events + b"data: [DONE]\n\n"

    def _finish(self, reply: Reply) -> str:
        return "length" if reply.cut_off else "tool_calls" if self.calls(reply) else "stop"

    def _chunk(self, delta: Json, finish: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return with_data(b"", self._object("chat.completion.chunk", [choice]))

    def _object(self, kind: str, choices: list[Json], **more: object) -> Json:
        head = {"id": f"chatcmpl-{self._id}", "object": kind, "created": self._created}
        return {**head, "model": self._model, "choices": choices, **more}


class ResponsesWriter(Writer):
    """The Responses API."""

    def whole(self, reply: Reply | None) -> Json:
        details = {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": self._created,
            "model": self._model,
            "status": _status(reply),
            "incomplete_details": {"reason": "max_output_tokens"}
            if reply and reply.cut_off
            else None,
            "output": (self._call_items(reply) or [self._item(reply)]) if reply else [],
            "usage": reply and _usage(reply, "input", "output") | details,
            "parallel_tool_calls": self._request.get("parallel_tool_calls", True),
            "tool_choice": self._request.get("tool_choice", "auto"),
            "tools": self._request.get("tools") or [],
        }

    def start(self) -> bytes:
        kinds = ("created", "in_progress")
        return b"".join(self._event(kind, response=self.whole(None)) for kind in kinds)

    def piece(self, text: str) -> bytes:
        return self._opened() + self._of_text("output_text.delta", delta=text, logprobs=[])

    def end(self, reply: Reply) -> bytes:
        items = self._call_items(reply)
        events = [self._of_call(*each) for each in enumerate(items)] or [
            self._opened(),
            self._of_text("output_text.done", text=reply.text, logprobs=[]),
            self._of_text("content_part.done", part=_part(reply.text)),
            self._event("output_item.done", output_index=0, item=self._item(reply)),
        ]
        return b"".join([*events, self._event(_status(reply), response=self.whole(reply))])

    def _opened(self) -> bytes:
        was_open, self._has_words = self._has_words, True
        if was_open:
            return b""
        added = self._event("output_item.added", output_index=0, item=self._item(None))
        return added + self._of_text("content_part.added", part=_part(""))

    def _call_items(self, reply: Reply) -> list[Json]:
        """They have no id of their own, which the upstream would look for if it were sent back."""
        return [call_item(*each) | {"status": "completed"} for each in self.calls(reply)]

    def _of_call(self, at: int, item: Json) -> bytes:
        begun, arguments = item | {"arguments": "", "status": "in_progress"}, item["arguments"]
        which = {"item_id": item["call_id"], "output_index": at}
        done = {"name": item["name"], "arguments": arguments}
        return b"".join([
            self._event("output_item.added", output_index=at, item=begun),
            self._event("function_call_arguments.delta", **which, delta=arguments),
            self._event("function_call_arguments.done", **which, **done),
            self._event("output_item.done", output_index=at, item=item),
        ])  # fmt: skip

    def _item(self, reply: Reply | None) -> Json:
        head = {"id": f"msg_{self._id}", "type": "message", "role": "assistant"}
        return {**head, "status": _status(reply), "content": [_part(reply.text)] if reply else []}

    def _of_text(self, kind: str, **fields: object) -> bytes:
        return self._event(
            kind, item_id=f"msg_{self._id}", output_index=0, content_index=0, **fields
        )

    def _event(self, kind: str, **fields: object) -> bytes:
        value = {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}
        return with_data(f"event: response.{kind}".encode(), value)


class MessagesWriter(Writer):
    """Anthropic's API."""

    def whole(self, reply: Reply) -> Json:
        uses = [tool_use(*each) for each in self.calls(reply)]
        return {
            "id": f"msg_{self._id}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": uses or [{"type": "text", "text": reply.text}],
            "stop_reason": "max_tokens" if reply.cut_off else "tool_use" if uses else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": reply.prompt_tokens, "output_tokens": reply.output_tokens},
        }

    def start(self) -> bytes:
        begun: Json = self.whole(Reply("")) | {"content": [], "stop_reason": None}
        return self._event("message_start", message=begun)

    def piece(self, text: str) -> bytes:
        return self._opened() + self._of_block(
            "delta", 0, delta={"type": "text_delta", "text": text}
        )

    def end(self, reply: Reply) -> bytes:
        whole, events = self.whole(reply), []
        for at, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
                events += [self._of_block("start", at, content_block=block | {"input": {}})]
                events += [self._of_block("delta", at, delta=delta)]
            else:
                events += [self._opened()]
            events += [self._of_block("stop", at)]
        ending = {name: whole[name] for name in ("stop_reason", "stop_sequence")}
        events += [self._event("message_delta", delta=ending, usage=whole["usage"])]
        return b"".join([*events, self._event("message_stop")])

    def _opened(self) -> bytes:
        was_open, self._has_words = self._has_words, True
        block = {"type": "text", "text": ""}
        return b"" if was_open else self._of_block("start", 0, content_block=block)

    def _of_block(self, kind: str, at: int, **fields: object) -> bytes:
        return self._event(f"content_block_{kind}", index=at, **fields)

    def _event(self, kind: str, **fields: object) -> bytes:
        return with_data(f"event: {kind}".encode(), {"type": kind, **fields})


def writer_for(dialect: Dialect, model: str, request: Json) -> Writer:
    """One for a request in any of the APIs."""
    if dialect is CHAT:
        return ChatWriter(model, request)
    return (ResponsesWriter if dialect is RESPONSES else MessagesWriter)(model, request)


def json_reply(value: Json) -> UpstreamReply:
    """A reply that is not a stream."""
    data = json.dumps(value).encode()
    return UpstreamReply(200, [(b"content-type", b"application/json")], False, at_once(data))


def written(dialect: Dialect, request: Json, text: str) -> UpstreamReply:
    """A reply that took no tokens, as a stream if the request asks for one."""
    writer = writer_for(dialect, str(request.get("model") or "none"), request)
    if not request.get("stream"):
        return json_reply(writer.whole(Reply(text)))
    events = writer.start() + (b"" if writer.calls(Reply(text)) else writer.piece(text))
    events += writer.end(Reply(text))
    return UpstreamReply(200, STREAM_HEADERS, True, at_once(events))


def _status(reply: Reply | None) -> str:
    return "in_progress" if reply is None else "incomplete" if reply.cut_off else "completed"


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _usage(reply: Reply, read: str, written: str) -> Json:
    counts = {f"{read}_tokens": reply.prompt_tokens, f"{written}_tokens": reply.output_tokens}
    return counts | {"total_tokens": sum(counts.values())}
