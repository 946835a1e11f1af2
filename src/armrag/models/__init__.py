"""Language models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from armrag.core.errors import InputError
from armrag.core.records import Message, Reply, Request
from armrag.models.base import Model, estimate_tokens

__all__ = ["Model", "ModelLike", "open_model"]

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class _Generates(Protocol):
    def generate(self, request: Request) -> Reply | str: ...


ModelLike = str | _Generates | Callable[[Sequence[Message]], str]


def open_model(
    model: ModelLike,
    *,
    base_url: str | None = None,
    max_tokens: int | None = None,
    window: int | None = None,
    concurrency: int | None = None,
    requests_per_minute: float | None = None,
    ray: str | None = None,
) -> Model:
    """The model `local:ID_OR_FOLDER` or `openai:NAME`, or a user's own object or function.

    `ray` is the address of a cluster whose workers are to write the replies.
    """
    if ray is not None:
        if not isinstance(model, str):
            raise InputError("Ray's workers open the model by name. Give a name, or leave out ray.")
        from armrag.models.address import given_base_url
        from armrag.models.remote import RemoteModel

        options: dict[str, Any] = {
            "base_url": given_base_url(base_url),
            "max_tokens": max_tokens,
            "window": window,
            "concurrency": concurrency,
            "requests_per_minute": requests_per_minute,
        }
        return RemoteModel(open_model(model, **options), ray, options)
    if isinstance(model, Model):
        return model
    if not isinstance(model, str):
        return _OwnModel(model)
    kind, _, name = model.partition(":")
    if kind == "local":
        from armrag.models.local.model import LocalModel

        name = name or DEFAULT_LOCAL_MODEL
        return LocalModel(name, max_tokens=max_tokens, window=window, concurrency=concurrency)
    if kind == "openai" and name:
        from armrag.models.openai import OpenAIModel

        return OpenAIModel(
            name,
            base_url=base_url,
            max_tokens=max_tokens,
            window=window,
            concurrency=concurrency,
            requests_per_minute=requests_per_minute,
        )
    raise InputError(
        f"Write the model {model!r} as local:ID_OR_FOLDER or openai:NAME. Ollama, vLLM and other "
        "servers are openai:NAME with --base-url."
    )


class _OwnModel(Model):
    """Fills in whatever a user's object leaves out."""

    def __init__(self, inner: _Generates | Callable[[Sequence[Message]], str]) -> None:
        if not (hasattr(inner, "generate") or callable(inner)):
            raise InputError("A model needs generate(request), or is a function of the messages.")
        self._inner = inner
        self.name = getattr(inner, "name", getattr(inner, "__qualname__", type(inner).__name__))
        self.concurrency = getattr(inner, "concurrency", self.concurrency)
        self.max_tokens = getattr(inner, "max_tokens", self.max_tokens)

    @property
    def window(self) -> int:
        return getattr(self._inner, "window", super().window)

    def count_tokens(self, messages: Sequence[Message]) -> int:
        return int(getattr(self._inner, "count_tokens", super().count_tokens)(messages))

    def generate(self, request: Request) -> Reply:
        inner = self._inner
        written = inner.generate(request) if hasattr(inner, "generate") else inner(request.messages)
        reply = written if isinstance(written, Reply) else Reply(str(written))
        return replace(
            reply,
            prompt_tokens=reply.prompt_tokens or self.count_tokens(request.messages),
            output_tokens=reply.output_tokens or estimate_tokens(reply.text),
        )
