"""What a PDF's page has besides its characters: lines, pictures, fields and comments."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pypdfium2 import PdfMatrix, raw

Box = tuple[float, float, float, float]
"""Two opposite corners."""
THIN = 3
"""In points, as a line is."""


@dataclass
class Drawings:
    """In the page's own coordinates."""

    rules: list[Box] = field(default_factory=list)
    struck: list[Box] = field(default_factory=list)
    """What a reviewer struck out with a comment tool."""
    typed: list[tuple[str, Box]] = field(default_factory=list)
    """The values of a form's fields, and text that was typed onto the page."""
    picture_area: float = 0
    shows_more: bool = False
    """Than lines."""
    has_had_ocr: bool = False
    has_comments: bool = False

    @classmethod
    def of(cls, page: Any) -> "Drawings":
        """Without the comments and fields that are hidden."""
        found, count = cls(), raw.FPDFPage_CountObjects(page.raw)
        for at in range(count):
            item = raw.FPDFPage_GetObject(page.raw, at)
            found._draw(item, None)
            if at in (1, count - 1):
                mode = raw.FPDFTextObj_GetTextRenderMode(item)
                found.has_had_ocr |= mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE
        for at in range(raw.FPDFPage_GetAnnotCount(page.raw)):
            note = raw.FPDFPage_GetAnnot(page.raw, at)
            if not raw.FPDFAnnot_GetFlags(note) & raw.FPDF_ANNOT_FLAG_HIDDEN:
                found._note(note, page.formenv)
            raw.FPDFPage_CloseAnnot(note)
        return found

    def _draw(self, item: Any, outer: Any) -> None:
        if (kind := raw.FPDFPageObj_GetType(item)) == raw.FPDF_PAGEOBJ_TEXT:
            self.shows_more = True
            return
        if kind == raw.FPDF_PAGEOBJ_FORM:  # a group, such as the page that a stamp was put on
            raw.FPDFPageObj_GetMatrix(item, own := raw.FS_MATRIX())
            matrix = PdfMatrix.from_raw(own).multiply(outer or PdfMatrix())
            for at in range(raw.FPDFFormObj_CountObjects(item)):
                self._draw(raw.FPDFFormObj_GetObject(item, at), matrix)
            return
        raw.FPDFPageObj_GetBounds(item, *(edges := [ctypes.c_float() for _ in range(4)]))
        box = [edge.value for edge in edges]
        left, bottom, right, top = outer.on_rect(*box) if outer else box
        if kind == raw.FPDF_PAGEOBJ_PATH and min(top - bottom, right - left) < THIN:
            self.rules.append((left, bottom, right, top))
            return
        self.shows_more = True
        if kind == raw.FPDF_PAGEOBJ_IMAGE:
            self.picture_area += (right - left) * (top - bottom)

    def _note(self, note: Any, form: Any) -> None:
        raw.FPDFAnnot_GetRect(note, rect := raw.FS_RECTF())
        kind, box = raw.FPDFAnnot_GetSubtype(note), (rect.left, rect.top, rect.right, rect.bottom)
        said = _string(raw.FPDFAnnot_GetStringValue, note, b"Contents")
        if kind == raw.FPDF_ANNOT_FREETEXT:
            self.typed.append((said, box))
        elif kind == raw.FPDF_ANNOT_WIDGET:
            self.typed.append((_value(note, form), box))
        elif said and kind != raw.FPDF_ANNOT_LINK:
            self.has_comments = True
        if kind == raw.FPDF_ANNOT_STRIKEOUT:
            self.struck += [*_marked(note)] or [box]


def _marked(note: Any) -> Iterator[Box]:
    """Each line of the text that a comment is about."""
    for at in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
        raw.FPDFAnnot_GetAttachmentPoints(note, at, quad := raw.FS_QUADPOINTSF())
        xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
        yield min(xs), min(ys), max(xs), max(ys)


def _value(note: Any, form: Any) -> str:
    """As the field shows it."""
    if not form:
        return _string(raw.FPDFAnnot_GetStringValue, note, b"V")
    kind = raw.FPDFAnnot_GetFormFieldType(form, note)
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        return "☐☑"[bool(raw.FPDFAnnot_IsChecked(form, note))]
    is_choice = kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
    chosen = ", ".join(
        _string(raw.FPDFAnnot_GetOptionLabel, form, note, at)
        for at in range(raw.FPDFAnnot_GetOptionCount(form, note) if is_choice else 0)
        if raw.FPDFAnnot_IsOptionSelected(form, note, at)
    )
    return chosen or _string(raw.FPDFAnnot_GetFormFieldValue, form, note) or _value(note, None)


def _string(get: Any, *source: Any) -> str:
    buffer = (ctypes.c_ushort * (get(*source, None, 0) // 2 + 1))()
    get(*source, buffer, ctypes.sizeof(buffer))
    return " ".join(bytes(buffer).decode("utf-16-le", "replace").replace("\0", "").split())
