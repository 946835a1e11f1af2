"""Files of rows. A row with a title and a text is a document; other rows are passages."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from armrag.readers.documents.section import Section, Unread
from armrag.readers.documents.sheets import sections_of
from armrag.readers.fields import plain
from armrag.readers.grids import TOP_WITHIN, first_full
from armrag.readers.json_rows import stream_json_rows
from armrag.readers.tables import Line, check_width, stream_cells
from armrag.readers.text import stream_lines

_TEXT = ("text", "contents", "content", "body", "passage", "abstract")
_ASIDES = ("id", "docid", "url", "source", "metadata", "meta")
_TITLE = ("title", "wikipediatitle")


def read(path: Path, encoding: str | None, by_row: bool) -> Iterator[Section | Unread]:
    """CSV, TSV and JSON Lines are never held whole."""
    if (suffix := path.suffix.lower()) == ".xlsx":
        from armrag.readers.documents.xlsx import visible_sheets

        sheets, unread = visible_sheets(path)
        yield from unread
        for sheet, lines in sheets.items():
            yield from _of_sheet(iter(lines), str(path), sheet if len(sheets) > 1 else "", by_row)
    elif suffix in {".csv", ".tsv"}:
        split = stream_cells(stream_lines(path, encoding), str(path))
        stripped = ((line, [cell.strip() for cell in cells]) for line, cells in split)
        yield from _of_sheet(stripped, str(path), "", by_row)
    else:
        yield from (_section(row, line) for line, row in stream_json_rows(path, encoding))


def _of_sheet(lines: Iterator[Line], name: str, sheet: str, by_row: bool) -> Iterator[Section]:
    head = list(islice(lines, TOP_WITHIN))
    rows = [row for row in head if any(row[1])] or [(0, [])]
    start, header = rows[first_full([cells for _, cells in rows])]
    names = [cell or f"column {at}" for at, cell in enumerate(header, 1)]
    if not _are_documents(filter(None, header)) or len({*map(plain, names)}) < len(names):
        yield from sections_of(chain(head, lines), name, sheet, by_row)
        return
    for line, cells in chain(head, lines):
        if line < start and any(cells):
            yield Section(text=" ".join(cells).strip(), heading=sheet, metadata={"line": line})
        elif any(cells) and [cell.lstrip("\ufeff") for cell in cells] != header:
            check_width((line, cells), len(names), name)
            row = dict(zip(names, chain(cells, [""] * len(names)), strict=False))
            yield _document(row, sheet, line)


def _are_documents(fields: Iterable[str]) -> bool:
    names = {*map(plain, fields)}
    return bool(names & {*_TEXT}) and bool(names & {*_TITLE} or names <= {*_TEXT, *_ASIDES})


def _section(row: Any, line: int) -> Section:
    if not isinstance(row, dict):
        return Section(text=_shown(row), metadata={"line": line})
    if not _are_documents(row):
        pairs = ((key, _shown(value)) for key, value in row.items())
        text = "; ".join(f"{key}: {value}" if key else value for key, value in pairs if value)
        return Section(text=text, metadata={"line": line})
    return _document(row, "", line)


def _document(row: dict[Any, Any], sheet: str, line: int) -> Section:
    keys, rest = {plain(key): key for key in row}, dict(row)
    text_keys = [key for name, key in keys.items() if name in _TEXT]
    title_key = next((keys[name] for name in _TITLE if name in keys), None)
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
