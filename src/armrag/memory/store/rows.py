"""Entries and vectors as a database sees them."""

import json
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from armrag.core.records import Entry, Vectors
from armrag.memory.store.database import Row

_PLAIN = (
    "id", "kind", "status", "source", "origin", "model", "verifier", "created", "helped", "hurt",
    "question", "title", "page", "heading", "group", "owner", "instructions", "doubt", "focus",
)  # fmt: skip
_NAMES = (*_PLAIN, "metadata", "answer", "context", "body")
_plain_values = attrgetter(*_PLAIN)
_encode = json.JSONEncoder(ensure_ascii=False, default=str, allow_nan=False).encode

ENTRY = ", ".join(f'"{name}"' for name in _NAMES)
"""An entry's columns, in the order of `to_row`."""


def to_json(value: object) -> str:
    """JSON that keeps non-ASCII text as it is."""
    return _encode(value)


def to_blob(vector: Vectors) -> bytes:
    """Little-endian float32."""
    return vector.astype("<f4", copy=False).tobytes()


def from_blob(blob: bytes) -> Vectors:
    """The inverse of `to_blob`."""
    return np.frombuffer(blob, "<f4")


def from_blobs(blobs: Sequence[bytes]) -> Vectors:
    """A row for each of one or more."""
    return from_blob(b"".join(blobs)).reshape(len(blobs), -1)


def to_row(entry: Entry) -> Row:
    """The values of `ENTRY`."""
    return (
        *_plain_values(entry),
        to_json(dict(entry.metadata)),
        to_json(entry.answer),
        to_json(entry.context) if entry.context else "[]",
        entry.rationale if entry.kind == "rationale" else entry.text,
    )


def from_row(row: Row) -> Entry:
    """The entry whose columns end a row. Its id is taken as stored, which halves the time."""
    *plain, metadata, answer, context, body = row[-len(_NAMES) :]
    metadata, answer, context = json.loads(f"[{metadata},{answer},{context}]")
    values = vars(entry := object.__new__(Entry))
    values.update(zip(_PLAIN, plain, strict=True))
    is_passage = entry.kind == "passage"
    values.update(
        text=body if is_passage else f"{entry.question}\n\n{body}",
        rationale="" if is_passage else body,
        metadata=metadata,
        answer=answer if isinstance(answer, str) else tuple(answer),
        context=tuple(context),
    )
    return entry


def marks(count: int) -> str:
    """A statement's places for one row of values."""
    return f"({', '.join('?' * count)})"
