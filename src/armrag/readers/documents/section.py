"""What a document reader yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Section:
    """Text that shares one title, page and heading. Blank lines part its paragraphs."""

    text: str
    title: str = ""
    page: int | None = None
    heading: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    is_document: bool = False
    """A row that is a document in itself, rather than a part of its file."""


@dataclass(frozen=True)
class Unread:
    """Something that was not read, or not surely. The message names it, with the remedy."""

    message: str
    is_fault: bool = True
    """Otherwise the file counts as read whole: reading it again would give no more."""


@dataclass(frozen=True)
class Block:
    """A paragraph, or with a `level` from 1, a heading."""

    text: str
    level: int = 0


def under_headings(blocks: list[Block], title: str) -> list[Section]:
    """Paragraphs grouped by the headings above them. A lone top heading may be the title."""
    blocks = [block for block in blocks if block.text.strip()]
    tops = [block for block in blocks if block.level == 1]
    if not title and len(tops) == 1 and tops[0] in blocks[:3]:
        title = tops[0].text
    groups: list[tuple[list[Block], list[str]]] = [([], [])]
    for block in blocks:
        trail, paragraphs = groups[-1]
        if not block.level:
            paragraphs.append(block.text)
            continue
        if trail and not paragraphs and block.level <= trail[-1].level:
            paragraphs.append(trail[-1].text)  # a heading with nothing under it is still text
        groups.append(([*(above for above in trail if above.level < block.level), block], []))
    if (last := groups[-1])[0] and not last[1]:
        last[1].append(last[0][-1].text)
    return [
        Section(
            text="\n\n".join(paragraphs),
            title=title,
            heading=" > ".join(above.text for above in trail if above.text != title),
        )
        for trail, paragraphs in groups
        if paragraphs
    ]
