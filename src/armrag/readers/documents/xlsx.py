"""A workbook's cells as they are displayed, without what is hidden or struck out."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from openpyxl.cell.rich_text import CellRichText
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries
from xlfmt import format_value

from armrag.core.errors import InputError, some_of
from armrag.readers.documents.section import Unread
from armrag.readers.documents.styles import in_font, lowered, raised, settled
from armrag.readers.grids import Cell, among, filled
from armrag.readers.tables import Line, cell_value
from armrag.readers.text import office_file, read_bytes

_MOST_NAMED, _MOST_ROWS, _MOST_COLUMNS = 10, 1 << 20, 1 << 14
_LAID_OUT = {"row", "col", "mergeCell", "filterColumn"}
_TRUE = {"1", "true"}
_IN_FIGURES = re.compile(r"(?!.*mmm)(?=.*m).*d.*", re.IGNORECASE)
_SYMBOLS = "cells in a symbol font, which need the 'documents' extra:"
_UNSAVED = "formulas with no saved value, which are stored as written"


def visible_sheets(path: Path) -> tuple[dict[str, list[Line]], list[Unread]]:
    """The rows of each sheet that has any, and what was left out."""
    sheets = {}
    left: dict[str, list[str]] = defaultdict(list)
    with office_file(read_bytes(path), str(path), "a workbook") as file:
        reader: Any = ExcelReader(file, read_only=True, data_only=True, rich_text=True)
        reader.read()
        parts = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
        settings = reader.archive.read(reader.parser.workbook_part_name)
        is_uncalculated = b'fullCalcOnLoad="1"' in settings
        for sheet in reader.wb.worksheets:
            if sheet.sheet_state != "visible":
                left["hidden sheets"].append(repr(sheet.title))
                continue
            layout = _Layout.of(reader.archive.open(parts[sheet.title]), is_uncalculated)
            if lines := _lines(sheet, layout, left):
                sheets[sheet.title] = lines
            for kind in _besides_cells(reader.archive, parts[sheet.title]):
                left[f"{kind} on"].append(repr(sheet.title))
    unread = []
    for kind, names in left.items():
        named = some_of([*dict.fromkeys(names)], _MOST_NAMED)
        message = f"In {path}, these are not read: {kind} {named}."
        if kind == _UNSAVED:
            message = f"{path} has {kind}: {named}. Open it in a spreadsheet program, and save it."
        unread.append(Unread(message, is_fault=kind == _SYMBOLS))
    return sheets, unread


def _besides_cells(archive: ZipFile, part: str) -> Iterator[str]:
    if (links := get_rels_path(part)) not in archive.NameToInfo:  # type: ignore[no-untyped-call]
        return
    for link in get_dependents(archive, links):
        if link.Type.endswith("/comments"):
            yield "comments"
        elif link.Type.endswith("/drawing") and b"<a:t>" in archive.read(link.target):
            yield "text boxes"


@dataclass
class _Layout:
    """What openpyxl leaves out when it streams a sheet."""

    merges: list[Any] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    unsaved: dict[str, str] = field(default_factory=dict)
    zeros: dict[str, str] = field(default_factory=dict)
    """Formulas whose saved value is 0."""
    has_results: bool = False
    styled: dict[str, Any] = field(default_factory=dict)
    height: int = 0
    width: int = 0
    """Of what has values. Empty cells with a format may go on for a million rows."""

    @classmethod
    def of(cls, xml: IO[bytes], is_uncalculated: bool) -> "_Layout":
        """Rows that are only filtered or folded away do not count as hidden."""
        found, row = cls(), 0
        element: Any
        for _, element in iterparse(xml):
            if (name := element.tag.rpartition("}")[2]) not in _LAID_OUT:
                continue
            is_hidden = element.get("hidden") in _TRUE and element.get("outlineLevel", "0") == "0"
            if name == "row":
                row = int(element.get("r", row + 1))
                found.hidden_rows |= {row} if is_hidden else set()
                for column, cell in enumerate(element, 1):
                    if len(cell):
                        found._meet(cell, row, column)
                element.clear()
            elif name == "col" and is_hidden:
                last = min(int(element.attrib["max"]), _MOST_COLUMNS)
                found.hidden_columns |= {*range(int(element.attrib["min"]), last + 1)}
            elif name == "mergeCell":
                found.merges.append(range_boundaries(element.attrib["ref"]))
            elif name == "filterColumn":
                found.hidden_rows.clear()
        if is_uncalculated and not found.has_results:  # some writers save 0 for every formula
            found.unsaved |= found.zeros
        return found

    def _meet(self, cell: Any, row: int, column: int) -> None:
        if row > _MOST_ROWS:
            raise ValueError(f"a sheet has over {_MOST_ROWS:,} rows")
        place, space = cell.get("r", ""), cell.tag.removesuffix("c")
        self.height = row
        self.width = max(self.width, coordinate_to_tuple(place)[1] if place else column)
        if (formula := cell.find(f"{space}f")) is not None:
            if (saved := cell.findtext(f"{space}v")) == "0":
                self.zeros[place] = f"={formula.text or '…'}"
            elif saved or cell.get("t") == "str":
                self.has_results = True
            else:
                self.unsaved[place] = f"={formula.text or '…'}"
        elif cell.get("t") == "inlineStr" and cell[0].find(f"{space}r") is not None:
            self.styled[place] = CellRichText.from_tree(cell[0])


def _lines(sheet: Any, layout: _Layout, left: dict[str, list[str]]) -> list[Line]:
    texts: dict[tuple[int, int], str] = {}
    rows, columns = set(), set()
    used = sheet.iter_rows(1, layout.height or 1, 1, layout.width or 1)
    for cell in (cell for row in used for cell in row if hasattr(cell, "row")):
        place = cell.coordinate
        try:
            text = layout.unsaved.get(place) or _shown(cell, layout.styled.get(place))
        except InputError:
            left[_SYMBOLS].append(f"{sheet.title}!{place}")
            continue
        if not text:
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
        covered = among(down, range(row, bottom + 1)), among(across, range(column, end + 1))
        cells.append(Cell(text, *covered))
    return [*zip(down, filled(cells), strict=False)]


def _kept(used: set[int], hidden: set[int]) -> list[int]:
    """Of a stretch of empty rows or columns, one is enough."""
    return sorted((used | {at + 1 for at in used}) - hidden - {max(used, default=0) + 1})


def _shown(cell: Any, styled: Any) -> str:
    value, form = styled or cell.value, cell.number_format or "General"
    if isinstance(value, CellRichText):
        return settled("".join(_styled(part, cell.font) for part in value)).strip()
    if isinstance(value, str):
        return in_font(format_value(cell_value(cell), form), cell.font.name or "").strip()
    # 01/02/03 depends on the reader's country, so a date in figures is given as 2003-02-01.
    is_in_figures = isinstance(value, datetime.date) and _IN_FIGURES.fullmatch(form)
    if form in {"General", "@"} or isinstance(value, bool | None) or is_in_figures:
        return cell_value(cell)
    value = value / datetime.timedelta(days=1) if isinstance(value, datetime.timedelta) else value
    with suppress(ArithmeticError, ValueError):
        text = " ".join(format_value(value, form).split())
        if isinstance(value, int | float) and value < 0 and not re.search("[-\u2212]", text):
            # Brackets or a colour may be all that shows the sign.
            return f"-{re.sub('[()]', '', text)}" if re.search("[1-9]", text) else text
        return text
    return cell_value(cell)


def _styled(part: Any, font: Any) -> str:
    """A part with no font of its own has the cell's."""
    text, font, name = (
        (part, font, font.name)
        if isinstance(part, str)
        else (part.text, part.font, part.font.rFont)
    )
    mark = {"superscript": raised, "subscript": lowered}.get(font.vertAlign, str)
    return "" if font.strike else mark(in_font(text, name or ""))
