"""Calls to Anthropic's Messages API through its own SDK."""

import json
from collections.abc import Iterator
from typing import Any

import anthropic
import httpx
import httpx2

from armrag.models.connection import Connection
from armrag.models.endpoint import Endpoint


class AnthropicEndpoint(Endpoint):
    """Its SDK takes the same calls as OpenAI's, and raises errors of the same names."""

    sdk, maker = anthropic, "Anthropic"

    def _opened(self, **options: Any) -> Any:
        client = httpx2.Client(transport=_Through(self.connection))
        return anthropic.Anthropic(http_client=client, open_telemetry=False, **options)


class _Through(httpx2.BaseTransport):
    """The SDK takes only a client of httpx2, and our connection is one of httpx."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        body = request.read()
        own = httpx.Request(
            request.method,
            str(request.url),
            headers=request.headers.raw,
            content=body,
            extensions={"timeout": request.extensions["timeout"]},
        )
        got = self._connection.send(own, stream="stream" in json.loads(body))
        return httpx2.Response(
            got.status_code, headers=got.headers.raw, stream=_Body(got), extensions=got.extensions
        )


class _Body(httpx2.SyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        return self._response.iter_bytes()

    def close(self) -> None:
        self._response.close()
