"""A PowerPoint file. A slide's number is its page, and its title is the heading."""

from collections.abc import Iterator
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import pptx
from lxml import etree
from xlfmt import format_value

from armrag.core.errors import some_of
from armrag.readers.documents.equations import linear, local_name
from armrag.readers.documents.markup import MOST_XML, blocks_in, numeral
from armrag.readers.documents.section import Section, Unread
from armrag.readers.documents.styles import in_font
from armrag.readers.text import office_file, read_bytes

_FURNITURE = {"sldNum", "dt", "ftr"}
_NUMERALS = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
}
_MOST_NAMED = 20


def read(path: Path, _encoding: str | None) -> list[Section | Unread]:
    """A section for each slide that is shown, with its notes."""
    found: list[Section | Unread] = []
    left: dict[str, list[str]] = {}
    with office_file(read_bytes(path), str(path), "a PowerPoint file", MOST_XML) as file:
        for number, slide in enumerate(pptx.Presentation(file).slides, 1):
            if slide.element.get("show") in {"0", "false"}:
                left.setdefault("hidden slides", []).append(str(number))
                continue
            for choice in slide.element.findall(".//{*}AlternateContent/{*}Choice"):
                either = choice.getparent()  # python-pptx passes over these, which hold equations
                either.getparent().replace(either, choice[0] if len(choice) else choice)
            title = slide.shapes.title
            heading = "" if title is None else _plain(_frame(title.element))
            text = _plain("".join(_shapes(shape for shape in slide.shapes if shape != title)))
            if slide.has_notes_slide and (notes := slide.notes_slide.notes_placeholder) is not None:
                said = _plain(_frame(notes.element))
                text += f"\n\nNotes: {said}" if said else ""
            if slide.element.find(".//{*}oleObj") is not None:
                left.setdefault("embedded objects on slides", []).append(str(number))
            elif not text and slide.element.find(".//{*}pic") is not None:
                left.setdefault("pictures on slides", []).append(str(number))
            if any(link.reltype.endswith("/comments") for link in slide.part.rels.values()):
                left.setdefault("comments on slides", []).append(str(number))
            found.append(Section(text=text.strip() or heading, heading=heading, page=number))
    for kind, numbers in left.items():
        message = f"In {path}, these are not read: {kind} {some_of(numbers, _MOST_NAMED)}."
        found.append(Unread(message, is_fault=False))
    return found


def _plain(html: str) -> str:
    return "\n\n".join(block.text for block in blocks_in(html) if block.text)


def _shapes(shapes: Any) -> Iterator[str]:
    """As HTML, from the top down. The layout's own order keeps each label with its column."""
    shown = [s for s in shapes if not s.element.xpath("*/p:cNvPr[@hidden='1' or @hidden='true']")]
    laid_out = (shape for shape in shown if shape.is_placeholder)
    for place in sorted(shown, key=lambda shape: (shape.top or 0, shape.left or 0)):
        shape = next(laid_out) if place.is_placeholder else place
        element = shape.element
        if (role := element.find("*/{*}nvPr/{*}ph")) is not None and role.get("type") in _FURNITURE:
            continue
        if local_name(element) == "grpSp":
            yield from _shapes(shape.shapes)
        elif getattr(shape, "has_table", False):
            yield _table([[*map(_cell, row.iter("{*}tc"))] for row in element.iter("{*}tr")])
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart.element)
        elif (diagram := element.find(".//{*}relIds")) is not None:
            link = next(link for name, link in diagram.items() if name.endswith("}dm"))
            parser = etree.XMLParser(resolve_entities=False)
            yield _frame(etree.fromstring(shape.part.related_part(link).blob, parser))
        else:
            yield _frame(element)


def _table(rows: list[list[str]]) -> str:
    return "<table>" + "".join(f"<tr>{''.join(row)}</tr>" for row in rows) + "</table>"


def _cell(cell: Any) -> str:
    if {cell.get("hMerge"), cell.get("vMerge")} & {"1", "true"}:
        return ""
    down, across = int(cell.get("rowSpan", 1)), int(cell.get("gridSpan", 1))
    return f'<td rowspan="{down}" colspan="{across}">{_frame(cell)}</td>'


def _chart(chart: Any) -> Iterator[str]:
    """Its titles, and each series as the values that were saved with it."""

    yield from map(_frame, chart.iter("{*}title"))
    for series in chart.iter("{*}ser"):
        labels, values = (
            [level for name in names for level in _levels(series.find(f"{{*}}{name}"))]
            for names in (("cat", "xVal"), ("val", "yVal"))
        )
        rows = [[""] * len(labels) + [series.findtext("{*}tx//{*}v") or ""]]
        groups = [""] * len(labels)
        for at in sorted({at for level in labels + values for at in level}):
            groups = [level.get(at, last) for level, last in zip(labels, groups, strict=True)]
            rows.append([*groups, *(level.get(at, "") for level in values)])
            groups[-1:] = [""] * bool(groups)  # only the name of a group goes on
        yield _table([[f"<td>{escape(cell)}</td>" for cell in row] for row in rows])


def _levels(data: Any) -> Iterator[dict[int, str]]:
    """Labels or values as displayed, by their place. Groups of labels come first."""
    if data is None:
        return
    form = data.findtext(".//{*}formatCode") or "General"
    for level in data.findall(".//{*}lvl")[::-1] or [data]:
        points = {
            int(point.get("idx")): point.findtext("{*}v") or "" for point in level.iter("{*}pt")
        }
        for at, text in points.items() if form != "General" else ():
            with suppress(ArithmeticError, ValueError):
                points[at] = format_value(float(text), form)
        yield points


def _frame(element: Any) -> str:
    counts: dict[int, int] = {}
    paragraphs = []
    for paragraph in element.iter("{*}p"):
        if not (text := "".join(map(_run, paragraph))):
            continue
        depth = 0 if (looks := paragraph.find("{*}pPr")) is None else int(looks.get("lvl", 0))
        rule = paragraph.find("{*}pPr/{*}buAutoNum")
        counts = {at: count for at, count in counts.items() if at < depth + (rule is not None)}
        if rule is not None:
            counts[depth] = counts.get(depth, int(rule.get("startAt", 1)) - 1) + 1
            label = numeral(counts[depth], _NUMERALS.get((kind := rule.get("type", ""))[:7], ""))
            text = f"{'(' * kind.endswith('Both')}{label}{')' if 'Paren' in kind else '.'} {text}"
        paragraphs.append(f"<p>{text}</p>")
    return "".join(paragraphs)


def _run(run: Any) -> str:
    if (name := local_name(run)) == "m":
        return f"<math>{escape(linear(run))}</math>"
    text = run.findtext("{*}t") or ""
    if name == "br" or (looks := run.find("{*}rPr")) is None:
        return "<br/>" if name == "br" else escape(text)
    if looks.get("strike", "noStrike") != "noStrike":
        return ""
    for font in looks.iterchildren("{*}latin", "{*}sym"):
        is_meant = local_name(font) == "latin"
        face = font.get("typeface", "")
        text = "".join(in_font(c, face) if is_meant or c >= "\uf000" else c for c in text)
    lift = float(looks.get("baseline", "0").rstrip("%"))
    tag = "sup" if lift > 0 else "sub" if lift < 0 else "span"
    return f"<{tag}>{escape(text)}</{tag}>"
