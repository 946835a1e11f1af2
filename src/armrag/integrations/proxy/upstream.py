"""The shape of whatever writes the replies."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from armrag.integrations.proxy.dialects import Json

Headers = Sequence[tuple[bytes, bytes]]


@dataclass(frozen=True)
class UpstreamRequest:
    """A request on its way up. `path` follows /v1/."""

    method: str
    path: str
    query: str
    body: Json | None
    raw: bytes | None
    """The body as the client sent it, if nothing has been changed."""
    headers: Headers
    keys: Mapping[str, str]


@dataclass(frozen=True)
class UpstreamReply:
    """The start of a reply. Reading `chunks` raises ModelError if it breaks off."""

    status: int
    headers: Headers
    is_stream: bool
    chunks: AsyncIterator[bytes]


class Upstream(Protocol):
    """A hosted or a local model, in OpenAI's wire format."""

    def send(self, request: UpstreamRequest) -> AbstractAsyncContextManager[UpstreamReply]:
        """Leaving the context, for any reason, ends the model's work on the request."""

    async def close(self) -> None:
        """Release what it holds."""
