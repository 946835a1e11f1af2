"""A web page, without its navigation."""

import re
from pathlib import Path
from typing import Any

from lxml import etree, html

from armrag.core.errors import InputError
from armrag.readers.documents.section import Block, Section, table_blocks, under_headings
from armrag.readers.text import decode, read_bytes

_NEVER_TEXT = "script style noscript template svg iframe nav select dialog del s strike"
_CHROME_ROLES = {"navigation", "banner", "contentinfo", "search", "menu", "menubar", "dialog"}
_CHROME_NAME = re.compile(
    r"(?:^|[\s_-])(?:nav|navbar|navbox|navigation|menu|sidebar|breadcrumbs?|toc|footer|dropdown"
    r"|pagination|skip|cookies?|editsection|portlet|catlinks|reflist|references?)(?:$|[\s_-])",
    re.IGNORECASE,
)
_HIDDEN = re.compile(r"display:\s*none", re.IGNORECASE)
_INLINE = frozenset(
    re.findall(
        r"\w+",
        "a abbr b bdi bdo big cite code data dfn em font i img ins kbd label mark q samp "
        "small span strong sub sup time tt u var wbr",
    )
)
_HEADING = re.compile("h[1-6]")
_MOSTLY_LINKS = 0.6
_WIDEST_CELL = 50


def read(path: Path, encoding: str | None) -> list[Section]:
    """A section for each heading of the page's main content."""
    text = decode(read_bytes(path), str(path), encoding)
    if not text.strip():
        return []
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    try:
        page: Any = html.document_fromstring(text.encode(), parser=parser)
    except etree.ParserError:
        return []
    if any(fault.level_name == "FATAL" for fault in parser.error_log):
        raise InputError(f"{path} nests over 255 tags deep, or is damaged. Save it as text or PDF.")
    main = page.xpath("//main[not(@hidden)] | //*[@role='main']") or page.xpath("//body")
    if not main:
        return []
    _drop_chrome(main[0])
    title = page.findtext("head/title") or ""
    tops = [" ".join(top.text_content().split()) for top in main[0].iter("h1")]
    return under_headings(_blocks(main[0]), tops[0] if tops and tops[0] in title else title)


def _drop_chrome(root: Any) -> None:
    etree.strip_elements(root, *_NEVER_TEXT.split(), with_tail=False)
    for element in list(root.iterdescendants()):
        frames_page = element.tag in {"header", "footer"} and not element.xpath(
            "ancestor::main | ancestor::article | ancestor::section | .//h1"
        )
        # A name alone is no proof: a restaurant's "menu" is content, and is not made of links.
        is_named = _CHROME_NAME.search(f"{element.get('class', '')} {element.get('id', '')}")
        if (
            frames_page
            or element.get("role") in _CHROME_ROLES
            or _HIDDEN.search(element.get("style", ""))
            or element.get("hidden", "until-found") != "until-found"
            or (element.tag == "button" and not _is_question(element))
            or (element.tag != "a" and (is_named or element.tag == "aside") and _is_links(element))
        ):
            element.drop_tree()
        elif element.tag == "sup" and element.text_content().strip().lstrip("-\u2212").isdigit():
            element.text = f"^{element.text or ''}"  # or ten to the sixth would read 106


def _is_question(button: Any) -> bool:
    """As in a list of questions that unfold."""
    return (
        button.text_content().strip().endswith("?")
        or _HEADING.fullmatch(button.getparent().tag) is not None
    )


def _is_links(element: Any) -> bool:
    def size(part: Any) -> int:
        return len("".join(part.text_content().split()))

    return sum(map(size, element.iter("a"))) >= _MOSTLY_LINKS * size(element)


def _blocks(element: Any) -> list[Block]:
    if _HEADING.fullmatch(element.tag):
        return [Block(_words(element).strip("\u200b#\xb6 "), int(element.tag[1]))]
    if element.tag == "pre":
        for br in element.iter("br"):
            br.tail = f"\n{br.tail or ''}"
        return [Block(element.text_content().strip("\n"))]
    if element.tag == "table" and not element.xpath(".//table | .//h1 | .//h2 | .//h3"):
        rows = [row.xpath("th | td") for row in element.iter("tr")]
        has_header = bool(rows) and all(c.tag == "th" or not _words(c) for c in rows[0])
        cells = _grid(rows)
        captions = [Block(_words(caption)) for caption in element.iter("caption")]
        return captions + table_blocks(cells, has_header=has_header)
    blocks, run = [], [element.text or ""]
    for child in element:
        if child.tag == "br":
            run.append(" ")
        elif child.tag in _INLINE and all(inner.tag in _INLINE for inner in child.iter()):
            run.append(child.text_content())
        else:
            blocks += [Block(" ".join("".join(run).split())), *_blocks(child)]
            run = []
        run.append(child.tail or "")
    return [block for block in (*blocks, Block(" ".join("".join(run).split()))) if block.text]


def _grid(rows: list[list[Any]]) -> list[list[str]]:
    def span(cell: Any, name: str, most: int) -> range:
        given = cell.get(name, "").strip()[:6]
        return range(max(1, min(int(given), most)) if given.isdecimal() else 1)

    grid: list[dict[int, str]] = [{} for _ in rows]
    for at, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in grid[at]:
                column += 1
            text, columns = _words(cell), span(cell, "colspan", _WIDEST_CELL)
            for down in span(cell, "rowspan", len(rows) - at):
                grid[at + down].update((column + across, text) for across in columns)
    return [[row.get(column, "") for column in range(max(row, default=-1) + 1)] for row in grid]


def _words(element: Any) -> str:
    for part in element.iterdescendants():
        if part.tag not in _INLINE:
            part.text, part.tail = f" {part.text or ''}", f" {part.tail or ''}"
    return " ".join(element.text_content().split())
