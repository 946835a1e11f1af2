"""`add`: reading, chunking, and keeping passages in step with files."""

import random
from pathlib import Path

import docx
import openpyxl
import pypdfium2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armrag import InputError, Memory, Review, Solver
from armrag.models.encoders import open_encoder
from armrag.readers import json_rows
from armrag.readers.chunking import chunk, sentences
from armrag.readers.documents import Section, read_document


def prose(count, seed=0):
    draw, words = random.Random(seed), ["river", "stone", "mill", "winter", "grain", "road", "bell"]
    return [
        f"Item {n} is {' '.join(draw.choices(words, k=draw.randint(5, 20)))}." for n in range(count)
    ]


def cut(text, room=10_000):
    return list(chunk(text, lambda part: len(part.split()), room))


def sections(path):
    return [part for part in read_document(Path(path)) if isinstance(part, Section)]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


@given(
    st.lists(
        st.sampled_from(["a", "Word", ". ", " ", "\n", "\n\n", "。", "字", "?"]), max_size=600
    ),
    st.integers(1, 300),
)
def test_chunks_lose_nothing_and_fit(parts, room):
    text = "".join(parts)
    chunks = list(chunk(text, len, room))
    assert "".join("".join(chunks).split()) == "".join(text.split())
    assert all(0 < len(each) <= room for each in chunks)


def test_passages_are_about_100_words_of_whole_sentences():
    chunks = cut(" ".join(prose(300)))
    assert all(each.startswith("Item") and each.endswith(".") for each in chunks)
    assert 85 < sum(len(each.split()) for each in chunks) / len(chunks) < 115
    text = "Dr. Ames paid $3.50 to J. K. Lee, i.e. too much. Why? 因为。好"
    assert [part.strip() for part in sentences(text)][1:] == ["Why?", "因为。", "好"]


def test_an_insertion_changes_only_nearby_passages():
    for seed in range(10):
        lines = prose(400, seed)
        before, after = cut(" ".join(lines)), cut(" ".join([*lines[:9], "A new fact.", *lines[9:]]))
        assert len(set(after) - set(before)) <= 6 < len(before) / 5


@pytest.mark.parametrize(
    "sentence", ["今日は川の近くで古い橋を見ました。", "วันนี้เราเดินไปตลาดริมแม่น้ำ", "x9Zq/"]
)
def test_unspaced_text_fits_the_encoder(memory, sentence):
    memory.add(write("long.txt", "".join(f"{n}{sentence}" for n in range(60))))
    encoder, entries = (
        open_encoder("sentence-transformers/all-MiniLM-L6-v2"),
        list(memory.entries()),
    )
    assert len(entries) > 1
    assert all(encoder.count_tokens(entry.searched) <= 254 for entry in entries)
    assert all(entry.text.endswith("。") for entry in entries if "。" in sentence)


def test_markdown_html_and_word_give_the_same_sections():
    write(
        "a.md",
        "---\ntitle: Guide\n---\nHello.\n\n## Fees\n### Late\nPay 5.\n\n"
        "|a|b|c|\n|-|-|-|\n|1|2|3|\n",
    )
    write(
        "a.html",
        "<title>Guide</title><header>Logo</header><nav>Home</nav><div class='side-menu'>"
        "<a href=x>About</a></div><p>Hel<b>lo</b>.<script>x()</script><h2>Fees</h2><h3>Late</h3>"
        "<div class=menu>Pay 5.</div><table><tr><th>a<th>b<th>c<tr><td>1<td>2<td>3</table>"
        "<footer>Terms</footer>",
    )
    word = docx.Document()
    word.add_heading("Guide", 0)
    word.add_paragraph("Hello.")
    word.add_heading("Fees", 2)
    word.add_heading("Late", 3)
    word.add_paragraph("Pay 5.")
    for cell, text in zip(word.add_table(2, 3)._cells, "abc123", strict=True):
        cell.text = text
    word.save("a.docx")
    for name in ("a.md", "a.html", "a.docx"):
        found = [(s.title, s.heading, s.text.removeprefix("Guide\n\n")) for s in sections(name)]
        assert found == [
            ("Guide", "", "Hello."),
            ("Guide", "Fees > Late", "Pay 5.\n\n| a | b | c |\n| 1 | 2 | 3 |"),
        ]


