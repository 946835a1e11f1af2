"""From HTML to paragraphs and grids. Word and PowerPoint are turned into HTML, and end here too."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from armrag.readers.documents.equations import linear
from armrag.readers.documents.section import Block
from armrag.readers.documents.styles import APART, lowered, raised, settled
from armrag.readers.grids import Cell, among, filled, written

HEADING = re.compile("h[1-9]")
MOST_XML = 50 << 20
"""In the bytes of an Office file that is held as a tree, which takes up to 20 times as many."""

_INLINE = frozenset(
    re.findall(
        r"\w+",
        "a abbr acronym b bdi bdo big cite code data dfn em font i img input ins kbd label mark "
        "nobr q ruby samp small span strong time tt u var wbr",
    )
)
_AROUND = {"sup": raised, "sub": lowered, "rt": "({})".format}
_WIDEST_CELL, _WIDEST_TABLE = 1000, 16_384
_LONGEST_UNDER_A_HEADING = 200
_LIST_STYLES = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)


def numeral(number: int, style: str) -> str:
    """An item's number in a list. The styles have Word's names."""
    text = ""
    if not 0 < number < 4000 or not style.endswith(("Letter", "Roman")):
        return f"{number:02}" if style == "decimalZero" else str(number)
    if style.endswith("Letter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    else:
        for worth, letters in _ROMAN:
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if style.startswith("upper") else text


def blocks_in(html: str) -> list[Block]:
    """Of well-formed HTML that another reader wrote."""
    return blocks_of(etree.fromstring(f"<div>{html}</div>"))


def blocks_of(element: Any) -> list[Block]:
    """In reading order. This takes the tree apart."""
    if HEADING.fullmatch(element.tag):
        return [Block(" ".join(_text(element).split()).strip("\u200b#\xb6 "), int(element.tag[1]))]
    if element.tag == "pre":
        return [Block(settled(_verbatim(element)).strip("\n"))]
    if element.tag == "table" and (found := _table(element)) is not None:
        return found
    if element.tag == "ol":
        return [*_numbered(element)]
    return _within(element)


def _verbatim(element: Any) -> str:
    """Its text with the spaces as they are, and with scripts marked."""
    if element.tag in {"br", "math"}:
        return "\n" if element.tag == "br" else f"{APART}{linear(element)}{APART}"
    text = "".join([element.text or "", *(_verbatim(e) + (e.tail or "") for e in element)])
    return _AROUND[element.tag](text) if element.tag in _AROUND else text


def _within(element: Any) -> list[Block]:
    blocks: list[Block] = []
    run: list[str] = []

    def end_paragraph() -> None:
        if text := re.sub(r" ?\0[\0 ]*", "\n", " ".join(settled("".join(run)).split())).strip():
            blocks.append(Block(text))
        run.clear()

    def walk(parent: Any) -> None:
        run.append(parent.text or "")
        for child in parent:
            if (tag := child.tag) in _INLINE:
                walk(child)
            elif tag == "br":
                run.append("\0")
            elif tag in _AROUND or tag == "math":
                run.append(_verbatim(child))
            else:
                end_paragraph()
                blocks.extend(blocks_of(child))
            run.append(child.tail or "")

    walk(element)
    end_paragraph()
    return blocks


def _text(element: Any) -> str:
    between = "\n" if element.find(".//li") is None else "; "
    return between.join(block.text for block in _within(element) if block.text)


def _numbered(items: Any) -> Iterator[Block]:
    step = -1 if "reversed" in items.attrib else 1
    number = _integer(items, "start", len(items.findall("li")) if step < 0 else 1)
    yield Block((items.text or "").strip())
    for item in items:
        blocks = blocks_of(item)
        if item.tag == "li":
            number = _integer(item, "value", number)
            label = numeral(number, _LIST_STYLES.get(items.get("type"), ""))
            if blocks:
                gap = "\n" if blocks[0].text.startswith("| ") else " "
                blocks[0] = Block(f"{label}.{gap}{blocks[0].text}", blocks[0].level)
            number += step
        yield from (*blocks, Block((item.tail or "").strip()))


def _integer(element: Any, name: str, default: int) -> int:
    given = re.match(r"\s*-?\d{1,9}", element.get(name, ""))
    return int(given[0]) if given else default


def _table(table: Any) -> list[Block] | None:
    """None if it only lays out a page. A table in a cell follows the one that holds it."""
    etree.strip_tags(table, "form", "font", "center")  # old pages put these around cells
    own = [row for row in table.iter("tr") if next(row.iterancestors("table")) is table]
    own.sort(key=lambda row: {"thead": 0, "tfoot": 2}.get(row.getparent().tag, 1))
    rows = [[cell for cell in row if cell.tag in {"td", "th"}] for row in own]
    width = max(map(len, rows), default=0)
    is_frame = len(rows) < 2 and table.find(".//table") is not None
    article = f".//h1 | .//td[.//h2][string-length(normalize-space()) > {_LONGEST_UNDER_A_HEADING}]"
    if width < 2 or is_frame or table.xpath(article):
        return None
    cells: list[Cell] = []
    inner: list[Block] = []
    taken_until: dict[int, int] = {}
    for at, row in enumerate(rows):
        column, first = 0, len(cells)
        for cell in row:
            while taken_until.get(column, 0) > at:
                column += 1
            down = _integer(cell, "rowspan", 1) or len(rows)
            across = min(max(1, _integer(cell, "colspan", 1)), _WIDEST_CELL)
            rows_covered = range(at, min(at + max(1, down), len(rows)))
            while (nested := cell.find(".//table")) is not None:
                inner += [Block(cells[first].text if cells[first:] else ""), *blocks_of(nested)]
                nested.clear(keep_tail=True)
                nested.tag, nested.text = "p", "(table below)"
            cells.append(Cell(_text(cell), rows_covered, range(column, column + across)))
            taken_until |= dict.fromkeys(cells[-1].columns, rows_covered.stop)
            if (column := column + across) > _WIDEST_TABLE:
                raise ValueError(f"a table has over {_WIDEST_TABLE:,} columns")
    begun = sorted({cell.columns.start for cell in cells})  # a span of 100 often means "the rest"
    cells = [cell._replace(columns=among(begun, cell.columns)) for cell in cells]
    captions = [Block(_text(caption)) for caption in table.findall("caption")]
    return [*captions, Block(written(filled(cells))), *inner]
