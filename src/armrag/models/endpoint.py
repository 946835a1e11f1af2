"""Requests to an OpenAI-compatible server: its address and key, rate limits, retries, errors."""

import json
import logging
import random
import re
import threading
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx

from armrag.core.errors import InputError, ModelError, RequestRefusedError
from armrag.models.address import Address
from armrag.models.refusals import is_too_long

_log = logging.getLogger(__name__)

T = TypeVar("T")

_TRIES = 6
_TRIES_IF_NEVER_REACHED = 2
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 120
_MAX_REPLY_BYTES = 256 << 20
_OUT_OF_CREDIT = re.compile("insufficient_quota|credit_balance|billing_hard_limit")
_FILTERED = re.compile("content_filter|content_policy|invalid_prompt|ResponsibleAI")


class PassingFaultError(ModelError):
    """A fault that another try may not meet."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class BadRequestError(ModelError):
    """The server rejects something in the request."""


class Endpoint:
    """One server. Any number of threads may use it."""

    def __init__(self, base_url: str | None, requests_per_minute: float | None = None) -> None:
        self._address = Address(base_url)
        self.is_openai, self._shown = self._address.is_openai, self._address.shown
        if self.is_openai and not self._address.login:
            raise InputError("Set OPENAI_API_KEY, or name another server with --base-url.")
        self._client = httpx.Client(
            headers=self._address.login,
            timeout=httpx.Timeout(600, connect=10),
            limits=httpx.Limits(max_connections=None),
        )
        self._spacing = 60 / requests_per_minute if requests_per_minute else 0.0
        self._next_start = 0.0
        self._reached = False
        self._lock = threading.Lock()

    def post(self, path: str, body: Mapping[str, Any], read: Callable[[httpx.Response], T]) -> T:
        """Send `body` and return what `read` makes of the reply, retrying passing faults."""
        url, tries = self._address.of(path), 0
        while True:
            tries += 1
            self._wait_for_turn()
            try:
                return self._send(url, body, read)
            except PassingFaultError as fault:
                wait = fault.wait
                if wait is None:
                    wait = _FIRST_WAIT * 2 ** (tries - 1) * random.uniform(0.75, 1)
                if wait > _LONGEST_WAIT:
                    raise ModelError(f"{fault} It asks for a wait of {wait:.0f} s.") from None
                if tries >= (_TRIES if self._reached else _TRIES_IF_NEVER_REACHED):
                    raise ModelError(f"{fault} Gave up after {tries} tries.") from None
                _log.info("%s Trying again in %.1f s.", fault, wait)
                with self._lock:  # every thread holds back, not only this one
                    self._next_start = max(self._next_start, time.monotonic() + wait)

    def read_json(self, response: httpx.Response) -> dict[str, Any]:
        """A whole reply."""
        return self.parse(_body(response))

    def parse(self, text: str) -> dict[str, Any]:
        """A JSON object, unless it reports an error, as one may even under status 200."""
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            raise PassingFaultError(
                f"{self._shown} did not reply in JSON. Check --base-url; it usually ends in /v1."
            ) from None
        if not isinstance(value, dict) or value.get("error"):
            raise self._fault(500, text, "reported an error")
        return value

    def close(self) -> None:
        """Close the connections."""
        self._client.close()

    def _wait_for_turn(self) -> None:
        while True:
            with self._lock:
                wait = self._next_start - time.monotonic()
                if wait <= 0:
                    self._next_start = time.monotonic() + self._spacing
                    return
            time.sleep(wait)

    def _send(
        self, url: httpx.URL, body: Mapping[str, Any], read: Callable[[httpx.Response], T]
    ) -> T:
        headers = {"Content-Type": "application/json"}
        try:
            with self._client.stream("POST", url, content=json.dumps(body), headers=headers) as got:
                self._reached = True
                if got.is_success:
                    return read(got)
                fault = self._fault(got.status_code, _body(got), f"answered {got.status_code}")
                if isinstance(fault, PassingFaultError):
                    fault.wait = _asked_wait(got.headers)
                raise fault
        except httpx.RequestError as error:
            reason = self._address.hide(str(error) or repr(error))
            raise PassingFaultError(
                f"The connection to {self._shown} failed ({reason})."
                + ("" if self._reached else " Check --base-url, and that the server is running.")
            ) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ModelError(
                f"The reply from {self._shown} is not in OpenAI's format. Check --base-url."
            ) from None

    def _fault(self, status: int, text: str, what: str) -> ModelError:
        said = f"{self._shown} {what}: {self._address.hide(_message(text))[:400].rstrip('.')}."
        if status == 402 or _OUT_OF_CREDIT.search(text):
            return ModelError(f"{said} The account is out of credit; add some and run again.")
        if status in {401, 403}:
            return ModelError(f"{said} Check OPENAI_API_KEY.")
        if is_too_long(status, text):
            return RequestRefusedError(f"{said} Set --window to the model's context size.")
        if _FILTERED.search(text):
            return RequestRefusedError(f"{said} The server's content filter refused it.")
        if status in {408, 409, 429} or status >= 500:
            return PassingFaultError(said)
        if status in {400, 422}:
            return BadRequestError(said)
        return ModelError(f"{said} Check the model's name and --base-url, which often ends in /v1.")


def _body(response: httpx.Response) -> str:
    data = bytearray()
    for chunk in response.iter_bytes():
        data += chunk
        if len(data) > _MAX_REPLY_BYTES:
            raise ModelError(f"The server's reply is over {_MAX_REPLY_BYTES >> 20} MB.")
    return data.decode(errors="replace")


def _message(text: str) -> str:
    """The message within an error, which servers wrap in various ways."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = text
    value = value[0] if isinstance(value, list) and value else value
    value = value.get("error", value) if isinstance(value, dict) else value
    if isinstance(value, dict) and value.get("message"):
        value = f"{value['message']} ({value['param']})" if value.get("param") else value["message"]
    return " ".join(str(value).split())


def _asked_wait(headers: httpx.Headers) -> float | None:
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(?:\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        return None
