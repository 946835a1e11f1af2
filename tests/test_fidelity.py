"""A passage says what its page says, and `add` names what it does not read."""

import csv
import datetime
import gzip
import random
import re
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import docx
import openpyxl
import pptx
import promises
import pypdfium2
import pytest
import xlsxwriter
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from lxml import etree
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.utils import get_column_letter
from openpyxl.xml.constants import SHEET_MAIN_NS
from pdfs import at, write_pdf
from pptx.chart.data import CategoryChartData

from armrag import InputError, Memory, Review, diagnose
from armrag.models.encoders import DEFAULT_ENCODER, encode, open_encoder
from armrag.readers.chunking import chunk
from armrag.readers.documents import Section, read_document

INPUTS = Path(__file__).resolve().parents[2] / "shared" / "inputs"

WEEKDAYS = "| | Weekday | Weekend |\n| Adult | 12 | 15 |\n| Child | 6 | 8 |"
RIGHT = {
    "csv-blank-header.csv": [WEEKDAYS],
    "csv-one-column.csv": [
        "Note\nLock up, then leave",
        "Note\nLunch is at noon",
        "Note\nPark north, not south",
        "Note\nBring gloves, boots, and a hat",
    ],
    "csv-two-row-header.csv": [
        "| Depot | Spring | | Autumn | |\n| | In | Out | In | Out |\n"
        "| Leeds | 10 | 20 | 30 | 40 |\n| York | 11 | 21 | 31 | 41 |"
    ],
    "docx-fraction.docx": [
        "Add 1/2 litre of oil. The diagonal is sqrt(2) metres. The total is 3(4+5)."
    ],
    "docx-headerless.docx": ["| Bolt | M8 | 0.12 |\n| Nut | M8 | 0.05 |\n| Washer | M8 | 0.02 |"],
    "docx-nested.docx": ["Rates\n\n| Grade | Day | Night |\n| A | 10 | |\n| B | | 14 |"],
    "docx-numbering.docx": [
        "1. Switch off the pump.\n\n2. Close the inlet.\n\n3. Drain the tank.\n\n"
        "Step 2 needs two people."
    ],
    "docx-strike.docx": ["The fee is 55 euros."],
    "docx-symbol.docx": ["The dose is 5 µg, at −20 degrees."],
    "docx-two-row-header.docx": [
        "| Depot | 2023 | 2023 | 2024 | 2024 |\n| Depot | In | Out | In | Out |\n"
        "| Leeds | 10 | 20 | 30 | 40 |"
    ],
    "html-checks.html": [
        "| Feature | Free | Pro |\n| Export | No | Yes |\n| Audit log | No | Yes |"
    ],
    "html-infobox.html": ["| Type | Cooperative |\n| Founded | 1987 |\n| Staff | 420 |"],
    "html-math.html": ["Add 1/2 litre, or 2 1/2 cups. Price: $19^99."],
    "html-ol.html": ["4. Close the inlet.\n\n5. Drain the tank.\n\nStep 5 needs two people."],
    "pdf-columns-by-row.pdf": [
        "Returns are accepted for thirty days after the goods arrive.\n\n"
        "Repairs are free for two years from the day of purchase."
    ],
    "pdf-exponent.pdf": ["The pump lasts 10^6 cycles. The fee is $250^1 a year."],
    "pdf-form.pdf": ["Expense claim for the spring trade fair\nAmount claimed: 4,750 euros"],
    "pdf-hyphen.pdf": [
        "Order the filter with part number KX-4410 from the depot. Staff may re-sign the form. "
        "A third-party check takes 10-15 days, and is mandatory for all sites."
    ],
    "pdf-page-break.pdf": [
        "Staff get paid leave each year. The allowance for part-time staff is 14 days, counted "
        "from the first of April.",
        "Parking is free on the north lot.",
    ],
    "pdf-scan-with-stamp.pdf": ["Signed envelope ID: 7F3A91C2-55D0-4B1E-9A77-0C2D6E8B4F10"],
    "pdf-table-blank.pdf": ["| Item | Debit | Credit |\n| Rent | 500 | |\n| Refund | | 500 |"],
    "real-docx-strict": ["Some text"],
    "xlsx-blank-header.xlsx": [WEEKDAYS],
    "xlsx-currency.xlsx": [
        "| Item | Price | Tax |\n| Desk | $120.00 | 7.5% |\n| Lamp | €120.00 | 20.0% |\n"
        "| Rug | ¥120 | -5.0% |"
    ],
    "xlsx-hidden.xlsx": ["| Item | Price |\n| Desk | 120 |"],
    "xlsx-key-value.xlsx": [
        "| Company | Acme Tools |\n| Returns | Thirty days |\n| Warranty | Two years |"
    ],
    "xlsx-merged-rows.xlsx": [
        "| Zone | Parcel | Fee |\n| North | Small | 4 |\n| North | Large | 9 |\n"
        "| South | Small | 5 |\n| South | Large | 12 |"
    ],
    "xlsx-one-cell.xlsx": ["The office is shut on Fridays."],
    "xlsx-same-header.xlsx": [
        "| Item | Price | Unit | Weight | Unit |\n| Desk | 120 | EUR | 30 | kg |"
    ],
    "xlsx-two-row-header.xlsx": [
        "| Depot | Spring | Spring | Autumn | Autumn |\n| Depot | In | Out | In | Out |\n"
        "| Leeds | 10 | 20 | 30 | 40 |\n| York | 11 | 21 | 31 | 41 |"
    ],
    "xlsx-two-tables.xlsx": [
        "| Product | Price | Stock |\n| Kettle | 25 | 7 |\n| Toaster | 30 | 2 |",
        "| Courier | Days | Fee |\n| Swift | 2 | 6 |",
    ],
    "xlsx-uncached.xlsx": ["| Item | Each | Count | Total |\n| Desk | 120 | 3 | =B2*C2 |"],
}
NAMED = {
    "pdf-scan-with-stamp.pdf": "page 1: this may be a scan",
    "xlsx-hidden.xlsx": "hidden sheets 'Old'",
    "xlsx-uncached.xlsx": "Sheet!D2",
}


