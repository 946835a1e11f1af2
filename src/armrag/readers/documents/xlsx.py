"""A workbook's cells as they are displayed, without what is hidden or struck out."""

import datetime
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from openpyxl.cell.rich_text import CellRichText
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter, range_boundaries
from xlfmt import format_value

from armrag.core.errors import some_of
from armrag.readers.documents.section import Unread
from armrag.readers.documents.styles import lowered, raised, settled
from armrag.readers.grids import Cell, filled
from armrag.readers.tables import Line, cell_value
from armrag.readers.text import office_file, read_bytes

_MOST_NAMED = 10
_TRUE = {"1", "true"}
_UNSAVED = "formulas with no saved value, which are stored as written"


def visible_sheets(path: Path) -> tuple[dict[str, list[Line]], list[Unread]]:
    """The rows of each sheet that has any, and what was left out."""
    sheets = {}
    left: dict[str, list[str]] = defaultdict(list)
    with office_file(read_bytes(path), str(path), "a workbook") as file:
        reader: Any = ExcelReader(file, read_only=True, data_only=True, rich_text=True)
        reader.read()
        parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        for sheet in reader.wb.worksheets:
            if sheet.sheet_state != "visible":
                left["hidden sheets"].append(repr(sheet.title))
            elif lines := _lines(sheet, _Layout.of(reader.archive.open(parts[sheet.title])), left):
                sheets[sheet.title] = lines
    unread = []
    for kind, names in left.items():
        named = some_of([*dict.fromkeys(names)], _MOST_NAMED)
        message = f"In {path}, these are not read: {kind} {named}."
        if kind == _UNSAVED:
            message = f"{path} has {kind}: {named}. Open it in a spreadsheet program, and save it."
        unread.append(Unread(message, is_fault=False))
    return sheets, unread


@dataclass
class _Layout:
    """What openpyxl leaves out when it streams a sheet."""

    merges: list[Any] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    unsaved: dict[str, str] = field(default_factory=dict)
    styled: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, xml: IO[bytes]) -> "_Layout":
        """Rows that are only filtered or folded away do not count as hidden."""
        found = cls()
        element: Any
        for _, element in iterparse(xml):
            space, _, name = element.tag.rpartition("}")
            is_hidden = element.get("hidden") in _TRUE and element.get("outlineLevel", "0") == "0"
            if name == "c" and (formula := element.find(f"{space}}}f")) is not None:
                if not element.findtext(f"{space}}}v") and element.get("t") != "str":
                    found.unsaved[element.get("r", "")] = f"={formula.text or '…'}"
            elif (
                name == "c"
                and element.get("t") == "inlineStr"
                and element.find("*/{*}r") is not None
            ):
                found.styled[element.get("r", "")] = CellRichText.from_tree(element[0])
            elif name == "row":
                found.hidden_rows |= {int(element.get("r", 0))} if is_hidden else set()
                element.clear()
            elif name == "col" and is_hidden:
                last = min(int(element.attrib["max"]), 1 << 14)
                found.hidden_columns |= {*range(int(element.attrib["min"]), last + 1)}
            elif name == "mergeCell":
                found.merges.append(range_boundaries(element.attrib["ref"]))
            elif name == "filterColumn":
                found.hidden_rows.clear()
        return found


def _lines(sheet: Any, layout: _Layout, left: dict[str, list[str]]) -> list[Line]:
    texts: dict[tuple[int, int], str] = {}
    rows, columns = set(), set()
    sheet.reset_dimensions()  # writers misstate them
    for cell in (cell for row in sheet.iter_rows() for cell in row if hasattr(cell, "row")):
        place = cell.coordinate
        if not (text := layout.unsaved.get(place) or _shown(cell, layout.styled.get(place))):
            continue
        if cell.font.strike and not isinstance(layout.styled.get(place, cell.value), CellRichText):
            left["cells that are struck out"].append(f"{sheet.title}!{place}")
            continue
        texts[cell.row, cell.column] = text
        if cell.row in layout.hidden_rows:
            left["hidden rows"].append(f"{sheet.title}!{cell.row}")
        elif cell.column in layout.hidden_columns:
            left["hidden columns"].append(f"{sheet.title}!{get_column_letter(cell.column)}")
        else:
            rows.add(cell.row)
            columns.add(cell.column)
            if place in layout.unsaved:
                left[_UNSAVED].append(f"{sheet.title}!{place}")
    down, across = _kept(rows, layout.hidden_rows), _kept(columns, layout.hidden_columns)
    ends = {(top, start): (bottom, end) for start, top, end, bottom in layout.merges}
    cells = []
    for (row, column), text in texts.items():
        bottom, end = ends.get((row, column), (row, column))
        cells.append(Cell(text, _among(down, row, bottom), _among(across, column, end)))
    return [*zip(down, filled(cells), strict=False)]


def _kept(used: set[int], hidden: set[int]) -> list[int]:
    """Of a stretch of empty rows or columns, one is enough."""
    return sorted((used | {at + 1 for at in used}) - hidden - {max(used, default=0) + 1})


def _among(kept: list[int], first: int, last: int) -> range:
    return range(bisect_left(kept, first), bisect_right(kept, last))


def _shown(cell: Any, styled: Any) -> str:
    value, form = styled or cell.value, cell.number_format or "General"
    if isinstance(value, CellRichText):
        return settled("".join(map(_styled, value))).strip()
    is_plain = form in {"General", "@"} or isinstance(value, str | bool | None)
    # 01/02/03 depends on the reader's country, so a date in figures is given as 2003-02-01.
    if is_plain or (isinstance(value, datetime.date) and "d" in form.lower() and "mmm" not in form):
        return cell_value(cell).strip()
    with suppress(ArithmeticError, ValueError):
        text = " ".join(format_value(value, form).split())
        if isinstance(value, int | float) and value < 0 and not re.search("[-\u2212]", text):
            # Brackets or a colour may be all that shows the sign.
            return f"-{re.sub('[()]', '', text)}" if re.search("[1-9]", text) else text
        return text
    return cell_value(cell)


def _styled(part: Any) -> str:
    if isinstance(part, str):
        return part
    mark = {"superscript": raised, "subscript": lowered}.get(part.font.vertAlign, str)
    return "" if part.font.strike else mark(part.text)
