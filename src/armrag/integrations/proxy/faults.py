"""Errors, as OpenAI's clients expect them."""

import logging
from collections.abc import Mapping
from typing import Any

from starlette.responses import JSONResponse

from armrag.core.errors import (
    ArmragError,
    InputError,
    ModelError,
    NotFoundError,
    RequestRefusedError,
)
from armrag.core.records import storable

_log = logging.getLogger(__name__)

_STATUSES = (
    (NotFoundError, 404),
    (InputError, 400),
    (RequestRefusedError, 400),
    (ModelError, 502),
    (ArmragError, 503),
)
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class RefusalError(ArmragError):
    """A request that the server turns down, with a status of its own."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def error_body(status: int, message: str) -> dict[str, Any]:
    """OpenAI's form."""
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {"error": {"message": storable(message), "type": kind, "param": None, "code": None}}


def error_response(error: Exception) -> JSONResponse:
    """An unforeseen error is logged, and its text is not sent."""
    if isinstance(error, RefusalError):
        return JSONResponse(error_body(error.status, str(error)), error.status, error.headers)
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return JSONResponse(error_body(status, str(error)), status)
    _log.error("A request failed: %r", error, exc_info=error)
    return JSONResponse(error_body(500, "armrag failed. Its log has the cause."), 500)