@pytest.fixture
def inputs(monkeypatch):
    if not INPUTS.is_dir():
        pytest.skip("the awkward documents are not in ../shared/inputs")
    monkeypatch.setenv("PATH", "")  # no OCR
    return INPUTS


def tidy(text):
    return re.sub(" +", " ", text)


def stored(memory, path):
    unread = memory.add(path).unread
    return [tidy(entry.text) for entry in memory.entries()], " ".join(unread)


def read(name):
    parts = [*read_document(Path(name))]
    text = "\n\n".join(part.text for part in parts if isinstance(part, Section) and part.text)
    return tidy(text), " ".join(part.message for part in parts if not isinstance(part, Section))


@pytest.mark.parametrize("name", RIGHT)
def test_an_awkward_document_is_stored_as_it_reads(memory, inputs, name):
    texts, unread = stored(memory, inputs / name)
    assert texts == RIGHT[name]
    assert NAMED[name] in unread if name in NAMED else not unread


@pytest.mark.parametrize(
    ("name", "held"),
    [
        ("real-pdf-arabic", "وحل المشكلات من خلال"),
        ("real-xlsx-datasheet", "| Rated system frequency | | Hz | : | 134 |"),
        ("real-xlsx-segments", r"(?s)\| \| Sales .*\| Zone NA \| 12,553 \|"),
    ],
)
def test_a_real_document_keeps_its_words_together(memory, inputs, name, held):
    pattern = held if held.startswith("(?s)") else re.escape(held)
    assert any(re.search(pattern, text) for text in stored(memory, inputs / name)[0])


def test_a_code_that_a_line_breaks_is_found(memory, inputs):
    memory.add(inputs / "pdf-hyphen.pdf")
    assert len(memory.search("KX-4410", retriever="bm25")) == 1


def cells_in(file):
    if file.suffix == ".xlsx":
        sheets = (
            s for s in openpyxl.load_workbook(file, data_only=True) if s.sheet_state == "visible"
        )
        return {c for sheet in sheets for row in sheet.values for c in row if isinstance(c, str)}
    if file.suffix == ".csv":
        return {cell for row in csv.reader(file.read_text().splitlines()) for cell in row}
    body = etree.fromstring(zipfile.ZipFile(file).read("word/document.xml"))
    return {text.text or "" for text in body.iterfind(".//{*}tc//{*}t")}


