"""A table as text: a line for each row, with every cell in its column.

No row is turned into the labels of another. Which rows are the top is a guess, and it decides only
what is repeated where the table is split.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from armrag.core.grids import Grid

TOP_WITHIN = 100

_NUMBER = re.compile(r"(?!(?:19|20)\d\d$)\W{0,3}\d|=\w")
"""A year is as often a label."""
_MOST_HEADER_ROWS, _MOST_TITLES = 3, 2
_LONGEST_LABEL = 100
_FREE_PLACES, _PLACES_TO_A_CELL, _MOST_PLACES = 1_000_000, 100, 50_000_000


class Cell(NamedTuple):
    """`rows` and `columns` are all that it covers."""

    text: str
    rows: range
    columns: range


def filled(cells: Sequence[Cell]) -> Grid:
    """With a merged cell in each place that it covers. A line across the table is given once."""
    height = max((cell.rows.stop for cell in cells), default=0)
    width = max((cell.columns.stop for cell in cells), default=0)
    most = min(_MOST_PLACES, _FREE_PLACES + _PLACES_TO_A_CELL * len(cells))
    if max(height * width, sum(len(c.rows) * len(c.columns) for c in cells)) > most:
        raise ValueError(f"a table has over {most:,} cells, with blank and merged ones")
    most = _FREE_PLACES + _PLACES_TO_A_CELL * sum(len(cell.text) for cell in cells)
    if sum(len(c.text) * len(c.rows) * len(c.columns) for c in cells) > most:
        raise ValueError(f"a table's merged cells repeat over {most:,} characters")
    grid = [[""] * width for _ in range(height)]
    shared = {row for cell in cells if cell.text and cell.columns.start for row in cell.rows}
    for text, rows, columns in cells:
        is_line = not columns.start and 2 * len(columns) > width and shared.isdisjoint(rows)
        for row in rows:
            for column in columns[:1] if is_line else columns:
                grid[row][column] = text
    return grid


def among(kept: Sequence[int], places: range) -> range:
    """Where some rows or columns are, once only those in `kept` are left."""
    return range(bisect_left(kept, places.start), bisect_left(kept, places.stop))


def written(rows: Iterable[Sequence[str]]) -> str:
    """As in Markdown, with no line that calls a row the header. Empty rows are left out."""
    grid = [cells for row in rows if any(cells := [*map(_one_line, row)])]
    width = max(map(len, grid), default=0)
    return "\n".join(f"| {' | '.join(row + [''] * (width - len(row)))} |" for row in grid)


def _one_line(cell: str) -> str:
    if "\n" in cell:  # two numbers must not read as one
        cell = re.sub(r"(?<=\d)[^\S\n]*\n\s*(?=\d)", "; ", cell)
    return " ".join(cell.split()).replace("|", r"\|")


def has_number(row: Sequence[str]) -> bool:
    """Whether it looks like data."""
    return any(map(_NUMBER.match, row))


def first_full(rows: Grid) -> int:
    """The place of the first row that is about as full as the rest. Those above are titles."""
    counts = [sum(map(bool, row)) for row in rows[:TOP_WITHIN]]
    usual = sorted(counts)[len(counts) * 2 // 3]
    return next((at for at, count in enumerate(counts) if count > usual / 2), 0)


def top_of(rows: Grid) -> range:
    """The rows to repeat: the first full one, its titles, and those that subdivide it."""
    first = first_full(rows)
    end = first + 1
    while end < min(first + _MOST_HEADER_ROWS, len(rows) - 1):
        above, row = rows[end - 1], rows[end]
        is_spanned = any(right in ("", left) for left, right in pairwise(above))
        is_label = not has_number(row) and (is_spanned or has_number(rows[end + 1]))
        if not (is_label or (is_spanned and row[:1] in ([""], above[:1]))):
            break
        end += 1
    return range(max(0, first - _MOST_TITLES), end)


def shortened(rows: Grid) -> Grid:
    """As they are repeated."""
    return [
        [cell if len(cell) <= _LONGEST_LABEL else f"{cell[:_LONGEST_LABEL]}…" for cell in row]
        for row in rows
    ]
