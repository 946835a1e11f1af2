"""The routes of OpenAI's and Anthropic's APIs."""

import re
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from armrag.core.errors import NotFoundError
from armrag.integrations.proxy.dialects import CHAT, MESSAGES, RESPONSES, Json
from armrag.integrations.proxy.faults import RefusalError, speaks_anthropic
from armrag.integrations.proxy.proxy import Proxy

_NAME = re.compile(r"\w[\w.:@+-]{0,200}(?:/\w[\w.:@+-]{0,200}){0,4}", re.ASCII)
"""It can neither climb out of its route nor begin a query."""
_TEXT = {"type": "string"}
_PART = {"type": "object", "properties": {"type": _TEXT, "text": _TEXT}}
_MESSAGES = {
    "type": "array",
    "items": {
        "type": "object",
        "required": ["role"],
        "properties": {
            "role": {"enum": ["system", "developer", "user", "assistant", "tool"]},
            "content": {"anyOf": [_TEXT, {"type": "array", "items": _PART}, {"type": "null"}]},
        },
    },
}


class _Relayed(Response):
    """A reply that sends itself."""

    def __init__(self, work: Callable[[Send], Awaitable[None]]) -> None:
        self._work, self.background = work, None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._work(send)


def model_routes(proxy: Proxy) -> APIRouter:
    """Bodies are not validated here, so that whatever the upstream accepts gets through."""
    router = APIRouter(prefix="/v1")

    def forwarded(request: Request, path: str) -> Response:
        is_in_both = path.startswith(("models", "messages"))
        dialect = MESSAGES if is_in_both and speaks_anthropic(request.scope) else CHAT
        return _Relayed(partial(proxy.forward, request, dialect, path))

    @router.post("/chat/completions", openapi_extra=_takes("messages", _MESSAGES))
    async def chat_completion(request: Request) -> Response:
        return _Relayed(partial(proxy.complete, request, CHAT))

    @router.post("/responses", openapi_extra=_takes("input", {"anyOf": [_TEXT, _MESSAGES]}))
    async def response(request: Request) -> Response:
        return _Relayed(partial(proxy.complete, request, RESPONSES))

    @router.post("/messages", openapi_extra=_takes("messages", _MESSAGES))
    async def message(request: Request) -> Response:
        return _Relayed(partial(proxy.complete, request, MESSAGES))

    @router.post("/messages/count_tokens", openapi_extra=_takes("messages", _MESSAGES))
    async def count_tokens(request: Request) -> Response:
        return forwarded(request, "messages/count_tokens")

    @router.post("/embeddings", openapi_extra=_takes("input", {"type": ["string", "array"]}))
    async def embeddings(request: Request) -> Response:
        return forwarded(request, "embeddings")

    @router.get("/models")
    async def models(request: Request) -> Response:
        return forwarded(request, "models")

    @router.get("/models/{name:path}")
    async def model(request: Request, name: str) -> Response:
        return forwarded(request, f"models/{_checked(name)}")

    async def stored(request: Request) -> Response:
        """What the upstream keeps of the Responses API's state."""
        path = request.scope["path"].removeprefix("/v1/")
        holds_hints = path.startswith("responses/") and path != "responses/input_tokens"
        grant = request.state.caller.grant  # the upstream does not know whose a response is
        if (holds_hints or request.method == "DELETE") and not (
            grant.can_teach and grant.names_owners
        ):
            raise RefusalError(403, "Use a token that is neither ask-only nor bound to an owner.")
        return forwarded(request, _checked(path))

    for route in ("/responses/{rest:path}", "/conversations", "/conversations/{rest:path}"):
        router.add_api_route(
            route, stored, methods=["GET", "POST", "DELETE"], include_in_schema=False
        )

    return router


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise NotFoundError(f"Nothing is named {name[:100]!r}.")
    return name


def _takes(field: str, schema: Json) -> Json:
    properties = {field: schema, "model": _TEXT, "stream": {"type": "boolean"}}
    body = {"type": "object", "required": [field], "properties": properties}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}}