def test_no_cell_of_a_spreadsheet_or_a_word_table_is_lost(memory, inputs):
    def letters(text):
        return re.sub(r"[\s^()]", "", text)

    files = [file for file in inputs.rglob("*") if file.suffix in {".xlsx", ".docx"}]
    memory.add(*(files := [*files, *inputs.glob("*.csv")]))
    assert len(files) >= 23
    for file in files:
        held = [letters(e.text) for e in memory.entries() if e.source == str(file)]
        assert [c for c in cells_in(file) if not any(letters(c) in text for text in held)] == []


def random_table(draw):
    """The rows as they read with merged cells filled in, the merges, and how many rows head it."""
    width, height, top = draw.randint(2, 12), draw.choice([2, 5, 30]), draw.randrange(3)
    values = ["", "", "yes", "yes", "a, b", 'say "so"', "x|y", "<b>", "7", "7", "0.5", "two words"]
    rows = [
        [draw.choice(["", "Part"]), *(f"H{n}c{c}" for c in range(1, width))] for n in range(top)
    ]
    rows += [[f"row{n}", *draw.choices(values, k=width - 1)] for n in range(height)]
    rows[0][-1] = rows[0][-1] or "last"
    if not top:
        rows[0][1:] = [cell or "7" for cell in rows[0][1:]]
    merges = [(0, 1, 1, 2)] if top == 2 and width > 2 else []
    for row in range(top + 1, len(rows) - 1, 3):
        column = draw.randrange(1, width)
        merges.append((row, column, draw.randint(1, 2), draw.randint(1, min(3, width - column))))
    for row, column, down, across in merges:
        for covered in rows[row : row + down]:
            covered[column : column + across] = [rows[row][column] or "both"] * across
    if top == 2 and width == 2:
        rows[1][0] = ""
    return rows, merges, top


def save_table(suffix, rows, merges):
    name, spans = f"table.{suffix}", {(r, c): (down, across) for r, c, down, across in merges}
    covered = {(r + i, c + j) for r, c, d, a in merges for i in range(d) for j in range(a)} - {
        *spans
    }
    cells = [
        (r, c, x) for r, row in enumerate(rows) for c, x in enumerate(row) if (r, c) not in covered
    ]
    if suffix == "csv":
        with open(name, "w", newline="") as file:
            csv.writer(file).writerows(rows)
    elif suffix == "xlsx":
        sheet = (book := openpyxl.Workbook()).active
        for r, c, text in cells:
            sheet.cell(r + 1, c + 1, float(text) if text in {"7", "0.5"} else text or None)
        for r, c, down, across in merges:
            sheet.merge_cells(None, r + 1, c + 1, r + down, c + across)
        book.save(name)
    elif suffix == "docx":
        word = docx.Document()
        places = [row.cells for row in word.add_table(len(rows), len(rows[0])).rows]
        for r, c, text in cells:
            places[r][c].text = text
        for r, c, down, across in merges:
            places[r][c].merge(places[r + down - 1][c + across - 1])
        word.save(name)
    else:
        lines = [etree.Element("tr") for _ in rows]
        for r, c, text in cells:
            down, across = map(str, spans.get((r, c), (1, 1)))
            etree.SubElement(lines[r], "td", rowspan=down, colspan=across).text = text
        Path(name).write_bytes(b"<table>" + b"".join(map(etree.tostring, lines)))
    return Path(name)


def grid_in(passage):
    lines = (re.split(r"(?<!\\)\|", line)[1:-1] for line in passage.split("\n"))
    return [[cell.strip().replace("\\|", "|") for cell in line] for line in lines]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "docx", "html"])
def test_every_cell_of_a_random_table_is_in_its_row_under_its_column(suffix):
    for seed in range(30):
        rows, merges, top = random_table(random.Random(seed))
        sections = read_document(save_table(suffix, rows, merges))
        texts = [text for s in sections for text in chunk(s.text, lambda t: len(t.split()), 150)]
        grids = [*map(grid_in, texts)]
        assert all(row in rows for grid in grids for row in grid), seed
        for row in rows[top:]:
            assert any(row in grid and grid[:top] == rows[:top] for grid in grids), (seed, row)


