"""A Word document as it would print, with every tracked change accepted."""

import posixpath
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from lxml import etree

from armrag.readers.documents.equations import linear, local_name
from armrag.readers.documents.markup import MOST_XML, blocks_in
from armrag.readers.documents.numbering import Numbering, value
from armrag.readers.documents.section import Section, Unread, under_headings
from armrag.readers.documents.styles import in_font
from armrag.readers.text import office_file, read_bytes

_UNSEEN = {"del", "moveFrom", "Fallback", "rt", "instrText", "pPr", "rPr", "sdtPr", "sectPr"}
_SIGNS = {"tab": " ", "ptab": " ", "br": "<br/>", "cr": "<br/>", "noBreakHyphen": "-"}
_NOT_READ = {
    "chart": "charts",
    "relIds": "diagrams",
    "OLEObject": "embedded objects",
    "altChunk": "embedded documents",
    "commentReference": "comments",
}
_OFF = {"0", "false", "off"}


def read(path: Path, _encoding: str | None) -> list[Section | Unread]:
    """A section for each heading, and one for the pages' headers and footers."""
    with office_file(read_bytes(path), str(path), "a Word file", MOST_XML) as file:
        word = _Document(zipfile.ZipFile(file))
        body = blocks_in(word.html(word.body))
        found: list[Section | Unread] = [*under_headings(body, word.title)]
        margins = blocks_in(word.margins())
    if lines := dict.fromkeys(block.text for block in margins if any(map(str.isalpha, block.text))):
        found.append(
            Section(text="\n\n".join(lines), title=word.title, heading="Header and footer")
        )
    if counts := ", ".join(f"{kind} ({count})" for kind, count in word.not_read.items()):
        found.append(Unread(f"In {path}, these are not read: {counts}.", is_fault=False))
    return found


@dataclass
class _Cell:
    html: str
    across: int
    down: int = 1


