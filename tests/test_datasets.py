"""The RAG paper's data sets in their authors' layouts, and their metrics. The rows are made up."""

import json
from pathlib import Path

import pytest

from armrag import InputError, ProblemFile
from armrag.readers.datasets import read_examples
from armrag.studies.reproduction.rag_sets import SETS

MARCO = {
    "answers": {"0": ["It is blue."]},
    "passages": {
        "0": [{"is_selected": 1, "passage_text": "a"}, {"is_selected": 0, "passage_text": "b"}]
    },
    "query": {"0": "Q?"},
}
SQUAD = {
    "title": "T",
    "paragraphs": [{"context": "a", "qas": [{"question": "Q?", "answers": [{"text": "x"}] * 2}]}],
}
WEB = [{"utterance": "Q?", "targetValue": '(list (description "x y") (description z))'}]


@pytest.mark.parametrize(
    ("name", "content", "answers", "positives"),
    [
        ("marco.json", MARCO, ("It is blue.",), ["a"]),
        ("squad.json", {"version": "1.1", "data": [SQUAD]}, ("x",), ["a"]),
        ("web.json", WEB, ("x y", "z"), []),
        (
            "trivia.json",
            {"Data": [{"Question": "Q?", "Answer": {"Value": "x", "Aliases": ["y"]}}]},
            ("x", "y"),
            [],
        ),
        (
            "fever.jsonl",
            {"id": 1, "claim": "Q?", "label": "REFUTES", "evidence": [[[1, 2, "T", 0]]]},
            ("REFUTES",),
            [],
        ),
        (
            "sci.jsonl",
            {"claim": "Q?", "evidence": {}, "cited_doc_ids": [4]},
            ("NOT ENOUGH INFO",),
            [],
        ),
        ("jeopardy.json", [{"category": "C", "question": "Q?", "answer": "x"}], ("x",), []),
        ("nq.qa.csv", "Q?\t['x', \"it's\"]\n", ("x", "it's"), []),
        ("trec.tsv", "7\tfactoid\tQ?\tx|y\n", ("x|y",), []),
        ("own.csv", "Question;Passage\nQ?;a\n", (), ["a"]),
    ],
)
def test_each_layout(name, content, answers, positives):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    (example,) = read_examples(ProblemFile(name))
    assert example.question == "Q?"
    assert example.answers == answers
    assert [passage.text for passage in example.positives] == positives


def test_a_bad_row_is_named():
    Path("nq.tsv").write_text("Q?\t['x']\nR?\t['y\n")
    with pytest.raises(InputError, match="line 2"):
        read_examples(ProblemFile("nq.tsv"))


def test_metrics():
    exact, pattern = SETS["nq"].task.is_right, SETS["curatedtrec"].task.is_right
    assert exact("The Beatles.", ["Stones", "beatles"])
    assert not exact("Beatles and Stones", ["beatles"])
    assert pattern("mount everest", [r"(Mount |Mt\.? )?Everest"])
    assert not pattern("K2", ["Everest", "("])
    overlaps, replies, references = SETS["clapnq"].task.overlaps, ["a b x d"], [["a b c d"]]
    assert overlaps["ROUGE-L"](replies, references) == pytest.approx(0.75)
    assert overlaps["BLEU-1"](replies, references) == pytest.approx(0.75)


def test_whether_a_passage_holds_an_answer():
    holds, passage = SETS["nq"].task.holds, "Ada King's 1997-98 fee was $500. 首都は東京です。"
    assert all(holds(passage, [answer]) for answer in ("ada king", "1997", "The $500", "東京"))
    assert not any(holds(passage, [answer]) for answer in ("50", "Kin", "京都"))
