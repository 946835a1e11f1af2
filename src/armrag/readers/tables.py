"""Rows from CSV, TSV and xlsx, wherever the header stands."""

import csv
import datetime
import io
import logging
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from armrag.errors import InputError
from armrag.readers.json_rows import Row

_log = logging.getLogger(__name__)

_SPREADSHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)
_HEADER_WITHIN = 100
_MAX_UNZIPPED_BYTES = 1 << 30
_MAX_CELL_CHARACTERS = 10_000_000

IsHeader = Callable[[Iterable[str]], bool]
_Lines = list[tuple[int, list[str]]]


class NoHeaderError(InputError):
    """No row names the wanted fields. `found` is the likeliest header."""

    def __init__(self, found: list[str]) -> None:
        super().__init__("no header")
        self.found = found


def delimited_rows(text: str, name: str, is_header: IsHeader) -> list[Row]:
    """Rows under the first header that any usual separator reveals."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    head = text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
    declared = re.match(r'"?sep=(.)', text, re.IGNORECASE)
    separators = declared[1] if declared else "\t,;|"
    splits = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(head)
        for separator in separators
        if line.strip()
    ]
    headers = [split for split in splits if is_header(split[2])]
    if not headers:
        raise NoHeaderError(max((cells for _, _, cells in splits), key=len, default=[]))
    skipped, separator, header = max(
        (split for split in headers if split[0] == headers[0][0]), key=lambda split: len(split[2])
    )
    body = text.split("\n", skipped)[-1]
    if len(header) == 1 and not declared:
        separator = "\0"  # in a plain list of questions, a comma is only a comma
    try:
        lines = list(_split(body, name, skipped, separator, csv.QUOTE_MINIMAL))
    except InputError:
        if separator not in "\t\0":
            raise
        # Much TSV has no quoting at all, so a quotation mark is ordinary text.
        lines = list(_split(body, name, skipped, separator, csv.QUOTE_NONE))
    return _under_header(lines, name)


def _split(
    text: str, name: str, skipped: int, separator: str, quoting: Any
) -> Iterator[tuple[int, list[str]]]:
    lines = io.StringIO(re.sub(r'(?<=") +$', "", text, flags=re.MULTILINE))
    reader = csv.reader(
        lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
    )
    line = skipped + 1
    try:
        for cells in reader:
            yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: cannot split this row ({error}). Put quotation marks around "
            "the whole cell, and double those inside it."
        ) from None


def workbook_rows(data: bytes, name: str, is_header: IsHeader, sheet: str | None) -> list[Row]:
    """Rows of the one sheet that has a header. A row's number is its line."""
    sheets = _sheets(data, name)
    if sheet is not None:
        if sheet not in sheets:
            raise InputError(f"{name} has no sheet {sheet!r}. It has: {', '.join(sheets)}.")
        sheets = {sheet: sheets[sheet]}
    tables = {}
    for title, lines in sheets.items():
        starts = (i for i, (_, cells) in enumerate(lines[:_HEADER_WITHIN]) if is_header(cells))
        if (start := next(starts, None)) is not None:
            tables[title] = lines[start:]
    if not tables:
        tops = (cells for lines in sheets.values() for _, cells in islice(lines, 5))
        raise NoHeaderError(max(tops, key=len, default=[]))
    if len(tables) > 1:
        raise InputError(f"{name} has several sheets ({', '.join(tables)}). Pick one with --sheet.")
    return _under_header(next(iter(tables.values())), name, margin_notes=True)


def _sheets(data: bytes, name: str) -> dict[str, _Lines]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(item.file_size for item in archive.infolist()) > _MAX_UNZIPPED_BYTES:
                raise ValueError(f"it unpacks to over {_MAX_UNZIPPED_BYTES >> 30} GB")
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            found = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # writers misstate them
                rows = enumerate(([_shown(cell) for cell in row] for row in sheet.iter_rows()), 1)
                found[sheet.title] = [(number, cells) for number, cells in rows if any(cells)]
        return found
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(
            f"Cannot read {name} as a workbook ({error}). Save it again as .xlsx or CSV."
        ) from error


def _shown(cell: Any) -> str:
    """A cell's value as its author meant it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, int | float):
        form = cell.number_format or ""
        if form.endswith("%") and not form.endswith("\\%"):
            return f"{value * 100:.15g}%"
        if re.fullmatch("00+", form):
            return f"{value:0{len(form)}.0f}"
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    return str(value).replace("_x000D_", "").replace("\r\n", "\n")


def _under_header(lines: _Lines, name: str, *, margin_notes: bool = False) -> list[Row]:
    (header_line, header), *body = [
        (line, [cell.strip() for cell in cells]) for line, cells in lines
    ]
    named = [cell for cell in header if cell]
    if twice := {cell for cell in named if named.count(cell) > 1}:
        raise InputError(f"{name}, line {header_line}: two columns are {min(twice)!r}. Rename one.")
    width = max(i for i, cell in enumerate(header, 1) if cell)
    rows = []
    for line, cells in body:
        if not any(cells) or [cell.lstrip("\ufeff") for cell in cells] == header:
            continue
        if any(cells[width:]) and not margin_notes:
            raise InputError(
                f"{name}, line {line}: this row has {len(cells)} cells, and the header has "
                f"{width}. Put quotation marks around any cell that holds the separator."
            )
        cells = ["" if cell in _SPREADSHEET_ERRORS else cell for cell in cells]
        cells += [""] * (width - len(cells))
        rows.append((line, {key: cell for key, cell in zip(header, cells, strict=False) if key}))
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1][1].values()), "")):
        _log.warning("%s, line %d: leaving out the row of totals.", name, rows.pop()[0])
    return rows
