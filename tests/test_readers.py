import csv
import io
import json
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from armrag import InputError, ProblemFile

ROWS = [['Café "Zoë", 2; or 3?', "4"], ["Two\nlines?", "-7.5"]]
OBJECTS = [{"question": question, "answer": answer} for question, answer in ROWS]


def table(rows=ROWS, header=("question", "answer"), **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows([header, *rows])
    return text.getvalue()


def read(name, content, **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [[problem.question, problem.answer] for problem in ProblemFile(name, **options).read()]


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


SAME = {
    "plain.csv": table(),
    "semicolons.csv": table(delimiter=";"),
    "declared.csv": "sep=|\n" + table(delimiter="|"),
    "tabs.txt": table(delimiter="\t"),
    "quoted.tsv": table(delimiter="\t", quoting=csv.QUOTE_ALL),
    "mark.csv": table().encode("utf-8-sig"),
    "windows.csv": table().encode("cp1252"),
    "wide.tsv": table(delimiter="\t").encode("utf-16"),
    "unmarked.tsv": table(delimiter="\t").encode("utf-16-le"),
    "old-mac.csv": table().replace("\r\n", "\r"),
    "CAPITALS.CSV": table(header=(" Problem ", "FINAL ANSWER")),
    "title.csv": 'Our "best" questions, 2025\n,\n' + table(),
    "gaps.csv": table([[], ROWS[0], ["", ""], ["question", "answer"], [*ROWS[1], ""]]),
    "totals.csv": table([*ROWS, ["Total", "-3.5"]]),
    "accounting.csv": table([ROWS[0], [ROWS[1][0], "(7.5)"]]),
    "pasted.csv": f"```csv\n{table()}```",
    "lines.jsonl": "\n\n".join(map(json.dumps, OBJECTS)),
    "lines.json": "\n".join(json.dumps(row, indent=2) for row in OBJECTS),
    "array.jsonl": json.dumps(OBJECTS),
    "wrapped.json": json.dumps({"version": 1, "data": OBJECTS}),
    "columns.json": json.dumps(
        {key: dict(enumerate(o[key] for o in OBJECTS)) for key in OBJECTS[0]}
    ),
    "cases.json": json.dumps([OBJECTS[0], {"Question": ROWS[1][0], "ANSWER": -7.5}]),
    "book.xlsx": workbook(
        [
            ["Title"],
            [],
            [None, "Input", "Target"],
            [None, ROWS[0][0], 4.0],
            [None, ROWS[1][0], -7.5],
        ]
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_files_as_people_save_them(name):
    assert read(name, SAME[name]) == ROWS


BAD = {
    "shifted.csv": ('question,answer\n"a\nb",1\nOne, two?,3\n', "line 4: this row has 3 cells"),
    "unclosed.csv": ('question,answer\na,1\n"b,2\nc,3\n', "line 3: cannot split"),
    "short.csv": (
        "question,answer\na,1\nb\nc,#DIV/0!\n",
        "(?s)line 3: the answer is empty.*line 4",
    ),
    "headless.csv": ("a b,1\nc,2\n", "--question-field"),
    "twice.csv": ("question,answer,answer\na,1,2\n", "two columns"),
    "either.csv": ("prompt,input,answer\na,b,1\n", "could each be the question"),
    "commas.csv": (
        "question;answer\na;2,5\nb;1.250\n",
        "line 3: other answers use a decimal comma",
    ),
    "empty.csv": ("", "no rows"),
    "broken.jsonl": ('{"question": "a", "answer": 1}\n\n{"question": \n', "line 3"),
    "lacking.json": (
        '[\n{"question": "a", "answer": 1},\n{"question": "b", "label": 2}]',
        "line 3",
    ),
    "comment.jsonl": ('{"question": "a", "answer": 1}\n// notes\n', "line 2.*not valid JSON"),
    "cut.json": ('[{"question": "a", "answer": 1},', "not valid JSON"),
    "deep.json": ("[" * 100_000, "nests over"),
    "damaged.jsonl": ('{"question": "éé", "answer": 1}\n'.encode() + b'"\xff"', "line 2"),
    "picture.csv": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\x01\x02\x03\x04", "not a text file"),
    "cut.xlsx": (workbook([["question"]])[:200], "Save it again"),
    "two.xlsx": (workbook(*[[["question", "answer"], ["a", 1]]] * 2), "--sheet"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_explained(name):
    with pytest.raises(InputError, match=BAD[name][1]):
        read(name, BAD[name][0])


def test_options_settle_what_is_ambiguous():
    assert read("e.csv", BAD["either.csv"][0], fields={"question": "INPUT"}) == [["b", "1"]]
    assert read("two.xlsx", BAD["two.xlsx"][0], sheet="Sheet2") == [["a", "1"]]
    assert read("r.csv", "q,a\nЯ,1".encode("koi8-r"), encoding="koi8-r") == [["Я", "1"]]


def test_a_guessed_encoding_is_reported_and_unicode_is_not(caplog):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        read("p.csv", table().encode(encoding))
    read("p.csv", "q,a\nx +AGEAYgBj- y,1")
    assert not caplog.text
    read("p.csv", table().encode("cp1252"))
    assert "use --encoding" in caplog.text


@pytest.mark.parametrize("encoding", ["cp850", "mac-roman"])
def test_a_table_saved_for_dos_or_an_old_mac(encoding):
    rows = [["Wie groß ist die Tür für die Küche?", "Größer als früher"]]
    assert read("p.csv", table(rows).encode(encoding)) == rows


def test_unquoted_tsv_other_scripts_and_falsy_answers():
    assert read("a.tsv", 'q\ta\n"Hi" means?\t0\n') == [['"Hi" means?', "0"]]
    assert read("b.jsonl", '{"q": "a", "a": 0}{"q": "b", "a": false}') == [
        ["a", "0"],
        ["b", "false"],
    ]
    rows = [
        ["日本の首都はどこですか。教えてください。", "東京です"],
        ["いちばん高い山は何ですか", "富士山"],
    ]
    assert read("c.csv", table(rows).encode("cp932")) == rows


def test_limit_takes_the_first_and_sample_follows_the_seed():
    text = table([[f"q{n}", n] for n in range(50)])
    assert read("p.csv", text, limit=2) == [["q0", "0"], ["q1", "1"]]
    drawn = [read("p.csv", text, sample=5, seed=seed) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]


_CELL = st.text(" ,;|\t\n\"'aé日", max_size=8).map(lambda text: f"x{text}x")


@given(st.lists(st.lists(_CELL, min_size=2, max_size=2), min_size=1), st.sampled_from(",;\t|"))
def test_any_table_comes_back_as_it_was_written(tmp_path_factory, rows, separator):
    assert read(tmp_path_factory.mktemp("t") / "p.csv", table(rows, delimiter=separator)) == rows


@pytest.mark.parametrize(
    ("name", "count", "in_question", "answer", "in_rationale"),
    [
        ("gsm8k/train.jsonl", 7473, "Natalia", "72", "<<48/2=24>>"),
        ("math500/test.jsonl", 500, "polar", r"\left( 3, \frac{\pi}{2} \right)", "We have"),
        ("mawps/mawpsmultiarith.jsonl", 600, "Debby", "39", ""),
        ("commonsenseqa/dev_rand_split.jsonl", 1221, "\n(B) library", "A", ""),
        ("banking77/test.csv", 3080, "locate my card", "card_arrival", ""),
        ("nq-open/NQ-open.dev.jsonl", 3610, "moon", ("14 December 1972 UTC", "December 1972"), ""),
    ],
)
def test_public_sets_need_no_options(data, name, count, in_question, answer, in_rationale):
    problems = ProblemFile(data / name).read()
    assert len(problems) == count
    assert problems[0].answer == answer
    assert in_question in problems[0].question
    assert in_rationale in problems[0].rationale


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("unit.csv", "question,category,Answer (USD)\nQ,math,4", ["Q", "4"]),
        ("exam.csv", "Test,Question,Solution\nMidterm,Q,4", ["Q", "4"]),
        ("columns.csv", "question,A,B,answer\nQ,x,y,B", ["Q\n(A) x\n(B) y", "B"]),
        ("mmlu.json", '{"question":"Q","choices":["1","2"],"answer":1}', ["Q\n(A) 1\n(B) 2", "B"]),
        ("value.json", '{"question":"Q","choices":[1,2],"answer":1}', ["Q\n(A) 1\n(B) 2", "1"]),
        (
            "squad.json",
            '{"question":"Q","answers":{"text":["x"],"answer_start":[3]}}',
            ["Q", ("x",)],
        ),
    ],
)
def test_the_right_fields_are_read(name, content, expected):
    assert read(name, content) == [expected]


def test_a_title_that_looks_like_a_header():
    Path("t.csv").write_text("Questions\nquestion,answer\nWhy?,2")
    assert [problem.question for problem in ProblemFile("t.csv").read(["question"])] == ["Why?"]
