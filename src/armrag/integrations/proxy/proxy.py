"""One request through the proxy: change what must change, pass it on, and relay the reply."""

import logging
from dataclasses import replace

from starlette.requests import Request
from starlette.types import Send

from armrag.core.errors import InputError, RequestRefusedError
from armrag.integrations.proxy.dialects import Dialect, reply_cap
from armrag.integrations.proxy.hinted import Hinted
from armrag.integrations.proxy.relay import Relay, read_whole
from armrag.integrations.proxy.room import Room
from armrag.integrations.proxy.traffic import Traffic
from armrag.integrations.proxy.upstream import Upstream, UpstreamRequest
from armrag.learning.review import new_id
from armrag.models.refusals import is_too_long

_log = logging.getLogger(__name__)

_SWITCH = {"": True, "on": True, "off": False}


class Proxy:
    """`model` replaces the one that a request names."""

    def __init__(self, upstream: Upstream, traffic: Traffic, room: Room, model: str | None) -> None:
        self._room = room
        self._upstream, self._traffic, self._model = upstream, traffic, model

    async def complete(self, request: Request, dialect: Dialect, send: Send) -> None:
        """A chat completion, or a response."""
        sent = UpstreamRequest.of(request, dialect.path)
        if (switch := request.headers.get("armrag-memory", "").lower()) not in _SWITCH:
            raise InputError("Set the Armrag-Memory header to on or off.")
        body = sent.body or {}
        if self._model and body.get("model") != self._model:
            sent = _changed(sent, model=self._model)
        asked, hinted = dialect.asked(body), None
        if _SWITCH[switch] and (asked.question or asked.is_chained or not asked.is_all_text):
            window = await self._room.window(sent.body or {}, sent.keys)
            hinted = await self._traffic.open(request.state.caller, asked, body, window)
        if hinted is None:
            await self._attempt(sent, dialect, None, send)
            return
        for prompt in hinted.prompt.shrinking():
            if await self._attempt(sent, dialect, replace(hinted, prompt=prompt), send):
                return

    async def _attempt(
        self, sent: UpstreamRequest, dialect: Dialect, hinted: Hinted | None, send: Send
    ) -> bool:
        """False, with nothing sent to the client, if the hints made the prompt too long."""
        reader = dialect.reader(new_id(), reply_cap(sent.body or {}))
        has_hints = bool(hinted and hinted.prompt.hints)
        if hinted and (has_hints or hinted.prompt.system):
            fields = hinted.asked.with_hints(hinted.prompt, hinted.body, dialect.field)
            sent = _changed(sent, **fields)
            reader.own_fields = {name: hinted.body.get(name) for name in fields}
        try:
            await self._room.check(sent.body or {}, sent.keys, dialect)
        except RequestRefusedError:
            if has_hints:
                return False
            raise

        async def keep() -> None:
            assert hinted
            await self._traffic.keep(hinted, reader)

        relay = Relay(send, reader, hinted.note(reader.name) if hinted else None, keep)
        try:
            async with self._upstream.send(sent) as response:
                if response.is_stream:
                    await relay.stream(response)
                    return True
                data = await read_whole(response)
            is_refused = response.status >= 400 and is_too_long(
                response.status, data.decode("latin-1")
            )
            if is_refused and has_hints:
                _log.warning("A prompt was too long with its hints. Set --window.")
                return False
            await relay.whole(response, data)
            return True
        finally:
            if hinted and relay.is_kept:
                self._traffic.count(hinted, reader)


def _changed(sent: UpstreamRequest, **fields: object) -> UpstreamRequest:
    return replace(sent, body={**(sent.body or {}), **fields}, raw=None)
