"""Entries and vectors as a database sees them."""

import json
from collections.abc import Sequence

import numpy as np

from armrag.core.entries import Entry, Passage, Solution
from armrag.core.records import Vectors
from armrag.memory.store.database import Row

_SHARED = (
    "id", "kind", "status", "source", "origin", "model", "verifier", "created", "helped", "hurt",
    "owner", "doubt",
)  # fmt: skip
_SOLUTION, _PASSAGE = ("question", "group", "instructions", "focus"), ("title", "heading", "page")
_NAMES = (*_SHARED, *_SOLUTION, *_PASSAGE, "metadata", "answer", "context", "body")
_encode = json.JSONEncoder(ensure_ascii=False, default=str, allow_nan=False).encode
_decode = json.JSONDecoder().raw_decode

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
    values = vars(entry)
    return (
        *(values.get(name, "") for name in (*_SHARED, *_SOLUTION, *_PASSAGE[:-1])),
        values.get("page"),
        to_json(dict(entry.metadata)),
        to_json(values.get("answer", "")),
        to_json(values["context"]) if values.get("context") else "[]",
        entry.rationale if isinstance(entry, Solution) else entry.text,
    )


def from_row(row: Row) -> Entry:
    """The entry whose columns end a row. Its id is taken as stored, which halves the time."""
    own, (metadata, answer, context, body) = row[-len(_NAMES) : -4], row[-4:]
    values = dict(zip(_SHARED, own, strict=False), metadata=_decode(metadata)[0], text=body)
    if is_passage := values["kind"] == "passage":
        values.update(zip(_PASSAGE, own[-len(_PASSAGE) :], strict=True))
    else:
        values.update(zip(_SOLUTION, own[len(_SHARED) :], strict=False))
        answer, context = _decode(answer)[0], tuple(_decode(context)[0])
        answer = answer if isinstance(answer, str) else tuple(answer)
        text = f"{values['question']}\n\n{body}"
        values.update(text=text, rationale=body, answer=answer, context=context)
    vars(entry := object.__new__(Passage if is_passage else Solution)).update(values)
    return entry


def marks(count: int) -> str:
    """A statement's places for one row of values."""
    return f"({', '.join('?' * count)})"
