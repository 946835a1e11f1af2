"""Read a MySQL address, and find the password that the user keeps for it."""

import configparser
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from armrag.core.errors import InputError
from armrag.core.passwords import split_password

_OPTIONS = ("socket", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key")
_SSL_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
# These messages quote no part of the address, since a misplaced password could be in any.
_FORM = "Write a MySQL address as mysql://USER@HOST:PORT/DATABASE, where the port is optional."


@dataclass(frozen=True)
class Login:
    """What the user keeps for connecting, and the host that they keep it for, if they say."""

    host: str = ""
    user: str = ""
    password: str = field(default="", repr=False)


@dataclass(frozen=True)
class Address:
    """Where a database is, and how to reach it."""

    name: str
    """The whole address, without its password."""
    host: str
    port: int
    user: str
    database: str
    options: dict[str, str]
    password: str | None = field(repr=False)


def read_address(url: str) -> Address:
    """Raises if any part of it is missing or unknown."""
    name, password = split_password(url)
    try:
        parts = urlsplit(name)
        port, given = parts.port, parse_qsl(parts.query, strict_parsing=True)
    except ValueError:
        raise InputError(_FORM) from None
    if not re.fullmatch(r"/[^/@:&=]+", parts.path) or parts.fragment or parts.password:
        raise InputError(_FORM)
    options = {key.replace("_", "-"): value for key, value in given}
    if options.keys() - {*_OPTIONS}:
        raise InputError(f"A MySQL address takes only these parameters: {', '.join(_OPTIONS)}.")
    usual = "verify_ca" if "ssl-ca" in options else "required" if "ssl-cert" in options else ""
    if mode := options.get("ssl-mode", usual).lower():
        if mode not in _SSL_MODES:
            raise InputError(f"In a MySQL address, ssl-mode is one of {', '.join(_SSL_MODES)}.")
        options["ssl-mode"] = mode
    host, user = parts.hostname or "localhost", unquote(parts.username or "")
    return Address(name, host, port or 3306, user, unquote(parts.path[1:]), options, password)


def kept_login() -> Login:
    """From MYSQL_PWD and MYSQL_HOST, or else from the group [client] of ~/.my.cnf."""
    filed = _filed_login()
    if password := os.environ.get("MYSQL_PWD"):
        return Login(os.environ.get("MYSQL_HOST", ""), filed.user, password)
    return filed


def _filed_login() -> Login:
    parser = configparser.RawConfigParser(
        allow_no_value=True, strict=False, comment_prefixes=("#", ";", "!"), delimiters="="
    )
    with suppress(OSError, RuntimeError, configparser.Error):
        text = (Path.home() / ".my.cnf").read_text("utf-8", "surrogateescape")
        parser.read_file(map(str.strip, text.splitlines()))
    values = (parser.get("client", key, fallback="") for key in ("host", "user", "password"))
    return Login(*(_unquoted(value or "") for value in values))


def _unquoted(value: str) -> str:
    quoted = re.fullmatch(r"""(["'])(.*)\1\s*(?:#.*)?""", value)
    return re.sub(r"""\\([\\"'])""", r"\1", quoted[2] if quoted else value.split("#")[0].strip())
