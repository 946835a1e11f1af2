"""Put a page's pieces in reading order, as lines and tables.

The order in which they were drawn is kept, except where they stand side by side. Those are columns
of prose if their lines run on, and otherwise a table.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median

from armrag.core.grids import Grid
from armrag.readers.documents.pdf.pieces import Page, Piece, Table, is_level, rows_of
from armrag.readers.documents.pdf.ruled import ruled_tables
from armrag.readers.grids import has_number

Row = list[Piece]
_Span = tuple[float, float]

MARKER = re.compile(r"[^\w\s$€£¥(\"'“‘]|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]+)[.)]|\d+(?:\.\d+)+\.")  # noqa: RUF001
"""Of an item in a list."""
_CLAUSE = re.compile(r"\d+(?:\.\d+)+")
_CODE = re.compile(r"[^=]=[^=]|[{}]|;$|\w\(|(?:^| )(?:#|//|--) ")
_PROSE_LINES = 6
_PROSE_WIDTH = 8
"""In font sizes."""


def arranged(page: Page) -> list[Piece | Table | str]:
    """Each piece in the result is a whole line, and each text a listing of code."""
    tables = {id(piece): table for table, held in ruled_tables(page) for piece in held}
    whole: dict[int, Table | str] = {**tables}
    for is_fixed, alike in groupby(page.pieces, lambda p: p.is_fixed and id(p) not in tables):
        if is_fixed and (listing := _listing(pieces := [*alike])):
            whole |= dict.fromkeys(map(id, pieces), listing)
    firsts: dict[int, Piece] = {}
    for piece in page.pieces:
        firsts.setdefault(id(whole.get(id(piece), piece)), piece)
    found: list[Piece | Table | str] = []
    for is_whole, alike in groupby(firsts.values(), lambda piece: id(piece) in whole):
        pieces = [*alike]
        found += [whole[id(piece)] for piece in pieces] if is_whole else _by_gaps(pieces)
    return found


def _listing(pieces: list[Piece]) -> str:
    """With its spaces, if it is code. A typewriter's font may also show prose or a table."""
    rows = rows_of(pieces)
    coded = sum(any(_CODE.search(f" {piece.text}") for piece in row) for row in rows)
    if len(rows) < 2 or 4 * coded < len(rows):
        return ""
    edge, lines = min(piece.left for piece in pieces), []
    pitch = max(1, median((piece.right - piece.left) / len(piece.text) for piece in pieces))
    for row in rows:
        line = ""
        for piece in row:
            line = f"{line.ljust(min(round((piece.left - edge) / pitch), 200))}{piece.text} "
        lines.append(line.rstrip())
    return "\n".join(lines)


def _by_gaps(pieces: list[Piece]) -> list[Piece | Table]:
    pieces = _mended(pieces)
    stacks = _stacks(pieces)
    if not any(_is_prose(stack) and _has_neighbour(stack, pieces) for stack in stacks):
        return _side_by_side(pieces)
    found: list[Piece | Table] = []
    for is_prose, alike in groupby(stacks, key=_is_prose):
        stretch = [piece for stack in alike for piece in stack]
        found += stretch if is_prose else _side_by_side(stretch)
    return found


def _as_one(row: Row) -> Piece:
    text = " ".join(piece.text for piece in row)
    return replace(row[-1], text=text, left=row[0].left)


