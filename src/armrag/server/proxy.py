"""One request through the proxy: change what must change, pass it on, and relay the reply."""

import logging
from dataclasses import replace

from starlette.requests import Request
from starlette.types import Send

from armrag.endpoint import is_too_long
from armrag.errors import InputError, RequestRefusedError
from armrag.review import new_id
from armrag.server.cases import Case, Cases
from armrag.server.dialects import Dialect, reply_cap, upstream_id
from armrag.server.hinting import Hints
from armrag.server.relay import Relay, read_whole, send_whole
from armrag.server.room import Room
from armrag.server.upstream import Sent, Upstream

_log = logging.getLogger(__name__)

_SWITCH = {"": True, "on": True, "off": False}


class Proxy:
    """`model` replaces the one that a request names."""

    def __init__(self, upstream: Upstream, cases: Cases, room: Room, model: str | None) -> None:
        self._room = room
        self._upstream, self._cases, self._model = upstream, cases, model

    async def forward(self, request: Request, path: str, send: Send) -> None:
        """A request that the memory has no part in."""
        async with self._upstream.send(_sent(request, path)) as got:
            await send_whole(send, got.status, got.headers, await read_whole(got))

    async def complete(self, request: Request, dialect: Dialect, send: Send) -> None:
        """A chat completion, or a response."""
        sent = _sent(request, dialect.path)
        if (switch := request.headers.get("armrag-memory", "").lower()) not in _SWITCH:
            raise InputError("Set the Armrag-Memory header to on or off.")
        body = sent.body or {}
        if isinstance(earlier := body.get("previous_response_id"), str):
            sent = _changed(sent, previous_response_id=upstream_id(earlier))
        if self._model and body.get("model") != self._model:
            sent = _changed(sent, model=self._model)
        asked, case = dialect.asked(body), None
        if _SWITCH[switch] and (asked.question or asked.is_chained or not asked.is_all_text):
            window = await self._room.window(sent.body or {}, sent.keys)
            case = await self._cases.open(request.state.caller, asked, body, window)
        if not await self._attempt(sent, dialect, case, send) and case and case.hints:
            bare = replace(case, hints=Hints((), len(case.hits) + case.hints.dropped))
            await self._attempt(sent, dialect, bare, send)

    async def _attempt(self, sent: Sent, dialect: Dialect, case: Case | None, send: Send) -> bool:
        """False, with nothing sent to the client, if the hints made the prompt too long."""
        tap = dialect.tap(new_id(), reply_cap(sent.body or {}))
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
            await self._cases.keep(case, tap)

        relay = Relay(send, tap, case.note(tap.name) if case else None, keep)
        try:
            async with self._upstream.send(sent) as got:
                if got.is_stream:
                    await relay.stream(got)
                    return True
                data = await read_whole(got)
            is_refused = got.status >= 400 and is_too_long(got.status, data.decode("latin-1"))
            if is_refused and case and case.hits:
                _log.warning("A prompt was too long with its hints. Set --window.")
                return False
            await relay.whole(got, data)
            return True
        finally:
            if case and relay.is_kept:
                self._cases.count(case, tap)


def _sent(request: Request, path: str) -> Sent:
    state = request.state
    if state.body and not isinstance(state.json, dict):
        raise InputError("The body must be a JSON object.")
    query, headers = request.scope["query_string"].decode("latin-1"), request.scope["headers"]
    return Sent(request.method, path, query, state.json, state.body, headers, state.caller.keys)


def _changed(sent: Sent, **fields: object) -> Sent:
    return replace(sent, body={**(sent.body or {}), **fields}, raw=None)
