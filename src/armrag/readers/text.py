"""Decode a text file, whatever saved it."""

import io
import logging
import re
import sys
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from armrag.core.errors import InputError

_log = logging.getLogger(__name__)

MAX_FILE_BYTES = 1 << 30
MAX_LINE_CHARACTERS = 100_000_000
_BLOCK_BYTES = 1 << 20


def read_bytes(path: Path) -> bytes:
    """A file's content. The name `-` means standard input."""
    try:
        if str(path) == "-":
            data = _all_of(sys.stdin.buffer)
        elif path.stat().st_size > MAX_FILE_BYTES:
            data = None
        else:
            with path.open("rb") as file:
                data = file.read() if path.is_file() else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if data is None or len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 30} GB. Split it into smaller files.")
    return data


@lru_cache(1)
def _all_of(stream: BinaryIO) -> bytes:
    """Kept, since one reader may look at it to see whether it is for another."""
    return stream.read(MAX_FILE_BYTES + 1)


@contextmanager
def office_file(
    data: bytes, name: str, kind: str, most_xml: int = MAX_FILE_BYTES
) -> Iterator[BinaryIO]:
    """A zipped file, if it unpacks within the limit. Any fault in reading it is an InputError."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(item.file_size for item in archive.infolist()) > MAX_FILE_BYTES:
                raise ValueError(f"it unpacks to over {MAX_FILE_BYTES >> 30} GB")
            parts = (item for item in archive.infolist() if item.filename.endswith(".xml"))
            if sum(item.file_size for item in parts) > most_xml:
                raise ValueError(f"its text unpacks to over {most_xml >> 20} MB; split it")
        with warnings.catch_warnings(action="ignore"):
            yield io.BytesIO(data)
    except Exception as error:  # the libraries pass on whatever their parsers raise
        raise InputError(f"Cannot read {name} as {kind} ({error}). Save it again.") from error


def stream_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines that `decode` would give, with their ends, from a file of any size."""
    with path.open("rb") as file:
        yield from whole_lines(stream_text(file, str(path), encoding), str(path))


def stream_text(file: BinaryIO, name: str, encoding: str | None) -> Iterator[str]:
    """A file's lines, with a very long one in several pieces."""
    # ASCII reads the same in most encodings, so the first block that is not ASCII tells most.
    first = block = file.read(_BLOCK_BYTES)
    while block and block.isascii():
        block = file.read(_BLOCK_BYTES)
    encoding = _encoding(block + file.read(_BLOCK_BYTES) or first, name, encoding)
    file.seek(0)
    lines, number = io.TextIOWrapper(file, encoding, errors="surrogateescape"), 1
    try:
        while line := lines.readline(_BLOCK_BYTES):
            line.encode()  # fails on a byte that did not decode
            number += line.endswith("\n")
            yield line.replace("\0", "").lstrip("\ufeff").rstrip("\x1a")
    except UnicodeError as error:
        raise _undecodable(name, number, encoding) from error


def whole_lines(pieces: Iterable[str], name: str) -> Iterator[str]:
    """What `stream_text` gives, with each line in one piece."""
    line, number = "", 1
    for piece in pieces:
        if len(line := line + piece) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, line {number} has over {MAX_LINE_CHARACTERS:,} characters. Split it."
            )
        if line.endswith("\n"):
            yield line
            line, number = "", number + 1
    yield from filter(None, [line])


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Text with plain line ends. An encoding that had to be guessed is reported."""
    encoding = _encoding(data, name, encoding)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _undecodable(name, data.count(b"\n", 0, error.start) + 1, encoding) from error
    return re.sub("\r+\n|\r", "\n", text.replace("\0", "")).lstrip("\ufeff").rstrip("\x1a")


def _undecodable(name: str, line: int, encoding: str) -> InputError:
    return InputError(
        f"{name}, line {line}: this is not {encoding} text. Save the file as UTF-8, or name "
        "its encoding with --encoding."
    )


def _encoding(data: bytes, name: str, given: str | None) -> str:
    if given:
        try:
            "a".encode(given)
        except LookupError as error:
            raise InputError(f"There is no encoding {given!r}. Try utf-8 or cp1252.") from error
        return given
    import chardet

    guess = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        compat_names=False,
        exclude_encodings=["utf-7", "hz"],  # plain ASCII can look like these
    )["encoding"]
    if guess is None:
        raise InputError(
            f"{name} is not a text file. Save it in a format that armrag reads, or if it is "
            "text, name its encoding with --encoding."
        )
    if not (guess.startswith("utf") or data.isascii()):
        _log.warning(
            "%s is not UTF-8. Reading it as %s; if that is wrong, use --encoding.", name, guess
        )
    return guess