def _mended(pieces: list[Piece]) -> list[Piece]:
    """Close the gaps that part no columns: after a list's marker, and in justified lines."""
    lines: list[Row] = []
    for piece in pieces:
        if lines and is_level(last := lines[-1][-1], piece) and piece.left > last.left:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    mended: list[Piece] = []
    for at, line in enumerate(lines):
        mended.append(line[0])
        beside = [*lines[max(0, at - 1) : at], *lines[at + 1 : at + 2]] if line[1:] else []
        near = [other for other in beside if abs(other[0].y - line[0].y) < 1.6 * line[0].size]
        for before, piece in pairwise(line):
            crossing = [
                any(p.left < before.right and piece.left < p.right for p in other)
                for other in near
                if other[0].left < piece.left and before.right < other[-1].right
            ]
            is_clause = _CLAUSE.fullmatch(before.text) and piece.text[0].isalpha()
            is_marked = len(line) == 2 and (is_clause or MARKER.fullmatch(before.text))
            is_loose = (crossing and all(crossing)) or any(_is_flush(line, o) for o in near)
            if (is_marked or is_loose) and piece.left - before.right < 3 * piece.size:
                mended[-1] = _as_one([mended[-1], piece])
            else:
                mended.append(piece)
    return mended


def _is_flush(line: Row, other: Row) -> bool:
    """With a justified line that has no gap."""
    ends = (other[0].left - line[0].left, other[0].right - line[-1].right)
    return max(map(abs, ends)) < 0.3 * line[0].size


def _stacks(pieces: list[Piece]) -> list[list[Piece]]:
    """Pieces that were drawn one under the other."""
    stacks: list[list[Piece]] = []
    for at, piece in enumerate(pieces):
        last = stacks[-1][-1] if stacks else piece
        is_under = piece.left < last.right and last.left < piece.right
        starts_row = any(is_level(piece, other) for other in pieces[at + 1 : at + 2])
        if at > 1 and len(stacks[-1]) == 1 and is_level(pieces[at - 2], last):
            is_under &= piece.left > pieces[at - 2].right  # or it is a line below the whole row
        if is_under and 0 < piece.y - last.y < 3 * piece.size and not starts_row:
            stacks[-1].append(piece)
        else:
            stacks.append([piece])
    return stacks


def _is_prose(stack: list[Piece]) -> bool:
    return len(stack) >= _PROSE_LINES and (_runs_on(stack) or _width(stack) > 2 * _PROSE_WIDTH)


def _has_neighbour(stack: list[Piece], pieces: list[Piece]) -> bool:
    return sum(stack[0].y - 1 < piece.y < stack[-1].y + 1 for piece in pieces) > len(stack)


def _width(lines: list[Piece]) -> float:
    return median((line.right - line.left) / line.size for line in lines)


def _runs_on(lines: list[Piece]) -> bool:
    """Long lines of sentences, many of which begin in the middle of one."""
    begun = sum(line.text[0].isalpha() and not line.text[0].isupper() for line in lines[1:])
    has_stop = any(re.search("[.!?\u3002\u061f]", line.text) for line in lines)
    return has_stop and _width(lines) > _PROSE_WIDTH and 3 * begun >= max(1, len(lines) - 1)


def _side_by_side(pieces: list[Piece]) -> list[Piece | Table]:
    order = {id(piece): at for at, piece in enumerate(pieces)}
    bands = [*_bands(rows_of(pieces))]
    if all(len(band) == 1 for band in bands):
        bands.sort(key=lambda band: min(order[id(piece)] for piece in band[0]))
    return [part for band in bands for part in _read(band, order)]


def _bands(rows: list[Row]) -> Iterator[list[Row]]:
    """Rows that have a gap in common. Any other row is a band of its own."""
    band: list[Row] = []
    spans: list[_Span] = []
    for row in rows:
        wider = _merged([*spans, *((piece.left, piece.right) for piece in row)])
        drop = (row[0].y - band[-1][0].y) / row[0].size if band else 0
        if band and len(spans) > 1 and len(wider) > 1 and drop < (3.5 if row[1:] else 2.6):
            band.append(row)
            spans = wider
        else:
            yield from _trimmed(band)
            band, spans = [row], _merged([(piece.left, piece.right) for piece in row])
    yield from _trimmed(band)


