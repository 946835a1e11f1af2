"""Plain text, of any size."""

from collections.abc import Iterator
from pathlib import Path

from armrag.readers.documents.section import Section
from armrag.readers.text import stream_lines

_SECTION_CHARACTERS = 1_000_000


def read(path: Path, encoding: str | None) -> Iterator[Section]:
    """The text, cut at a blank line once a part grows large."""
    held: list[str] = []
    size = 0
    for line in stream_lines(path, encoding):
        held.append(line)
        size += len(line)
        if size > _SECTION_CHARACTERS * (2 if line.strip() else 1):
            yield Section(text="".join(held))
            held, size = [], 0
    yield Section(text="".join(held))
