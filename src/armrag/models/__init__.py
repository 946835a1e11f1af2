"""Language models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import signature
from pkgutil import resolve_name
from typing import Any, Protocol

from armrag.core.errors import InputError
from armrag.core.records import Message, Reply, Request
from armrag.models.base import Model, NoModel, estimate_tokens

__all__ = ["Model", "ModelLike", "open_fallback", "open_model"]

DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_CLASSES = {
    "local": "armrag.models.local.model:LocalModel",
    "openai": "armrag.models.openai:OpenAIModel",
    "anthropic": "armrag.models.anthropic:AnthropicModel",
}
"""By prefix. Each is imported when used, and gets those of `open_model`'s options that it names."""


class _Generates(Protocol):
    def generate(self, request: Request) -> Reply | str: ...


ModelLike = str | _Generates | Callable[[Sequence[Message]], str]


def open_model(
    model: ModelLike,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    max_tokens: int | None = None,
    window: int | None = None,
    concurrency: int | None = None,
    requests_per_minute: float | None = None,
    ray: str | None = None,
) -> Model:
    """`local:ID_OR_FOLDER`, `openai:NAME`, `anthropic:NAME`, or a user's own object or function.

    With `none`, questions are only answered by reuse.

    `api_key` replaces OPENAI_API_KEY or ANTHROPIC_API_KEY, and an empty one sends no key.
    `ray` is the address of a cluster whose workers are to write the replies.
    """
    options: dict[str, Any] = {
        "base_url": base_url,
        "api_key": api_key,
        "max_tokens": max_tokens,
        "window": window,
        "concurrency": concurrency,
        "requests_per_minute": requests_per_minute,
    }
    is_anthropic = isinstance(model, str) and model.startswith("anthropic:")
    if is_anthropic and api_key is None:
        from armrag.models.address import unless_inherited

        options["base_url"] = unless_inherited(base_url)
    if ray is not None:
        if not isinstance(model, str):
            raise InputError("Ray's workers open the model by name. Give a name, or leave out ray.")
        from armrag.models.address import given_base_url
        from armrag.models.remote import RemoteModel

        options |= {} if is_anthropic else {"base_url": given_base_url(base_url)}
        return RemoteModel(open_model(model, **options), ray, options)
    if isinstance(model, Model):
        return model
    if not isinstance(model, str):
        return _OwnModel(model)
    if model == NoModel.name:
        return NoModel()
    prefix, _, name = model.partition(":")
    name = name or (DEFAULT_LOCAL_MODEL if prefix == "local" else "")
    if prefix not in _CLASSES or not name:
        raise InputError(
            f"Write the model {model!r} as {' or '.join(f'{p}:NAME' for p in _CLASSES)}. Ollama, "
            "vLLM and other servers are openai:NAME with --base-url."
        )
    chosen = resolve_name(_CLASSES[prefix])
    taken = signature(chosen).parameters.keys() & options.keys()
    opened: Model = chosen(name, **{option: options[option] for option in taken})
    return opened


def open_fallback(model: ModelLike, base_url: str | None, **limits: Any) -> Model:
    """The stronger model. It takes neither the first model's server nor its key."""
    if model == NoModel.name:
        raise InputError("--fallback names a stronger model. Name one, or leave it out.")
    if not isinstance(model, str):
        return open_model(model)
    from armrag.models.address import FallbackUrl

    return open_model(model, base_url=FallbackUrl.of(base_url), **limits)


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
