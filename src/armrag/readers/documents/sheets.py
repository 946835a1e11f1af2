"""The tables on a sheet or in a CSV file. A short one stays whole, and a long one goes by row."""

from collections.abc import Iterator
from itertools import chain, groupby, islice

from armrag.core.grids import Grid
from armrag.readers.chunking import is_short
from armrag.readers.documents.section import Section
from armrag.readers.grids import (
    TOP_WITHIN,
    first_full,
    has_number,
    shortened,
    top_of,
    written,
)
from armrag.readers.tables import Line, check_width, is_data

_LONGEST_COLUMN_NAME = 3
"""In words."""


def sections_of(lines: Iterator[Line], name: str, sheet: str, by_row: bool) -> Iterator[Section]:
    """Each has the line where its own rows begin."""
    for _, table in groupby(_numbered(lines), key=lambda each: each[0]):
        for line, text in _texts((row for _, row in table), name, by_row):
            yield Section(text=text, heading=sheet, metadata={"line": line})


def _numbered(lines: Iterator[Line]) -> Iterator[tuple[int, Line]]:
    """Each row with the number of its table. Lone lines go with the rows that follow them."""
    number = 0
    earlier: Grid = []
    head: list[Line] = []
    for is_filled, run in groupby(lines, key=lambda line: any(line[1])):
        if not is_filled:
            continue
        head += islice(run, TOP_WITHIN)
        full = [cells for _, cells in head if sum(map(bool, cells)) > 1]
        if not full and len(head) < TOP_WITHIN:
            continue
        if earlier and full and _is_another_table(full, earlier):
            number, earlier = number + 1, []
        yield from ((number, line) for line in chain(head, run))
        earlier, head = earlier[:TOP_WITHIN] + full, []
    yield from ((number + bool(earlier), line) for line in head)


def _is_another_table(rows: Grid, earlier: Grid) -> bool:
    """An empty row may also part a header from its data, or one group of rows from the next."""
    follows_data = has_number(earlier[-1])
    if not has_number(rows[0]):
        return len(rows) > 1 or (follows_data and _columns(earlier[-1:]) - {0} <= _columns(rows))
    if len(rows) == 1 or not follows_data:
        return False
    used, named = (
        _columns(rows),
        _columns([row for row in earlier if not has_number(row)] or earlier),
    )
    return max(used) != max(named) or len(used - named) > 1


def _columns(rows: Grid) -> set[int]:
    return {at for row in rows for at, cell in enumerate(row) if cell}


def _texts(lines: Iterator[Line], name: str, by_row: bool) -> Iterator[tuple[int, str]]:
    head = list(islice(lines, TOP_WITHIN))
    rows = [cells for _, cells in head]
    if len(_columns(rows)) == 1:
        yield from _notes(head, lines)
        return
    first, top = first_full(rows), top_of(rows)
    is_header = not is_data(rows[first], rows[first + 1 :])
    checked = _checked(chain(head, lines), name, head[first] if is_header else None)
    if not by_row and len(head) < TOP_WITHIN and is_short(whole := written(rows)):
        yield min(line for line, _ in checked), whole
        return
    repeated = shortened(rows[top.start : top.stop])
    is_repeated = is_header and rows[first + 1 :] and repeated[first - top.start] == rows[first]
    for at, (line, cells) in enumerate(checked):
        if not (is_repeated and cells == rows[first]):
            yield line, written([*repeated[: max(0, at - top.start)], cells])


def _checked(lines: Iterator[Line], name: str, header: Line | None) -> Iterator[Line]:
    for line in lines:
        if header and line[0] > header[0]:
            check_width(line, len(header[1]), name)
        yield line


def _notes(head: list[Line], rest: Iterator[Line]) -> Iterator[tuple[int, str]]:
    """One column is a list. A short first line may name it."""
    first = "".join(head[0][1])
    is_name = (
        len(head) > 1 and len(first.split()) <= _LONGEST_COLUMN_NAME and first[-1] not in ".?!"
    )
    for line, cells in chain(head[is_name:], rest):
        note = " | ".join(filter(None, cells))
        yield line, f"{first}\n{note}" if is_name else note
