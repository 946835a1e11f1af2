"""Markdown. Its text is kept as written, code included."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

from armrag.readers.documents.section import Block, Section, under_headings
from armrag.readers.grids import written
from armrag.readers.text import decode, read_bytes

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n([\w-]+:.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_TITLE = re.compile(r"^title:[ \t]*(.+)", re.MULTILINE | re.IGNORECASE)


def read(path: Path, encoding: str | None) -> list[Section]:
    """A section for each heading."""
    text, title = decode(read_bytes(path), str(path), encoding), ""
    if front := _FRONT_MATTER.match(text):
        stated = _TITLE.search(front[1])
        text, title = text[front.end() :], stated[1].strip("\"' ") if stated else ""
    lines, blocks = text.split("\n"), []
    tokens = MarkdownIt().enable("table").parse(text)
    rows: list[list[str]] = []
    for at, token in enumerate(tokens):
        if token.type == "tr_open":
            rows.append([])
        elif token.type in {"th_open", "td_open"}:
            rows[-1].append(tokens[at + 1].content)
        elif token.type == "table_open":
            rows = []
        elif token.level:
            continue
        elif token.type == "table_close":
            blocks.append(Block(written(rows)))
        elif token.type == "heading_open":
            words = "".join(child.content for child in tokens[at + 1].children or ())
            blocks.append(Block(words.strip(), int(token.tag[1])))
        elif token.map and token.type != "hr":
            blocks.append(Block("\n".join(lines[slice(*token.map)]).strip("\n")))
    return under_headings(blocks, title)
