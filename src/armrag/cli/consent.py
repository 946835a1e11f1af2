"""The user's record of which settings files they have allowed, each by its path and content."""

import os
from hashlib import sha256
from pathlib import Path


def is_given(file: Path, content: bytes) -> bool:
    """Whether the file was allowed in this place, with this content."""
    record = _record(file)
    return record.is_file() and record.read_bytes() == _statement(file, content)


def give(file: Path, content: bytes) -> None:
    """Allow this content, and no longer any earlier one."""
    record = _record(file)
    record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    record.write_bytes(_statement(file, content))


def revoke(file: Path) -> None:
    """Forget any consent, even if the file is gone."""
    _record(file).unlink(missing_ok=True)


def _place(file: Path) -> bytes:
    """A link to an allowed file is not that file: its folder holds other code."""
    return os.fsencode(file.parent.resolve() / file.name)


def _statement(file: Path, content: bytes) -> bytes:
    return b"%s  %s\n" % (sha256(content).hexdigest().encode(), _place(file))


def _record(file: Path) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not state.is_absolute():  # or the working folder could bring its own record
        state = Path.home() / ".local" / "state"
    return state / "armrag" / "allowed" / sha256(_place(file)).hexdigest()
