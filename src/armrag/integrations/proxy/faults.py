"""Errors, as OpenAI's and Anthropic's clients expect them."""

import logging
from collections.abc import Mapping
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Scope

from armrag.core.errors import (
    ArmragError,
    ConflictError,
    InputError,
    ModelError,
    NotFoundError,
    RequestRefusedError,
)
from armrag.core.records import storable

_log = logging.getLogger(__name__)

_STATUSES = (
    (NotFoundError, 404),
    (ConflictError, 409),
    (InputError, 400),
    (RequestRefusedError, 400),
    (ModelError, 502),
    (ArmragError, 503),
)
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = {404: "not_found_error", 413: "request_too_large", 504: "timeout_error"}


class RefusalError(ArmragError):
    """A request that the server turns down, with a status of its own."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def speaks_anthropic(scope: Scope) -> bool:
    """Whether a request comes from one of Anthropic's clients."""
    has_version = any(name == b"anthropic-version" for name, _ in scope["headers"])
    return has_version or scope["path"].startswith("/v1/messages")


def error_body(status: int, message: str, *, for_anthropic: bool = False) -> dict[str, Any]:
    """OpenAI's form, or Anthropic's."""
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "")
    if for_anthropic:
        kind = _ANTHROPIC_TYPES.get(status, kind or "api_error")
        return {"type": "error", "error": {"type": kind, "message": storable(message)}}
    error = {"message": storable(message), "type": kind or "server_error"}
    return {"error": error | {"param": None, "code": None}}


def error_response(error: Exception, scope: Scope) -> JSONResponse:
    """An unforeseen error is logged, and its text is not sent."""
    status, message = next((n for kind, n in _STATUSES if isinstance(error, kind)), 500), str(error)
    headers = None
    if isinstance(error, RefusalError):
        status, headers = error.status, error.headers
    elif status == 500:
        _log.error("A request failed: %r", error, exc_info=error)
        message = "armrag failed. Its log has the cause."
    body = error_body(status, message, for_anthropic=speaks_anthropic(scope))
    return JSONResponse(body, status, headers)
