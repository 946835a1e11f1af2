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

from armrag.readers.documents.styles import in_font, lowered, raised, settled

GAP = 0.8
"""In font sizes. A wider space parts two cells or columns."""

_SCAN_TEXT_SHARE = 0.03
_STRUCK = "\ufdd3"
"""Holds the place of a character that is struck out, so that no gap opens."""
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


@dataclass
class Page:
    """`pieces` are in the order in which they were drawn. `top` and `bottom` are its edges."""

    pieces: list[Piece] = field(default_factory=list)
    top: float = 0
    bottom: float = 0
    is_scan: bool = False


def read_page(page: Any) -> Page:
    """Turned so that most of its text is upright."""
    layer = page.get_textpage()
    count = max(0, layer.count_chars())
    samples = range(0, count, count // 15 + 1)
    turns = Counter(_turns(layer.raw, at) for at in samples).most_common(1)[0][0] if count else 0
    rules, pictures, is_drawn, is_recognised = _drawings(page)
    pieces = _joined(_fragments(layer, count, turns, rules)) if count else []
    layer.close()
    text = "".join(piece.text for piece in pieces)
    if 3 * len(_UNMAPPED.findall(text)) > len(text):  # its fonts do not say what they show
        pieces = []
    for value in _filled_in(page, turns):
        earlier = (
            at for at, p in enumerate(pieces, 1) if p.y < value.y + 2 and p.left < value.right
        )
        pieces.insert(max(earlier, default=0), value)
    left, top, right, bottom = _upright(np.array([page.get_bbox()]), turns)[0].tolist()
    area = (right - left) * (bottom - top)
    is_bare = sum((p.right - p.left) * p.size for p in pieces) < _SCAN_TEXT_SHARE * area
    is_scan = (pictures > area / 2 and is_bare and not is_recognised) if pieces else is_drawn
    return Page(pieces, top, bottom, is_scan)


def _turns(layer: Any, at: int) -> int:
    return int(round(raw.FPDFText_GetCharAngle(layer, at) / (math.pi / 2)) % 4)


def _turned(x: Any, y: Any, turns: int) -> tuple[Any, Any]:
    return ((x, -y), (-y, -x), (-x, y), (y, x))[turns]


def _upright(boxes: Any, turns: int) -> Any:
    """From two corners in the page's own terms, to left, top, right and bottom."""
    (x, y), (x2, y2) = (_turned(boxes[:, at], boxes[:, at + 1], turns) for at in (0, 2))
    return np.stack([np.fmin(x, x2), np.fmin(y, y2), np.fmax(x, x2), np.fmax(y, y2)], axis=1)


def _drawings(page: Any) -> tuple[list[list[float]], float, bool, bool]:
    """Thin lines, the area of pictures, whether it shows anything, and whether it has had OCR."""
    rules, pictures, is_recognised = [], 0.0, False
    edges = [ctypes.c_float() for _ in range(4)]
    count = raw.FPDFPage_CountObjects(page.raw)
    for at in range(count):
        kind = raw.FPDFPageObj_GetType(item := raw.FPDFPage_GetObject(page.raw, at))
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            if at in (1, count - 1):
                mode = raw.FPDFTextObj_GetTextRenderMode(item)
                is_recognised |= mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE
            continue
        raw.FPDFPageObj_GetBounds(item, *edges)
        left, bottom, right, top = box = [edge.value for edge in edges]
        if kind == raw.FPDF_PAGEOBJ_PATH and top - bottom < 3 < right - left:
            rules.append(box)
        elif _is_picture(item, kind):
            pictures += (right - left) * (top - bottom)
    return rules, pictures, count > len(rules), is_recognised


def _is_picture(item: Any, kind: int) -> bool:
    """Or a group that holds one, as a stamping program leaves the page that it was given."""
    count = raw.FPDFFormObj_CountObjects(item) if kind == raw.FPDF_PAGEOBJ_FORM else 0
    inner = (raw.FPDFFormObj_GetObject(item, at) for at in range(count))
    return kind == raw.FPDF_PAGEOBJ_IMAGE or any(
        _is_picture(each, raw.FPDFPageObj_GetType(each)) for each in inner
    )


def _fragments(layer: Any, count: int, turns: int, rules: list[list[float]]) -> Iterator[Piece]:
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
    if struck := {*_struck(boxes, is_seen, rules, turns)}:
        text = "".join(_STRUCK if at in struck else each for at, each in enumerate(text))
    if not len(seen := np.flatnonzero(is_seen)):
        return
    left, top, right, bottom = boxes[seen].T
    height = bottom - top
    gaps = np.fmax(left[1:] - right[:-1], left[:-1] - right[1:])
    shifts = abs(np.diff([top, bottom]))
    moved = (shifts.sum(axis=0) > 0.1 * height[1:]) | (shifts.min(axis=0) > 0.02)
    starts = np.flatnonzero(np.r_[True, moved | (gaps > 0.55 * height[1:])])
    firsts, lasts = seen[starts].tolist(), seen[np.r_[starts[1:], len(seen)] - 1].tolist()
    lefts, rights = np.fmin.reduceat(left, starts), np.fmax.reduceat(right, starts)
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
    aslant = None
    for first, last, start, end in zip(firsts, lasts, lefts.tolist(), rights.tolist(), strict=True):
        raw.FPDFText_GetCharOrigin(handle, first, x, y)
        raw.FPDFText_GetMatrix(handle, first, matrix)
        size = abs(raw.FPDFText_GetFontSize(handle, first)) * math.hypot(matrix.c, matrix.d)
        words = " " * (text[first - 1 : first] == " ") + _spelt(handle, text, first, last + 1)
        piece = Piece(words, start, end, _turned(x.value, y.value, turns)[1], size or 1)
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


def _spelt(layer: Any, text: str, start: int, end: int) -> str:
    """PDFium marks a hyphen at a line's end, and leaves a symbol font's own codes as they are."""

    def symbol(found: re.Match[str]) -> str:
        name = ctypes.create_string_buffer(128)
        raw.FPDFText_GetFontInfo(layer, start + found.start(), name, len(name), None)
        return in_font(
            found[0], name.value.decode(errors="replace").replace("OpenSymbol", "Symbol")
        )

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


def _struck(boxes: Any, is_seen: Any, rules: list[list[float]], turns: int) -> list[int]:
    """The characters under a line that begins and ends with them, as a table's rule does not."""
    left, top, right, bottom = boxes.T
    height, middle = bottom - top, (left + right) / 2
    low, high = top + 0.35 * height, top + 0.68 * height
    found: list[int] = []
    for start, above, end, below in _upright(np.reshape(rules, (-1, 4)), turns).tolist():
        y = (above + below) / 2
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
        if last is new or gap > GAP * size or abs(rise) > 0.65 * size:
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
        last.left, last.right = min(last.left, new.left), max(last.right, new.right)
    for piece in pieces:
        piece.text = " ".join(settled(piece.text).replace(_STRUCK, " ").split())
        if not piece.text.isascii():
            piece.text = _VOWEL_FIRST.sub(r"\2\1", _TURNS_BACK.sub(" ", piece.text))
    return [piece for piece in pieces if piece.text]


def _filled_in(page: Any, turns: int) -> Iterator[Piece]:
    """The values of a form's fields, and text that was typed onto the page."""
    form = page.formenv
    for at in range(raw.FPDFPage_GetAnnotCount(page.raw)):
        note, box = raw.FPDFPage_GetAnnot(page.raw, at), raw.FS_RECTF()
        kind, text = raw.FPDFAnnot_GetSubtype(note), ""
        if kind == raw.FPDF_ANNOT_FREETEXT:
            text = _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
        elif kind == raw.FPDF_ANNOT_WIDGET:
            field_kind = raw.FPDFAnnot_GetFormFieldType(form, note) if form else None
            if field_kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
                text = "☐☑"[bool(raw.FPDFAnnot_IsChecked(form, note))]
            else:
                text = _string(raw.FPDFAnnot_GetFormFieldValue, form, note) if form else ""
                text = text or _string(raw.FPDFAnnot_GetStringValue, note, b"V")
        is_hidden = raw.FPDFAnnot_GetFlags(note) & raw.FPDF_ANNOT_FLAG_HIDDEN
        raw.FPDFAnnot_GetRect(note, box)
        raw.FPDFPage_CloseAnnot(note)
        if text and not is_hidden:
            corners = np.array([[box.left, box.top, box.right, box.bottom]])
            left, top, right, bottom = _upright(corners, turns)[0].tolist()
            yield Piece(text, left, right, min((top + bottom) / 2 + 3, top + 14), 11)


def _string(get: Any, *source: Any) -> str:
    buffer = (ctypes.c_ushort * (get(*source, None, 0) // 2 + 1))()
    get(*source, buffer, ctypes.sizeof(buffer))
    return " ".join(bytes(buffer).decode("utf-16-le", "replace").replace("\0", "").split())
