"""Rows from CSV, TSV and xlsx, wherever the header stands."""

import csv
import datetime
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, zip_longest
from typing import Any

from armrag.core.errors import InputError
from armrag.readers.grids import first_full
from armrag.readers.json_rows import Row
from armrag.readers.text import office_file

_log = logging.getLogger(__name__)

_SPREADSHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+$€£]{0,2}\d[\d.,]*%?")
_YEAR = re.compile(r"(?:19|20)\d\d(?:\.\d\d?)?")
_DECLARED = re.compile(r'"?sep=(.)', re.IGNORECASE)
_NO_SEPARATOR = "\0"
"""In a plain list of questions, a comma is only a comma."""
_HEADER_WITHIN = 100
_MAX_CELL_CHARACTERS = 10_000_000

IsHeader = Callable[[Iterable[str]], bool]
Line = tuple[int, list[str]]
"""A row's number, and its cells."""


class NoHeaderError(InputError):
    """No row names the wanted fields. `found` is the likeliest header."""

    def __init__(self, found: list[str]) -> None:
        super().__init__("no header")
        self.found = found


def delimited_rows(text: str, name: str, is_header: IsHeader) -> list[Row]:
    """Rows under the first header that any usual separator reveals."""
    lines = list(io.StringIO(text))
    separator = _separator(lines[:_HEADER_WITHIN], is_header)
    splits = [_cells(line, separator) for line in lines[:_HEADER_WITHIN]]
    headers = [at for at, cells in enumerate(splits) if is_header(cells)]
    if not headers:
        likeliest = _separator(lines[:_HEADER_WITHIN], any)
        tops = (_cells(line, likeliest) for line in lines[:_HEADER_WITHIN])
        raise NoHeaderError(max(tops, key=len, default=[]))
    # A title may be the very word "Questions".
    fuller = (at for at in headers if len(splits[at]) > 1 and at <= headers[0] + 3)
    start = next(fuller, headers[0])
    if len(splits[start]) == 1 and not _DECLARED.match(text):
        separator = _NO_SEPARATOR
    return _without_totals(
        _under_header(_split(lines[start:], (), name, start, separator), name), name
    )


def stream_delimited_rows(lines: Iterator[str], name: str) -> Iterator[Row]:
    """Rows with any columns, under the first that is about as full as the rest, if it has names."""
    rows = (row for row in stream_cells(lines, name) if "".join(row[1]).strip())
    if head := list(islice(rows, _HEADER_WITHIN)):
        cells = [cells for _, cells in head]
        if not is_data(cells[start := first_full(cells)], cells[start + 1 :]):
            yield from _under_header(chain(head[start:], rows), name)


def stream_cells(lines: Iterator[str], name: str) -> Iterator[Line]:
    """Every row as it stands. The first lines settle the separator and the quoting."""
    head = list(islice(lines, 10 * _HEADER_WITHIN))
    separator = _separator(head, any)
    if _is_one_column([line for line in head if line.strip()], separator):
        separator = _NO_SEPARATOR
    start = int(bool(head and _DECLARED.match(head[0])))
    return _split(head[start:], lines, name, start, separator)


def _is_one_column(head: list[str], separator: str) -> bool:
    """Few lines split alike, or they split unevenly, and only at what looks like punctuation."""
    alike = _evenness(head, separator)[0]
    is_prose = separator in ",;" and not any(
        re.search(rf'{separator}(?! [^"]|\d{{3}}\b)', line) for line in head
    )
    is_title = bool(head) and separator not in head[0]
    return 2 * alike < len(head[:3]) or (
        is_prose and alike < len(head) and (is_title or f"{separator} " in head[0])
    )


def _separator(head: list[str], is_header: IsHeader) -> str:
    """Of those that split some line into a header, the one that splits most lines alike."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    if head and (declared := _DECLARED.match(head[0])):
        return declared[1]
    fitting = [
        separator
        for separator in "\t,;|"
        if any(len(cells := _cells(line, separator)) > 1 and is_header(cells) for line in head)
    ]
    return max(fitting, key=lambda separator: _evenness(head, separator), default=_NO_SEPARATOR)


def _evenness(head: list[str], separator: str) -> tuple[int, int]:
    """How many rows have the commonest number of cells above one, and that number."""
    widths = Counter(map(len, csv.reader(head, delimiter=separator)))
    return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))


def is_data(first: list[str], below: list[list[str]]) -> bool:
    """Whether a row has numbers wherever the rows below it have. Several years are a header."""
    columns = zip(first, zip_longest(*below, fillvalue=""), strict=False)
    tops = [
        top.strip()
        for top, cells in columns
        if top.strip() and 2 * sum(map(_is_number, cells)) > sum(map(bool, cells))
    ]
    are_years = len(tops) > 1 and all(map(_YEAR.fullmatch, tops))
    has_numbers = bool(tops) if below else any(map(_is_number, first))
    return has_numbers and all(map(_is_number, tops)) and not are_years


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _split(
    head: list[str], rest: Iterable[str], name: str, skipped: int, separator: str
) -> Iterator[Line]:
    def read(text: Iterable[str], quoting: Any = csv.QUOTE_MINIMAL) -> Any:
        lines = (re.sub(r'" +$', '"', line) for line in text)
        return csv.reader(
            lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
        )

    reader = read(chain(head, rest))
    try:
        list(read(head if separator in {"\t", _NO_SEPARATOR} else ()))
    except csv.Error:  # much TSV has no quoting at all, so a quotation mark is ordinary text
        reader = read(chain(head, rest), csv.QUOTE_NONE)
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
    (lines,) = tables.values()
    return _without_totals(_under_header(lines, name, margin_notes=True), name)


def _sheets(data: bytes, name: str) -> dict[str, list[Line]]:
    import openpyxl

    with office_file(data, name, "a workbook") as file:
        found = {}
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # writers misstate them
            rows = enumerate(([cell_value(cell) for cell in row] for row in sheet.iter_rows()), 1)
            found[sheet.title] = [(number, cells) for number, cells in rows if any(cells)]
        return found


def cell_value(cell: Any) -> str:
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


def _under_header(lines: Iterable[Line], name: str, *, margin_notes: bool = False) -> Iterator[Row]:
    body = ((line, [cell.strip() for cell in cells]) for line, cells in lines)
    header_line, header = next(body)
    named = [cell for cell in header if cell]
    if twice := {cell for cell in named if named.count(cell) > 1}:
        raise InputError(f"{name}, line {header_line}: two columns are {min(twice)!r}. Rename one.")
    width = max(i for i, cell in enumerate(header, 1) if cell)
    for line, cells in body:
        if not any(cells) or [cell.lstrip("\ufeff") for cell in cells] == header:
            continue
        if not margin_notes:
            check_width((line, cells), width, name)
        cells = ["" if cell in _SPREADSHEET_ERRORS else cell for cell in cells]
        cells += [""] * (width - len(cells))
        yield line, {key: cell for key, cell in zip(header, cells, strict=False) if key}


def check_width(row: Line, width: int, name: str) -> None:
    """Refuse a row whose cells may have been shifted by a separator in one of them."""
    line, cells = row
    if any(cells[width:]):
        raise InputError(
            f"{name}, line {line}: this row has {len(cells)} cells, and the header has "
            f"{width}. Put quotation marks around any cell that holds the separator."
        )


def _without_totals(found: Iterable[Row], name: str) -> list[Row]:
    rows = list(found)
    if rows and _TOTAL.fullmatch(next(filter(None, rows[-1][1].values()), "")):
        _log.warning("%s, line %d: leaving out the row of totals.", name, rows.pop()[0])
    return rows
