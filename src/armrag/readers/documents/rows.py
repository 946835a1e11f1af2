"""Tables and JSON. A row with a title and a text is a document; any other row is a passage."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from armrag.readers.documents.section import Section, labelled
from armrag.readers.fields import plain
from armrag.readers.json_rows import stream_json_rows
from armrag.readers.tables import every_sheet, stream_delimited_rows
from armrag.readers.text import read_bytes, stream_lines

_TEXT = ("text", "contents", "content", "body", "passage", "abstract")
_ASIDES = ("id", "docid", "url", "source", "metadata", "meta")
_TITLE = ("title", "wikipediatitle")


def read(path: Path, encoding: str | None) -> Iterator[Section]:
    """A section for each row. CSV, TSV and JSON Lines are never held whole."""
    if (suffix := path.suffix.lower()) == ".xlsx":
        sheets = every_sheet(read_bytes(path), str(path))
    elif suffix in {".csv", ".tsv"}:
        sheets = {"": stream_delimited_rows(stream_lines(path, encoding), str(path))}
    else:
        sheets = {"": stream_json_rows(path, encoding)}
    for sheet, rows in sheets.items():
        for line, row in rows:
            yield _section(row, sheet if len(sheets) > 1 else "", line)


def _section(row: Any, sheet: str, line: int) -> Section:
    if not isinstance(row, dict):
        return Section(text=_shown(row), metadata={"line": line})
    keys, rest = {plain(key): key for key in row}, dict(row)
    text_keys = [key for name, key in keys.items() if name in _TEXT]
    title_key = next((keys[name] for name in _TITLE if name in keys), None)
    if not text_keys or (title_key is None and set(keys) - {*_TEXT, *_ASIDES}):
        text = labelled((key, _shown(value)) for key, value in row.items())
        return Section(text=text, heading=sheet, metadata={"line": line})
    text = "\n\n".join(_shown(rest.pop(key)) for key in text_keys).strip()
    title = _shown(rest.pop(title_key, None))
    metadata = rest.pop("metadata") if isinstance(rest.get("metadata"), dict) else {}
    metadata |= {key: value for key, value in rest.items() if value not in (None, "")}
    return Section(
        text=text or title,
        title=title,
        heading=sheet,
        metadata={"line": line} | metadata,
        is_document=True,
    )


def _shown(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        are_sentences = any(re.search(r"[.!?]\s*$", item) for item in value)
        return (" " if are_sentences else ", ").join(item.strip() for item in value)
    if isinstance(value, str) or value is None:
        return (value or "").strip()
    return json.dumps(value, ensure_ascii=False)
