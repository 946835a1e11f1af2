"""Keep the password in a database's address out of messages and memories."""

import re
from urllib.parse import quote, unquote

from armrag.core.errors import InputError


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
    is_in_query = re.match(r"[^@/?]*:\d+(?:/[^@?]*)?\?\w+=", rest)  # as in ?user=ada@corp
    if colon and "/" not in user and not is_in_query:
        return f"{scheme}://{quote(unquote(user))}{at}{place}", unquote(written)
    return url, password


def without_passwords(text: str) -> str:
    """A message that may quote an address."""
    return re.sub(r"(?<=password=)[^\s&]+|(?<=://)\S*(?=@)", "[hidden]", text)
