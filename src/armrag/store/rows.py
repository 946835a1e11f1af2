"""Entries, vectors and filters as SQLite sees them."""

import json
import sqlite3
from typing import Any

import numpy as np

from armrag.records import Entry, Vectors
from armrag.store.base import Scope

_PLAIN = (
    "kind", "status", "source", "origin", "model", "verifier", "created", "helped", "hurt",
    "question", "title", "page", "heading", "group",
)  # fmt: skip
_FILTERABLE = ("source", "origin", "model")
_METADATA_EQUALS = """EXISTS (
    SELECT 1 FROM json_tree(metadata) AS item
    WHERE (item.key = ? AND item.path = '$' OR item.path IN ('$.' || ?, '$."' || ? || '"'))
    AND CASE WHEN item.type IN ('true', 'false') THEN item.type ELSE CAST(item.atom AS TEXT) END
        IN (SELECT value FROM json_each(?))
)"""


def to_json(value: object) -> str:
    """JSON that keeps non-ASCII text as it is, so that SQLite can compare it."""
    return json.dumps(value, ensure_ascii=False, default=str, allow_nan=False)


def to_blob(vector: Vectors) -> bytes:
    """Little-endian float32."""
    return vector.astype("<f4").tobytes()


def from_blob(blob: bytes) -> Vectors:
    """The inverse of `to_blob`."""
    return np.frombuffer(blob, "<f4")


def to_row(entry: Entry) -> dict[str, Any]:
    """An entry's columns."""
    return {name: getattr(entry, name) for name in (*_PLAIN, "id", "problem")} | {
        "metadata": to_json(dict(entry.metadata)),
        "answer": to_json(entry.answer),
        "context": to_json(entry.context),
        "body": entry.rationale if entry.kind == "rationale" else entry.text,
    }


def from_row(row: sqlite3.Row) -> Entry:
    """The inverse of `to_row`."""
    answer = json.loads(row["answer"])
    return Entry(
        **{name: row[name] for name in _PLAIN},
        **{"rationale" if row["kind"] == "rationale" else "text": row["body"]},
        metadata=json.loads(row["metadata"]),
        answer=answer if isinstance(answer, str) else tuple(answer),
        context=tuple(json.loads(row["context"])),
    )


def condition(collection: str, scope: Scope) -> tuple[str, list[str]]:
    """A WHERE clause and its values. Metadata compares as text; a list matches by any item."""
    clauses, values = ["+collection = ?", "status = 'active'"], [collection]
    if scope.kind:
        clauses.append("kind = ?")
        values.append(scope.kind)
    for key, wanted in scope.where.items():
        choices = wanted if isinstance(wanted, list | tuple | set) else [wanted]
        texts = to_json([item if isinstance(item, str) else to_json(item) for item in choices])
        values += [key, key, key, texts]
        if key in _FILTERABLE:
            clauses.append(f"({_METADATA_EQUALS} OR {key} IN (SELECT value FROM json_each(?)))")
            values.append(texts)
        else:
            clauses.append(_METADATA_EQUALS)
    return " AND ".join(clauses), values
