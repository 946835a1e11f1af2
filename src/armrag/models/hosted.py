"""What the models of every hosted API share."""

import json
import logging
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar

from armrag.core.calls import calls_text, step_of
from armrag.core.errors import ModelError
from armrag.core.records import Reply, Request, storable
from armrag.models.base import Model, estimate_tokens, reply_cap
from armrag.models.codecs import Json
from armrag.models.connection import TRIES
from armrag.models.endpoint import BrokenStreamError, Endpoint
from armrag.models.refusals import CapSpentError, FilteredError, UnexplainedError
from armrag.models.windows import USUAL_WINDOW, Windows

_log = logging.getLogger(__name__)

OnText = Callable[[str], None]
_ABOUT_PROMPT = re.compile("prompt|input|messages", re.I)
_HARMLESS = Request([{"role": "user", "content": "Say OK."}])


class HostedModel(Model):
    """Sends what most servers accept, and stops sending whatever this one rejects."""

    prefix: ClassVar[str]
    optional: ClassVar[tuple[str, ...]]
    """The parameters that a request can do without."""
    usual_window: ClassVar[int] = USUAL_WINDOW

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
        self.name, self._model = f"{self.prefix}:{name}", name
        self.max_tokens = reply_cap(max_tokens, window, 1024)
        self.concurrency = concurrency or 8
        self._chosen_cap = max_tokens
        self._endpoint = self._connected(base_url, api_key, requests_per_minute)
        self._windows = Windows(self._endpoint.address, window)
        self._rejected: set[str] = set()

    @property
    def window(self) -> int:
        """What the user gave, or else what the server says when first asked, or else a guess."""
        return self._windows.size(self._model) or self.usual_window

    def generate(self, request: Request) -> Reply:
        """Write one reply. With tools, `on_text` receives it whole, since calls replace words."""
        tools = [tool.to_json() for tool in request.form.tools or ()]
        prompt_tokens = self.count_tokens(request.messages) + sum(
            estimate_tokens(str(tool)) for tool in tools
        )
        self._windows.check(self._model, request.messages, prompt_tokens, tools=tools or None)
        reply = self._accepted(replace(request, on_text=None) if tools else request)
        if tools and request.on_text:
            request.on_text(reply.text)
        return replace(
            reply,
            prompt_tokens=reply.prompt_tokens or prompt_tokens,
            output_tokens=reply.output_tokens or estimate_tokens(reply.text),
        )

    def close(self) -> None:
        """Close the connections."""
        self._endpoint.connection.close()

    @abstractmethod
    def _connected(self, base_url: str | None, key: str | None, rate: float | None) -> Endpoint: ...

    @abstractmethod
    def _parameters(self, request: Request, rejected: set[str]) -> Json:
        """All but the model's name and its cap."""

    @abstractmethod
    def _read(self, whole: Any, cap: int | None) -> Reply:
        """A reply that came whole. A count that the server did not give is 0."""

    @abstractmethod
    def _gathered(self, events: Iterator[Any], on_text: OnText) -> Json:
        """A stream's reply, as if it had come whole."""

    def _body(self, request: Request) -> Json:
        rejected = self._rejected.copy()
        cap = min(self.max_tokens, request.max_tokens or self.max_tokens)
        body = {"model": self._model, "max_tokens": cap, **self._parameters(request, rejected)}
        return {name: value for name, value in body.items() if name not in rejected}

    def _accepted(self, request: Request) -> Reply:
        while True:
            body = self._body(request)
            try:
                if request.on_text:
                    return self._streamed(body, request.on_text)
                return self._read(self._endpoint.whole(body), _cap(body))
            except CapSpentError:
                return Reply("", True, output_tokens=_cap(body) or 0)
            except ModelError as error:
                said = error.said if isinstance(error, UnexplainedError) else ""
                named = {name for name in self.optional if name in body and name in said}
                is_renamed = "max_completion_tokens" in said
                if "max_tokens" in body and "max_tokens" in said and not is_renamed:
                    named.discard("max_tokens")
                    if not (named or _ABOUT_PROMPT.search(said)):
                        raise  # the cap is at fault, and every request has it
                if not named:
                    harmless = self._body(replace(_HARMLESS, form=request.form))
                    raise self._endpoint.blamed(error, harmless) from None
                _log.debug("%s rejects %s", self.name, named)
                self._rejected |= named

    def _streamed(self, body: Json, on_text: OnText) -> Reply:
        pieces: list[str] = []

        def show(piece: str) -> None:
            if piece:
                pieces.append(piece)
                on_text(piece)

        tries = 0
        while True:
            tries += 1
            try:
                with self._endpoint.stream(body) as events:
                    if not isinstance(events, dict):
                        return self._read(self._gathered(events, show), _cap(body))
                    on_text((reply := self._read(events, _cap(body))).text)  # it does not stream
                    return reply
            except ModelError as error:
                if pieces:  # the caller has seen some, so a retry would repeat it
                    kind = type(error) if isinstance(error, FilteredError) else ModelError
                    raise kind(f"The reply broke off midway. {error} Ask again.") from None
                if not isinstance(error, BrokenStreamError) or tries == TRIES:
                    raise
                self._endpoint.connection.hold_back(2**tries / 4)


def called(calls: list[Any]) -> str:
    """A reply's calls as text. Those that cannot be read are shown as they came, to be refused."""
    return storable(calls_text([step_of(calls)]) or json.dumps(calls, ensure_ascii=False))


def _cap(body: Json) -> int | None:
    return body.get("max_tokens") or body.get("max_completion_tokens")