def _trimmed(band: list[Row]) -> Iterator[list[Row]]:
    """Without what follows it at a distance, in its first column."""
    edge = min((row[0].right for row in band if row[1:]), default=0)
    last = max((at for at, row in enumerate(band) if row[1:] or row[0].left > edge), default=0)
    end = last + 1
    while end < len(band) and band[end][0].y - band[end - 1][0].y < 1.4 * band[end][0].size:
        end += 1
    yield from filter(None, [band[:end], *([row] for row in band[end:])])


def _merged(spans: list[_Span]) -> list[_Span]:
    merged: list[_Span] = []
    for left, right in sorted(spans):
        if merged and left < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(right, merged[-1][1]))
        else:
            merged.append((left, right))
    return merged


def _read(band: list[Row], order: dict[int, int]) -> list[Piece | Table]:
    first = band[0]
    has_two_numbers = any(a.text[-1].isdigit() and b.text[0].isdigit() for a, b in pairwise(first))
    if len(band) == 1 and len(first) < 3 and not has_two_numbers:
        return [_as_one(first)]
    pieces = sorted((piece for row in band for piece in row), key=lambda piece: order[id(piece)])
    stacks = _stacks(pieces)
    gutters = _merged([(piece.left, piece.right) for piece in pieces])
    sides = [[p for p in pieces if left <= p.left <= right] for left, right in gutters]
    # A table is mostly drawn cell by cell, which shows the lines that belong to one.
    is_by_cell = len(stacks) > len(sides) and 4 * max(map(len, stacks)) <= 3 * len(band)
    wrapped = {id(piece) for stack in stacks for piece in stack[1:]} if is_by_cell else set()
    if len(sides) > 1 and 4 * len(wrapped) < len(pieces) and all(map(_runs_on, sides)):
        return [part for side in sides for part in _side_by_side(side)]
    return [_table(band, wrapped)]


def _columns(band: list[Row]) -> list[_Span]:
    """The fullest rows set them. A piece that reaches over two is a merged cell."""
    columns: list[_Span] = []
    for row in sorted(band, key=len, reverse=True):
        for piece in row:
            if len(_under(piece, columns)) < 2:
                columns = _merged([*columns, (piece.left, piece.right)])
    # A label on the left and numbers on the right of one column need not overlap.
    used = [{at for piece in row for at in _under(piece, columns)} for row in band]
    body = next((n for n, row in enumerate(band) if has_number([p.text for p in row])), 0)
    named, filled = set[int]().union(*used[:body]), set[int]().union(*used[body:])
    for at in reversed(range(2, len(columns))):
        if at - 1 in named - filled and at in filled - named:
            columns[at - 1 : at + 1] = [(columns[at - 1][0], columns[at][1])]
    return columns


def _under(piece: Piece, columns: list[_Span]) -> list[int]:
    return [
        at
        for at, (left, right) in enumerate(columns)
        if left <= piece.right and piece.left <= right
    ]


def _table(band: list[Row], wrapped: set[int]) -> Table:
    """A line that only goes on with the cells above it is joined to them."""
    columns = _columns(band)
    drops = [0, *(below[0].y - above[0].y for above, below in pairwise(band))]
    grid: Grid = []
    for row, drop in zip(band, drops, strict=True):
        cells = [""] * len(columns)
        for piece in row:
            places = _under(piece, columns)
            is_across = len(row) == 1 and len(places) > 1
            for at in places[:1] if is_across and not places[0] else places:
                cells[at] = f"{cells[at]} {piece.text}".strip()
        is_lower = all(piece.text[0].islower() for piece in row)
        is_tight = drop < 0.9 * max(drops)
        is_drawn_so = all(id(piece) in wrapped for piece in row) and (is_lower or is_tight)
        goes_on = is_drawn_so or (is_lower and not all(cells) and (is_tight or not cells[0]))
        if grid and goes_on and not is_across and drop < 1.4 * row[0].size:
            grid[-1] = [f"{a}\n{b}".strip() for a, b in zip(grid[-1], cells, strict=True)]
        else:
            grid.append(cells)
    return Table(grid, columns)
