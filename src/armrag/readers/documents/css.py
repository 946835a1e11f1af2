"""What a web page's own styles do to its text: strike it out, raise it, hide it or part it."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from armrag.readers.documents.styles import in_font

_COMMON_RULES = ".line-through, .text-decoration-line-through {text-decoration: line-through}"
_PLAIN_SELECTOR = re.compile(r"\s*(?=\S)(?:[a-z]\w*+|[.#][\w-]++|[\s>]++){1,30}", re.ASCII)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_FOR_SOME_SCREENS = re.compile(r"@media[^{}]*+\{(?:[^{}]*+\{[^{}]*+\})*+\s*\}")
_HIDES = re.compile(r"display:\s*none|visibility:\s*hidden", re.IGNORECASE)
_SHOWS = re.compile(r"display:\s*+(?!none)|visibility:\s*visible", re.IGNORECASE)
_STYLED = re.compile(
    r"(?P<s>line-through|visibility:\s*hidden)|(?P<hidden>display:\s*none)"
    r"|(?P<sup>vertical-align:\s*super)|(?P<sub>vertical-align:\s*sub)"
    r"|(?P<boxes>display:\s*(?:inline-)?(?:flex|grid))|(?P<top>vertical-align:\s*(?:text-)?top)"
    r"|font-family:\W*(?P<font>symbol|webdings|wingdings(?: [23])?)\s*(?:[;,'\"]|$)"
    r"|list-style(?:-type)?:\s*(?P<list>(?:low|upp)er-(?:alpha|latin|roman))"
)
_INLINE = {"span", "font", "a", "b", "i", "em", "strong", "small"}


def apply_styles(page: Any, root: Any) -> int:
    """Turn them into tags and attributes. Returns how many parts with text they hide."""
    styled = [*_by_sheets(page)]
    styled += [(style.getparent(), style) for style in root.xpath(".//*/@style")]
    styled += [(font, f"font-family:{font.get('face')}") for font in root.iter("font")]
    whole, hidden = len(root.text_content().strip()), set()
    for element, style in styled:
        if _HIDES.search(style):
            size = len(element.text_content().strip())
            if size >= whole:  # until a script has run
                continue
            hidden |= {element} if size and root in element.iterancestors() else set()
        _apply(style.lower(), element)
    return len(hidden)


def _by_sheets(page: Any) -> Iterator[tuple[Any, str]]:
    """What another rule shows again, as an answer that unfolds, is not hidden."""
    sheets = _COMMENT.sub("", "".join(sheet.text or "" for sheet in page.iter("style")))
    rules, always = _rules(sheets + _COMMON_RULES), {*_rules(_FOR_SOME_SCREENS.sub("", sheets))}
    shown = {name for each, style in rules if _SHOWS.search(style) for name in _names(each)}
    rules = [r for r in rules if _STYLED.search(r[1]) and _PLAIN_SELECTOR.fullmatch(r[0])]
    named = _by_name(page, {name for selector, _ in rules for name in _names(selector)})
    for selector, style in rules:
        hides = _HIDES.search(style)
        if hides and ((selector, style) not in always or shown & {*_names(selector)[-1:]}):
            continue
        for element in _selected(page, selector, named):
            if not (hides and _SHOWS.search(element.get("style", ""))):
                yield element, style


def _rules(sheets: str) -> list[tuple[str, str]]:
    rules = (["", *rule.split("{")][-2:] for rule in sheets.split("}"))
    return [(each, style.lower()) for selectors, style in rules for each in selectors.split(",")]


def _names(selector: str) -> list[str]:
    return re.findall(r"[\w-]+", selector)


def _by_name(page: Any, wanted: set[str]) -> dict[str, list[Any]]:
    """The elements with each class or id. One pass serves all of the rules."""
    found: dict[str, list[Any]] = {}
    for names in (*page.xpath("//@class"), *page.xpath("//@id")):
        for name in wanted.intersection(names.split()):
            found.setdefault(name, []).append(names.getparent())
    return found


def _selected(page: Any, selector: str, named: dict[str, list[Any]]) -> list[Any]:
    """Only by tag, class, id and descent."""
    test, tag, names = "", "", []
    for child, tag, rest in re.findall(r"(>?)\s*(?=[\w.#])(\w*)([\w.#-]*)", selector):
        above = test and f"/{'parent' if child else 'ancestor'}::{test}"
        test, names = tag or "*", re.findall(r"([.#])([\w-]+)", rest)
        for sign, name in names:
            test += f"[contains(concat(' ', @{'id' if sign == '#' else 'class'}, ' '), ' {name} ')]"
        test += above
    if not (names or tag):
        return []
    likely = named.get(names[-1][1], ()) if names else page.iter(tag)
    return [*filter(etree.XPath(f"self::{test}"), likely)]


def _apply(style: str, element: Any) -> None:
    for found in _STYLED.finditer(style):
        match found.lastgroup:
            case "s" | "sup" | "sub" if element.tag in _INLINE:
                element.tag = found.lastgroup
            case "s":
                for part in element.iter():  # cells stay, so that the others keep their columns
                    part.text, part.tail = "", part.tail if part is element else ""
            case "hidden":
                element.set("hidden", "")
            case "boxes":
                for box in element:
                    box.tail = f" {box.tail or ''}"
            case "top" if element.tag in _INLINE and (element.text or "").isdigit():
                element.tag = "sup"  # as the cents of a price are
            case "font":
                for part in element.iter():
                    part.text = in_font(part.text or "", found["font"].title())
            case "list":
                kind = "i" if "roman" in found["list"] else "a"
                element.set("type", kind.upper() if "upper" in found["list"] else kind)