class _Document:
    """Turns it into HTML."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self.title = archive, ""
        self.not_read: Counter[str] = Counter()
        self._main = self._related("", "officeDocument")[0]
        self.body = self._xml(self._main).find("{*}body")
        if self.body is None:
            raise ValueError("it is another kind of Office file")
        styles = self._part("styles").iterfind("{*}style")
        self._styles = {value(style, "", name="styleId"): style for style in styles}
        self._numbering = Numbering(self._part("numbering"))
        self._notes = {
            (kind, value(note, "", name="id")): note
            for kind in ("footnote", "endnote")
            for note in self._part(f"{kind}s")
        }
        self._marks = 0
        self._looks: list[Any] = []
        """What the paragraph's style says of its text."""
        self._after: list[str] = []
        """Notes and text boxes, which follow the paragraph that holds them."""

    def margins(self) -> str:
        names = [*self._related(self._main, "header"), *self._related(self._main, "footer")]
        return "".join(self.html(self._xml(name)) for name in names)

    def html(self, element: Any) -> str:
        if (name := local_name(element)) in _UNSEEN:
            return ""
        match name:
            case "t":
                return escape(element.text or "")
            case "r":
                return self._run(element)
            case "p":
                return self._paragraph(element)
            case "tbl":
                return self._table(element)
            case "oMath" | "oMathPara":
                return f"<math>{escape(linear(element))}</math>"
            case "sym":
                sign = chr(int(value(element, "", "20", "char"), 16))
                return escape(in_font(sign, value(element, "", name="font")))
            case "checkBox":
                state = self._is_on(
                    [element], "checked", value(element, "default", "0") not in _OFF
                )
                return "☐☑"[state]
            case "ddList":
                options = [value(each, "") for each in element.iterfind("{*}listEntry")]
                return escape("".join(options[int(value(element, "result", "0")) :][:1]))
            case "docPr":
                text = element.get("descr", "")  # Word's own guesses end with a note, set apart
                return escape(f" {text} ") if text and "\n\n" not in text else ""
            case "txbxContent":
                self._after.append(self._inside(element))
                return ""
            case "footnoteReference" | "endnoteReference":
                return self._note(name.removesuffix("Reference"), value(element, "", name="id"))
        if name in _NOT_READ:
            self.not_read[_NOT_READ[name]] += 1
        return _SIGNS.get(name) or self._inside(element)

    def _inside(self, element: Any) -> str:
        return "".join(map(self.html, element))

    def _note(self, kind: str, name: str) -> str:
        if (note := self._notes.pop((kind, name), None)) is None:
            return ""
        self._marks += 1
        mark = f"[^{self._marks}]"
        self._after.append(self._inside(note).replace("<p>", f"<p>{mark}: ", 1))
        return mark

    def _run(self, run: Any) -> str:
        looks = [own] if (own := run.find("{*}rPr")) is not None else []
        looks += self._inherited(value(own, "rStyle"), "rPr") + self._looks
        if any(self._is_on(looks, name) for name in ("strike", "dstrike", "vanish")):
            return ""
        text = self._inside(run)
        if not looks:
            return text
        font = _first(looks, "rFonts", "ascii")
        if run.find("{*}sym") is None and (plain := run.findtext("{*}t")):
            text = text.replace(escape(plain), escape(in_font(plain, font)), 1)
        tag = {"superscript": "sup", "subscript": "sub"}.get(_first(looks, "vertAlign"))
        if not tag and len(text) < 5 and (lift := _first(looks, "position").rstrip("pt")):
            tag = "sup" if float(lift) > 3 else "sub" if float(lift) < -3 else None
        return f"<{tag}>{text}</{tag}>" if tag else text

    def _paragraph(self, paragraph: Any) -> str:
        style = value(own := paragraph.find("{*}pPr"), "pStyle")
        looks = [*([] if own is None else [own]), *self._inherited(style, "pPr")]
        outer = self._after, self._looks
        self._after, self._looks = [], self._inherited(style, "rPr")
        text, after = self._inside(paragraph), "".join(self._after)
        self._after, self._looks = outer
        if paragraph.find("{*}pPr/{*}rPr/{*}del") is not None and not text:
            return after
        if listed := _first(looks, "numPr/numId"):
            label = self._numbering.next(listed, int(_first(looks, "numPr/ilvl") or 0))
            text = text and f"{escape(label)} {text}"
        name = value(self._styles.get(style), "name").lower()
        if name == "title" and not self.title:
            self.title = " ".join(block.text for block in blocks_in(text))
        level = name.removeprefix("heading ") if name.startswith("heading ") else ""
        level = level or str(int(_first(looks[own is not None :], "outlineLvl") or 9) + 1)
        is_heading = len(level) == 1 and local_name(paragraph.getparent()) != "tc"
        tag = f"h{level}" if is_heading and level.isdigit() else "p"
        return f"<{tag}>{text}</{tag}>{after}"

    def _table(self, table: Any) -> str:
        rows: list[list[_Cell]] = []
        above: dict[int, _Cell] = {}
        for row in _children(table, "tr"):
            if row.find("{*}trPr/{*}del") is not None:
                continue
            column, begun = int(value(row, "trPr/gridBefore", "0")), {}
            rows.append([_Cell("", column)] if column else [])
            for cell, across in _spans(row):
                if _goes_on(cell, "vMerge") and column in above and above[column].across == across:
                    begun[column] = above[column]
                    begun[column].down += 1
                else:
                    begun[column] = _Cell(self._inside(cell), across)
                    rows[-1].append(begun[column])
                column += across
            above = begun
        lines = (
            "".join(f'<td colspan="{c.across}" rowspan="{c.down}">{c.html}</td>' for c in row)
            for row in rows
        )
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"

    def _inherited(self, style: str, kind: str) -> list[Any]:
        """The properties of a style, then of those that it is based on."""
        seen: dict[str, Any] = {}
        while style in self._styles and style not in seen:
            seen[style] = self._styles[style].find(f"{{*}}{kind}")
            style = value(self._styles[style], "basedOn")
        return [looks for looks in seen.values() if looks is not None]

    @staticmethod
    def _is_on(looks: list[Any], name: str, default: bool = False) -> bool:
        for each in looks:
            if (found := each.find(f"{{*}}{name}")) is not None:
                return value(found, "") not in _OFF
        return default

    def _part(self, kind: str) -> Any:
        names = self._related(self._main, kind)
        return self._xml(names[0]) if names else etree.Element("none")

    def _related(self, part: str, kind: str) -> list[str]:
        folder, name = posixpath.split(part)
        if (
            links := posixpath.join(folder, "_rels", f"{name}.rels")
        ) not in self._archive.NameToInfo:
            return []
        targets = (e.get("Target") for e in self._xml(links) if e.get("Type").endswith(f"/{kind}"))
        return [posixpath.normpath(posixpath.join(folder, each)).lstrip("/") for each in targets]

    def _xml(self, name: str) -> Any:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(self._archive.read(name), parser)


def _first(looks: list[Any], path: str, name: str = "val") -> str:
    return next(filter(None, (value(each, path, name=name) for each in looks)), "")


def _spans(row: Any) -> list[tuple[Any, int]]:
    """Its cells, with how many columns each covers."""
    found: list[tuple[Any, int]] = []
    for cell in _children(row, "tc"):
        first, across = found.pop() if found and _goes_on(cell, "hMerge") else (cell, 0)
        found.append((first, across + int(value(cell, "tcPr/gridSpan", "1"))))
    return found


def _goes_on(cell: Any, merge: str) -> bool:
    found = cell.find(f"{{*}}tcPr/{{*}}{merge}")
    return found is not None and value(found, "") != "restart"


def _children(parent: Any, name: str) -> Iterator[Any]:
    """Those inside a form's content controls too."""
    for child in parent:
        if (kind := local_name(child)) == name:
            yield child
        elif kind in {"sdt", "sdtContent", "customXml", "ins"}:
            yield from _children(child, name)
