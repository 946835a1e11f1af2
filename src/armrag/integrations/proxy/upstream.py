"""The shape of whatever writes the replies."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from typing import Protocol, Self, TypeVar

from starlette.requests import Request

from armrag.core.errors import InputError
from armrag.integrations.proxy.access import header_text
from armrag.integrations.proxy.dialects import Json

Headers = Sequence[tuple[bytes, bytes]]

Sent = TypeVar("Sent", bound="UpstreamRequest")

_QUESTION = "armrag_question"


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

    @classmethod
    def of(cls, request: Request, path: str) -> Self:
        """A client's request, as it came."""
        state = request.state
        if state.body and not isinstance(state.json, dict):
            raise InputError("The body must be a JSON object.")
        query, headers = request.scope["query_string"].decode("latin-1"), request.scope["headers"]
        sent = cls(request.method, path, query, state.json, state.body, headers, state.caller.keys)
        return _without_question(sent) if _QUESTION in _metadata(sent.body) else sent

    def changed(self, **fields: object) -> Self:
        """With some fields of its body replaced."""
        return replace(self, body={**(self.body or {}), **fields}, raw=None)


def named_question(request: Request) -> str:
    """The question within a templated prompt, if the application says what it is."""
    header, listed = "armrag-question", _metadata(request.state.json)
    if header not in request.headers and _QUESTION not in listed:
        return ""
    named = header_text(request.headers, header) or listed.get(_QUESTION)
    if not (isinstance(named, str) and named.strip()):
        raise InputError(f"Give the question's text in Armrag-Question or metadata.{_QUESTION}.")
    return named


def _metadata(body: Json | None) -> Json:
    listed = (body or {}).get("metadata")
    return listed if isinstance(listed, dict) else {}


def _without_question(sent: Sent) -> Sent:
    """Anthropic refuses metadata that it does not know, and OpenAI a long value."""
    body = {name: own for name, own in (sent.body or {}).items() if name != "metadata"}
    rest = {name: own for name, own in _metadata(sent.body).items() if name != _QUESTION}
    return replace(sent, body=body | ({"metadata": rest} if rest else {}), raw=None)


@dataclass(frozen=True)
class UpstreamReply:
    """The start of a reply. Reading `chunks` raises ModelError if it breaks off."""

    status: int
    headers: Headers
    is_stream: bool
    chunks: AsyncIterator[bytes]
    shown_ids: Mapping[str, str] = field(default_factory=dict)
    """The client's form of each id that the request named, by the upstream's form."""

    def holding(self, data: bytes) -> Self:
        """The same reply, once all of it has been read."""
        return replace(self, chunks=at_once(data))

    def restore_ids(self, value: Json | None) -> bool:
        """Put the client's ids back in a reply or an event, and say whether it held any."""
        reply = value and value.get("response", value)
        if not (self.shown_ids and isinstance(reply, dict)):
            return False
        names = [n for n in ("id", "previous_response_id") if str(reply.get(n)) in self.shown_ids]
        reply.update({name: self.shown_ids[str(reply[name])] for name in names})
        return bool(names)


async def at_once(data: bytes) -> AsyncIterator[bytes]:
    """A body as one chunk."""
    yield data


class Upstream(Protocol):
    """A hosted or a local model, in the wire format of the request's API."""

    def send(self, request: UpstreamRequest) -> AbstractAsyncContextManager[UpstreamReply]:
        """Leaving the context, for any reason, ends the model's work on the request."""

    async def close(self) -> None:
        """Release what it holds."""
