"""What is written on a PDF's page, and where."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pypdfium2 import raw

from armrag.core.grids import Grid
from armrag.readers.documents.pdf.drawings import THIN, Drawings
from armrag.readers.documents.styles import in_font, lowered, raised, settled

GAP = 0.8
"""In font sizes. A wider space parts two cells or columns."""

_SCAN_TEXT_SHARE = 0.03
_MOST_RULES = 10_000
"""More are a picture."""
_FIXED_FONT = re.compile("Mono(?!type)|Courier|Consol|Menlo|Code|CMTT|SFTT|MonL")
_STRUCK = "\ufdd3"
"""Holds the place of a character that is struck out, so that no gap opens."""
_WALL = "\t"
"""Begins a fragment that a table's line parts from the one before."""
_FontName = ctypes.c_char * 128
_UNMAPPED = re.compile("[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_TURNS_BACK = re.compile("(?<=[A-Za-z])(?=[\u05d0-\u05ea\u0621-\u064a])")
_VOWEL_FIRST = re.compile(" ([\u064b-\u0652])(\\w)")
"""From right to left, PDFium loses the space after a Latin word, and sets vowel marks adrift."""
_LIGATURES = str.maketrans(dict(zip("ﬀﬁﬂﬃﬄ", ["ff", "fi", "fl", "ffi", "ffl"], strict=True)))


@dataclass(slots=True)
class Piece:
    """Words on one line with no wide gap between them. `y` is the baseline, from the top."""

    text: str
    left: float
    right: float
    y: float
    size: float
    is_fixed: bool = False
    """In a typewriter's font, as code is."""


@dataclass
class Table:
    """With the left and right end of each column."""

    rows: Grid
    columns: list[tuple[float, float]]


@dataclass
class Page:
    """`pieces` are in the order in which they were drawn. `top` and `bottom` are its edges."""

    pieces: list[Piece] = field(default_factory=list)
    top: float = 0
    bottom: float = 0
    floors: Any = ()
    """Level lines, each as its place, start and end."""
    walls: Any = ()
    """Upright lines, likewise."""
    is_scan: bool = False
    has_comments: bool = False


def read_page(page: Any) -> Page:
    """Turned so that most of its text is upright."""
    layer = page.get_textpage()
    count = max(0, layer.count_chars())
    samples = range(0, count, count // 15 + 1)
    turns = Counter(_turns(layer.raw, at) for at in samples).most_common(1)[0][0] if count else 0
    drawn = Drawings.of(page)
    rules = _upright(np.reshape(drawn.rules[:_MOST_RULES], (-1, 4)), turns)
    floors, walls = _level(rules), _level(rules[:, [1, 0, 3, 2]])
    strokes = np.r_[floors, _level(_upright(np.reshape(drawn.struck, (-1, 4)), turns))]
    pieces = _joined(_fragments(layer, count, turns, strokes, walls)) if count else []
    layer.close()
    text = "".join(piece.text for piece in pieces)
    if 3 * len(_UNMAPPED.findall(text)) > len(text):  # its fonts do not say what they show
        pieces = []
    for value, box in drawn.typed:
        left, top, right, bottom = _upright(np.array([box]), turns)[0].tolist()
        y = min((top + bottom) / 2 + 3, top + 14)
        at = max((n for n, p in enumerate(pieces, 1) if p.y < y + 2 and p.left < right), default=0)
        pieces[at:at] = [Piece(value, left, right, y, 11)] if value else []
    left, top, right, bottom = _upright(np.array([page.get_bbox()]), turns)[0].tolist()
    area = (right - left) * (bottom - top)
    is_bare = sum((p.right - p.left) * p.size for p in pieces) < _SCAN_TEXT_SHARE * area
    is_stamped = drawn.picture_area > area / 2 and is_bare and not drawn.has_had_ocr
    is_scan = is_stamped if pieces else drawn.shows_more
    return Page(pieces, top, bottom, floors, walls, is_scan, drawn.has_comments)


def rows_of(pieces: list[Piece]) -> list[list[Piece]]:
    """From the top down, each from left to right."""
    rows: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda piece: piece.y):
        if rows and is_level(rows[-1][0], piece):
            rows[-1].append(piece)
        else:
            rows.append([piece])
    return [sorted(row, key=lambda piece: piece.left) for row in rows]


def is_level(one: Piece, other: Piece) -> bool:
    """On one line."""
    return abs(one.y - other.y) < 0.55 * min(one.size, other.size)


def _turns(layer: Any, at: int) -> int:
    return int(round(raw.FPDFText_GetCharAngle(layer, at) / (math.pi / 2)) % 4)


def _turned(x: Any, y: Any, turns: int) -> tuple[Any, Any]:
    return ((x, -y), (-y, -x), (-x, y), (y, x))[turns]


def _upright(boxes: Any, turns: int) -> Any:
    """From two corners in the page's own terms, to left, top, right and bottom."""
    (x, y), (x2, y2) = (_turned(boxes[:, at], boxes[:, at + 1], turns) for at in (0, 2))
    return np.stack([np.fmin(x, x2), np.fmin(y, y2), np.fmax(x, x2), np.fmax(y, y2)], axis=1)


def _level(rules: Any) -> Any:
    left, top, right, bottom = rules[rules[:, 2] - rules[:, 0] > THIN].T
    return np.stack([(top + bottom) / 2, left, right], axis=1)


def _is_walled(walls: Any, left: Any, right: Any, y: Any) -> Any:
    """For each gap, whether an upright line stands in it."""
    found = np.zeros(len(y), bool)
    for x, top, bottom in walls.tolist():
        found |= (left < x) & (x < right) & (top < y) & (y < bottom)
    return found


def _fragments(layer: Any, count: int, turns: int, strokes: Any, walls: Any) -> Iterator[Piece]:
    """Runs of characters that have one baseline, size and font. Each keeps the space before it."""
    handle, text = layer.raw, layer.get_text_range()
    if len(text) != count:
        text = "".join(
            chr(min(raw.FPDFText_GetUnicode(handle, at), 0x10FFFF)) for at in range(count)
        )
    loose, get_box = (raw.FS_RECTF * count)(), raw.FPDFText_GetLooseCharBox
    for at, box in enumerate(loose):
        get_box(handle, at, box)
    boxes = _upright(np.frombuffer(loose, np.float32).reshape(count, 4), turns)
    text = _in_reading_order(text, boxes)
    is_seen = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32) > ord(" ")
    is_seen[[found.start() for found in re.finditer("\x02", text)]] = True
    if struck := {*_struck(boxes, is_seen, strokes)}:
        text = "".join(_STRUCK if at in struck else each for at, each in enumerate(text))
    if not len(seen := np.flatnonzero(is_seen)):
        return
    left, top, right, bottom = boxes[seen].T
    height = bottom - top
    gaps = np.fmax(left[1:] - right[:-1], left[:-1] - right[1:])
    shifts = abs(np.diff([top, bottom]))
    moved = (shifts.sum(axis=0) > 0.1 * height[1:]) | (shifts.min(axis=0) > 0.02)
    spaced = np.flatnonzero(gaps > 0.1 * height[1:])
    walled = spaced[_is_walled(walls, right[spaced], left[spaced + 1], (top + height / 2)[spaced])]
    moved[walled], before = True, dict.fromkeys(seen[walled + 1].tolist(), _WALL)
    starts = np.flatnonzero(np.r_[True, moved | (gaps > 0.55 * height[1:])])
    firsts, lasts = seen[starts].tolist(), seen[np.r_[starts[1:], len(seen)] - 1].tolist()
    lefts, rights = np.fmin.reduceat(left, starts), np.fmax.reduceat(right, starts)
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
    aslant = None
    for first, last, start, end in zip(firsts, lasts, lefts.tolist(), rights.tolist(), strict=True):
        raw.FPDFText_GetCharOrigin(handle, first, x, y)
        raw.FPDFText_GetMatrix(handle, first, matrix)
        size = abs(raw.FPDFText_GetFontSize(handle, first)) * math.hypot(matrix.c, matrix.d)
        words = before.get(first, " " * (text[first - 1 : first] == " "))
        words += _spelt(handle, text, first, last + 1)
        piece = Piece(words, start, end, _turned(x.value, y.value, turns)[1], size or 1)
        piece.is_fixed = bool(_FIXED_FONT.search(_font(handle, first)))
        ahead, down = _turned(matrix.a, matrix.b, turns)
        if aslant and (abs(down) <= 0.3 * ahead or text[first - 1] == "\n"):
            yield aslant
            aslant = None
        if abs(down) <= 0.3 * ahead:
            yield piece
        elif aslant:
            aslant.text += words
        else:
            aslant = piece
    yield from filter(None, [aslant])


