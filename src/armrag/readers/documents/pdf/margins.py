"""Tell running headers, footers and page numbers from the text of a PDF."""

import re
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from armrag.readers.documents.pdf.pieces import Page, Piece, rows_of

_MARGIN = 0.2
_MOST_ROWS = 3
_PAGE_NUMBER = re.compile(
    r"\W*(?:(?:page|p\.|seite|página)\s*)?(\d{1,5})(?:\s*\S{1,3}\s*\d+)?\W*", re.I
)


def take_running_lines(pages: list[Page]) -> list[str]:
    """Remove them. Returns for each page those that no earlier page had, but not its number."""
    margins = [[*_in_margins(page)] for page in pages]
    keys = [{key for piece in each for key in _keys(piece, at)} for at, each in enumerate(margins)]
    seen, firsts = set(), []
    for at, page in enumerate(pages):
        nearby = set().union(*keys[max(0, at - 2) : at], *keys[at + 1 : at + 3])
        new = []
        for piece in margins[at]:
            number = _PAGE_NUMBER.fullmatch(piece.text)
            counts_on = not nearby.isdisjoint(_keys(piece, at)[1:])
            is_alone = sum(abs(other.y - piece.y) < piece.size for other in margins[at]) == 1
            is_number = number and (counts_on or (is_alone and int(number[1]) == at + 1))
            if is_number or not nearby.isdisjoint(_keys(piece, at)):
                page.pieces.remove(piece)
                new += [] if is_number or piece.text in seen else [piece.text]
                seen.add(piece.text)
        firsts.append(", ".join(new))
    return firsts


def _in_margins(page: Page) -> Iterator[Piece]:
    """Those near the top or bottom edge that a space sets off from the rest, and are not large."""
    rows = rows_of(page.pieces)
    usual = median(piece.size for piece in page.pieces) if rows else 0
    for edge, inward in ((page.top, rows), (page.bottom, rows[::-1])):
        end = 0
        for at, (row, following) in enumerate(pairwise(inward[: _MOST_ROWS + 1]), 1):
            if abs(row[0].y - edge) > _MARGIN * (page.bottom - page.top):
                break
            end = at if abs(following[0].y - row[0].y) > 1.9 * row[0].size else end
        for row in inward[:end]:
            if len(row) > 3 or any(b.left - a.right < 3 * a.size for a, b in pairwise(row)):
                break  # a table's row, or a numbered heading
            yield from (piece for piece in row if piece.size < 1.3 * usual)


def _keys(piece: Piece, page: int) -> list[tuple[object, ...]]:
    """Its text; and that with each number counted from the page's own, as page numbers are."""
    text, height = piece.text, round(piece.y / 20)
    return [(height, text)] + [
        (height, text[: found.start()], int(found[0]) - page, text[found.end() :])
        for found in re.finditer(r"\d{1,5}", text)
    ]
