"""Tables that have a line around every cell, which says more than any gap."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from armrag.readers.documents.pdf.drawings import THIN, Box
from armrag.readers.documents.pdf.pieces import Page, Piece, Table, rows_of
from armrag.readers.grids import Cell, filled, has_number


def ruled_tables(page: Page) -> Iterator[tuple[Table, list[Piece]]]:
    """Each with the pieces that it holds."""
    if len(page.walls) < 3 or len(page.floors) < 3:
        return
    walls, floors = _unbroken(page.walls), _unbroken(page.floors)
    boxes: dict[Box, list[Piece]] = defaultdict(list)
    loose = []
    for piece in page.pieces:
        x, y = _middle(piece)
        sides = _around(x, walls, y, y)
        if sides and (ends := _around(y, floors, sides[0] + THIN, sides[1] - THIN)):
            boxes[sides[0], ends[0], sides[1], ends[1]].append(piece)
        else:
            loose.append(piece)
    for group in (g for band in _apart([*boxes], 1, walls) for g in _apart(band, 0, floors)):
        xs, ys = (_edges([edge for box in group for edge in box[at::2]]) for at in (0, 1))
        cells = [rows_of(boxes[box]) for box in group]
        if min(len(xs), len(ys)) < 3 or _is_open(xs, ys, floors, loose):
            continue
        if not (
            any(_is_several(lines, len(ys) - 1) for lines in cells) or _are_staggered(group, cells)
        ):
            grid = filled(
                [
                    Cell(_text(lines), _among(ys, top, bottom), _among(xs, left, right))
                    for lines, (left, top, right, bottom) in zip(cells, group, strict=True)
                ]
            )
            held = [piece for box in group for piece in boxes[box]]
            yield Table(grid, [(a + THIN, b - THIN) for a, b in pairwise(xs)]), held


def _middle(piece: Piece) -> tuple[float, float]:
    return (piece.left + piece.right) / 2, piece.y - piece.size / 3


def _unbroken(lines: Any) -> Any:
    """Many programs draw a line cell by cell."""
    found: list[list[float]] = []
    for place, start, end in sorted(lines.tolist(), key=lambda line: (round(line[0]), line[1])):
        if found and abs(place - found[-1][0]) < 1 and found[-1][1] <= start < found[-1][2] + THIN:
            found[-1][2] = max(end, found[-1][2])
        else:
            found.append([place, start, end])
    return np.array(found)


def _around(at: float, lines: Any, start: float, end: float) -> tuple[float, float] | None:
    """The nearest line on either side, of those that cover a stretch."""
    places = lines[(lines[:, 1] <= start) & (end <= lines[:, 2]), 0]
    before, after = places[places < at], places[places > at]
    return (before.max(), after.min()) if len(before) and len(after) else None


def _apart(boxes: list[Box], axis: int, lines: Any) -> Iterator[list[Box]]:
    """In groups, between which is a space that no line crosses."""
    group: list[Box] = []
    reach = -math.inf
    for box in sorted(boxes, key=lambda box: box[axis]):
        if group and box[axis] > reach + THIN:
            along = lines[abs(lines[:, 0] - box[1 - axis]) < THIN]
            if not ((along[:, 1] < reach) & (box[axis] < along[:, 2])).any():
                yield group
                group = []
        group.append(box)
        reach = max(reach, box[axis + 2])
    yield from filter(None, [group])


def _is_open(xs: list[float], ys: list[float], floors: Any, loose: list[Piece]) -> bool:
    """Whether a column or a row of it stands outside the lines."""
    place, start, end = floors.T
    own = (ys[0] - THIN < place) & (place < ys[-1] + THIN) & (start < xs[-1]) & (xs[0] < end)
    left, right = start[own].min(), end[own].max()
    return any(
        ys[0] < row[0].y < ys[-1]
        or (row[1:] and ys[0] - row[0].size < row[0].y < ys[-1] + 1.5 * row[0].size)
        for row in rows_of([piece for piece in loose if left < _middle(piece)[0] < right])
    )


def _edges(places: list[float]) -> list[float]:
    """A double line is one edge."""
    ordered = sorted(places)
    return [ordered[0], *(b for a, b in pairwise(ordered) if b - a > 2 * THIN)]


def _among(edges: list[float], start: float, end: float) -> range:
    return range(*np.searchsorted(edges, [start, end], "right") - 1)


def _is_several(lines: list[list[Piece]], rows: int) -> bool:
    """Whether lines are missing, so that a box holds several columns or rows."""
    are_numbers = len(lines) > 1 and all(has_number([line[0].text]) for line in lines)
    is_parted = any(
        len(a.text) > 2 and b.left - a.right > 2 * a.size
        for line in lines
        for a, b in pairwise(line)
    )
    return are_numbers or is_parted or len(lines) > 3 * (rows - 1) ** 2


def _are_staggered(group: list[Box], cells: list[list[list[Piece]]]) -> bool:
    """Whether lone values in one row of boxes are on different lines, as in a ledger."""
    firsts: dict[tuple[float, ...], Piece] = {}
    lone = (
        (box[1::2], lines[0][0]) for box, lines in zip(group, cells, strict=True) if not lines[1:]
    )
    return any(abs(firsts.setdefault(row, piece).y - piece.y) > piece.size for row, piece in lone)


def _text(lines: list[list[Piece]]) -> str:
    return "\n".join(" ".join(piece.text for piece in line) for line in lines)
