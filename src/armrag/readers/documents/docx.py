"""A Word document's paragraphs and tables, in reading order."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docx
from docx.text.paragraph import Paragraph

from armrag.core.errors import InputError
from armrag.readers.documents.section import Block, Section, table_blocks, under_headings
from armrag.readers.text import check_unzipped_size, read_bytes

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_M = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_UNSEEN = frozenset({f"{_W}moveFrom", f"{_W}del", _FALLBACK})
_WIDEST_CELL = 63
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


def _blocks(body: Any, document: Any) -> Iterator[Block]:
    for element in _children(body):
        if element.tag == f"{_W}p":
            style = Paragraph(element, document).style
            level = re.fullmatch(r"Heading (\d)", (style and style.name) or "", re.IGNORECASE)
            yield Block(_text(element).strip(), int(level[1]) if level else 0)
        elif element.tag == f"{_W}tbl":
            rows = _grid(element)
            # Two columns are more often labels and values than a header and rows.
            yield from table_blocks(rows, has_header=bool(rows) and len(rows[0]) > 2)


def _children(parent: Any) -> Iterator[Any]:
    """Those inside a form's content controls too, which python-docx passes over."""
    for child in parent:
        yield from _children(child) if child.tag in {f"{_W}sdt", f"{_W}sdtContent"} else [child]


def _grid(table: Any) -> list[list[str]]:
    rows: list[list[str]] = []
    for row in (child for child in _children(table) if child.tag == f"{_W}tr"):
        cells: list[str] = []
        for cell in (child for child in _children(row) if child.tag == f"{_W}tc"):
            above = rows[-1][len(cells) :] if rows and cell.vMerge == "continue" else []
            cells += [above[0] if above else _text(cell)] * min(cell.grid_span, _WIDEST_CELL)
        rows.append(cells)
    return rows


def _text(element: Any) -> str:
    """As it would print with every tracked change accepted."""
    if element.tag in {f"{_W}t", f"{_M}t"}:
        return element.text or ""
    is_run = element.tag == f"{_W}r"
    if element.tag in _UNSEEN or (is_run and element.xpath("w:rPr/w:vanish[not(@w:val='0')]")):
        return ""
    text = _SPACES.get(element.tag, "") + "".join(map(_text, element))
    is_raised = is_run and text.isdigit() and element.xpath("w:rPr/*[@w:val='superscript']")
    return f"^{text}" if is_raised or (element.tag == f"{_M}sup" and text) else text
