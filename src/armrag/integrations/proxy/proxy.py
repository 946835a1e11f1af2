"""One request through the proxy: change what must change, pass it on, and relay the reply."""

import logging
from dataclasses import replace

from starlette.requests import Request
from starlette.types import Send

from armrag.core.errors import InputError, RequestRefusedError
from armrag.integrations.proxy.cases import Case, Cases
from armrag.integrations.proxy.dialects import Dialect, reply_cap
from armrag.integrations.proxy.hinting import Hints
from armrag.integrations.proxy.relay import Relay, read_whole
from armrag.integrations.proxy.room import Room
from armrag.integrations.proxy.upstream import Upstream, UpstreamRequest
from armrag.learning.review import new_id
from armrag.models.refusals import is_too_long

_log = logging.getLogger(__name__)

_SWITCH = {"": True, "on": True, "off": False}


class Proxy:
    """`model` replaces the one that a request names."""

    def __init__(self, upstream: Upstream, cases: Cases, room: Room, model: str | None) -> None:
        self._room = room
        self._upstream, self._cases, self._model = upstream, cases, model

    async def complete(self, request: Request, dialect: Dialect, send: Send) -> None:
        """A chat completion, or a response."""
        sent = UpstreamRequest.of(request, dialect.path)
        if (switch := request.headers.get("armrag-memory", "").lower()) not in _SWITCH:
            raise InputError("Set the Armrag-Memory header to on or off.")
        body = sent.body or {}
        if self._model and body.get("model") != self._model:
            sent = _changed(sent, model=self._model)
        asked, case = dialect.asked(body), None
        if _SWITCH[switch] and (asked.question or asked.is_chained or not asked.is_all_text):
            window = await self._room.window(sent.body or {}, sent.keys)
            case = await self._cases.open(request.state.caller, asked, body, window)
        if not await self._attempt(sent, dialect, case, send) and case and case.hints:
            bare = replace(case, hints=Hints((), len(case.hits) + case.hints.dropped))
            await self._attempt(sent, dialect, bare, send)

    async def _attempt(
        self, sent: UpstreamRequest, dialect: Dialect, case: Case | None, send: Send
    ) -> bool:
        """False, with nothing sent to the client, if the hints made the prompt too long."""
        reader = dialect.reader(new_id(), reply_cap(sent.body or {}))
        if case and (case.hits or case.instructions):
            hints = case.hints or Hints()
            fields = hints.fields(case.asked, case.body, dialect.field, case.instructions)
            sent = _changed(sent, **fields)
        try:
            await self._room.check(sent.body or {}, sent.keys, dialect)
        except RequestRefusedError:
            if case and case.hits:
                return False
            raise

        async def keep() -> None:
            assert case
            await self._cases.keep(case, reader)

        relay = Relay(send, reader, case.note(reader.name) if case else None, keep)
        try:
            async with self._upstream.send(sent) as response:
                if response.is_stream:
                    await relay.stream(response)
                    return True
                data = await read_whole(response)
            is_refused = response.status >= 400 and is_too_long(
                response.status, data.decode("latin-1")
            )
            if is_refused and case and case.hits:
                _log.warning("A prompt was too long with its hints. Set --window.")
                return False
            await relay.whole(response, data)
            return True
        finally:
            if case and relay.is_kept:
                self._cases.count(case, reader)


def _changed(sent: UpstreamRequest, **fields: object) -> UpstreamRequest:
    return replace(sent, body={**(sent.body or {}), **fields}, raw=None)
