"""How long a prompt a server takes, and refusing one that it would cut without a word."""

import json
import logging
import math
import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any

import httpx

from armrag.core.errors import RequestRefusedError
from armrag.core.records import Message
from armrag.models.address import Address
from armrag.models.refusals import is_too_long

_log = logging.getLogger(__name__)

OPENAI_WINDOW, ANTHROPIC_WINDOW = 128_000, 200_000
USUAL_WINDOW = 4096
"""Ollama's default, which is assumed of a server that does not tell."""
_ASK_SECONDS = 3
_WORK_SECONDS = 300
"""For loading a model or reading a prompt, which the request itself would have to wait for."""
_AGAIN_SECONDS = 15
_MOST_MODELS, _MOST_BYTES = 256, 8 << 20
_LEAST_TOKEN = re.compile(
    r"[^\w\s]?_?(?:[A-Za-z]{1,12}|[\u2e80-\ud7ff]{1,2}|[^\W\d_]{1,6})|\d{1,3}|[^\w\s]{1,16}"
)
_OLLAMA_REMEDY = "or give the model more: set OLLAMA_CONTEXT_LENGTH where Ollama starts"

Headers = Mapping[str, str]


@dataclass
class _Told:
    """What a server said of one model."""

    tokens: int | None = None
    is_ollama: bool = False
    until: float = -math.inf
    lock: threading.Lock = field(default_factory=threading.Lock)


class Windows:
    """The windows of one server's models. `given` is the user's word, which wins.

    `keys` are a client's own, for when the user has set none.
    """

    def __init__(self, address: Address, given: int | None) -> None:
        self._address, self._given = address, given
        self._slot = lru_cache(_MOST_MODELS)(lambda _model: _Told())
        self._lock = threading.Lock()
        self._has_warned = False

    def size(self, model: str, keys: Headers | None = None) -> int | None:
        """None if nobody says."""
        return self._given or self._told(model, keys).tokens

    def check(
        self,
        model: str,
        messages: Sequence[Message],
        estimate: int,
        keys: Headers | None = None,
        tools: object = None,
    ) -> None:
        """Raise RequestRefusedError for a prompt that would be cut. `estimate` errs high."""
        window = self.size(model, keys)
        if window is None:
            self._warn_if_long(estimate)
            return
        if estimate <= window * 3 // 4:  # a chat template adds text, and some text is dense
            return
        told = self._told(model, keys)
        if not (self._given or told.is_ollama):
            return  # the server counts exactly, and answers with an error
        texts = [message["content"] for message in messages] + [json.dumps(tools or "")]
        is_over = surely_exceeds("\n".join(texts), window)
        if not is_over and told.is_ollama:
            with self._asking(keys) as server:
                counted = server.ollama_overflows(model, messages, tools)
            is_over = estimate * 3 // 4 > window if counted is None else counted
        if not is_over:
            return
        remedy = "or raise --window if the server has more room"
        if told.is_ollama:  # the user may now restart it with more
            told.until = min(told.until, time.monotonic() + _AGAIN_SECONDS)
            remedy = _OLLAMA_REMEDY + ", and raise --window to match" * bool(self._given)
            window = min(window, told.tokens or window)
        raise RequestRefusedError(
            f"The prompt has about {max(estimate, window + 1):,} tokens, and the context window of "
            f"{model[:200]} holds {window:,}, so part of it would be lost. Shorten it, {remedy}."
        )

    def _told(self, model: str, keys: Headers | None) -> _Told:
        if self._address.is_openai:
            return _Told(OPENAI_WINDOW)
        if self._address.is_anthropic:
            return _Told(ANTHROPIC_WINDOW)
        if self._address.is_azure or not model:
            return _Told()
        with self._lock:
            told = self._slot(model[:1000])
        with told.lock:
            if time.monotonic() >= told.until:
                with self._asking(keys) as server:
                    told.tokens, told.is_ollama = server.window(model)
                told.until = time.monotonic() + _AGAIN_SECONDS if server.is_unsure else math.inf
        return told

    def _asking(self, keys: Headers | None) -> "_Server":
        return _Server(self._address, self._address.login or keys or {})

    def _warn_if_long(self, estimate: int) -> None:
        if estimate > USUAL_WINDOW and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "A prompt has about %d tokens, and %s does not state its window. Give --window.",
                estimate,
                self._address.shown,
            )