def test_a_wide_row_and_a_long_cell_keep_their_labels():
    names, story = (
        [f"name{n}" for n in range(40)],
        " ".join(f"Event {n} was long." for n in range(60)),
    )
    Path("wide.csv").write_text(f"id,{','.join(names)},story\nfirst,{'5,' * 40}{story}\n")
    (section,) = read_document(Path("wide.csv"))
    texts = [*chunk(section.text, lambda text: len(text.split()), 60)]
    assert max(len(text.split()) for text in texts) <= 60
    pairs = [pair for text in texts for pair in zip(*grid_in(text), strict=True)]
    assert pairs.count(("id", "first")) == len(texts)
    assert [name for name, value in pairs if value == "5"] == names
    assert " ".join(value for name, value in pairs if name == "story") == story


def test_vectors_belong_to_the_rows_of_even_a_short_table(memory):
    Path("fees.csv").write_text("item,fee\nsoap,2\ntea,4\n")
    texts = ["fees\nitem: soap; fee: 2", "fees\nitem: tea; fee: 4"]
    vectors = encode(open_encoder(DEFAULT_ENCODER), texts, "passage")
    assert memory.add("fees.csv", vectors=vectors).passages == 2


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("H<sub>2</sub>O, log<sub>2</sub>8, 1<sup>st</sup>", "H2O, log_(2)8, 1st"),
        ("x<sup>n+1</sup>, 10<sup>-</sup><sup>3</sup> s", "x^(n+1), 10^-3 s"),
        ("<style>p .was{text-decoration:line-through}</style><p><b class=was>40</b>55", "55"),
        ("<style>.done b{text-decoration:line-through}</style><p><b>40</b>", "40"),
        ("10<span style='vertical-align: super'>6</span>", "10^6"),
        ("<ol type=a reversed><li>X<ol type=I start=4><li>Y</ol><li>Z", "b. X\n\nIV. Y\n\na. Z"),
        ("<math><mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow><mn>2</mn></mfrac>", "(a+1)/2"),
        ("<math><msup><mfrac><mn>1</mn><mn>3</mn></mfrac><mn>2</mn></msup>", "(1/3)^2"),
        ("2<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math> cups", "2 1/2 cups"),
        ("10<sup>6</sup><sup>[1]</sup>, x<sup>2<sup>n</sup></sup>", "10^6[1], x^(2^n)"),
        ("x<sup>e</sup>, 2<sup>e</sup><pre>10<sup>3</sup></pre>", "x^e, 2e\n\n10^3"),
        ("<math><mfrac><mn>1</mn><mn>2</mn></mfrac></math>5 cups", "1/2 5 cups"),
        ("<math><menclose notation=horizontalstrike><mn>4</mn></menclose><mn>5</mn>", "5"),
        ("5 <font face=Symbol>m</font>g, $19<b style='vertical-align:top'>99", "5 µg, $19^99"),
        ("<p style='display:flex'><b>10</b><b>20</b>", "10 20"),
        ("<style>ol{list-style:upper-roman}</style><ol start=2><li>X", "II. X"),
        ("<style>body{display:none}@media print{p{display:none}}</style>A<p>B", "A\n\nB"),
        ("<style>.a{display:none}.open .a{display:block}</style>Why?<p class=a>So", "Why?\n\nSo"),
        ("<table><tr><td><h2>A</h2><td><tr><td><td colspan=999>4</table>", "| A | |\n| | 4 |"),
        ("<table><tr><td><i class='fa fa-check'></i><td>10<br>200</table>", "| ✓ | 10; 200 |"),
    ],
)
def test_position_and_style_in_html(markup, text):
    Path("a.html").write_text(markup)
    assert read("a.html") == (text, "")


def test_a_table_that_is_built_of_roles_is_a_grid():
    row = '<div role="row"><span role="cell">{}</span><span role="cell">{}</span></div>'.format
    Path("roles.html").write_text(f'<div role="table">{row("a", "b")}{row(1, 2)}</div>')
    assert read("roles.html") == ("| a | b |\n| 1 | 2 |", "")


def test_what_a_style_sheet_hides_is_named():
    hidden = "<b class=draft>40</b><tt style='visibility: hidden'>41</tt>"
    Path("a.html").write_text(f"<style>.draft {{DISPLAY: none}}</style>Fee {hidden}55")
    assert read("a.html") == (
        "Fee 55",
        "In a.html, these are not read: parts that its styles hide (2).",
    )


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("Fee ~~40~~55<!-- 99 --><del>1</del> `~~a~~`", "Fee 55 `~~a~~`"),
        ("- ~~a~~b\n\n  ```\n  ~~c~~\n  ```", "- b\n\n ```\n ~~c~~\n ```"),
        ("3. a\n3. b\n   1. c\n   1. d", "3. a\n4. b\n 1. c\n 2. d"),
        ("a | b\n-|-\n|| ~~1~~2 | 3 |", "| a | b | |\n| | 2 | 3 |"),
    ],
)
def test_markdown_says_what_it_shows(source, text):
    Path("a.md").write_text(source)
    assert read("a.md") == (text, "")


