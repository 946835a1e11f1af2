"""A reply from this process, written as OpenAI's two APIs write theirs."""

import json
import time
from abc import ABC, abstractmethod
from itertools import count
from secrets import token_hex

from armrag.core.records import Reply
from armrag.integrations.proxy.dialects import CHAT, Dialect, Json
from armrag.integrations.proxy.upstream import UpstreamReply, at_once
from armrag.models.events import with_data

STREAM_HEADERS = ((b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache"))


class Writer(ABC):
    """For one request: `whole`, or else `start`, each `piece` and `end`."""

    def __init__(self, model: str, request: Json) -> None:
        self._model, self._request = model, request
        self._id, self._created, self._numbers = token_hex(8), int(time.time()), count()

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
        message = {"role": "assistant", "content": reply.text}
        choice = {"index": 0, "message": message, "finish_reason": _finish(reply)}
        return self._object(
            "chat.completion", [choice], usage=_usage(reply, "prompt", "completion")
        )

    def start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def piece(self, text: str) -> bytes:
        return self._chunk({"content": text})

    def end(self, reply: Reply) -> bytes:
        options, events = self._request.get("stream_options"), self._chunk({}, _finish(reply))
        if isinstance(options, dict) and options.get("include_usage"):
            usage = _usage(reply, "prompt", "completion")
            events += with_data(b"", self._object("chat.completion.chunk", [], usage=usage))
        return events + b"data: [DONE]\n\n"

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
            "output": [self._item(reply)] if reply else [],
            "usage": reply and _usage(reply, "input", "output") | details,
            "parallel_tool_calls": False,
            "tool_choice": "none",
            "tools": [],
        }

    def start(self) -> bytes:
        return b"".join([
            self._event("created", response=self.whole(None)),
            self._event("in_progress", response=self.whole(None)),
            self._event("output_item.added", output_index=0, item=self._item(None)),
            self._of_text("content_part.added", part=_part("")),
        ])  # fmt: skip

    def piece(self, text: str) -> bytes:
        return self._of_text("output_text.delta", delta=text, logprobs=[])

    def end(self, reply: Reply) -> bytes:
        return b"".join([
            self._of_text("output_text.done", text=reply.text, logprobs=[]),
            self._of_text("content_part.done", part=_part(reply.text)),
            self._event("output_item.done", output_index=0, item=self._item(reply)),
            self._event(_status(reply), response=self.whole(reply)),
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


def writer_for(dialect: Dialect, model: str, request: Json) -> Writer:
    """One for a request in either API."""
    return (ChatWriter if dialect is CHAT else ResponsesWriter)(model, request)


def json_reply(value: Json) -> UpstreamReply:
    """A reply that is not a stream."""
    data = json.dumps(value).encode()
    return UpstreamReply(200, [(b"content-type", b"application/json")], False, at_once(data))


def written(dialect: Dialect, request: Json, text: str) -> UpstreamReply:
    """A reply that took no tokens, as a stream if the request asks for one."""
    writer = writer_for(dialect, str(request.get("model") or "none"), request)
    if not request.get("stream"):
        return json_reply(writer.whole(Reply(text)))
    events = writer.start() + writer.piece(text) + writer.end(Reply(text))
    return UpstreamReply(200, STREAM_HEADERS, True, at_once(events))


def _finish(reply: Reply) -> str:
    return "length" if reply.cut_off else "stop"


def _status(reply: Reply | None) -> str:
    return "in_progress" if reply is None else "incomplete" if reply.cut_off else "completed"


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": []}


def _usage(reply: Reply, read: str, written: str) -> Json:
    counts = {f"{read}_tokens": reply.prompt_tokens, f"{written}_tokens": reply.output_tokens}
    return counts | {"total_tokens": sum(counts.values())}