@pytest.mark.parametrize(
    "content",
    [
        "part,city,count\nbolt,Zürich,4\nnut,Oslo,\n",
        "Stock list\n\npart;city;count\r\nbolt;Zürich;4\r\n;;\r\nnut;Oslo;\r\n".encode("cp1252"),
        "part\tcity\tcount\nbolt\tZürich\t4\nnut\tOslo\t\n".encode("utf-16"),
    ],
)
def test_a_table_as_people_save_it(content):
    (table,) = sections(write("t.csv", content))
    text = table.text.removeprefix("| Stock list |  |  |\n")
    assert text == "| part | city | count |\n| bolt | Zürich | 4 |\n| nut | Oslo |  |"


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("Soap,2.50,2.50\nTea,4,3\n", [1, 2]),
        ("Soap,2\n", [1]),
        ("Laptop,1999\nMouse,25\n", [1, 2]),
        ("town,2020,2021\nOslo,4,5\n", [2]),
        ("size,10,20\n1,4,5\n", [2]),
    ],
)
def test_a_first_row_of_data_has_a_passage_of_its_own(content, lines):
    found = read_document(Path(write("t.csv", content)), by_row=True)
    assert [section.metadata["line"] for section in found] == lines


def test_rows_with_title_and_text_are_documents(cli, jsonl, monkeypatch):
    monkeypatch.setattr(json_rows, "_STREAM_ABOVE_BYTES", 0)
    jsonl("a.jsonl", [{"title": "Owls", "text": "Owls hunt at night.", "lang": "en"}] * 2)
    write("b.tsv", 'id\ttext\ttitle\n7\t"Bees ""dance""."\tBees\n')
    book = openpyxl.Workbook()
    book.active.append(["Title", "Text"])
    book.active.append(["Ants", "Ants dig."])
    book.save("c.xlsx")
    added = cli("add", "a.jsonl", "b.tsv", "c.xlsx", "--json").last
    assert added["documents"] == 4
    assert added["passages"] == 3
    (hit,) = cli("search", "insects", "--where", "id=7", "--json").last["hits"]
    assert hit["title"] == "Bees"
    assert hit["text"] == 'Bees "dance".'
    assert hit["source"] == str(Path("b.tsv").resolve())


def test_adding_again_encodes_only_what_changed(memory, jsonl):
    rows = [{"title": f"T{n}", "text": line} for n, line in enumerate(prose(5))]
    assert memory.add(jsonl("d.jsonl", rows)).encoded == 5
    again = memory.add(Path("d.jsonl").resolve())
    assert again.unchanged == 1
    assert again.passages == 0
    changed = memory.add(jsonl("d.jsonl", [{"title": "T0", "text": "Otters swim."}, *rows[:0:-1]]))
    assert changed.encoded == 1
    assert changed.removed == 1
    assert memory.stats()["passages"] == 5
    assert not memory.search("0", retriever="bm25")
    assert {e.title: e.metadata["line"] for e in memory.entries()}["T4"] == 2


def test_sync_and_forget_reach_only_their_own_files(cli, memory):
    for name in ("docs/a.txt", "docs/deep/b.txt", "docs2/c.txt", "docs/.hidden/d.txt"):
        write(name, f"Secret{Path(name).stem} is here.")
    assert memory.add("docs", "docs2").passages == 3
    Path("docs/deep/b.txt").unlink()
    Path("docs2/c.txt").unlink()
    assert memory.add("docs").removed == 0
    assert memory.add("docs", sync=True).removed == 1
    assert {entry.title for entry in memory.entries()} == {"a", "c"}
    assert not any(b"secretb" in file.read_bytes().lower() for file in Path().glob("armrag.db*"))
    assert cli("forget", "--source", "docs", "--json").last == {"forgotten": 1}
    assert memory.add("docs").passages == 1


