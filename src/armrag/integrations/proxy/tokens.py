"""Tokens, and what each allows."""

import hashlib
import logging
import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from armrag.core.errors import ArmragError, InputError
from armrag.core.records import owner_name
from armrag.readers.text import decode, read_bytes

_log = logging.getLogger(__name__)

ANY_OWNER = "*"
_SHORT = 16


@dataclass(frozen=True)
class Grant:
    """What one token allows."""

    collection: str | None = None
    can_teach: bool = True
    owner: str = ""
    """The only owner that it acts for, or `ANY_OWNER`."""

    @property
    def names_owners(self) -> bool:
        """Whether its requests are believed when they say whom they are for."""
        return self.owner == ANY_OWNER or (self.can_teach and not self.owner)


class Tokens:
    """Some fixed tokens, and those of a file, which is read again whenever it changes."""

    def __init__(self, fixed: Mapping[str, Grant], file: Path | None = None) -> None:
        self.are_needed = bool(fixed or file)
        self._fixed, self._file = _by_hash(fixed), file
        self._version: tuple[int, ...] | None = self._stat()
        self._listed = _read(file) if file else {}

    def grant(self, token: str) -> Grant | None:
        """While the file cannot be read, none of its tokens works, since any may be revoked."""
        if self._file and (version := self._stat()) != self._version:
            self._version, self._listed = version, {}
            try:
                self._listed = _read(self._file)
            except (ArmragError, OSError) as error:
                _log.warning("No token of the file works until it is mended. %s", error)
        return self._listed.get(hashed := _hashed(token)) or self._fixed.get(hashed)

    def _stat(self) -> tuple[int, ...] | None:
        try:
            found = os.stat(self._file or "")
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _read(file: Path) -> dict[bytes, Grant]:
    """A line for each: `TOKEN [collection=NAME] [owner=NAME] [ask-only]`."""
    tokens: dict[str, Grant] = {}
    for number, line in enumerate(decode(read_bytes(file), str(file), "utf-8").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        token, *rest = line.split(None, 1)
        try:
            rights = dict(word.partition("=")[::2] for word in shlex.split("".join(rest)))
        except ValueError:
            rights = {"": ""}
        can_teach = rights.pop("ask-only", None) is None
        is_sound = rights.keys() <= {"collection", "owner"} and all(map(str.strip, rights.values()))
        if not is_sound or "=" in token.rstrip("=") or token in tokens:
            raise InputError(
                f"{file}, line {number}: write each token once, as TOKEN [collection=NAME] "
                "[owner=NAME] [ask-only]."
            )
        owner = owner_name(rights.get("owner", ""))
        tokens[token] = Grant(rights.get("collection"), can_teach, owner)
    if not tokens:
        raise InputError(f"{file} holds no token. Write one on each line.")
    return _by_hash(tokens)


def _by_hash(tokens: Mapping[str, Grant]) -> dict[bytes, Grant]:
    if not all(token.isascii() and token.isprintable() and " " not in token for token in tokens):
        raise InputError("A token is printable ASCII, with no spaces. Make another.")
    if any(len(token) < _SHORT for token in tokens):
        _log.warning("A token of under %d characters can be guessed.", _SHORT)
    return {_hashed(token): grant for token, grant in tokens.items()}


def _hashed(token: str) -> bytes:
    """So that the time a lookup takes says nothing of a token."""
    return hashlib.sha256(token.encode()).digest()
