"""One request through the proxy: relay it with hints, or take it through the cascade's stages."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from starlette.requests import Request
from starlette.types import Message, Send

from armrag.core.answers import UNSURE
from armrag.core.errors import InputError, RequestRefusedError
from armrag.core.records import Reply
from armrag.integrations.proxy.asking import Conversation
from armrag.integrations.proxy.calling import Called, Server
from armrag.integrations.proxy.dialects import (
    MESSAGES,
    RESPONSES,
    Dialect,
    Json,
    reply_cap,
    unchained,
    upstream_id,
)
from armrag.integrations.proxy.forwarding import forward
from armrag.integrations.proxy.hinted import Hinted
from armrag.integrations.proxy.hosted import Hosted
from armrag.integrations.proxy.plain import is_plain
from armrag.integrations.proxy.reading import OWN_RESPONSE, ReplyReader
from armrag.integrations.proxy.relay import Relay, read_whole
from armrag.integrations.proxy.staged import Walk
from armrag.integrations.proxy.traffic import Traffic
from armrag.integrations.proxy.upstream import UpstreamRequest, named_question
from armrag.integrations.proxy.wire import written
from armrag.learning.review import new_id
from armrag.pipeline.cascade import Call
from armrag.pipeline.trace import Attempt, Trace

_SWITCH = {"": True, "on": True, "off": False}
_NO_SERVER = {
    True: "The upstream is not known to speak Anthropic's API, and armrag does not translate. "
    "Start the proxy with --base-url, or with --model anthropic:NAME.",
    False: "The model has Anthropic's API, and armrag does not translate. Use /v1/messages.",
}


@dataclass(frozen=True)
class _Exchange:
    """A client's request. `echoed` are its own values for fields that were changed on the way."""

    sent: UpstreamRequest
    dialect: Dialect
    server: Server
    send: Send
    echoed: Json = field(default_factory=dict)

    def reader(self, called: Called) -> ReplyReader:
        reader = self.dialect.reader(new_id(), reply_cap(self.sent.body or {}))
        hinted = called.hinted
        own = {name: hinted.body.get(name) for name in called.changed} if hinted else {}
        reader.own_fields = own | self.echoed
        is_unseen = hinted and hinted.stage in {"reuse", "fallback", "abstain"}
        reader.is_own = bool(hinted and is_unseen and len(hinted.asked.turns) == 1)
        return reader


@dataclass(frozen=True)
class _Held:
    """A reply that the client has not seen. It has no attempt if it is an error."""

    called: Called
    data: bytes
    attempt: Attempt | None


