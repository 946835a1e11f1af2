"""`openai:` models, on any server that offers chat completions."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import httpx

from armrag.core.errors import ModelError
from armrag.core.records import Reply, Request, storable
from armrag.models.address import Address
from armrag.models.base import Model, estimate_tokens, reply_cap
from armrag.models.endings import is_cut_off
from armrag.models.endpoint import BadRequestError, Endpoint, PassingFaultError
from armrag.models.events import EventReader, event_data
from armrag.models.windows import USUAL_WINDOW, Windows

_log = logging.getLogger(__name__)

_OPTIONAL = ("max_tokens", "temperature", "seed", "stream_options")
_REASONING_TOKENS = 16_384


class OpenAIModel(Model):
    """Sends what most servers accept, and stops sending whatever this one rejects."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        max_tokens: int | None = None,
        window: int | None = None,
        concurrency: int | None = None,
        requests_per_minute: float | None = None,
    ) -> None:
        self.name = f"openai:{name}"
        self.max_tokens = reply_cap(max_tokens, window, 1024)
        self.concurrency = concurrency or 8
        self._model = name
        self._endpoint = Endpoint(base_url, requests_per_minute)
        self._windows = Windows(Address(base_url), window)
        # A reasoning model's cap also pays for its hidden reasoning.
        self._reasoning_cap = max_tokens or _REASONING_TOKENS
        self._rejected: set[str] = set()

    @property
    def window(self) -> int:
        """What the user gave, or else what the server says when first asked, or else a guess."""
        return self._windows.size(self._model) or USUAL_WINDOW

    def generate(self, request: Request) -> Reply:
        """Write one reply."""
        self._windows.check(self._model, request.messages, self.count_tokens(request.messages))
        while True:
            body = self._body(request)
            try:
                return self._endpoint.post(
                    "chat/completions", body, partial(self._read, request, body)
                )
            except BadRequestError as error:
                named = {name for name in _OPTIONAL if name in body and name in str(error)}
                if "max_completion_tokens" not in str(error):
                    named.discard("max_tokens")
                if not named:
                    raise
                _log.debug("%s rejects %s", self.name, named)
                self._rejected |= named

    def close(self) -> None:
        """Close the connections."""
        self._endpoint.close()

    def _body(self, request: Request) -> dict[str, Any]:
        # `n` is never sent: servers variously ignore it, reject it or cap it.
        body: dict[str, Any] = {
            "model": self._model,
            "messages": list(request.messages),
            "max_tokens": min(self.max_tokens, request.max_tokens or self.max_tokens),
            "temperature": request.temperature,
            "seed": request.seed % 2**31,
        }
        if request.on_text:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        rejected = self._rejected.copy()
        if "max_tokens" in rejected:
            body["max_completion_tokens"] = self._reasoning_cap
        return {name: value for name, value in body.items() if name not in rejected}

    def _read(self, request: Request, body: dict[str, Any], response: httpx.Response) -> Reply:
        if request.on_text and "json" not in response.headers.get("content-type", ""):
            text, finish, usage = self._read_stream(response, request.on_text)
        else:
            whole = self._endpoint.read_json(response)
            choice = whole["choices"][0]
            finish = choice.get("finish_reason")
            message = {} if is_cut_off(finish) and not choice.get("message") else choice["message"]
            text = _text(message)
            usage = whole.get("usage") or {}
            if refusal := message.get("refusal"):
                _log.warning("%s declined: %.200s", self.name, refusal)
            if request.on_text:
                request.on_text(text)
        cap = body.get("max_tokens") or body.get("max_completion_tokens")
        return Reply(
            text,
            cut_off=is_cut_off(finish, usage.get("completion_tokens"), cap),
            prompt_tokens=int(usage.get("prompt_tokens") or self.count_tokens(request.messages)),
            output_tokens=int(usage.get("completion_tokens") or estimate_tokens(text)),
        )

    def _read_stream(
        self, response: httpx.Response, on_text: Callable[[str], None]
    ) -> tuple[str, str | None, dict[str, Any]]:
        pieces: list[str] = []
        usage: dict[str, Any] = {}
        finish = None
        try:
            for event in _events(response):
                if event == "[DONE]":
                    finish = finish or ""
                    break
                chunk = self._endpoint.parse(event)
                usage = chunk.get("usage") or usage
                for choice in (chunk.get("choices") or [])[:1]:
                    if not is_cut_off(finish):  # a filter's verdict may come before or after "stop"
                        finish = choice.get("finish_reason") or finish
                    if piece := _text(choice.get("delta") or {}):
                        pieces.append(piece)
                        on_text(piece)
            if finish is None:
                raise PassingFaultError("The stream ended before the reply did.")
        except (PassingFaultError, httpx.RequestError) as error:
            if pieces:  # the caller has seen some, so a retry would repeat it
                raise ModelError(f"The reply broke off midway. {error} Ask again.") from None
            raise
        return "".join(pieces), finish, usage


def _text(message: dict[str, Any]) -> str:
    """A message's text. Reasoning sent in other fields or parts is left out."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return storable(content)


def _events(response: httpx.Response) -> Iterator[str]:
    events = EventReader()
    for chunk in chain(response.iter_bytes(), [EventReader.END]):
        yield from filter(None, map(event_data, events.feed(chunk)))
