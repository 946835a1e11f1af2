"""A PDF's text layer, page by page."""

import re
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2

from armrag.core.errors import InputError
from armrag.readers.documents.section import Section, Unread

_OCR = "To give it a text layer, run: ocrmypdf --force-ocr IN.pdf OUT.pdf"
_FEWEST_LETTERS_ON_A_PICTURE = 40
_PLACEHOLDER_TITLE = re.compile(r"untitled|microsoft |.*\.\w{3,4}$|\W*$", re.IGNORECASE)
_pdfium = threading.Lock()  # PDFium is not thread-safe


def read(path: Path, _encoding: str | None) -> Iterator[Section | Unread]:
    """A section for each page. A page that is only a picture is reported."""
    try:
        with _pdfium:
            document = pypdfium2.PdfDocument(path)
            title, count = document.get_metadata_dict().get("Title", ""), len(document)
    except pypdfium2.PdfiumError as error:
        locked = "password" in str(error).lower()
        fault = "needs a password" if locked else "is damaged, or is not a PDF"
        raise InputError(f"{path} {fault}. Open it and save a plain copy.") from error
    try:
        for number in range(1, count + 1):
            try:
                with _pdfium, closing(document[number - 1]) as page:
                    text, is_scan = _page(page)
            except pypdfium2.PdfiumError:
                yield Unread(f"{path}, page {number} is damaged. Open it and save a new copy.")
                continue
            if is_scan:
                yield Unread(f"{path}, page {number} has no text, and may be a scan. {_OCR}")
            yield Section(
                text=text, title="" if _PLACEHOLDER_TITLE.match(title) else title, page=number
            )
    finally:
        with _pdfium:
            document.close()


def _page(page: Any) -> tuple[str, bool]:
    with closing(page.get_textpage()) as layer:
        # PDFium marks a hyphen at a line's end with one of these.
        text = re.sub("[\x02\ufffe]", "", layer.get_text_range()).replace("\r\n", "\n")
    letters = sum(map(str.isalnum, text))
    if not letters:
        return "", any(True for _ in page.get_objects())
    if letters >= _FEWEST_LETTERS_ON_A_PICTURE:
        return text, False
    # A scan may still carry a page number or a stamp as text.
    width, height = page.get_size()
    boxes = (image.get_bounds() for image in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    return text, any((r - x) * (top - y) > width * height / 2 for x, y, r, top in boxes)
