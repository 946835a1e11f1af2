import base64

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw, solved

from armrag import Entry, Memory
from armrag.models.encoders import open_encoder

RETRIEVERS = ["dense", "bm25", "hybrid"]
COAT = "A coat costs $80 and is 15% off. What do I pay?"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def library(request, tmp_path_factory):
    place = tmp_path_factory.mktemp("library") / "m.db"
    if request.param == "postgres":
        place = request.getfixturevalue("postgres").new_database()
    with Memory(place) as memory:
        memory.remember(
            [
                *(
                    solved(COAT, f"Way {n}", metadata={"level": 1, "tags": ["shop"]})
                    for n in range(9)
                ),
                solved("A train goes 60 miles in an hour. How far in 3?", metadata={"level": "2"}),
                solved(
                    "Why does a-b differ from b-a?", metadata={"my key": True}, origin="attempt"
                ),
                solved("Where is part XK-4471 kept?"),
                solved("北京是中国的首都吗"),
                solved("भारत की राजधानी क्या है"),
                solved("Où est le café?"),
                solved("Retired coat question", status="retired"),
                solved("Pending coat question", status="pending"),
                Entry(kind="passage", title="Coats", text="A coat is a warm garment."),
            ]
        )
        yield memory


def questions(hits):
    return [hit.entry.question for hit in hits]


def test_dense_finds_meaning_and_bm25_finds_words(library):
    assert questions(library.search("price of a discounted jacket", 1)) == [COAT]
    assert library.search("discounted jacket", retriever="bm25") == []
    assert questions(library.search("4471", retriever="bm25")) == ["Where is part XK-4471 kept?"]


def test_hybrid_puts_first_what_both_find(library):
    hits = library.search("discounted jacket 4471", 3, retriever="hybrid", kind="rationale")
    assert questions(hits)[:2] == ["Where is part XK-4471 kept?", COAT]


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_each_problem_appears_once_and_only_if_active(library, retriever):
    found = questions(library.search("a coat", 3, retriever=retriever, kind="rationale"))
    assert found[0] == COAT
    assert len(set(found)) == 3
    assert not any("coat question" in question for question in found)


@pytest.mark.parametrize("retriever", RETRIEVERS)
@pytest.mark.parametrize(
    ("where", "starts"),
    [
        ({"level": 2}, ["A tra"]),
        ({"level": ["1", "2"]}, ["A coa", "A tra"]),
        ({"tags": "shop", "level": 1}, ["A coa"]),
        ({"my key": True}, ["Why d"]),
        ({"origin": "attempt"}, ["Why d"]),
        ({"') OR 1 --": "x"}, []),
    ],
)
def test_filters(library, retriever, where, starts):
    hits = library.search("a", retriever=retriever, where=where)
    assert sorted(question[:5] for question in questions(hits)) == starts


@pytest.mark.parametrize("retriever", RETRIEVERS)
def test_the_floor_drops_unrelated_hits(library, retriever):
    unrelated = "What is the boiling point of a mercury sample?"
    assert library.search(unrelated, retriever=retriever)
    assert library.search(unrelated, retriever=retriever, floor="auto") == []
    related = library.search("A hat costs $20, 10% off", 1, retriever=retriever, floor="auto")
    assert questions(related) == [COAT]


@pytest.mark.parametrize(
    ("query", "start"),
    [("what's a-b AND \"why?", "Why"), ("首都", "北京"), ("राजधानी", "भारत"), ("CAFE", "Où")],
)
def test_keyword_search_takes_any_text_in_any_script(library, query, start):
    assert library.search(query, retriever="bm25")[0].entry.text.startswith(start)


@given(st.text(st.characters() | st.sampled_from('"*^:()-\0\ud800')))
def test_no_text_is_taken_for_a_query(library, text):
    assert len(library.search(text, retriever="hybrid")) == 3


def test_the_default_encoder_reads_256_tokens_whatever_its_batch():
    encoder, filler = open_encoder("sentence-transformers/all-MiniLM-L6-v2"), "and so on " * 50
    a, b, short = encoder.encode([filler + "cats " * 60, filler + "taxes " * 60, "short"])
    assert a @ b < 0.95
    assert np.allclose(short, encoder.encode(["short"])[0], atol=1e-5)


@pytest.mark.slow
def test_an_encoder_with_no_onnx_file_gets_its_prefixes_and_its_own_floor():
    with Memory(encoder="intfloat/e5-small-v2") as memory:
        memory.remember([solved(COAT), solved("Which river is the longest?")])
        assert memory.search(COAT)[0].score == pytest.approx(1, abs=1e-4)
        assert memory.search("Who painted Guernica?")[0].score > 0.6
        assert memory.search("Who painted Guernica?", floor="auto") == []
        assert questions(memory.search("A hat costs $20, 10% off", floor="auto")) == [COAT]


def test_an_embedding_endpoint_is_kept_within_its_limits(server):
    def embed(body):
        vectors = (np.array([len(text), 1], "<f4").tobytes() for text in body["input"])
        return Raw({"data": [{"embedding": base64.b64encode(v).decode()} for v in vectors]})

    server.script = embed
    vectors = open_encoder("openai:e").encode(["", "abc", *["x" * 50_000] * 50, *["y"] * 3000])
    assert len(vectors) == 3052
    assert vectors[1] == pytest.approx(np.array([3, 1]) / 10**0.5)
    for body in server.bodies:
        sizes = list(map(len, body["input"]))
        assert (len(sizes) <= 2048, min(sizes) > 0, max(sizes) <= 8192) == (True,) * 3
        assert sum(sizes) <= 300_000
