"""The HTTP client that each SDK sends through. It adds what an SDK has no option for."""

import json
import logging
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any

import httpx

from armrag.core.errors import ModelError
from armrag.core.waits import Wait, tell
from armrag.models.address import Address
from armrag.models.events import EventReader, event_data, with_data
from armrag.models.refusals import PassingFaultError, asked_wait, error_for

_log = logging.getLogger(__name__)

TRIES = 6
UNCLOSED = {"armrag": "unclosed"}
"""The last event of a stream that ended without [DONE], which the SDK does not report."""
_TRIES_IF_NEVER_REACHED = 2
_LONGEST_WAIT = 120
_MAX_REPLY_BYTES = 256 << 20
_SENT_HEADERS = (
    *("host", "accept", "accept-encoding", "content-type", "content-length"),
    "anthropic-version",
)


class Connection(httpx.Client):
    """Spaces requests, bounds replies, follows no redirect, and tells the SDK what to retry."""

    def __init__(self, address: Address, requests_per_minute: float | None) -> None:
        super().__init__(limits=httpx.Limits(max_connections=None))
        self._address = address
        self._spacing = 60 / requests_per_minute if requests_per_minute else 0.0
        self._next_start = 0.0
        self._is_reached = False
        self._lock = threading.Lock()

    def send(self, request: httpx.Request, *, stream: bool = False, **_: Any) -> httpx.Response:
        """One try. A fault comes back in `extensions`, under a status that the SDK obeys."""
        try:
            return self._send(request, stream)
        except ModelError as fault:
            return httpx.Response(400, extensions={"fault": fault}, request=request)

    def _send(self, request: httpx.Request, stream: bool) -> httpx.Response:
        tries = int(request.headers.get("x-stainless-retry-count", 0)) + 1
        # The SDK adds keys and headers from its own variables, which may be for another server.
        kept = {name: request.headers[name] for name in _SENT_HEADERS if name in request.headers}
        request.headers = httpx.Headers(kept | {"user-agent": "armrag"} | self._address.login)
        self._wait_for_turn()
        tell(Wait("reply"))
        try:
            got = super().send(request, stream=True)
        except httpx.RequestError as error:
            if not self._is_reached and tries >= _TRIES_IF_NEVER_REACHED:
                raise ModelError(self.failure(error)) from None
            raise
        self._is_reached = True
        if stream and got.is_success and "json" not in got.headers.get("content-type", ""):
            return httpx.Response(200, stream=_Events(got), request=request)
        text = _text(got)
        if fault := self._fault(got, text):
            wait = self._wait_after(fault, got, text, tries)
            headers = {"retry-after-ms": f"{wait * 1000:.0f}"}
            return httpx.Response(
                503, headers=headers, extensions={"fault": fault}, request=request
            )
        headers = {"content-type": "application/json"}
        return httpx.Response(200, headers=headers, text=text, request=request)

    def failure(self, cause: BaseException) -> str:
        """The message for a connection that failed."""
        address = self._address
        remedy = f" Check {address.option}, and that the server is running."
        reason = address.hide(
            re.sub(r"\[(?:Errno|WinError) -?\d+\] ", "", str(cause)) or repr(cause)
        )
        return f"The connection to {address.shown} failed ({reason})." + (
            "" if self._is_reached else remedy
        )

    def hold_back(self, seconds: float) -> None:
        """Make every thread wait, not only the one that met a fault."""
        with self._lock:
            self._next_start = max(self._next_start, time.monotonic() + seconds)

    def _fault(self, got: httpx.Response, text: str) -> ModelError | None:
        """A server may report an error even under status 200."""
        if got.is_success:
            value = None
            with suppress(ValueError, RecursionError):
                value = json.loads(text)
            if not isinstance(value, dict | list):
                return PassingFaultError(
                    f"{self._address.shown} did not reply in JSON. Check {self._address.option}; "
                    "it usually ends in /v1."
                )
            if isinstance(value, dict) and not value.get("error"):
                return None
        return error_for(self._address, got.status_code, text, got.headers)

    def _wait_after(self, fault: ModelError, got: httpx.Response, text: str, tries: int) -> float:
        if not isinstance(fault, PassingFaultError):
            raise fault
        wait = asked_wait(got.headers, text)
        if wait is None:  # most rate limits are by the minute, so those waits add up to one
            wait = 2.0**tries / (1 if got.status_code == 429 else 4)
        if wait > _LONGEST_WAIT:
            raise ModelError(f"{fault} It asks for a wait of {wait:.0f} s.")
        if tries < TRIES:
            _log.info("%s Trying again in %.1f s.", fault, wait)
            self.hold_back(wait)
            tell(Wait("turn", str(fault), wait))
        return wait

    def _wait_for_turn(self) -> None:
        while True:
            with self._lock:
                wait = self._next_start - time.monotonic()
                if wait <= 0:
                    self._next_start = time.monotonic() + self._spacing
                    return
            tell(Wait("turn", seconds=wait))
            time.sleep(wait)


class _Events(httpx.SyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        """Without empty events, which some servers send while they wait and the SDK fails on."""
        events = EventReader()
        for chunk in chain(self._response.iter_bytes(), [EventReader.END]):
            yield from (event + b"\n\n" for event in events.feed(chunk) if event_data(event))
        yield with_data(b"", UNCLOSED)

    def close(self) -> None:
        self._response.close()


def _text(response: httpx.Response) -> str:
    data = bytearray()
    with closing(response):
        for chunk in response.iter_bytes():
            data += chunk
            if len(data) > _MAX_REPLY_BYTES:
                raise ModelError(f"The server's reply is over {_MAX_REPLY_BYTES >> 20} MB.")
    return data.decode(errors="replace")
