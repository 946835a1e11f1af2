"""A PDF, page by page. PDFium gives the characters and their places, and the rest is layout."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2

from armrag.core.errors import InputError, some_of
from armrag.readers.documents.pdf import ocr
from armrag.readers.documents.pdf.joining import page_texts
from armrag.readers.documents.pdf.layout import arranged
from armrag.readers.documents.pdf.margins import take_running_lines
from armrag.readers.documents.pdf.pieces import Page, read_page
from armrag.readers.documents.section import Section, Unread

_DAMAGED = "damaged. Open the file and save a new copy."
_SCAN = "this may be a scan, and its picture is not read."
_NO_OCR = f'{_SCAN} Install Tesseract, and in a clone of armrag, run: pip install ".[ocr]"'
_ILLEGIBLE = f"{_SCAN} OCR found no clear words. If they are not English, set ARMRAG_OCR_LANGUAGE."
_RECOGNISED = "read by OCR, which can mistake a character."
_COMMENTS = "its comments are not read."
_MOST_NAMED, _LONGEST_HEADING = 20, 150
_PLACEHOLDER_TITLE = re.compile(r"untitled|microsoft |.*\.\w{3,4}$|\W*$", re.IGNORECASE)
_pdfium = threading.Lock()  # PDFium is not thread-safe


def read(path: Path, _encoding: str | None) -> Iterator[Section | Unread]:
    """A section for each page. A running header is the heading of the first page that has it."""
    try:
        with _pdfium:
            document = pypdfium2.PdfDocument(path)
            document.init_forms()
            title, count = document.get_metadata_dict().get("Title", ""), len(document)
    except pypdfium2.PdfiumError as error:
        locked = "password" in str(error).lower()
        fault = "needs a password" if locked else "is damaged, or is not a PDF"
        raise InputError(f"{path} {fault}. Open it and save a plain copy.") from error
    pages, remarks = [], defaultdict(list)
    try:
        for at in range(count):
            page, remark = _page(document, at)
            pages.append(page)
            for said in filter(None, [remark, _COMMENTS * page.has_comments]):
                remarks[said].append(str(at + 1))
    finally:
        with _pdfium:
            document.close()
    for remark, numbers in remarks.items():
        named = f"page{'s' * (len(numbers) > 1)} {some_of(numbers, _MOST_NAMED)}"
        yield Unread(f"{path}, {named}: {remark}", remark not in {_RECOGNISED, _COMMENTS})
    headings = take_running_lines(pages)
    title = "" if _PLACEHOLDER_TITLE.match(title) else title
    for at, text in enumerate(page_texts([*map(arranged, pages)])):
        heading = headings[at]
        if heading and (len(heading) > _LONGEST_HEADING or not text):
            yield Section(text=heading, title=title, page=at + 1)
            heading = ""
        yield Section(text=text, title=title, heading=heading, page=at + 1)


def _page(document: Any, at: int) -> tuple[Page, str]:
    """With what is to be said of it."""
    try:
        with _pdfium, closing(document[at]) as opened:
            if not (page := read_page(opened)).is_scan:
                return page, ""
            if not ocr.is_installed():
                return page, _NO_OCR
            picture, scale = ocr.picture_of(opened)
    except pypdfium2.PdfiumError:
        return Page(), _DAMAGED
    try:
        return page, _RECOGNISED if ocr.recognise(picture, scale, page) else _ILLEGIBLE
    except InputError as error:
        return page, f"{_SCAN} {error}"
