"""The user's own record of what they have allowed: settings files, and addresses of databases."""

import os
from hashlib import sha256
from pathlib import Path


def is_given(subject: str, content: bytes = b"") -> bool:
    """Whether this was allowed, with this content."""
    record = _record(subject)
    return record.is_file() and record.read_bytes() == _statement(subject, content)


def give(subject: str, content: bytes = b"") -> None:
    """Allow this content, and no longer any earlier one."""
    if not is_given(subject, content):  # another process may be reading it
        record = _record(subject)
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.write_bytes(_statement(subject, content))


def revoke(subject: str) -> None:
    """Forget any consent."""
    _record(subject).unlink(missing_ok=True)


def _statement(subject: str, content: bytes) -> bytes:
    return b"%s  %s\n" % (sha256(content).hexdigest().encode(), os.fsencode(subject))


def _record(subject: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():  # or the working folder could bring its own record
        state = Path.home() / ".local" / "state"
    return state / "armrag" / "allowed" / sha256(os.fsencode(subject)).hexdigest()