def _font(layer: Any, at: int) -> str:
    raw.FPDFText_GetFontInfo(layer, at, name := _FontName(), len(name), None)
    return name.value.decode(errors="replace")


def _spelt(layer: Any, text: str, start: int, end: int) -> str:
    """PDFium marks a hyphen at a line's end, and leaves a symbol font's own codes as they are."""

    def symbol(found: re.Match[str]) -> str:
        font = _font(layer, start + found.start())
        return in_font(found[0], font.replace("OpenSymbol", "Symbol"))

    words = text[start:end]
    if len(words) < 4:  # a word that is so short may be Greek letters, under Latin codes
        words = re.sub("[A-Za-z]", symbol, words)
    if not (words.isascii() and words.isprintable()):
        words = re.sub("[\x02\ufffe]", "-", re.sub("[\uf020-\uf0ff]", symbol, words))
        words = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return " ".join(words.translate(_LIGATURES).split())


def _in_reading_order(text: str, boxes: Any) -> str:
    """In Arabic, PDFium may reverse the letters of one glyph. Lam with alef shows that it has."""
    pairs = (found.start() for found in re.finditer("[\u0622\u0623\u0625\u0627]\u0644", text))
    if not any((boxes[at] == boxes[at + 1]).all() for at in pairs):
        return text
    letters, start = [*text], 0
    for end in (np.flatnonzero(np.r_[np.diff(boxes, axis=0).any(axis=1), True]) + 1).tolist():
        if re.fullmatch("[\u0621-\u064a]+", text[start:end]):
            letters[start:end] = reversed(text[start:end])
        start = end
    return "".join(letters)


