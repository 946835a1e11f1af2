"""Pass requests on to the one server that the operator named."""

import base64
import json
import logging
import secrets
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from urllib.parse import parse_qsl

import aiohttp
from yarl import URL

from armrag.core.errors import ModelError
from armrag.integrations.proxy.dialects import upstream_id
from armrag.integrations.proxy.faults import RefusalError
from armrag.integrations.proxy.upstream import UpstreamReply, UpstreamRequest
from armrag.models.address import Address

_log = logging.getLogger(__name__)

_HOP = ("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "proxy-")
"""In these lists, a name that ends with a hyphen stands for all that begin so."""
_BODY = ("content-length", "content-encoding", "armrag-")
_NOT_SENT = (
    *_HOP, *_BODY, "host", "accept-encoding", "content-type", "expect", "cookie", "origin",
    "referer", "sec-", "forwarded", "x-forwarded-", "authorization", "api-key", "x-api-key",
)  # fmt: skip
_ACCOUNT = ("openai-organization", "openai-project", "anthropic-workspace-id")
_NOT_RETURNED = (
    *_HOP,
    *_BODY,
    "date",
    "server",
    "set-cookie",
    "access-control-",
    "alt-svc",
    "strict-",
)
_MOST_ERROR_BYTES = 1 << 20


class Hosted:
    """The operator's key wins, if there is one. Redirects are not followed."""

    def __init__(self, address: Address) -> None:
        self._address, self._login = address, address.login
        if address.url.userinfo:
            pair = f"{address.url.username}:{address.url.password}".encode()
            self._login = {"authorization": f"Basic {base64.b64encode(pair).decode()}"}
        is_direct = urllib.request.proxy_bypass(address.url.host)
        self._proxy = None if is_direct else urllib.request.getproxies().get(address.url.scheme)
        self._session: aiohttp.ClientSession | None = None
        self._mark = f"1.1 armrag-{secrets.token_hex(4)}"

    @asynccontextmanager
    async def send(self, request: UpstreamRequest) -> AsyncIterator[UpstreamReply]:
        """One try: retrying is the client's business."""
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=600),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        request, shown_ids = _with_upstream_ids(request)
        url = URL(str(self._address.of(request.path).copy_with(userinfo=b"")), encoded=True)
        if request.query:  # the operator's own parameters win
            url = url.with_query(parse_qsl(request.query, True)).update_query(url.query)
        data = request.raw or (None if request.body is None else json.dumps(request.body).encode())
        try:
            response = await self._session.request(
                request.method,
                url,
                data=data,
                headers=self._headers(request),
                proxy=self._proxy,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._failed(error) from None
        try:
            if 300 <= response.status < 400:
                raise ModelError(
                    f"{self._address.shown} redirects. Give --base-url the new address."
                )
            if response.status == 404 and response.content_type != "application/json":
                _log.warning(
                    "%s has no %s. --base-url often ends in /v1.", self._address.shown, request.path
                )
            headers = [
                (name.lower(), value)
                for name, value in response.raw_headers
                if not _is_among(name.decode("latin-1").lower(), _NOT_RETURNED)
            ]
            is_stream = response.ok and response.content_type == "text/event-stream"
            yield UpstreamReply(
                response.status, headers, is_stream, self._chunks(response), shown_ids
            )
        finally:
            response.release()  # this closes a connection whose reply is unfinished

    async def close(self) -> None:
        """Close the connections."""
        if self._session:
            await self._session.close()

    def _headers(self, request: UpstreamRequest) -> list[tuple[str, str]]:
        given = [(name.decode("latin-1"), v.decode("latin-1")) for name, v in request.headers]
        if any(self._mark in value for name, value in given if name == "via"):
            raise RefusalError(508, "This proxy is its own upstream. Give --base-url the model's.")
        barred = (*_NOT_SENT, *_ACCOUNT) if self._login else _NOT_SENT
        own = {
            "content-type": "application/json",
            "via": self._mark,
            **(self._login or request.keys),
        }
        return [*(pair for pair in given if not _is_among(pair[0], barred)), *own.items()]

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        error_text = bytearray()
        try:
            async for chunk in response.content.iter_any():
                if response.ok:
                    yield self._hidden(chunk) if b'"error"' in chunk else chunk
                elif len(error_text := error_text + chunk) > _MOST_ERROR_BYTES:
                    break
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._failed(error) from None
        if error_text:
            yield self._hidden(error_text)

    def _hidden(self, error: bytes | bytearray) -> bytes:
        """An error may quote the operator's key."""
        return self._address.hide(error.decode("latin-1")).encode("latin-1")

    def _failed(self, error: Exception) -> RefusalError:
        """The library's own text may hold the URL's query, or a proxy's password."""
        cause = getattr(error, "strerror", None) or type(error).__name__
        return RefusalError(
            504 if isinstance(error, TimeoutError) else 502,
            f"The connection to {self._address.shown} failed ({cause}). Check --base-url, and that "
            "the server is running.",
        )


def _with_upstream_ids(request: UpstreamRequest) -> tuple[UpstreamRequest, dict[str, str]]:
    """No upstream knows the proxy's form of an id. Also gives that form, by the upstream's."""
    body, parts = request.body or {}, request.path.split("/")
    earlier = str(body.get("previous_response_id"))
    shown = {own: given for given in (*parts, earlier) if (own := upstream_id(given)) != given}
    if earlier in shown.values():
        body = {**body, "previous_response_id": upstream_id(earlier)}
        request = replace(request, body=body, raw=None)
    return replace(request, path="/".join(map(upstream_id, parts))), shown


def _is_among(name: str, names: tuple[str, ...]) -> bool:
    return name in names or any(each[-1] == "-" and name.startswith(each) for each in names)