def test_an_interrupted_add_keeps_the_old_passages_and_goes_on(memory, jsonl, monkeypatch):
    monkeypatch.setattr("armrag.memory.ingestion.reading._BATCH", 2)
    memory.add(jsonl("d.jsonl", [{"title": "old", "text": "An old fact."}]))
    jsonl("d.jsonl", [{"title": "new", "text": line} for line in prose(6)])

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        memory.add("d.jsonl", on_progress=interrupt)
    assert [entry.title for entry in memory.entries()] == ["old"]
    resumed = memory.add("d.jsonl")
    assert resumed.encoded == 4
    assert resumed.removed == 1


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.pdf", b"%PDF-1.4 torn", "damaged"),
        ("a.docx", b"PK\x03\x04torn", "Word file"),
        ("a.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\1\2\3\4", "not a text file"),
        ("a.txt", b" \n", "no text"),
        ("a.csv", "x,y\n1,2\n3,4,5\n6,7\n", "line 3"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2"),
        ("a.html", "<div>" * 5000 + "deep", "nests"),
    ],
)
def test_an_unreadable_file_is_named_and_the_rest_is_added(cli, name, content, said):
    write(f"docs/{name}", content)
    assert cli("add", "docs").status == 2
    write("docs/z.txt", "Fine.")
    added = cli("add", "docs", "--json").last
    assert added["passages"] == 1
    assert [name in fault and said in fault for fault in added["unread"]] == [True]


def test_a_file_that_turns_unreadable_keeps_its_passages(memory):
    memory.add(write("a.csv", "x,y\n1,2\n"))
    with pytest.raises(InputError):
        memory.add(write("a.csv", "x,y\n1,2,3\n"))
    assert memory.stats()["passages"] == 1


def test_scanned_pages_are_named_with_the_remedy(cli, data, monkeypatch):
    monkeypatch.setenv("PATH", "")
    half = pypdfium2.PdfDocument.new()
    for name in ("autogen_paper_page.pdf", "no_text_layer.pdf"):
        half.import_pages(pypdfium2.PdfDocument(data / "documents" / name))
    half.save("half.pdf")
    ran = cli("add", "half.pdf", data / "documents/no_text_layer.pdf", "--json")
    assert "half.pdf, page 2" in ran.err
    assert ["[ocr]" in fault for fault in ran.last["unread"]] == [True, True]
    assert {entry["page"] for entry in cli("export").lines} == {1}


@pytest.mark.parametrize(
    ("name", "held", "left_out"),
    [
        ("wikipedia_microsoft.html", "Albuquerque", "Random article"),
        ("autogen_blog.html", "inference parameters", "Recent posts"),
        ("french_cp1252.txt", "Molière", "\ufffd"),
        ("names_cp932.csv", "東京", "\ufffd"),
        ("penguins.csv", "| sex | year | | Adelie | Torgersen |", "species,"),
        ("haystack_intro.md", "pip install farm-haystack", "type: intro"),
        ("autogen_paper.docx", "multi-agent", "\ufffd"),
        ("two_column.pdf", "Lorem ipsum dolor sit amet", "\ufffe"),
    ],
)
def test_real_documents(data, name, held, left_out):
    text = " ".join(" ".join(s.text for s in sections(data / "documents" / name)).split())
    assert held in text
    assert left_out not in text


