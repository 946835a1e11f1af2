"""What every request passes through: access, limits, hang-ups, errors and counting."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any, NoReturn

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from armrag.integrations.proxy.access import Access
from armrag.integrations.proxy.faults import RefusalError, error_response
from armrag.integrations.proxy.metrics import Metrics

_MOST_NESTING = 100
_BODIES_HELD = 16
"""All open requests together may hold this many bodies of the largest size."""
_BODY_SECONDS = 60
_HUNG_UP = 499
_PUBLIC = ("/", "/health", "/openapi.json")
_STOPPABLE = (
    "/v1/chat/", "/v1/responses", "/v1/messages", "/v1/embeddings", "/v1/models", "/api/ask",
)  # fmt: skip
_UPLOADS = ("/api/documents", "/api/import")
_BUSY = {"Retry-After": "1"}
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_SAFE = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


class Guard:
    """Leaves `caller`, `body` and `json` in the request's state."""

    def __init__(
        self, app: ASGIApp, access: Access, metrics: Metrics, most_bytes: int, most_requests: int
    ) -> None:
        self._app, self._access, self._metrics = app, access, metrics
        self._most_bytes, self._most_requests = most_bytes, most_requests
        self._open = self._held = 0
        metrics.open.set_function(lambda: self._open)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        began, exchange, body = time.monotonic(), _Exchange(receive, send), bytearray()
        is_counted = False
        try:
            headers = {name.decode("latin-1"): v.decode("latin-1") for name, v in scope["headers"]}
            state = scope.setdefault("state", {})
            if scope["path"] != "/health":
                self._access.check_site(headers)
            if not (scope["path"] in _PUBLIC or scope["path"].startswith("/page/")):
                state["caller"] = self._access.caller(headers)
                if is_counted := scope["path"] != "/metrics":
                    self._open += 1
                    await self._admit(headers, receive, body)
            state["body"] = bytes(body)
            state["json"] = _parsed(body) if body and scope["path"] not in _UPLOADS else None
            if state["json"] is not None:  # whatever its label, as curl -d sends it
                others = (pair for pair in scope["headers"] if pair[0] != b"content-type")
                scope["headers"] = [*others, (b"content-type", b"application/json")]
            await exchange.run(self._app, scope, state["body"])
        except Exception as error:
            response = error_response(error, scope)
            if not exchange.status:
                await response(scope, receive, exchange.send)
        finally:
            self._open, self._held = self._open - is_counted, self._held - len(body)
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, exchange.status or _HUNG_UP).inc()
            self._metrics.seconds.labels(route).observe(time.monotonic() - began)

    async def _admit(self, headers: dict[str, str], receive: Receive, body: bytearray) -> None:
        """Read the body, if there is room for it."""
        if self._open > self._most_requests:
            message = f"{self._most_requests} requests are open already. See --max-requests."
            raise RefusalError(429, message, _BUSY)
        self._check_size(int(headers.get("content-length", 0)))
        more = True
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while more:
                    part = await receive()
                    if part["type"] == "http.disconnect":
                        raise RefusalError(_HUNG_UP, "The request broke off.")
                    body += part.get("body", b"")
                    self._held += len(part.get("body", b""))
                    more = part.get("more_body", False)
                    self._check_size(len(body))
        except TimeoutError:
            raise RefusalError(408, f"The body took over {_BODY_SECONDS} s to arrive.") from None

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            most = f"{self._most_bytes / 2**20:g} MB"
            raise RefusalError(413, f"The body is over {most}. Send less, or raise --max-body.")
        if size and self._held > _BODIES_HELD * self._most_bytes:
            raise RefusalError(429, "Too many large requests are open. Try again shortly.", _BUSY)


class _Exchange:
    """Runs a request until it is answered, or its client hangs up."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._is_answered = False
        self.status = 0

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], *_SAFE]
        else:
            self._is_answered = not message.get("more_body")
        await self._send(message)

    async def run(self, app: ASGIApp, scope: Scope, body: bytes) -> None:
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": body})
        if not scope["path"].startswith(_STOPPABLE):  # a change is made though nobody waits for it
            await app(scope, unread.get, self.send)
            return
        work = asyncio.ensure_future(app(scope, unread.get, self.send))
        watch = asyncio.create_task(self._watch(work))
        try:
            await work
        except asyncio.CancelledError:
            if not watch.done():
                raise
            self.status = _HUNG_UP
        finally:
            watch.cancel()

    async def _watch(self, work: asyncio.Future[None]) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if not self._is_answered:
            work.cancel()


def _parsed(body: bytearray) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON number")

    with suppress(RecursionError):
        try:
            value = json.loads(body, parse_constant=refuse)
        except ValueError as error:
            raise RefusalError(400, f"The body is not JSON: {error}.") from None
        level = [value] if body.count(b"{") + body.count(b"[") > _MOST_NESTING else []
        for _ in range(_MOST_NESTING + 1):
            if not (level := [each for each in level if isinstance(each, dict | list)]):
                return value
            level = [
                v for each in level for v in (each.values() if isinstance(each, dict) else each)
            ]
    raise RefusalError(400, f"The body is nested over {_MOST_NESTING} deep. Flatten it.")
