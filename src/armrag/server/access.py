"""Who may use the server: tokens, and the Host and Origin that a browser sends."""

import hashlib
import ipaddress
import shlex
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes, urlsplit

from armrag.errors import InputError
from armrag.server.faults import RefusalError

_KEY_HEADERS = ("authorization", "api-key", "x-api-key")


@dataclass(frozen=True)
class Grant:
    """What one token allows."""

    collection: str | None = None
    can_teach: bool = True


@dataclass(frozen=True)
class Caller:
    """One request's rights."""

    grant: Grant
    collection: str
    keys: Mapping[str, str]
    """The client's own headers for the upstream. None of them is a token of ours."""


def read_tokens(text: str, place: str) -> dict[str, Grant]:
    """A line for each: `TOKEN [collection=NAME] [ask-only]`."""
    tokens: dict[str, Grant] = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        token, *rest = line.split(None, 1)
        try:
            rights = dict(word.partition("=")[::2] for word in shlex.split("".join(rest)))
        except ValueError:
            rights = {"": ""}
        grant = Grant(rights.pop("collection", None), rights.pop("ask-only", None) is None)
        if rights or grant.collection == "" or "=" in token.rstrip("=") or token in tokens:
            raise InputError(
                f"{place}, line {number}: write each token once, as TOKEN [collection=NAME] "
                "[ask-only]."
            )
        tokens[token] = grant
    if not tokens:
        raise InputError(f"{place} holds no token. Write one on each line.")
    return tokens


def is_address(name: str) -> bool:
    """Whether a host is given by number."""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class Access:
    """With no tokens, anyone who can connect may do everything."""

    def __init__(
        self,
        tokens: Mapping[str, Grant],
        collection: str,
        hosts: Iterable[str] = (),
        origins: Iterable[str] = (),
    ) -> None:
        if not all(
            token.isascii() and token.isprintable() and " " not in token for token in tokens
        ):
            raise InputError("A token is printable ASCII, with no spaces. Make another.")
        self._grants = {_hashed(token): grant for token, grant in tokens.items()}
        self._collection = collection
        self._hosts = {
            name.lower().partition(":")[0] for name in ("localhost", socket.gethostname(), *hosts)
        }
        self.origins = [origin.lower().rstrip("/") for origin in origins]
        if not all(
            urlsplit(origin).netloc == origin.partition("://")[2] != "" for origin in self.origins
        ):
            raise InputError("Give --allow-origin a scheme and host, such as https://app.example.")

    def check_site(self, headers: Mapping[str, str]) -> None:
        """Refuse another site's page, and a name that may have been rebound to this address."""
        host = headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (name in self._hosts or is_address(name)):
            raise RefusalError(
                403, f"This server is not {name[:100]!r}. To use that name, give --allow-host."
            )
        origin = headers.get("origin", "").lower()
        if origin and origin not in (f"http://{host}", f"https://{host}", *self.origins):
            raise RefusalError(
                403, f"Pages of {origin[:100]!r} may not call this server. See --allow-origin."
            )

    def caller(self, headers: Mapping[str, str]) -> Caller:
        """The token goes where a key would, or in Armrag-Token beside the client's own key."""
        keys = {name: headers[name] for name in _KEY_HEADERS if name in headers}
        grant = Grant()
        if self._grants:
            offered = {"armrag-token": headers.get("armrag-token", ""), **keys}
            known = {
                name: self._grants[hashed]
                for name, value in offered.items()
                if (hashed := _hashed(value.strip().rpartition(" ")[2])) in self._grants
            }
            if not known:
                message = "This server needs a token. Send it as the API key, or in Armrag-Token."
                raise RefusalError(401, message, {"WWW-Authenticate": "Bearer"})
            grant = next(iter(known.values()))
            keys = {name: value for name, value in keys.items() if name not in known}
        named = unquote_to_bytes(headers.get("armrag-collection", "").encode("latin-1"))
        collection = named.decode(errors="replace") or grant.collection or self._collection
        if grant.collection not in {None, collection}:
            raise RefusalError(403, f"This token is only for the collection {grant.collection!r}.")
        return Caller(grant, collection, keys)


def _hashed(token: str) -> bytes:
    """So that the time a lookup takes says nothing of a token."""
    return hashlib.sha256(token.encode()).digest()
