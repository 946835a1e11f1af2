"""Decode a text file, whatever saved it."""

import codecs
import io
import logging
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

from armrag.core.errors import InputError

_log = logging.getLogger(__name__)

MAX_FILE_BYTES = 1 << 30
_MAX_LINE_CHARACTERS = 100_000_000
_BLOCK_BYTES = 1 << 20
_BINARY = re.compile("[\x01-\x08\x0e-\x19]")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_bytes(path: Path) -> bytes:
    """A file's content. The name `-` means standard input."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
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


def check_unzipped_size(data: bytes) -> None:
    """Raise ValueError for an Office file that would unpack to more than the limit."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(item.file_size for item in archive.infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to over {MAX_FILE_BYTES >> 30} GB")


def stream_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The lines that `decode` would give, with their ends, from a file of any size."""
    with path.open("rb") as file:
        sample = block = file.read(_BLOCK_BYTES)
        while block and block.isascii() and b"\0" not in block:
            block = file.read(_BLOCK_BYTES)
        encoding = encoding or _encoding(block or sample, str(path))
        _check_encoding(encoding)
        _refuse_binary(sample[:10_000].decode(encoding, errors="replace"), str(path))
        file.seek(0)
        lines = io.TextIOWrapper(file, encoding, errors="surrogateescape")
        number = 0
        try:
            while line := lines.readline(_MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line) > _MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{path}, line {number} has over {_MAX_LINE_CHARACTERS:,} characters. "
                        "Split it."
                    )
                line.encode()  # fails on a byte that did not decode
                yield line.replace("\0", "").lstrip("\ufeff").rstrip("\x1a")
        except UnicodeError as error:
            raise _undecodable(str(path), number, encoding) from error


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Text with plain line ends. An encoding that had to be guessed is reported."""
    encoding = encoding or _encoding(data, name)
    _check_encoding(encoding)
    _refuse_binary(data[:10_000].decode(encoding, errors="replace"), name)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise _undecodable(name, data.count(b"\n", 0, error.start) + 1, encoding) from error
    return re.sub("\r+\n|\r", "\n", text.replace("\0", "")).lstrip("\ufeff").rstrip("\x1a")


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from error


def _refuse_binary(head: str, name: str) -> None:
    if "\0" in head and len(_BINARY.findall(head)) > 2:
        raise InputError(f"{name} is not a text file. Save it in a format that armrag reads.")


def _undecodable(name: str, line: int, encoding: str) -> InputError:
    return InputError(
        f"{name}, line {line}: this is not {encoding} text. Save the file as UTF-8, or name "
        "its encoding with --encoding."
    )


def _encoding(data: bytes, name: str) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:2000]
    for zeros, encoding in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if zeros.count(0) > len(zeros) / 3:
            return encoding
    if b"\0" in head and len(_BINARY.findall(head.decode("latin-1"))) > 2:
        return "latin-1"  # not text at all, as the caller will find
    # The data may be one block of a file, which can begin and end within a character.
    text = data.decode(errors="replace")
    text = text.strip("\ufffd") if len(data) == _BLOCK_BYTES else text
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    if damaged <= len(re.findall("[^\0-\x7f\ufffd]", text)):
        return "utf-8"  # if it is damaged, decoding names the line
    # Detectors misjudge mostly ASCII text. Western European accents rarely come in runs.
    runs = re.findall(rb"[\x80-\xff]+", data)
    guess = "cp1252"
    if sum(len(run) > 2 for run in runs) > len(runs) / 5:
        from charset_normalizer import from_bytes

        guess = best.encoding if (best := from_bytes(data).best()) else guess
    _log.warning(
        "%s is not UTF-8. Reading it as %s; if that is wrong, use --encoding.", name, guess
    )
    return guess
