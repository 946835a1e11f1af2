"""A web page, without its navigation."""

import re
from pathlib import Path
from typing import Any

from lxml import etree, html

from armrag.core.errors import InputError
from armrag.readers.documents.css import apply_styles
from armrag.readers.documents.markup import HEADING, blocks_of
from armrag.readers.documents.section import Section, Unread, under_headings
from armrag.readers.text import decode, read_bytes

_NEVER_TEXT = "script style noscript template iframe nav dialog del s strike rp"
_CHROME_ROLES = {"navigation", "banner", "contentinfo", "search", "menu", "menubar", "dialog"}
_TABLE_ROLES = {
    **dict.fromkeys(("table", "grid", "treegrid"), "table"),
    **dict.fromkeys(("cell", "gridcell", "columnheader", "rowheader"), "td"),
    "row": "tr",
}
_CHROME_NAME = re.compile(
    r"(?:^|[\s_-])(?:nav|navbar|navbox|navigation|menu|sidebar|breadcrumbs?|toc|footer|dropdown"
    r"|pagination|skip|cookies?|editsection|portlet|catlinks|reflist|references?)(?:$|[\s_-])",
    re.IGNORECASE,
)
_ICONS = {
    "✓": re.compile(r"\b(?:check|checkmark|tick|yes)\b"),
    "✗": re.compile(r"\b(?:times|xmark|cross|close|x)\b"),
}
_MOSTLY_LINKS = 0.6


def read(path: Path, encoding: str | None) -> list[Section | Unread]:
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
    hidden = apply_styles(page, main[0])
    _take_roles(main[0])
    _name_pictures(main[0])
    _drop_chrome(main[0])
    title = page.findtext("head/title") or ""
    tops = [" ".join(top.text_content().split()) for top in main[0].iter("h1")]
    try:
        blocks = blocks_of(main[0])
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {path} ({error}). Save it as text or PDF.") from error
    message = f"In {path}, these are not read: parts that its styles hide ({hidden})."
    return [
        *under_headings(blocks, tops[0] if tops and tops[0] in title else title),
        *[Unread(message, is_fault=False)] * bool(hidden),
    ]


def _take_roles(root: Any) -> None:
    """A table may be built of any tags, which say by their roles what they stand for."""
    for element in root.xpath(".//*[@role]"):
        element.tag = _TABLE_ROLES.get(element.get("role"), element.tag)


def _name_pictures(root: Any) -> None:
    """A picture, an icon or a form's field becomes the words that stand for it."""
    icons = root.xpath(".//td//*[self::i or self::span][not(node())] | .//td[not(node())]")
    for element in [*root.iter("img", "svg", "input", "select"), *icons]:
        if element.tag == "input":
            kind = element.get("type", "text").lower()
            is_shown = kind in {"text", "number", "date", "email", "tel"}
            text = element.get("value", "") if is_shown else ""
            text = "☐☑"["checked" in element.attrib] if kind in {"checkbox", "radio"} else text
        elif element.tag == "select":
            text = ", ".join(element.xpath(".//option[@selected]/text()"))
        else:
            labels = map(element.get, ("alt", "aria-label", "title"))
            text = next(filter(None, labels), "") or element.findtext("title") or ""
            text = text or " ".join(element.xpath(".//text//text()"))  # the words in a drawing
            if not text and element.tag != "td" and element.xpath("ancestor::td"):
                name = element.get("class", "")
                text = next((icon for icon, named in _ICONS.items() if named.search(name)), "")
        element[:], element.tag = [], "td" if element.tag == "td" else "span"
        element.text = re.sub("[\0-\x1f]", " ", f" {text} ") if text else ""


def _drop_chrome(root: Any) -> None:
    etree.strip_elements(root, *_NEVER_TEXT.split(), with_tail=False)
    for element in list(root.iterdescendants()):
        if not element.attrib and element.tag not in {"header", "footer", "button", "aside"}:
            continue
        frames_page = element.tag in {"header", "footer"} and not element.xpath(
            "ancestor::main | ancestor::article | ancestor::section | .//h1"
        )
        # A name alone is no proof: a restaurant's "menu" is content, and is not made of links.
        is_named = _CHROME_NAME.search(f"{element.get('class', '')} {element.get('id', '')}")
        if (
            frames_page
            or element.get("role") in _CHROME_ROLES
            or element.get("class") == "katex-html"  # a drawing of the equation beside it
            or _is_hidden(element)
            or (element.tag == "button" and not _is_question(element))
            or (element.tag != "a" and (is_named or element.tag == "aside") and _is_links(element))
        ):
            if element.tag in {"td", "th"} and not _is_hidden(element):
                element.text, element[:] = "", []  # the cells after it keep their columns
            elif element.getparent() is not None:
                element.drop_tree()


def _is_hidden(element: Any) -> bool:
    return bool(element.get("hidden", "until-found") != "until-found")


def _is_question(button: Any) -> bool:
    """As in a list of questions that unfold."""
    return (
        button.text_content().strip().endswith("?")
        or HEADING.fullmatch(button.getparent().tag) is not None
    )


def _is_links(element: Any) -> bool:
    def size(part: Any) -> int:
        return len("".join(part.text_content().split()))

    return sum(map(size, element.iter("a"))) >= _MOSTLY_LINKS * size(element)