def test_word_gives_a_chosen_option_and_what_a_struck_style_spares():
    word = docx.Document()
    word.styles.add_style("Gone", 1).font.strike = True
    (run := word.add_paragraph("Basic", "Gone").add_run("Plan: ")).font.strike = False
    options = '<w:result w:val="1"/><w:listEntry w:val="Basic"/><w:listEntry w:val="Gold"/>'
    field = f"<w:ffData><w:ddList>{options}</w:ddList></w:ffData>"
    run.element.append(parse_xml(f"<w:fldChar {nsdecls('w')}>{field}</w:fldChar>"))
    word.save("a.docx")
    assert read("a.docx") == ("Plan: Gold", "")


def test_word_numbers_clauses_as_it_shows_them_and_names_comments():
    word, space = docx.Document(), nsdecls("w")
    levels = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (start, style, text) in enumerate(
            [(3, "decimal", "%1."), (1, "decimal", "%1.%2"), (1, "lowerLetter", "(%3)")]
        )
    )
    rules, kind = word.part.numbering_part.element, '<w:abstractNumId w:val="90"/>'
    again = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    rules.append(parse_xml(f'<w:abstractNum {space} w:abstractNumId="90">{levels}</w:abstractNum>'))
    rules.append(parse_xml(f'<w:num {space} w:numId="90">{kind}</w:num>'))
    rules.append(parse_xml(f'<w:num {space} w:numId="91">{kind}{again}</w:num>'))
    for name, depth in ((90, 0), (90, 1), (90, 2), (0, 0), (90, 1), (90, 0), (90, 1), (91, 0)):
        listed = f'<w:numPr {space}><w:ilvl w:val="{depth}"/><w:numId w:val="{name}"/></w:numPr>'
        (paragraph := word.add_paragraph("X")).paragraph_format.element.get_or_add_pPr().append(
            parse_xml(listed)
        )
    word.add_comment(paragraph.runs, "Is this so?")
    word.sections[0].header.paragraphs[0].text = "Edition 7"
    word.save("a.docx")
    text, unread = read("a.docx")
    labels = ["3. X", "3.1 X", "(a) X", "X", "3.2 X", "4. X", "4.1 X", "1. X", "Edition 7"]
    assert text.split("\n\n") == labels
    assert "comments (1)" in unread


def test_a_workbook_is_read_as_displayed_and_counts_as_whole(memory):
    sheet = (book := openpyxl.Workbook()).active
    power = CellRichText("10", TextBlock(InlineFont(vertAlign="superscript"), "6"))
    for row in ([7, "secret", -20, datetime.date(2026, 2, 1), power, 1.5, "old"], ["hidden"]):
        sheet.append(row)
    for place, form in {"A1": "000", "C1": '0 "kr";[Red]0 "kr"', "F1": "# ?/?"}.items():
        sheet[place].number_format = form
    sheet["G1"].font = openpyxl.styles.Font(strike=True)
    sheet.column_dimensions["B"].hidden = sheet.row_dimensions[2].hidden = True
    book.save("a.xlsx")
    texts, unread = stored(memory, "a.xlsx")
    assert texts == ["| 007 | -20 kr | 2026-02-01 | 10^6 | 1 1/2 |"]
    assert re.findall(r"Sheet!\w+", unread) == ["Sheet!B", "Sheet!G1", "Sheet!2"]
    assert memory.add("a.xlsx").unchanged == 1


def test_a_workbook_names_what_lies_over_its_cells_and_reads_durations_and_symbols(monkeypatch):
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet("S")
        sheet.write("A1", 1.25, book.add_format({"num_format": "[h]:mm"}))
        sheet.write("B1", "ü", book.add_format({"font_name": "Wingdings"}))
        sheet.write("C1", "=A1*2")  # saved with the value 0
        sheet.write_comment("A1", "Late")
        sheet.insert_textbox("E2", "Prices rise in May")
    text, unread = read("a.xlsx")
    assert text == "| 30:00 | ✓ | =A1*2 |"
    assert all(named in unread for named in ("S!C1", "comments on 'S'", "text boxes on 'S'"))
    monkeypatch.setitem(sys.modules, "mammoth", None)
    assert "'documents' extra: S!B1" in read("a.xlsx")[1]


