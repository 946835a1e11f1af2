"""Which server gets the requests of Anthropic's API, and whether the operator's key goes there."""

import os

from armrag.models.address import Address, anthropic_address, unless_inherited


def messages_address(base_url: str | None, provider: str) -> Address | None:
    """`provider` is that of the operator's model, if there is one. None if no server would do.

    A server that `--base-url` names may be anyone's, so it gets only the client's key.
    """
    own, first = anthropic_address(), Address(base_url, "")
    named = base_url or os.environ.get("ARMRAG_BASE_URL")
    named = unless_inherited(named) if provider == "anthropic" else named
    if named and not first.is_openai:
        other = anthropic_address(str(first.url.copy_with(query=None)), "")
        other.url = other.url.copy_with(query=first.url.query or None)
        return own if other.url == own.url else other
    # Hints must not go to Anthropic from a proxy that was pointed only at another server.
    is_wanted = first.is_openai or not own.is_anthropic
    return own if provider == "anthropic" or (is_wanted and not provider) else None
