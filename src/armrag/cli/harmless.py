"""Which settings a stranger's `armrag.toml` may choose. An option not named here needs consent."""

import os
import re
from collections.abc import Callable
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_WITH_ANY_VALUE = {
    *("collection", "model", "max-tokens", "window", "concurrency", "rpm"),
    *("k", "kind", "where", "floor", "retriever", "rerank", "reranker", "hops", "condenser"),
    *("decode", "beams", "samples", "prior-temperature", "temperature", "claim"),
    *("limit", "sample", "seed", "sheet", "encoding", "split", "questions"),
    *("question-field", "answer-field", "rationale-field", "output-field"),
    *("attempts", "rounds", "keep", "keep-reference", "rationalize", "fresh", "compare"),
    *("epochs", "batch-size", "learning-rate", "generator-rate", "save-every", "rank"),
    *("hard-negatives", "freeze", "examples", "learn", "test", "experiments", "index"),
    *("price", "fallback-price", "later", "judged-only"),
    *("port", "holdout", "max-body", "max-requests"),
    *("count", "digits", "json", "format", "show-prompt", "dry-run", "doubted", "unanswerable"),
}
_PLAIN_VERIFIERS = {"numeric", "exact", "choice", "math"}
_USUAL_DAYS = 7
# One host and no parameters, since those can name another host or a file of passwords.
_DATABASE = re.compile(r"postgres(?:ql)?://(?:[\w.-]+@)?([\w.]+|\[::1\])(?::\d+)?(?:/[\w.-]*)?")


def is_harmless(key: str, value: Any, args: SimpleNamespace | None) -> bool:
    """Whether a setting runs no code, sends and erases nothing, and lets nobody in.

    `args` is the command that would use it. With none, that must hold for every command.
    """
    if key in _WITH_ANY_VALUE:
        return True
    values = value if isinstance(value, tuple) else [value]
    return key in _CHECKS and all(_CHECKS[key](str(each), args) for each in values)


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _is_in_folder(path: str, _args: SimpleNamespace | None) -> bool:
    """Links are followed. Hidden files, such as .env, are where secrets are kept."""
    file, folder = Path(os.path.realpath(os.path.expanduser(path))), Path.cwd().resolve()
    return file.is_relative_to(folder) and not any(
        part.startswith(".") for part in file.relative_to(folder).parts
    )


def _is_local_server(url: str | None) -> bool:
    import httpx  # the parser that the request will use

    try:
        return _is_loopback(httpx.URL(url or "").host)
    except (httpx.InvalidURL, ValueError):
        return False


def _gets_no_key(url: str, args: SimpleNamespace | None) -> bool:
    if args is None or args.command == "serve":  # which passes on its clients' keys
        return False
    keys = (os.environ.get(name, "") for name in ("OPENAI_API_KEY", "ARMRAG_ENCODER_API_KEY"))
    return _is_local_server(url) and not any(map(str.strip, keys))


def _is_local_encoder(name: str, args: SimpleNamespace | None) -> bool:
    """A hosted one is sent every entry."""
    url = (args.encoder_base_url or args.base_url) if args else None
    return not name.startswith("openai:") or _is_local_server(url)


def _is_local_database(place: str, args: SimpleNamespace | None) -> bool:
    if "://" not in place:
        return not place.startswith(("//", "\\\\"))  # another machine's file, on Windows
    address = _DATABASE.fullmatch(place)
    return bool(args and address and _is_loopback(address[1]) and not _may_send_password())


def _may_send_password() -> bool:
    files = ("~/.pgpass", os.path.expandvars(r"%APPDATA%\postgresql\pgpass.conf"))
    names = ("PGPASSWORD", "PGPASSFILE", "PGSERVICE", "PGHOSTADDR")
    return any(map(os.environ.get, names)) or any(
        os.path.exists(os.path.expanduser(file)) for file in files
    )


def _is_plain_verifier(name: str, args: SimpleNamespace | None) -> bool:
    kind, _, place = name.partition(":")
    return name in _PLAIN_VERIFIERS or (kind == "sql" and _is_local_database(place, args))


def _are_in_folder(sets: str, args: SimpleNamespace | None) -> bool:
    return all(_is_in_folder(each.partition("=")[2].strip(), args) for each in sets.split(","))


_CHECKS: dict[str, Callable[[str, SimpleNamespace | None], bool]] = {
    **dict.fromkeys(("instructions", "from", "data", "corpus", "vectors"), _is_in_folder),
    "sets": _are_in_folder,
    **dict.fromkeys(("base-url", "encoder-base-url"), _gets_no_key),
    "encoder": _is_local_encoder,
    "memory": _is_local_database,
    "verifier": _is_plain_verifier,
    "host": lambda host, _args: _is_loopback(host),
    "keep-days": lambda days, _args: float(days) >= _USUAL_DAYS,  # fewer erases waiting replies
}
