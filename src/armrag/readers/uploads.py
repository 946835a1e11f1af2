"""Name a file that came from a browser."""

import re

from armrag.core.errors import InputError
from armrag.core.records import storable

_LONGEST_NAME = 200


def upload_name(given: str) -> str:
    """With no folders, and nothing that a file system refuses."""
    name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", re.split(r"[/\\]", storable(given))[-1]).strip()
    if not name.strip(".") or len(name.encode()) > _LONGEST_NAME:
        raise InputError(f"Give the file a name of 1 to {_LONGEST_NAME} bytes.")
    return name
