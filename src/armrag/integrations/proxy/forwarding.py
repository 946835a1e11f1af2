"""Requests that the memory has no part in."""

import json

from starlette.types import Send

from armrag.core.errors import ArmragError
from armrag.integrations.proxy.relay import error_event, json_object, read_whole, send_whole
from armrag.integrations.proxy.upstream import Upstream, UpstreamReply, UpstreamRequest
from armrag.models.events import EventReader, event_data, with_data


async def forward(upstream: Upstream, request: UpstreamRequest, send: Send) -> None:
    """The reply passes unchanged, but for ids that the client knows in the proxy's form."""
    async with upstream.send(request) as response:
        if response.is_stream:
            await _stream(response, send)
            return
        data = await read_whole(response)
    if response.shown_ids and response.restore_ids(value := json_object(data)):
        data = json.dumps(value).encode()
    await send_whole(send, response.status, response.headers, data)


async def _stream(response: UpstreamReply, send: Send) -> None:
    def restored(event: bytes) -> bytes:
        value = json_object(event_data(event))
        return with_data(event, value) if response.restore_ids(value) else event + b"\n\n"

    start = {"type": "http.response.start", "status": response.status}
    await send(start | {"headers": response.headers})
    events = EventReader()
    try:
        async for chunk in response.chunks:
            body = b"".join(map(restored, events.feed(chunk)))
            await send({"type": "http.response.body", "body": body, "more_body": True})
        last = b"".join(map(restored, events.feed(EventReader.END)))
    except ArmragError as error:
        last = error_event(f"The upstream's reply broke off. {error}")
    await send({"type": "http.response.body", "body": last})