def _struck(boxes: Any, is_seen: Any, strokes: Any) -> list[int]:
    """The characters under a line that begins and ends with them, as a table's rule does not."""
    left, top, right, bottom = boxes.T
    height, middle = bottom - top, (left + right) / 2
    low, high = top + 0.35 * height, top + 0.68 * height
    found: list[int] = []
    for y, start, end in strokes.tolist():
        under = np.flatnonzero(is_seen & (low < y) & (y < high) & (start < middle) & (middle < end))
        if len(under):
            spare = max(left[under].min() - start, end - right[under].max())
            found += under.tolist() if spare < 0.4 * height[under[0]] else []
    return found


def _joined(fragments: Iterator[Piece]) -> list[Piece]:
    pieces: list[Piece] = []
    for new in fragments:
        last = pieces[-1] if pieces else new
        size, rise = max(last.size, new.size), last.y - new.y
        gap = max(new.left - last.right, last.left - new.right)
        if last is new or gap > GAP * size or abs(rise) > 0.65 * size or new.text[:1] == _WALL:
            pieces.append(new)
            continue
        text = new.text.strip()
        is_apart = gap > 0.17 * size or (new.text.startswith(" ") and gap > 0.1 * size)
        if last.size < 0.87 * new.size and rise < -0.15 * size and len(last.text) < 5:
            last.text, last.y, last.size = raised(last.text.strip()), new.y, new.size
            is_apart = True
        elif abs(rise) > (0.08 if new.size < 0.87 * last.size else 0.25) * size:
            text = raised(text) if rise > 0 else lowered(text)
        last.text += " " * is_apart + text
        last.is_fixed &= new.is_fixed
        last.left, last.right = min(last.left, new.left), max(last.right, new.right)
    for piece in pieces:
        piece.text = " ".join(settled(piece.text).replace(_STRUCK, "").split())
        if not piece.text.isascii():
            piece.text = _VOWEL_FIRST.sub(r"\2\1", _TURNS_BACK.sub(" ", piece.text))
    return [piece for piece in pieces if piece.text]