def test_a_slide_keeps_labels_with_their_columns_and_shows_a_chart_as_displayed():
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[4])
    for shape, text in zip(slide.placeholders, ["Plans", "Basic", "5", "Gold", "50"], strict=True):
        shape.text = text
    (hidden := slide.shapes.add_textbox(0, 0, 9, 9)).text = "Draft"
    hidden.element.nvSpPr.cNvPr.set("hidden", "1")
    year = (values := CategoryChartData("0%")).add_category("2025")
    for half in ("H1", "H2"):
        year.add_sub_category(half)
    values.add_series("Share", (0.1, 0.2))
    slide.shapes.add_chart(51, 0, deck.slide_height, 100, 100, values)
    deck.save("a.pptx")
    chart = "| | | Share |\n| 2025 | H1 | 10% |\n| 2025 | H2 | 20% |"
    assert read("a.pptx")[0].split("\n\n") == ["Basic", "5", "Gold", "50", chart]


def with_part(name, part, xml):
    (docx.Document() if name.endswith("docx") else openpyxl.Workbook()).save(name)
    with zipfile.ZipFile(name) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()} | {part: xml}
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for each, content in parts.items():
            archive.writestr(each, content)
    return name


def word_with(body):
    xml = f"<w:document {nsdecls('w')}><w:body>{body}</w:body></w:document>"
    return with_part("a.docx", "word/document.xml", xml)


def sheet_with(*places):
    rows = (f'<row r="{row}"><c r="{name}{row}"><v>1</v></c></row>' for name, row in places)
    xml = f'<worksheet xmlns="{SHEET_MAIN_NS}"><sheetData>{"".join(rows)}</sheetData></worksheet>'
    return with_part("a.xlsx", "xl/worksheets/sheet1.xml", xml)


def page_with(markup):
    Path("a.html").write_text(markup)
    return "a.html"


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: word_with("<w:p/>" * 9_000_000), "over 50 MB"),
        (lambda: sheet_with(("A", 2_000_000_000)), "over 1,048,576 rows"),
        (lambda: sheet_with(*((get_column_letter(n), n) for n in range(1, 1500))), "blank and"),
        (lambda: page_with("<table>" + "<tr><td>a<td colspan=999 rowspan=0>" * 99), "columns"),
        (lambda: page_with(f"<table><tr><td>a<td rowspan=0>{'b' * 9999}{'<tr>' * 999}"), "repeat"),
    ],
)
def test_a_small_file_that_would_swell_is_refused(make, fault):
    with pytest.raises(InputError, match=fault):
        read(make())


def test_a_table_in_a_merged_cell_is_given_once():
    body = "<w:p><w:r><w:t>core</w:t></w:r></w:p>"
    for _ in range(8):
        cells = (body, "<w:tcPr><w:vMerge/></w:tcPr>")
        rows = (f"<w:tr><w:tc>{cell}</w:tc><w:tc/></w:tr>" for cell in cells)
        body = f"<w:tbl>{''.join(rows)}</w:tbl>"
    assert read(word_with(body))[0].count("core") == 2  # in the two rows of the innermost


def test_a_slide_is_a_page_with_its_table_chart_and_notes(memory):
    deck = pptx.Presentation()
    hidden, slide = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    hidden.element.set("show", "0")
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = "Sales", "Before tax."
    (values := CategoryChartData()).categories = ["East", "West"]
    values.add_series("Sold", (19, 21))
    slide.shapes.add_chart(51, 0, 900, 100, 100, values)
    table = slide.shapes.add_table(2, 2, 0, 500, 100, 100).table
    for cell, text in zip(table.iter_cells(), ["North", "4", "", "9"], strict=True):
        cell.text = text
    table.cell(0, 0).merge(table.cell(1, 0))
    deck.save("a.pptx")
    assert "hidden slides 1" in memory.add("a.pptx").unread[0]
    (entry,) = memory.entries()
    assert (entry.page, entry.heading) == (2, "Sales")
    assert tidy(entry.text).split("\n\n") == [
        "| North | 4 |\n| North | 9 |",
        "| | Sold |\n| East | 19 |\n| West | 21 |",
        "Notes: Before tax.",
    ]


