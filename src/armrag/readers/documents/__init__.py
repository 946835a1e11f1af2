"""Read a document of any supported format as sections of text."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from armrag.core.errors import InputError, require_extra
from armrag.core.records import storable
from armrag.readers.documents.section import Section, Unread

__all__ = ["SUFFIXES", "Section", "Unread", "read_document"]

_READERS = {
    "plain": ".txt .text .rst",
    "markdown": ".md .markdown .mdx",
    "html": ".html .htm .xhtml",
    "pdf": ".pdf",
    "docx": ".docx",
    "pptx": ".pptx",
    "rows": ".csv .tsv .jsonl .ndjson .json .xlsx",
}
_NEEDS = {
    "html": "lxml mammoth",
    "pdf": "pypdfium2 mammoth",
    "docx": "lxml mammoth",
    "pptx": "pptx mammoth",
}
_MOST_LABEL_CHARACTERS = 300

SUFFIXES = {suffix: name for name, suffixes in _READERS.items() for suffix in suffixes.split()}


def read_document(
    path: Path, encoding: str | None = None, *, by_row: bool = False
) -> Iterator[Section | Unread]:
    """A file's sections, in order. One with an unknown suffix is read if it is plain text.

    With `by_row`, even a short table in a file of rows gives a section for each row.
    """
    with path.open("rb") as file:
        head = file.read(8)
    name = "pdf" if head.startswith(b"%PDF-") else SUFFIXES.get(path.suffix.lower(), "plain")
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            f"{path} is an old or locked Office file. Save it as .docx, .xlsx or .pptx."
        )
    if name in _NEEDS:
        require_extra("documents", f"Reading {path}", *_NEEDS[name].split())
    read = import_module(f"{__name__}.{name}").read
    for part in read(path, encoding, by_row) if name == "rows" else read(path, encoding):
        if isinstance(part, Section):
            title, heading = _label(part.title) or _label(path.stem), _label(part.heading)
            part = replace(part, text=_storable(part.text), title=title, heading=heading)
        yield part


def _storable(text: str) -> str:
    return storable(text).replace("\0", "").replace("\xa0", " ")


def _label(text: str) -> str:
    return " ".join(_storable(text).split())[:_MOST_LABEL_CHARACTERS]
