"""`openai:` models, on any server that offers chat completions."""

import logging
import re
from collections.abc import Callable
from typing import Any

from armrag.core.errors import ModelError, RequestRefusedError
from armrag.core.records import Reply, Request, storable
from armrag.models.address import Address
from armrag.models.base import Model, estimate_tokens, reply_cap
from armrag.models.connection import TRIES, UNCLOSED
from armrag.models.endings import is_cut_off
from armrag.models.endpoint import BrokenStreamError, Endpoint
from armrag.models.refusals import CapSpentError, FilteredError, UnexplainedError
from armrag.models.windows import USUAL_WINDOW, Windows

_log = logging.getLogger(__name__)

_OPTIONAL = ("max_tokens", "temperature", "seed", "stream_options")
_REASONING_TOKENS = 16_384
_COMPLETION_FIELDS = {"usage", "created", "promptFeedback", "prompt_filter_results"}
_Written = tuple[str, str | None, dict[str, Any]]
"""A reply's text, why it ended, and its usage."""
_ABOUT_PROMPT = re.compile("prompt|input|messages", re.I)
_HARMLESS = Request([{"role": "user", "content": "Say OK."}])


class OpenAIModel(Model):
    """Sends what most servers accept, and stops sending whatever this one rejects."""

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        max_tokens: int | None = None,
        window: int | None = None,
        concurrency: int | None = None,
        requests_per_minute: float | None = None,
    ) -> None:
        self.name = f"openai:{name}"
        self.max_tokens = reply_cap(max_tokens, window, 1024)
        self.concurrency = concurrency or 8
        self._model = name
        address = Address(base_url, api_key)
        self._endpoint = Endpoint(address, "chat/completions", requests_per_minute)
        self._windows = Windows(address, window)
        # A reasoning model's cap also pays for its hidden reasoning.
        self._reasoning_cap = max_tokens or _REASONING_TOKENS
        self._rejected: set[str] = set()

    @property
    def window(self) -> int:
        """What the user gave, or else what the server says when first asked, or else a guess."""
        return self._windows.size(self._model) or USUAL_WINDOW

    def generate(self, request: Request) -> Reply:
        """Write one reply."""
        prompt_tokens = self.count_tokens(request.messages)
        self._windows.check(self._model, request.messages, prompt_tokens)
        while True:
            body = self._body(request)
            try:
                return self._call(request, body)
            except CapSpentError:
                return Reply("", True, prompt_tokens, _cap(body) or 0)
            except ModelError as error:
                said = error.said if isinstance(error, UnexplainedError) else ""
                named = {name for name in _OPTIONAL if name in body and name in said}
                if "max_tokens" in named and "max_completion_tokens" not in said:
                    named.remove("max_tokens")
                    if not (named or _ABOUT_PROMPT.search(said)):
                        raise  # the cap is at fault, and every request has it
                if not named:
                    raise self._endpoint.blamed(error, self._body(_HARMLESS)) from None
                _log.debug("%s rejects %s", self.name, named)
                self._rejected |= named

    def close(self) -> None:
        """Close the connections."""
        self._endpoint.connection.close()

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

    def _call(self, request: Request, body: dict[str, Any]) -> Reply:
        if request.on_text:
            text, finish, usage = self._streamed(body, request.on_text)
        else:
            text, finish, usage = self._read(self._endpoint.whole(body))
        with self._endpoint.reading():
            return Reply(
                text,
                cut_off=is_cut_off(finish, usage.get("completion_tokens"), _cap(body)),
                prompt_tokens=int(
                    usage.get("prompt_tokens") or self.count_tokens(request.messages)
                ),
                output_tokens=int(usage.get("completion_tokens") or estimate_tokens(text)),
            )

    def _read(self, whole: Any) -> _Written:
        with self._endpoint.reading():
            if not whole.get("choices") and _COMPLETION_FIELDS & whole.keys():
                raise RequestRefusedError(
                    f"{self.name} gave no reply. The server's content filter may have refused it."
                )
            choice = whole["choices"][0]
            message, finish = choice.get("message"), choice.get("finish_reason")
            if not message:
                return "", "withheld", whole.get("usage") or {}
            if refusal := message.get("refusal"):
                _log.warning("%s declined: %.200s", self.name, refusal)
            return _text(message), finish, whole.get("usage") or {}

    def _streamed(self, body: dict[str, Any], on_text: Callable[[str], None]) -> _Written:
        pieces: list[str] = []
        tries = 0
        while True:
            tries += 1
            try:
                return self._stream_once(body, on_text, pieces)
            except ModelError as error:
                if pieces:  # the caller has seen some, so a retry would repeat it
                    kind = type(error) if isinstance(error, FilteredError) else ModelError
                    raise kind(f"The reply broke off midway. {error} Ask again.") from None
                if not isinstance(error, BrokenStreamError) or tries == TRIES:
                    raise
                self._endpoint.connection.hold_back(2**tries / 4)

    def _stream_once(
        self, body: dict[str, Any], on_text: Callable[[str], None], pieces: list[str]
    ) -> _Written:
        finish = None
        usage: dict[str, Any] = {}
        with self._endpoint.stream(body) as events:
            if isinstance(events, dict):  # the server does not stream
                written = self._read(events)
                on_text(written[0])
                return written
            for event in events:
                if event == UNCLOSED and finish is None:
                    raise BrokenStreamError("The stream ended before the reply did.")
                with self._endpoint.reading():
                    usage = event.get("usage") or usage
                    choice = (event.get("choices") or [{}])[0]
                    piece = _text(choice.get("delta") or {})
                if not is_cut_off(finish):  # a filter's verdict may come before or after "stop"
                    finish = choice.get("finish_reason") or finish
                if piece:
                    pieces.append(piece)
                    on_text(piece)
        return "".join(pieces), finish, usage


def _cap(body: dict[str, Any]) -> int | None:
    return body.get("max_tokens") or body.get("max_completion_tokens")


def _text(message: dict[str, Any]) -> str:
    """A message's text. Reasoning sent in other fields or parts is left out."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return storable(content)