class Proxy:
    """`model` replaces the one that a request names."""

    def __init__(
        self,
        servers: Mapping[Dialect, Server],
        fallback: Server | None,
        traffic: Traffic,
        model: str | None,
    ) -> None:
        self._servers, self._fallback = servers, fallback
        self._traffic, self._model = traffic, model

    async def complete(self, request: Request, dialect: Dialect, send: Send) -> None:
        """A chat completion, a response or a message."""
        sent, caller = UpstreamRequest.of(request, dialect.path), request.state.caller
        if (switch := request.headers.get("armrag-memory", "").lower()) not in _SWITCH:
            raise InputError("Set the Armrag-Memory header to on or off.")
        server, given, earlier = self._server(dialect), request.state.json or {}, None
        body = sent.body or {}
        echoed = {"metadata": given["metadata"]} if body is not given and given else {}
        if (
            dialect is RESPONSES
            and upstream_id(str(body.get("previous_response_id"))) == OWN_RESPONSE
        ):
            earlier = await self._traffic.earlier(caller, body)
            echoed["previous_response_id"] = body["previous_response_id"]
            sent = replace(sent, body=(body := unchained(earlier, body)), raw=None)
        sent = self._with_model(sent)
        asked, hinted, walk = dialect.asked(body, named_question(request)), None, None
        if _SWITCH[switch] and (asked.question or asked.is_chained or not asked.is_all_text):
            may_stage = is_plain(asked, body) and not (
                earlier or _must_store(server, dialect, asked, body)
            )
            window = partial(server.window, sent)
            hinted, walk = await self._traffic.open(caller, asked, body, window, may_stage, earlier)
        exchange = _Exchange(sent, dialect, server, send, echoed)
        if hinted and walk:
            await self._walk(exchange, hinted, walk)
        elif hinted and hinted.stage == "abstain":
            await self._write(exchange, hinted, UNSURE)
        else:
            async with server.call(sent, dialect, hinted) as called:
                await self._relay(exchange, called)

    async def forward(self, request: Request, dialect: Dialect, path: str, send: Send) -> None:
        """A request that the memory has no part in."""
        sent = UpstreamRequest.of(request, path)
        sent = self._with_model(sent) if path.startswith(MESSAGES.path) else sent
        await forward(self._server(dialect).upstream, sent, send)

    def _server(self, dialect: Dialect) -> Server:
        if dialect not in self._servers:
            raise InputError(_NO_SERVER[dialect is MESSAGES])
        return self._servers[dialect]

    def _with_model(self, sent: UpstreamRequest) -> UpstreamRequest:
        is_other = self._model and (sent.body or {}).get("model") != self._model
        return sent.changed(model=self._model) if is_other else sent

    async def _walk(self, exchange: _Exchange, hinted: Hinted, walk: Walk) -> None:
        """Make each call that is wanted, and give the client the reply that is accepted."""
        step, held = walk.step, list[_Held]()
        chosen: _Held | None = None
        ended = hinted.abstaining("")
        try:
            while isinstance(step, Call):
                server, sent = self._route(step, exchange)
                staged = await self._traffic.prompt(hinted, walk, step, await server.window(sent))
                if step.is_final:
                    async with server.call(sent, exchange.dialect, ended := staged) as called:
                        await self._relay(exchange, called)
                    return
                is_optional, attempt = bool(held) and step.stage != "fallback", None
                with suppress(*[RequestRefusedError] * is_optional):
                    async with server.call(sent, exchange.dialect, staged) as called:
                        held.append(await _hold(exchange, called))
                    attempt = held[-1].attempt
                if is_optional and not attempt:  # a later stage can do without a second reply
                    attempt = Attempt(Reply(""), staged.prompt, calls=0)
                if not (attempt and (following := await self._traffic.advance(walk, attempt))):
                    chosen = held[-1]
                    break
                step = following
            if isinstance(step, Trace) and step.accepted:
                chosen = next((each for each in held if each.attempt is step.accepted), None)
            if chosen:
                ended = chosen.called.hinted or ended
                response = chosen.called.response.holding(chosen.data)
                await self._relay(exchange, replace(chosen.called, response=response))
            elif isinstance(step, Trace):
                text = step.accepted.reply.text if step.accepted else UNSURE
                await self._write(exchange, ended := hinted.ending(step), text)
        finally:
            others = [each.attempt for each in held if each.attempt and each is not chosen]
            self._traffic.count_unused(ended, others)

    def _route(self, call: Call, exchange: _Exchange) -> tuple[Server, UpstreamRequest]:
        sent = exchange.sent
        if call.stage == "fallback" and self._fallback:
            return self._fallback, replace(sent, query="", headers=(), keys={})
        return exchange.server, sent.changed(
            temperature=call.temperature
        ) if call.temperature else sent

    async def _write(self, exchange: _Exchange, hinted: Hinted, text: str) -> None:
        """A reply that no model wrote."""
        response = written(exchange.dialect, exchange.sent.body or {}, text)
        await self._relay(exchange, Called(response, hinted, {}))

    async def _relay(self, exchange: _Exchange, called: Called) -> None:
        reader, hinted = exchange.reader(called), called.hinted

        async def keep() -> None:
            assert hinted
            await self._traffic.keep(hinted, reader)

        note = partial(hinted.note, reader.name) if hinted else None
        relay = Relay(exchange.send, reader, note, keep)
        try:
            await relay.reply(called.response)
        finally:
            if hinted and relay.is_kept:
                self._traffic.count(hinted, reader)


def _must_store(server: Server, dialect: Dialect, asked: Conversation, body: Json) -> bool:
    """Whether the upstream is to keep the request. A lone, bare question we can keep ourselves."""
    if not isinstance(server.upstream, Hosted):
        return False
    if dialect is RESPONSES:
        return body.get("store") is not False and (len(asked.turns) > 1 or asked.is_named)
    return bool(body.get("store"))


async def _hold(exchange: _Exchange, called: Called) -> _Held:
    """Read a reply to its end, just as if it were passed on."""

    async def ignore(_: Message | None = None) -> None:
        pass

    hinted, reader, data = called.hinted, exchange.reader(called), await read_whole(called.response)
    assert hinted
    relay = Relay(ignore, reader, partial(hinted.note, reader.name), ignore)
    await relay.reply(called.response.holding(data))
    if not relay.is_kept:
        return _Held(called, data, None)
    reply = Reply(reader.text, reader.flaw == "cut off", *hinted.tokens(reader))
    return _Held(called, data, Attempt(reply, hinted.prompt, stage=hinted.stage))
