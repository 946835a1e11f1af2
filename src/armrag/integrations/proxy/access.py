"""Who may use the server: tokens, and the Host and Origin that a browser sends."""

import ipaddress
import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes, urlsplit

from armrag.core.entries import Entry, Passage
from armrag.core.errors import InputError
from armrag.core.records import owner_name
from armrag.integrations.proxy.faults import RefusalError
from armrag.integrations.proxy.tokens import ANY_OWNER, Grant, Tokens

_KEY_HEADERS = ("authorization", "api-key", "x-api-key")
_UNKNOWN_TOKEN = (
    "The server does not know that token. Send one of its own as the API key, or in Armrag-Token."
)


@dataclass(frozen=True)
class Caller:
    """One request's rights."""

    grant: Grant
    collection: str
    keys: Mapping[str, str]
    """The client's own headers for the upstream. None of them is a token of ours."""
    owner: str = ""
    """From its token or its header."""
    ignores_instructions: bool = False

    def may_read(self, entry: Entry) -> bool:
        """Of the entries found for it, a token that only asks reads passages and its owner's."""
        return self.grant.can_teach or isinstance(entry, Passage) or bool(entry.owner)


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
        tokens: Tokens,
        collection: str,
        hosts: Iterable[str] = (),
        origins: Iterable[str] = (),
    ) -> None:
        self._tokens, self._collection = tokens, collection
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
        if self._tokens.are_needed:
            offered = {"armrag-token": headers.get("armrag-token", ""), **keys}
            known = {
                name: found
                for name, value in offered.items()
                if (found := self._tokens.grant(value.strip().rpartition(" ")[2]))
            }
            if not known:
                message = "This server needs a token. Send it as the API key, or in Armrag-Token."
                if any(value.strip() for value in offered.values()):
                    message = _UNKNOWN_TOKEN
                raise RefusalError(401, message, {"WWW-Authenticate": "Bearer"})
            grant = next(iter(known.values()))
            keys = {name: value for name, value in keys.items() if name not in known}
        collection = (
            header_text(headers, "armrag-collection") or grant.collection or self._collection
        )
        if grant.collection not in {None, collection}:
            raise RefusalError(403, f"This token is only for the collection {grant.collection!r}.")
        if (switch := headers.get("armrag-instructions", "").lower()) not in {"", "ignore"}:
            raise InputError("Set the Armrag-Instructions header to ignore, or leave it out.")
        named = owner_name(header_text(headers, "armrag-owner"))
        if "armrag-owner" in headers and not named:
            raise InputError("The Armrag-Owner header is empty. Name the owner, or leave it out.")
        owner = _owner(grant, named)
        return Caller(grant, collection, keys, owner, bool(switch))


def header_text(headers: Mapping[str, str], name: str) -> str:
    """One of our own headers, in which whatever is not ASCII is percent-encoded."""
    return unquote_to_bytes(headers.get(name, "").encode("latin-1")).decode(errors="replace")


def _owner(grant: Grant, named: str) -> str:
    if grant.names_owners:
        return named
    if named not in {"", grant.owner}:
        raise RefusalError(
            403, f"This token cannot act for that owner. One with owner={ANY_OWNER} can."
        )
    return grant.owner