def table_at(y, *rows, columns=(72, 200, 330)):
    cells = (
        (x, y - 16 * n, text)
        for n, row in enumerate(rows)
        for x, text in zip(columns, row, strict=True)
    )
    return "".join(at(*cell) for cell in cells if cell[2])


LEDGER = table_at(600, ("Item", "Debit", "Credit"), ("Rent", "500", ""), ("Refund", "", "70"))
LEDGER_TEXT = "| Item | Debit | Credit |\n| Rent | 500 | |\n| Refund | | 70 |"
STRIKE = "/Annots [<< /Subtype /StrikeOut /Rect [0 0 600 790] /QuadPoints [{}] >>]"
ACROSS = "".join(f"66 {y} m 400 {y} l S " for y in (612, 596, 580, 564))
CODE = [(72, 700, "if x:"), (98.4, 686, "rate  = 2   # tax"), (98.4, 672, "base  = 10  # flat")]


def lines(xs, ys):
    """A line down each of `xs`, and one across each of `ys`."""
    down = (f"{x} {ys[0]} m {x} {ys[-1]} l S " for x in xs)
    return "".join([*down, *(f"{xs[0]} {y} m {xs[-1]} {y} l S " for y in ys)])


@pytest.mark.parametrize(
    ("pages", "extra", "text"),
    [
        ([at(72, 700, "Fee: 4055") + "97 703.5 m 109 703.5 l S"], "", "Fee: 55"),
        ([at(72, 700, "Fee: 4055") + "20 703.5 m 590 703.5 l S"], "", "Fee: 4055"),
        (["BT /F 11 Tf 72 700 Td (5 ) Tj /S 11 Tf (m) Tj /F 11 Tf (g) Tj ET"], "", "5 µg"),
        ([f"0 1 -1 0 700 0 cm {LEDGER}"], "/Rotate 90", LEDGER_TEXT),
        ([f"0 -1 1 0 -100 700 cm {LEDGER}"], "/Rotate 270", LEDGER_TEXT),
        (
            [LEDGER, table_at(600, ("Tea", "3", ""), ("Sale", "", "9"))],
            "",
            f"{LEDGER_TEXT}\n\n| Item | Debit | Credit |\n| Tea | 3 | |\n| Sale | | 9 |",
        ),
        ([at(72, 700, "Fee: 4055")], STRIKE.format("97 710 109 710 97 697 109 697"), "Fee: 55"),
        (
            ["".join(at(*line, font="C") for line in CODE)],
            "",
            "if x:\n rate = 2 # tax\n base = 10 # flat",
        ),
        (
            [LEDGER, table_at(600, ("Tea", "", "3"), ("Sale", "", "9"))],
            "",
            f"{LEDGER_TEXT}\n\n| Item | Debit | Credit |\n| Tea | | 3 |\n| Sale | | 9 |",
        ),
        (  # cells that are close together, and one that is merged down the table
            [
                table_at(600, ("", "10", "20"), ("", "30", ""), columns=(72, 102, 118))
                + at(72, 592, "Ann")
                + lines((70, 100, 116, 132), (612, 580))
                + "100 596 m 132 596 l S"
            ],
            "",
            "| Ann | 10 | 20 |\n| Ann | 30 | |",
        ),
        ([LEDGER + lines((190, 320, 400), (612, 596, 580, 564)) + ACROSS], "", LEDGER_TEXT),
        ([LEDGER + lines((66, 190, 320, 400), (612, 596, 564))], "", LEDGER_TEXT),
        ([LEDGER + lines((66, 190, 320, 400), (596, 580, 564))], "", LEDGER_TEXT),
        (
            [at(72, 700, "Paid:")],
            "/Annots [<< /Subtype /FreeText /Rect [105 695 200 712] /Contents (in May) >>]",
            "Paid: in May",
        ),
    ],
)
def test_the_layout_of_a_pdf(pages, extra, text):
    assert read(write_pdf("a.pdf", *pages, extra=extra)) == (text, "")


