"""Keep the password in a PostgreSQL address out of messages and memories."""

import re
from urllib.parse import quote, unquote

from armrag.errors import InputError


def split_password(url: str) -> tuple[str, str | None]:
    """The address without its secrets, and the password."""
    password = None
    if secret := re.search(r"(?<=[?&])password=([^&]*)&?", url):
        password, url = unquote(secret[1]), url.replace(secret[0], "").rstrip("?&")
    if "sslpassword=" in url:
        raise InputError("Put sslpassword in a PostgreSQL service file, not in the address.")
    scheme, _, rest = url.partition("://")
    login, at, place = rest.rpartition("@")
    user, colon, written = login.partition(":")
    if colon and "/" not in user:
        return f"{scheme}://{quote(unquote(user))}{at}{place}", unquote(written)
    return url, password
