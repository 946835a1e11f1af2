"""Calls to a server through its API's own SDK, with its errors made ours."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx
import openai

from armrag.core.errors import InputError, ModelError, RequestRefusedError
from armrag.models.address import Address
from armrag.models.connection import TRIES, Connection
from armrag.models.refusals import CapSpentError, PassingFaultError, UnexplainedError, error_for

Body = Mapping[str, Any]


class BrokenStreamError(ModelError):
    """A stream failed after it began, which the SDK does not retry."""


class Endpoint:
    """One route of one server. Any number of threads may use it."""

    sdk: Any = openai
    maker = "OpenAI"

    def __init__(
        self, address: Address, path: str, requests_per_minute: float | None = None
    ) -> None:
        if (address.is_openai or address.is_anthropic) and not address.login:
            raise InputError(
                f"Set {address.key_name}, or name another server with {address.option}."
            )
        self.address, self._url = address, str(address.of(path))
        self.connection = Connection(address, requests_per_minute)
        self._has_answered = False
        self._client = self._opened(
            api_key="set-by-the-connection",
            base_url=address.shown,
            timeout=self.sdk.Timeout(600, connect=10),
            max_retries=TRIES - 1,
        )

    def whole(self, body: Body, tries: int = TRIES) -> Any:
        """The reply."""
        with self._explained():
            return self._client.post(
                self._url,
                cast_to=object,
                content=json.dumps(body).encode(),
                options={"max_retries": tries - 1},
            )

    @contextmanager
    def stream(self, body: Body) -> Iterator[Any]:
        """The reply's events, or the whole reply if the server does not stream."""
        with self._explained():
            events = self._client.post(
                self._url,
                cast_to=object,
                content=json.dumps(body).encode(),
                stream=True,
                stream_cls=self.sdk.Stream[Any],
            )
        with events:
            is_whole = "content-type" in events.response.headers
            yield events.response.json() if is_whole else self._read(events)

    def blamed(self, error: ModelError, harmless: Body) -> ModelError:
        """The error as one request's alone, if the server answers a harmless one."""
        has_failed_anew = isinstance(error, PassingFaultError) and self._has_answered
        if not (isinstance(error, UnexplainedError) or has_failed_anew):
            return error
        try:
            self.whole(harmless, 1 if has_failed_anew else TRIES)
        except CapSpentError:
            pass
        except ModelError:
            return error
        said = str(error).removesuffix(f" Check {self.address.key_name}.")
        return RequestRefusedError(f"{said} It answers other requests.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """For code that takes a reply apart."""
        try:
            yield
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ModelError(
                f"The reply from {self.address.shown} is not in {self.maker}'s format. "
                f"Check {self.address.option}."
            ) from None

    def _opened(self, **options: Any) -> Any:
        return openai.OpenAI(http_client=self.connection, **options)  # type: ignore[arg-type]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except self.sdk.APIStatusError as error:
            fault = error.response.extensions["fault"]
        except self.sdk.APIConnectionError as error:
            fault = PassingFaultError(self.connection.failure(error.__cause__ or error))
        else:
            self._has_answered = True
            return
        if isinstance(fault, PassingFaultError):
            raise PassingFaultError(f"{fault} Gave up after {TRIES} tries.")
        raise fault

    def _read(self, events: Iterator[Any]) -> Iterator[Any]:
        try:
            yield from events
        except (self.sdk.APIConnectionError, httpx.RequestError) as error:
            raise BrokenStreamError(self.connection.failure(error.__cause__ or error)) from None
        except self.sdk.APIError as error:
            said = error.body if self.sdk is not openai else {"error": error.body}
            fault = error_for(self.address, 200, json.dumps(said), {})
            is_passing = isinstance(fault, PassingFaultError)
            raise (BrokenStreamError(str(fault)) if is_passing else fault) from None
        except (ValueError, RecursionError):
            raise BrokenStreamError(f"{self.address.shown} did not reply in JSON.") from None
