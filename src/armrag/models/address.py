"""Where a hosted model or encoder is, and which key goes there."""

import os

import httpx

from armrag.core.errors import InputError

_OPENAI = "https://api.openai.com/v1"
_ANTHROPIC = "https://api.anthropic.com"
_PLACEHOLDER_KEYS = ("ollama", "empty", "none", "null", "lm-studio")


def given_base_url(base_url: str | None) -> str | None:
    """The argument, or else what the environment names."""
    return base_url or os.environ.get("ARMRAG_BASE_URL") or os.environ.get("OPENAI_BASE_URL")


class FallbackUrl(str):
    """The fallback model's base URL, which has a key of its own."""

    @classmethod
    def of(cls, given: str | None) -> "FallbackUrl":
        """What was named, or else OpenAI's."""
        return cls(given or os.environ.get("ARMRAG_FALLBACK_BASE_URL") or _OPENAI)


class Address:
    """A server's base URL, and its key: `key`, or else the one in the variable `key_name`.

    Errors tell the user to check `option` or `key_name`.
    """

    def __init__(
        self,
        base_url: str | None,
        key: str | None = None,
        *,
        option: str = "--base-url",
        key_name: str = "OPENAI_API_KEY",
    ) -> None:
        if isinstance(base_url, FallbackUrl):
            option, key_name = "--fallback-base-url", "ARMRAG_FALLBACK_API_KEY"
        self.url = _parsed(given_base_url(base_url) or _OPENAI)
        if self.url.scheme not in {"http", "https"} or not self.url.host:
            raise InputError(f"Give {option} a whole address, such as http://localhost:11434/v1.")
        self.option, self.key_name = option, key_name
        self.is_openai = self.url.host == "api.openai.com"
        self.is_anthropic = self.url.host == "api.anthropic.com"
        self.shown = str(self.url.copy_with(userinfo=b"", query=None))
        self.key = (os.environ.get(key_name, "") if key is None else key).strip()
        if not (self.key.isascii() and self.key.isprintable()):
            raise InputError(f"{key_name} holds a character that no key has. Set it again.")
        self.is_azure = is_azure = "api-version" in self.url.params
        login = {"api-key": self.key} if is_azure else {"authorization": f"Bearer {self.key}"}
        self.login = login if self.key else {}

    def of(self, path: str) -> httpx.URL:
        """One route's URL."""
        root = self.url.path.rstrip("/").removesuffix("/chat/completions")
        return self.url.copy_with(path=f"{root.removesuffix('/embeddings')}/{path}")

    def beside(self, path: str) -> httpx.URL:
        """The URL of one of the server's own routes, which are not under /v1."""
        root = self.of("").path.rstrip("/").removesuffix("/v1")
        return self.url.copy_with(path=f"{root}/{path}")

    def hide(self, text: str) -> str:
        """Without the key or the URL's password."""
        for secret in filter(None, (self.key, self.url.password)):
            if len(secret) > 3 and secret.lower() not in _PLACEHOLDER_KEYS:
                text = text.replace(secret, "[hidden]")
        return text


def anthropic_address(base_url: str | None = None, key: str | None = None) -> Address:
    """ANTHROPIC_API_KEY goes only to ANTHROPIC_BASE_URL, or else to Anthropic.

    Another address needs a key of its own: `key`, or for a fallback, ARMRAG_FALLBACK_API_KEY.
    """
    own = _under_v1(os.environ.get("ANTHROPIC_BASE_URL") or _ANTHROPIC)
    url = _under_v1(base_url) if base_url and base_url != _OPENAI else own
    if url != own and isinstance(base_url, FallbackUrl):
        url = FallbackUrl(url)
    elif url != own and key is None:
        raise InputError(
            "--base-url is for openai: models. Leave it out, and if an anthropic: model has "
            "another address than Anthropic's, set ANTHROPIC_BASE_URL."
        )
    address = Address(url, key, option="ANTHROPIC_BASE_URL", key_name="ANTHROPIC_API_KEY")
    address.login = {"x-api-key": address.key} if address.key else {}
    return address


def unless_inherited(base_url: str | None) -> str | None:
    """Not an address that the environment gave for `openai:` models."""
    is_inherited = base_url == given_base_url(None) and not isinstance(base_url, FallbackUrl)
    return None if is_inherited else base_url


def _under_v1(url: str) -> str:
    """Anthropic's SDK takes an address without its /v1, and OpenAI's takes one with it."""
    return f"{url.rstrip('/').removesuffix('/v1')}/v1"


class EncoderUrl(str):
    """An encoder's base URL that also holds the model's, which OPENAI_API_KEY is meant for."""

    model_url: str


def encoder_url(own: str | None, model_url: str | None = None) -> EncoderUrl:
    """What was named for the encoder, or else the model's server."""
    shared = given_base_url(model_url) or _OPENAI
    url = EncoderUrl(own or os.environ.get("ARMRAG_ENCODER_BASE_URL") or shared)
    url.model_url = shared
    return url


def encoder_address(base_url: str | None) -> Address:
    """OPENAI_API_KEY goes only to the model's host, and ARMRAG_ENCODER_API_KEY comes first."""
    url = settled_encoder_url(base_url)
    own, model = _parsed(url), _parsed(url.model_url)
    shares_key = (own.scheme, own.netloc) == (model.scheme, model.netloc)
    key_name = "ARMRAG_ENCODER_API_KEY"
    if shares_key and not os.environ.get(key_name, "").strip():
        key_name = "OPENAI_API_KEY"
    option = "--base-url" if own == model else "--encoder-base-url"
    return Address(url, option=option, key_name=key_name)


def settled_encoder_url(base_url: str | None) -> EncoderUrl:
    """Where no variable names a server for the model, a caller's address is the only one known."""
    if isinstance(base_url, EncoderUrl):
        return base_url
    return encoder_url(base_url, given_base_url(None) or base_url)


def _parsed(url: str) -> httpx.URL:
    try:
        return httpx.URL(url)
    except (httpx.InvalidURL, ValueError):
        return httpx.URL()
