"""What a server's error means: wait, give up on one request, or stop."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from armrag.core.errors import ModelError, RequestRefusedError
from armrag.models.address import Address

_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit.balance|billing_hard_limit|Arrearage", re.I)
_BAD_KEY = re.compile(r"api.?key|key limit|unauthori[sz]ed|authenticat", re.I)
_TOO_LONG = re.compile(
    r"context.(?:length|size|window)|too long|too many tokens|maximum number of tokens"
    r"|(?:input|request|payload|batch)[^.\"]{0,40} too large",
    re.I,
)
_FILTERED = re.compile(
    r"content.(?:filter|policy)|invalid_prompt|ResponsibleAI|flagged|moderation|guardrail"
    r"|block_?reason|PROHIBITED_CONTENT|data_?inspection_?failed",
    re.I,
)
_CAP_SPENT = re.compile(r"could not finish the|output limit was reached", re.I)
_SHARE_OF_LIMIT = re.compile(r"Limit:? (\d{1,12}),(?: Used:? \d+,)? Requested:? (\d{1,12})")
_WAIT = re.compile(
    r'(?:"retryDelay": "|(?:retry|try again) (?:in|after) )'
    r"(?:(\d{1,4})h)?(?:(\d{1,4})m(?=\d))?(\d{1,9}(?:\.\d+)?) ?(ms|milli|s|m)",
    re.I,
)
_SECONDS = {"ms": 0.001, "milli": 0.001, "s": 1, "m": 60}
_MOST_CHARACTERS = 1 << 20


class PassingFaultError(ModelError):
    """A fault that another try may not meet."""


class FilteredError(RequestRefusedError):
    """The server refuses what a request says."""


class CapSpentError(RequestRefusedError):
    """The model used up its cap on tokens, and the server gave an error for a cut reply."""


class UnexplainedError(ModelError):
    """The server rejects a request, and the cause may lie in that one or in all. It `said` why."""

    said = ""


def error_for(address: Address, status: int, text: str, headers: Mapping[str, str]) -> ModelError:
    """The error to raise for a reply. Under status 200, one may state a status of its own."""
    value = _parsed(text)
    text, said = json.dumps(value), address.hide(_message(value))
    what = f"answered {status}" if status >= 300 else "reported an error"
    told = f"{address.shown} {what}: {said[:400].rstrip('.')}."
    if status < 300:
        stated = re.search(r'"code": "?([45]\d\d)\b', text)
        status = int(stated[1]) if stated else 500
    if status == 402 and asked_wait(headers) is not None:  # other requests hold the credit for now
        return PassingFaultError(told)
    if status == 402 or _OUT_OF_CREDIT.search(text):
        return ModelError(f"{told} The account is out of credit; add some and run again.")
    if status not in {401, 404} and _FILTERED.search(text):
        return FilteredError(f"{told} The server's content filter refused it.")
    if status == 401 or (status in {400, 403} and _BAD_KEY.search(said)):
        return ModelError(f"{told} Check {address.key_name}.")
    if _CAP_SPENT.search(text):
        return CapSpentError(f"{told} Raise --max-tokens.")
    if is_too_long(status, text):
        size = "less than the account's limit" if status == 429 else "the model's context size"
        return RequestRefusedError(f"{told} Set --window to {size}.")
    if status in {408, 409, 429} or status >= 500:
        return PassingFaultError(told)
    if status in {400, 403, 422, 451}:
        error = UnexplainedError(f"{told} Check {address.key_name}." if status == 403 else told)
        error.said = said
        return error
    return ModelError(
        f"{told} Check the model's name and {address.option}, which often ends in /v1."
    )


def is_too_long(status: int, text: str) -> bool:
    """Whether an error says that a request does not fit, however long one waits."""
    if status != 429:
        return status == 413 or bool(_TOO_LONG.search(text))
    share = _SHARE_OF_LIMIT.search(text)
    return int(share[2]) > int(share[1]) > 0 if share else "too large" in text.lower()


def asked_wait(headers: Mapping[str, str], text: str = "") -> float | None:
    """The seconds that a server asks for, in its headers or else in its error."""
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(?:\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * seconds
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        waits = _WAIT.findall(json.dumps(_parsed(text)).replace('\\"', '"'))
    return max(
        (3600 * int(h or 0) + 60 * int(m or 0) + float(n) * _SECONDS[unit.lower()]
         for h, m, n, unit in waits),
        default=None,
    )  # fmt: skip


def _parsed(text: str) -> Any:
    """Without the fields that quote the request, whose words say nothing of the error."""

    def unquoted(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: fields[name] for name in fields if name not in {"input", "flagged_input"}}

    try:
        return json.loads(text[:_MOST_CHARACTERS], object_hook=unquoted)
    except (ValueError, RecursionError):
        return text[:_MOST_CHARACTERS]


def _message(value: Any) -> str:
    """The message within an error, and within any that a gateway passes on from a provider."""
    value = value[0] if isinstance(value, list) and value else value
    value = value.get("error", value) if isinstance(value, dict) else value
    if isinstance(value, dict) and value.get("message"):
        more = value.get("metadata")
        inner = more.get("raw") or more.get("reasons") if isinstance(more, dict) else None
        inner = inner and _message(_parsed(inner) if isinstance(inner, str) else inner)
        notes = [f"({note})" for note in (value.get("param"), inner) if note]
        value = " ".join([str(value["message"]), *notes])
    return " ".join(str(value).split())
