"""Markdown. It is kept as written, but for comments, what is struck out, and a list's numbers."""

import re
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from armrag.core.grids import rows_in
from armrag.readers.documents.section import Block, Section, under_headings
from armrag.readers.grids import written
from armrag.readers.text import decode, read_bytes

_FRONT_MATTER = re.compile(r"\A---[ \t]*\n([\w-]+:.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
_TITLE = re.compile(r"^title:[ \t]*(.+)", re.MULTILINE | re.IGNORECASE)
_UNSEEN = re.compile(
    r"(?P<kept>\\.|(?<!`)(`++).{1,2000}?(?<!`)\2(?!`))|<!--(?:(?!<!--).)*?-->"
    r"|(?<!~)~~(?![\s~]).{1,2000}?(?<![\s~])~~(?!~)|<(s|del|strike)>.{0,2000}?</\3>",
    re.DOTALL,
)


def read(path: Path, encoding: str | None) -> list[Section]:
    """A section for each heading."""
    text, title = decode(read_bytes(path), str(path), encoding), ""
    if front := _FRONT_MATTER.match(text):
        stated = _TITLE.search(front[1])
        text, title = text[front.end() :], stated[1].strip("\"' ") if stated else ""
    lines, blocks = text.split("\n"), []
    parser, tokens = MarkdownIt(), MarkdownIt().enable("table").disable("inline").parse(text)
    for node in SyntaxTreeNode(tokens).children:
        if node.type == "table":  # from its lines, since a parser drops cells past the header's
            rows = (_seen(lines[row.map[0]]) for row in node.walk() if row.type == "tr" and row.map)
            bare = (re.sub(r"^\||(?<!\\)\|$", "", row.strip()) for row in rows)
            blocks.append(Block(written(rows_in("\n".join(f"|{row}|" for row in bare)))))
        elif node.type == "heading":
            (inline,) = parser.parseInline(_seen(node.children[0].content))
            words = "".join(child.content for child in inline.children or ())
            blocks.append(Block(words.strip(), int(node.tag[1])))
        elif node.map and node.type != "hr":
            blocks.append(Block(_shown(node, lines).strip("\n")))
    return under_headings(blocks, title)


def _shown(block: SyntaxTreeNode, lines: list[str]) -> str:
    """A list that is written 1. 1. 1. is shown as 1. 2. 3."""
    start, end = block.map or (0, 0)
    parts, done = [], start
    for node in block.walk():
        if node.type == "ordered_list":
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                if item.map and int(item.info) != number:
                    lines[item.map[0]] = lines[item.map[0]].replace(item.info, str(number), 1)
        elif node.type in {"inline", "html_block"} and node.map and node.map[0] >= done:
            parts += [*lines[done : node.map[0]], _seen("\n".join(lines[slice(*node.map)]))]
            done = node.map[1]
    return "\n".join([*parts, *lines[done:end]])


def _seen(text: str) -> str:
    return _UNSEEN.sub(lambda found: found["kept"] or "", text)