class _Server:
    """Questions to the server that the user named. A fault means only that it does not tell."""

    def __init__(self, address: Address, keys: Headers) -> None:
        self._address = address
        headers = {**keys, "user-agent": "armrag-window", "content-type": "application/json"}
        self._client = httpx.Client(
            headers={name.encode(): value.encode("latin-1") for name, value in headers.items()}
        )
        self._is_down = False
        self.is_unsure = False
        """It may say more later."""

    def __enter__(self) -> "_Server":
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def window(self, model: str) -> tuple[int | None, bool]:
        """The model's window, and whether this is Ollama."""
        if isinstance(_at(self._ask("api/ps"), "models"), list):
            tokens = self._ollama_window(model)
            return tokens, tokens is not None
        listed = _at(self._send(self._address.of("models"))[1], "data")
        if tokens := _size(_named(listed, "id", [model]), "max_model_len"):  # vLLM
            return tokens, False
        return _size(self._ask("props"), "default_generation_settings", "n_ctx"), False  # llama.cpp

    def ollama_overflows(
        self, model: str, messages: Sequence[Message], tools: object
    ) -> bool | None:
        """By its own count, or None. Only its own API can be told not to cut.

        It keeps what it has read, so the request that follows is that much quicker.
        """
        body = {"model": model, "messages": list(messages), "tools": tools, "stream": False}
        body |= {"truncate": False, "options": {"num_predict": 1}}
        status, said = self._send(self._address.beside("api/chat"), body, _WORK_SECONDS)
        return False if status == 200 else is_too_long(status, str(said)) or None

    def _ollama_window(self, model: str) -> int | None:
        """The size that it loads the model with, which is seldom the size it was trained for."""
        # With no prompt this only loads it, with the settings that a chat completion gets.
        self._ask("api/generate", {"model": model, "stream": False}, _WORK_SECONDS)
        loaded = _named(_at(self._ask("api/ps"), "models"), "name", [model, f"{model}:latest"])
        if tokens := _size(loaded, "context_length"):
            return tokens
        shown = self._ask("api/show", {"model": model})
        if _at(shown, "remote_host"):  # it only passes requests on
            return None
        self.is_unsure |= loaded is None
        chosen = re.search(r"^num_ctx\s+([1-9]\d{0,8})\b", str(_at(shown, "parameters")), re.M)
        return int(chosen[1]) if chosen else USUAL_WINDOW

    def _ask(self, path: str, body: object = None, seconds: float = _ASK_SECONDS) -> Any:
        return self._send(self._address.beside(path), body, seconds)[1]

    def _send(
        self, url: httpx.URL, body: object = None, seconds: float = _ASK_SECONDS
    ) -> tuple[int, Any]:
        if self._is_down:
            return 0, None
        method, content = ("POST", json.dumps(body)) if body else ("GET", None)
        data, deadline = bytearray(), time.monotonic() + seconds
        timeout = httpx.Timeout(seconds, connect=_ASK_SECONDS)
        try:
            with self._client.stream(method, url, content=content, timeout=timeout) as got:
                for chunk in got.iter_bytes():
                    data += chunk
                    if len(data) > _MOST_BYTES or time.monotonic() > deadline:
                        break
        except httpx.HTTPError:
            self._is_down = self.is_unsure = True
            return 0, None
        self.is_unsure |= got.status_code in {401, 429, 502, 503, 504}
        with suppress(ValueError, RecursionError):
            return got.status_code, json.loads(data)
        return got.status_code, None


def surely_exceeds(text: str, tokens: int) -> bool:
    """By a count that errs low: a token for each word, run of marks or three digits."""
    return next(islice(_LEAST_TOKEN.finditer(text), tokens, None), None) is not None


def _at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _size(value: Any, *path: str) -> int | None:
    tokens = _at(value, *path)
    return tokens if type(tokens) is int and 0 < tokens < 2**31 else None


def _named(listed: Any, key: str, names: Sequence[str]) -> Any:
    wanted = {name.lower() for name in names}
    items = listed if isinstance(listed, list) else []
    return next((item for item in items if str(_at(item, key)).lower() in wanted), None)
