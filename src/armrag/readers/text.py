"""Decode a text file, whatever saved it."""

import codecs
import logging
import re
import sys
from pathlib import Path

from armrag.errors import InputError

_log = logging.getLogger(__name__)

MAX_FILE_BYTES = 1 << 30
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


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Text with plain line ends. An encoding that had to be guessed is reported."""
    encoding = encoding or _encoding(data, name)
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: this is not {encoding} text. Save the file as UTF-8, or name "
            "its encoding with --encoding."
        ) from error
    if "\0" in text and len(_BINARY.findall(text[:10_000])) > 2:
        raise InputError(f"{name} is not a text file. Save it as CSV, JSON Lines or xlsx.")
    return re.sub("\r+\n|\r", "\n", text.replace("\0", "")).lstrip("\ufeff").rstrip("\x1a")


def _encoding(data: bytes, name: str) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:2000]
    for zeros, encoding in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if zeros.count(0) > len(zeros) / 3:
            return encoding
    text = data.decode(errors="replace")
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
