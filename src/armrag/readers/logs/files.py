"""The rows of a log's files, a few at a time."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, filterfalse
from pathlib import Path
from typing import BinaryIO, cast

from armrag.core.errors import InputError
from armrag.readers.json_rows import Row, streamed_rows
from armrag.readers.tables import stream_delimited_rows
from armrag.readers.text import read_bytes, stream_text, whole_lines

_NAMED = re.compile(r"\.(?:jsonl?|ndjson|csv|tsv|parquet)(?:\.gz)?\Z", re.IGNORECASE)
_FENCE = re.compile(r"```\w*\s*")
_HEAD_BYTES = 1 << 20


def files_in(path: Path) -> list[Path]:
    """A file itself, or a folder's files of rows, at any depth."""
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and _NAMED.search(file.name)
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InputError(f"{path} holds no JSON, JSON Lines or CSV file. Name a log.")
    return found


def head_of(path: Path) -> bytes:
    """How a file begins, once it is unpacked."""
    with _opened(path) as file:
        return file.read(_HEAD_BYTES)


def rows_in(path: Path, encoding: str | None) -> Iterator[Row]:
    """From JSON Lines, JSON or CSV, which may be gzipped. A page of an API gives its `data`."""
    with _opened(path) as file:
        pieces, start = stream_text(file, str(path), encoding), []
        for piece in pieces:
            start.append(piece)
            if piece.strip():
                break
        if start and _FENCE.fullmatch(start[-1]):  # pasted from a page or a chat
            start, pieces = (
                [*start[:-1], "\n", next(pieces, "")],
                filterfalse(_FENCE.fullmatch, pieces),
            )
        text = chain(start, pieces)
        if not re.match(r"[\s\x1e]*[\[{]", "".join(start)):
            yield from stream_delimited_rows(whole_lines(text, str(path)), str(path))
            return
        for line, row in streamed_rows(text, str(path)):
            is_page = isinstance(row, dict) and isinstance(row.get("data"), list)
            yield from ((line, each) for each in (row["data"] if is_page else [row]))


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") if path.is_file() else io.BytesIO(read_bytes(path)) as file:
            magic = file.read(4)
            file.seek(0)
            if magic == b"PAR1":
                raise InputError(f"{path} is Parquet. Export it as JSON Lines, JSON or CSV.")
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if magic[:2] == b"\x1f\x8b" else file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}. Check that it is whole.") from error
