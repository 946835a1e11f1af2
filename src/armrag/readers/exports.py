"""Entries as `armrag export` writes them."""

from dataclasses import dataclass, fields
from typing import Any, get_args

from armrag.core.entries import KINDS, Entry
from armrag.core.errors import InputError
from armrag.core.records import Kind, Origin, Status

_CHOICES = {"kind": get_args(Kind), "origin": get_args(Origin), "status": get_args(Status)}
_SETTINGS = {
    "instructions": str,
    "verifier": str,
    "retriever": str,
    "k": int,
    "floor": float,
    "hints": bool,
    "tools": list,
    "schema": dict,
    "logged_under": str,
}


@dataclass(frozen=True)
class Exported:
    """An entry, its collection, and on that collection's first line, its settings."""

    entry: Entry
    collection: str
    settings: dict[str, Any]


def is_exported(row: object) -> bool:
    """Whether a row is an entry rather than a problem."""
    return isinstance(row, dict) and "id" in row and row.get("kind") in get_args(Kind)


def read_exported(row: Any, place: str) -> Exported:
    """One row, with every field checked."""

    def refuse(name: str) -> InputError:
        return InputError(f"{place}: {name} is missing or invalid. Export the memory again.")

    if not is_exported(row):
        raise refuse("the entry's id or kind")
    values = {
        field.name: row[field.name] for field in fields(KINDS[row["kind"]]) if field.name in row
    }
    for name, value in values.items():
        if not _is_valid(name, value):
            raise refuse(f"the field {name!r}")
        values[name] = tuple(value) if isinstance(value, list) else value
    entry = Entry(**values)
    if not entry.searched.strip():
        raise refuse("the entry's text")
    collection, settings = row.get("collection", ""), row.get("settings", {})
    if not (isinstance(collection, str) and isinstance(settings, dict)) or not all(
        isinstance(value, _SETTINGS.get(name, object)) for name, value in settings.items()
    ):
        raise refuse("the collection or its settings")
    return Exported(entry, collection, settings)


def _is_valid(name: str, value: Any) -> bool:
    if name in _CHOICES:
        return value in _CHOICES[name]
    if name == "answer" and isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    if name == "context":
        return isinstance(value, list) and all(
            isinstance(turn, dict)
            and turn.get("role") in ("user", "assistant")
            and isinstance(turn.get("content"), str)
            for turn in value
        )
    if name in {"page", "helped", "hurt"}:
        return (name == "page" and value is None) or (isinstance(value, int) and 0 <= value < 2**63)
    return isinstance(value, dict if name == "metadata" else str)
