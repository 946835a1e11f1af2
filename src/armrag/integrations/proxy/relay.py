"""Pass an upstream's reply to the client, reading it on the way."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from starlette.types import Send

from armrag.core.errors import ArmragError, ModelError
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.faults import error_body
from armrag.integrations.proxy.reading import MessagesReader, ReplyReader
from armrag.integrations.proxy.upstream import Headers, UpstreamReply
from armrag.models.events import EventReader, event_data, with_data

_MOST_BYTES = 256 << 20


async def read_whole(response: UpstreamReply) -> bytes:
    """A reply that is not a stream."""
    data = bytearray()
    async for chunk in response.chunks:
        data += chunk
        if len(data) > _MOST_BYTES:
            raise ModelError(f"The upstream's reply is over {_MOST_BYTES >> 20} MB.")
    return bytes(data)


async def send_whole(send: Send, status: int, headers: Headers, data: bytes) -> None:
    """A reply that is not a stream."""
    headers = [*headers, (b"content-length", b"%d" % len(data))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": data})


def error_event(message: str, *, for_anthropic: bool = False) -> bytes:
    """An event that the official clients raise, in any of the APIs."""
    body = error_body(502, message, for_anthropic=for_anthropic)
    flat = {} if for_anthropic else body["error"]
    return with_data(b"event: error", flat | body | {"type": "error"})


class Relay:
    """With a `note`, the reply gets our id and that note, and `keep` is awaited once it is whole.

    That comes before the client sees the end, so feedback can never arrive too early. A stream's
    last events wait until it closes, since a content filter may yet overrule them.
    """

    def __init__(
        self,
        send: Send,
        reader: ReplyReader,
        note: Callable[[str], Json] | None,
        keep: Callable[[], Awaitable[None]],
    ) -> None:
        self._send, self._reader, self._note, self._keep = send, reader, note, keep
        self._is_noted = False
        self._unsent: list[bytes] = []
        self.is_kept = False

    async def reply(self, response: UpstreamReply) -> None:
        """Pass on all of it."""
        if response.is_stream:
            await self._stream(response)
        else:
            await self._whole(response, await read_whole(response))

    async def _whole(self, response: UpstreamReply, data: bytes) -> None:
        """Errors pass as they are."""
        headers = response.headers
        is_read = response.status < 300 and (self._note or response.shown_ids)
        if is_read and self._changed(response, value := json_object(data)):
            data, headers = json.dumps(value).encode(), self._headers(response)
            self._reader.end(is_stream=False)
            await self._keep_if_whole()
        await send_whole(self._send, response.status, headers, data)

    async def _stream(self, response: UpstreamReply) -> None:
        """One that breaks off ends with an error event."""
        start = {
            "type": "http.response.start",
            "status": response.status,
            "headers": self._headers(response),
        }
        await self._send(start)
        events, reader, cause, last = EventReader(), self._reader, "", b""
        try:
            async for chunk in response.chunks:
                await self._pass(response, events.feed(chunk))
            unclosed = events.feed(EventReader.END)
            await self._pass(
                response,
                [e for e in unclosed if event_data(e) == "[DONE]" or json_object(event_data(e))],
            )
        except ArmragError as error:
            cause = f" {error}"
        await self._flush()
        if not (reader.is_whole or reader.has_failed):
            message = f"The upstream's reply broke off, and is not kept.{cause}"
            last = error_event(message, for_anthropic=isinstance(reader, MessagesReader))
        await self._send({"type": "http.response.body", "body": last})

    async def _pass(self, response: UpstreamReply, events: list[bytes]) -> None:
        for event in events:
            if (data := event_data(event)) == "[DONE]":
                self._reader.end(is_stream=True)
            is_changed = self._changed(response, value := json_object(data))
            self._unsent.append(with_data(event, value) if is_changed else event + b"\n\n")
        if not (self._note and self._reader.is_whole) or self._reader.is_final:
            await self._flush()

    async def _flush(self) -> None:
        await self._keep_if_whole()
        body, self._unsent = b"".join(self._unsent), []
        if body:
            await self._send({"type": "http.response.body", "body": body, "more_body": True})

    def _changed(self, response: UpstreamReply, value: Json | None) -> bool:
        is_marked = self._marked(value)
        return response.restore_ids(value) or is_marked

    def _marked(self, value: Json | None) -> bool:
        if value is None or (reply := self._reader.see(value)) is None or self._note is None:
            return False
        reply["id"] = self._reader.shown_id(reply.get("id"))
        if not self._is_noted or reply is not value:
            reply["armrag"], self._is_noted = self._note(self._reader.text), True
        return True

    async def _keep_if_whole(self) -> None:
        if self._note and self._reader.is_whole and not (self._reader.has_failed or self.is_kept):
            self.is_kept = True
            await self._keep()

    def _headers(self, response: UpstreamReply) -> Headers:
        if self._note is None:
            return response.headers
        note = self._note("")
        entries = ",".join(entry["id"] for entry in note["entries"])
        own = {name: note[name] for name in ("id", "memory", "stage")} | {"entries": entries}
        return [*response.headers, *((f"armrag-{k}".encode(), v.encode()) for k, v in own.items())]


def json_object(data: bytes | str) -> Json | None:
    """None for anything else."""
    with suppress(ValueError, RecursionError):
        value: Any = json.loads(data) if data else None
        return value if isinstance(value, dict) else None
    return None
