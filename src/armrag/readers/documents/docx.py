"""A Word document's paragraphs and tables, in reading order."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docx
from docx.table import Table
from docx.text.paragraph import Paragraph

from armrag.errors import InputError
from armrag.readers.documents.section import Block, Section, table_blocks, under_headings
from armrag.readers.text import check_unzipped_size, read_bytes

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_SPACES = {f"{_W}tab": " ", f"{_W}br": "\n", f"{_W}p": " ", f"{_W}noBreakHyphen": "-"}


def read(path: Path, _encoding: str | None) -> list[Section]:
    """A section for each heading."""
    data = read_bytes(path)
    try:
        check_unzipped_size(data)
        document = docx.Document(io.BytesIO(data))
        blocks = list(_blocks(document.element.body, document))
        titles = [p.text for p in document.paragraphs[:5] if p.style and p.style.name == "Title"]
    except Exception as error:  # python-docx passes on whatever its parsers raise
        raise InputError(f"Cannot read {path} as a Word file ({error}). Save it again.") from error
    return under_headings(blocks, next(iter(titles), ""))


def _blocks(parent: Any, document: Any) -> Iterator[Block]:
    for element in parent:
        if element.tag == f"{_W}p":
            style = Paragraph(element, document).style
            level = re.fullmatch(r"Heading (\d)", (style and style.name) or "", re.IGNORECASE)
            yield Block(_text(element), int(level[1]) if level else 0)
        elif element.tag == f"{_W}tbl":
            rows = [[_text(c._tc) for c in row.cells] for row in Table(element, document).rows]
            # Two columns are more often labels and values than a header and rows.
            yield from table_blocks(rows, has_header=bool(rows) and len(rows[0]) > 2)
        elif element.tag in {f"{_W}sdt", f"{_W}sdtContent"}:  # a form's content control
            yield from _blocks(element, document)


def _text(element: Any) -> str:
    """Tracked insertions included, which python-docx's own `text` leaves out."""
    parts = element.iter(f"{_W}t", *_SPACES)
    return "".join(_SPACES.get(part.tag) or part.text or "" for part in parts).strip()