@pytest.mark.real_model
def test_the_multilingual_encoder_finds_across_languages():
    write("docs/a.txt", "当店の返品期限は購入から三十日以内です。")
    write("docs/b.txt", "Der Laden öffnet montags um neun Uhr.")
    name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    with Memory(encoder=name) as memory:
        memory.add("docs")
        assert memory.search("How long do I have to return an item?", 1)[0].entry.title == "a"
        assert memory.search("¿A qué hora abre la tienda?", 1)[0].entry.title == "b"


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.html", '<p>Call <a class="reference" href=x>mkdir</a>.', "Call mkdir."),
        ("a.html", "<p>10<sup>6</sup> at <del>$40</del>$30<p hidden>No", "10^6 at $30"),
        ("a.html", "<div><button>Why?</button>So.<button>Buy</button></div>", "Why? So."),
        ("a.html", "<aside>Take care.</aside><aside><a href=x>More</a></aside>", "Take care."),
        (
            "a.html",
            "<table><tr><td><th>A<th>B<tr><td rowspan=2>EU<td><td>1<tr><td colspan=2>2</table>",
            "| | A | B | | EU | | 1 | | EU | 2 | 2 |",
        ),
        ("a.csv", "name,content\nSoap,5 ml", "| name | content | | Soap | 5 ml |"),
        ("a.json", '{"rule": "No pets", "shops": [{"city": "Oslo"}]}', "city: Oslo rule: No pets"),
        ("a.jsonl", '{"title": "T", "abstract": ["One."], "body": "Two."}', "One. Two."),
    ],
)
def test_no_content_is_lost_or_fused(name, content, expected):
    assert " ".join(s.text for s in sections(write(name, content))).split() == expected.split()


def test_word_superscripts_hidden_runs_and_merged_cells():
    word = docx.Document()
    paragraph = word.add_paragraph("10")
    paragraph.add_run("6").font.superscript = True
    paragraph.add_run("unseen").font.hidden = True
    table = word.add_table(4, 3)
    table.cell(0, 0).merge(table.cell(0, 2)).text = "Prices"
    table.cell(2, 0).merge(table.cell(3, 0)).text = "EU"
    for row, texts in ((1, "abc"), (2, " 12"), (3, " 34")):
        for column in range(row > 1, 3):
            table.cell(row, column).text = texts[column]
    word.save("a.docx")
    expected = ["10^6", "| Prices |  |  |\n| a | b | c |\n| EU | 1 | 2 |\n| EU | 3 | 4 |"]
    assert sections("a.docx")[0].text.split("\n\n") == expected


def test_a_late_bad_row_never_leaves_two_versions(memory, monkeypatch):
    monkeypatch.setattr("armrag.memory.ingestion.reading._BATCH", 1)
    monkeypatch.setattr("armrag.readers.documents.sheets.is_short", lambda _: False)
    first = memory.add(write("a.csv", "x,y\nfee,1\na,b\nc,d,e\n"))
    assert first.passages == 2
    assert "2 earlier passages are added" in first.unread[0]
    with pytest.raises(InputError):
        memory.add(write("a.csv", "x,y\nfee,2\na,b\nc,d,e\n"))
    assert [entry.text for entry in memory.entries()] == [
        "| x | y |\n| fee | 1 |",
        "| x | y |\n| a | b |",
    ]


def test_a_link_keeps_its_own_name(memory):
    for version in "12":
        Path("now.txt").unlink(missing_ok=True)
        Path("now.txt").symlink_to(write(f"v{version}.txt", f"The fee is {version}."))
        memory.add("now.txt")
    assert [entry.text for entry in memory.entries()] == ["The fee is 2."]
    memory.add("v2.txt")
    memory.forget(source="now.txt")
    assert [entry.title for entry in memory.entries()] == ["v2"]


def test_an_edit_lasts_as_long_as_the_passage_that_it_corrects(memory):
    def texts_after(*parts):
        Path("a.md").write_text("".join(f"# {n}\n{text}\n" for n, text in enumerate(parts)))
        memory.add("a.md")
        return {entry.text for entry in memory.entries() if entry.status == "active"}

    texts_after("Returns take 30 days.", "We are in Leeds.")
    Review(memory).edit(memory.search("returns", 1)[0].entry.id, "Returns take 60 days.")
    assert texts_after("Returns take 30 days.", "We moved.") == {
        "Returns take 60 days.",
        "We moved.",
    }
    assert texts_after("No returns.", "We moved.") == {"No returns.", "We moved."}


def test_a_models_thinking_neither_cites_nor_answers(memory):
    Path("a.md").write_text("Returns take 30 days.")
    memory.add("a.md")
    solver = Solver(lambda _: "<think>Is it in [1]?</think>Not found in the documents.", memory)
    answer = solver.ask("How long do returns take?")
    assert answer.found is False
    assert answer.citations == ()
    assert len(answer.sources) == 1
