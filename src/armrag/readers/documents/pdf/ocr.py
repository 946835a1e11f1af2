"""Read a scanned page with Tesseract."""

import os
import shutil
from importlib.util import find_spec
from statistics import mean
from typing import Any

import numpy as np

from armrag.core.errors import InputError
from armrag.readers.documents.pdf.pieces import GAP, Page, Piece

_DOTS_PER_POINT = 300 / 72
_LONGEST_SIDE = 5000
_LEAST_CONFIDENCE = 60
_SHORTEST_RULE = 30
"""In points."""
_SECONDS = 120


def is_installed() -> bool:
    """Both the extra and the program."""
    return bool(find_spec("pytesseract") and shutil.which("tesseract"))


def picture_of(page: Any) -> tuple[Any, float]:
    """And its dots to a point."""
    scale = min(_DOTS_PER_POINT, _LONGEST_SIDE / max(page.get_size()))
    bitmap = page.render(scale=scale, grayscale=True)
    picture = np.array(bitmap.to_pil())
    bitmap.close()
    return picture, scale


def _without_rules(picture: Any, scale: float) -> Any:
    """Tesseract takes a table's lines for letters, and then passes over its cells."""
    is_dark, length = picture < 160, int(_SHORTEST_RULE * scale) + 1
    for dots, dark in ((picture, is_dark), (picture.T, is_dark.T)):
        rows, edges = np.nonzero(np.diff(dark, prepend=False, append=False))
        is_long = edges[1::2] - edges[::2] > length
        for row, start, end in zip(
            rows[::2][is_long], *edges.reshape(-1, 2)[is_long].T, strict=True
        ):
            dots[max(0, row - 2) : row + 3, start:end] = 255
    return picture


def recognise(picture: Any, scale: float, page: Page) -> bool:
    """Add the words that the page lacks. False if there are none that can be trusted."""
    import pytesseract

    language = os.environ.get("ARMRAG_OCR_LANGUAGE", "eng")
    try:
        # The mode that takes the page as one block passes over no lone cell of a table.
        table = pytesseract.image_to_data(
            _without_rules(picture, scale), language, "--psm 6", timeout=_SECONDS
        )
    except RuntimeError as error:
        raise InputError(f"Tesseract failed: {' '.join(map(str, error.args))}") from error
    pieces: list[Piece] = []
    sure = []
    y = size = 0.0
    for row in (line.split("\t") for line in table.splitlines()[1:]):
        left, top, width, height = (int(dots) / scale for dots in row[6:10])
        if row[0] == "4":  # a line, whose words follow
            y, size = page.top + top + 0.8 * height, 1.1 * height
        elif (word := "".join(row[11:]).strip(" |")) and not _is_known(left + width / 2, y, page):
            sure.append(float(row[10]))
            if pieces and pieces[-1].y == y and left - pieces[-1].right < 1.3 * GAP * size:
                pieces[-1].text, pieces[-1].right = f"{pieces[-1].text} {word}", left + width
            else:
                pieces.append(Piece(word, left, left + width, y, size))
    if not pieces or mean(sure) < _LEAST_CONFIDENCE:
        return False
    usual = sorted(piece.size for piece in pieces)[len(pieces) // 2]
    for piece in pieces:  # a line's height hangs on which letters it has
        piece.size = usual if 0.6 < piece.size / usual < 1.4 else piece.size
    page.pieces = sorted([*pieces, *page.pieces], key=lambda piece: piece.y)
    return True


def _is_known(x: float, y: float, page: Page) -> bool:
    return any(p.left < x < p.right and abs(p.y - y) < p.size / 2 for p in page.pieces)