def test_a_pdf_names_its_comments_and_is_read_through_a_group():
    note = "/Annots [<< /Subtype /Text /Rect [0 0 9 9] /Contents (Wrong) >>]"
    page = at(72, 700, "Fee: 4055") + "97 703.5 m 109 703.5 l S"
    inner = pypdfium2.PdfDocument(write_pdf("a.pdf", page, extra=note))
    assert read("a.pdf") == ("Fee: 55", "a.pdf, page 1: its comments are not read.")
    page = (outer := pypdfium2.PdfDocument.new()).new_page(612, 792)
    group = inner.page_as_xobject(0, outer).as_pageobject()
    group.transform(pypdfium2.PdfMatrix().translate(20, -90))
    page.insert_obj(group)
    page.gen_content()
    outer.save("b.pdf")
    assert read("b.pdf") == ("Fee: 55", "")


def test_a_running_header_is_kept_once_and_page_numbers_never():
    pages = (
        at(72, 760, "Staff rules") + at(72, 500, f"Rule {n * 7}.") + at(290, 40, f"Page {n} of 3")
        for n in (1, 2, 3)
    )
    found = [(s.page, s.heading, s.text) for s in read_document(Path(write_pdf("a.pdf", *pages)))]
    assert found == [(1, "Staff rules", "Rule 7."), (2, "", "Rule 14."), (3, "", "Rule 21.")]


@pytest.mark.slow
def test_a_scan_is_named_and_read_once_ocr_is_installed(memory, program, monkeypatch):
    folder = Path(program("tesseract", "tesseract")).parent
    page = pypdfium2.PdfDocument(write_pdf("a.pdf", LEDGER + ACROSS))[0]
    page.render(scale=3).to_pil().save("scan.pdf", resolution=216)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="Nothing could be added"):
        memory.add("scan.pdf")
    monkeypatch.setenv("PATH", str(folder))
    texts, unread = stored(memory, "scan.pdf")
    assert texts == [LEDGER_TEXT]
    assert "page 1: read by OCR" in unread
    monkeypatch.setenv("ARMRAG_OCR_LANGUAGE", "none")
    assert "Tesseract failed" in read("scan.pdf")[1]


def outdated(memory):
    return " ".join(found.state for found in diagnose(memory) if "readers" in found.subject)


@pytest.mark.parametrize("name", ["sqlite-4.db.gz", "sqlite-5.db.gz"])
def test_a_released_memory_has_its_files_named_and_read_again(name):
    Path("old.db").write_bytes(gzip.decompress((promises.FOLDER / name).read_bytes()))
    text = "# Returns\nReturns take 30 days.\n# 東京\nThe Tokyo office opens at nine.".encode()
    with Memory("old.db", collection="étude") as memory:
        assert "upload:handbook.md" in outdated(memory)
        added = memory.ingestion(None, None).add_upload("handbook.md", text)
        assert (added.reread, added.encoded, added.removed) == (1, 0, 0)
        assert not outdated(memory)
        assert memory.ingestion(None, None).add_upload("handbook.md", text).unchanged == 1


def test_an_owner_is_named_with_a_file_that_an_older_reader_read():
    Path("a.txt").write_text("The fee is 55.")
    with Memory("armrag.db", owner="ann") as memory:
        memory.add("a.txt")
        with closing(sqlite3.connect("armrag.db")) as db, db:
            db.execute("UPDATE documents SET content_hash = substr(content_hash, 3)")
        assert "a.txt (--owner ann)" in outdated(memory)
        assert memory.add("a.txt").reread == 1
        assert [(entry.owner, entry.status) for entry in memory.entries()] == [("ann", "active")]


def test_what_an_older_reader_misread_is_replaced_and_its_edits_can_be_restored(cli, memory):
    (file := Path("fee.html").resolve()).write_text("<p>The fee is <s>40</s>55.")
    memory.ingestion(None, None).add_sections(file, [Section(text="The fee is 4055.")])
    edit = Review(memory).edit(next(iter(memory.entries())).id, "The fee is 55 euros.")
    with closing(sqlite3.connect("armrag.db")) as db, db:
        db.execute("UPDATE documents SET content_hash = substr(content_hash, 3)")
    assert str(file) in cli("doctor").out
    added = cli("add", file)
    assert "1 file read again" in added.out
    assert edit.id in added.err
    assert {(entry.text, entry.status) for entry in memory.entries()} == {
        ("The fee is 55.", "active"),
        (edit.text, "retired"),
    }
    assert str(file) not in cli("doctor").out
    assert cli("restore", edit.id).status == 0
    assert edit.text in {hit.entry.text for hit in memory.search("fee")}
