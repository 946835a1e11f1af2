"""Several hops, claims, late interaction, and training a condenser."""

import json
from pathlib import Path

import numpy as np
import pytest
from scripted import Hashing, ScriptedModel

from armrag import Entry, InputError, Memory, Review, Solver, evaluate, open_model, verify
from armrag.memory.retrieval.late import focused_score

ASKED = "In which town was the founder of Quillon Mills born?"
FOUNDED = "Quillon Mills was founded by Ada Verhoef in 1902."
BORN = "She came into the world at Zierikzee."
DOCUMENTS = {
    "Quillon Mills": f"{FOUNDED} It spins flax. The roof is green.",
    "Ada Verhoef": f"Ada Verhoef kept bees and sang. {BORN}",
    "Harrow Mills": "The founder of Harrow Mills was born in the town of Leeds.",
    "Mill towns": "Many a founder of mills was born in a mill town.",
    "Quillon Bakery": "The founder of Quillon Bakery was born in a small town.",
    "Otters": "Otters swim in rivers.",
}


@pytest.fixture
def documents(memory, jsonl):
    memory.add(jsonl("d.jsonl", [{"title": t, "text": text} for t, text in DOCUMENTS.items()]))
    return memory


def titles(hits):
    return [hit.entry.title for hit in hits]


def test_a_second_hop_finds_what_the_question_does_not_name(place, documents, cli):
    assert "Ada Verhoef" not in titles(documents.search(ASKED, 4))
    found = cli("search", ASKED, "--hops", 2, "-k", 2, "--json").last
    assert [hit["hop"] for hit in found["hits"]] == [1, 1, 2, 2]
    assert len({hit["id"] for hit in found["hits"]}) == 4
    assert found["hits"][2]["title"] == "Ada Verhoef"
    assert FOUNDED in [fact["text"] for fact in found["chain"]]
    for fact in found["chain"]:
        assert fact["text"] in found["hits"][fact["number"] - 1]["text"]
    assert f"hop 1: {FOUNDED} [1: Quillon Mills]" in cli("search", ASKED, "--hops", 2).out


def test_it_stops_at_nothing_new_and_honours_filters(documents):
    assert len(documents.search("How do I file a tax return?", 1, hops=3)) == 1
    assert len(documents.search(ASKED, 4, hops=8)) == len(DOCUMENTS)
    assert titles(documents.search(ASKED, 1, hops=2, where={"line": [1, 6]}))[1:] == ["Otters"]
    for wrong in ({"hops": 0}, {"hops": 9}, {"hops": 2, "kind": "rationale"}):
        with pytest.raises(InputError, match=r"[Hh]ops"):
            documents.search(ASKED, **wrong)


@pytest.mark.parametrize(
    ("reply", "hops", "facts"),
    [
        ("1", 3, [FOUNDED]),
        ("1, 3. ENOUGH", 1, [FOUNDED, "The roof is green."]),
        ("<think>2? 3?</think> 1, but NOT ENOUGH", 3, [FOUNDED]),
        ("1. It was founded 2 times", 3, [FOUNDED]),
        ("NONE", 1, []),
        ("99", 1, []),
    ],
)
def test_the_model_as_condenser(documents, reply, hops, facts):
    hits = documents.search(ASKED, 1, hops=3, condenser=open_model(lambda _: reply))
    assert len(hits) == hops
    assert [*hits[0].facts] == facts


def test_ask_shows_the_chain(documents, cli, server):
    server.script = lambda _: "Zierikzee [2]"
    answer = cli("ask", ASKED, "--hops", 2, "-k", 1, "--json").last
    assert BORN in server.bodies[-1]["messages"][-1]["content"]
    assert answer["answer"] == "Zierikzee"
    assert answer["citations"] == [2]
    assert {(fact["hop"], fact["title"]) for fact in answer["chain"]} == {
        (1, "Quillon Mills"),
        (2, "Ada Verhoef"),
    }
    assert "Chain of facts:" in cli("ask", ASKED, "--hops", 2).out
    assert "Chain" not in cli("ask", ASKED).out
    assert cli("ask", ASKED, "--hops", 2, "--decode", "sequence").status == 2


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("SUPPORTED", "supported"),
        ("Yes", "supported"),
        ("**Refuted.** Passage 1 supports another date.", "refuted"),
        ("No", "refuted"),
        ("It's impossible to say", "not enough information"),
        ("The claim is not supported by the passages.", "not enough information"),
        ("No information is given.", "not enough information"),
        ("It might be refuted, I thought. Answer: SUPPORTED", "supported"),
        ("The claim isn't supported.", "not enough information"),
        ("It cannot be supported by the passages.", "not enough information"),
        ("There isn’t enough information to say it is supported.", "not enough information"),
        ("The passage does not contradict it.", "not enough information"),
        ("No passage mentions this.", "not enough information"),
        ("That isn't true.", "refuted"),
        ("Bananas.", None),
    ],
)
def test_a_claim_gets_one_of_three_verdicts(documents, reply, verdict):
    solver = Solver(model := ScriptedModel(lambda _: reply), documents, hops=2, k=1)
    assert solver.ask("Quillon Mills' founder was born at Zierikzee.", claim=True).answer == verdict
    assert solver.ask("Tax is due in April.", claim=True).answer == "not enough information"
    assert len(model.requests) == 1


@pytest.mark.parametrize("ending", ["forget", "add", "edit"])
def test_a_verified_chain_is_a_rationale_that_goes_with_its_passages(place, documents, ending):
    solver = Solver(lambda _: "Zierikzee [2]", documents, hops=2, k=1)
    assert solver.learn([{"question": ASKED, "answer": "Zierikzee"}], "exact").stored == 1
    (entry,) = [each for each in documents.entries() if each.kind == "rationale"]
    assert f"- Quillon Mills: {FOUNDED}" in entry.rationale
    assert entry.rationale.endswith("Answer: Zierikzee")
    assert not verify(documents).retired
    (quoted,) = [e.id for e in documents.entries() if e.kind == "passage" and "1902" in e.text]
    if ending == "forget":
        documents.forget(quoted)
    elif ending == "add":
        Path("d.jsonl").write_text(Path("d.jsonl").read_text().replace("1902", "1903"))
        documents.add("d.jsonl")
    else:
        Review(documents).edit(quoted, "It was founded in 1903.")
    left = [e for e in documents.entries() if e.status == "active" or ending == "forget"]
    assert not any("1902" in each.text for each in left)


def test_a_passage_forgotten_while_the_model_writes_is_not_quoted(documents):
    def forgetful(_messages):
        documents.forget(documents.search("Quillon Mills flax", 1, kind="passage")[0].entry.id)
        return "Zierikzee"

    solver = Solver(forgetful, documents, hops=2, k=1)
    solver.learn([{"question": ASKED, "answer": "Zierikzee"}], "exact", attempts=1)
    assert not any("1902" in each.text for each in documents.entries())


def test_only_the_best_matched_query_tokens_count():
    query = np.eye(4, dtype=np.float32)
    assert focused_score(query, query[:2]) == focused_score(query, query) == 1
    assert focused_score(query, query[:1]) == 0.5


@pytest.mark.parametrize(
    "name", ["late", pytest.param("late:colbert-ir/colbertv2.0", marks=pytest.mark.real_model)]
)
def test_late_interaction(documents, name):
    hits = documents.search("Who kept bees?", 6, retriever=name)
    assert titles(hits)[0] == "Ada Verhoef"
    assert hits[0].score > hits[1].score + 0.1
    problems = [{"question": "Who kept bees?", "answer": "Ada"}]
    found = evaluate(Solver(lambda _: "Ada", documents), problems, [name], verifier="exact")
    assert found.outcomes[name][0].hints[0] == hits[0].entry.id


def test_late_says_what_it_needs(documents):
    with pytest.raises(InputError, match="not a ColBERT checkpoint"):
        documents.search("x", retriever="late:sentence-transformers/all-MiniLM-L6-v2")
    with Memory("other.db", encoder=Hashing()) as other:
        other.remember([Entry(kind="passage", text="x")])
        with pytest.raises(InputError, match="no token vectors"):
            other.search("x", retriever="late")


@pytest.mark.real_model
def test_a_condenser_learns_from_supporting_facts(documents, cli, jsonl):
    def kept(*options):
        words = ("search", ASKED, "--hops", 2, "-k", 1, "--json", *options)
        return cli(*words).last["hits"][0]["facts"]

    sentences = [FOUNDED, "It spins flax.", "The roof is green."]
    row = {"question": ASKED, "context": [["Quillon Mills", sentences]]}
    row["supporting_facts"] = [["Quillon Mills", 1], ["Quillon Mills", 2]]
    Path("facts.json").write_text(json.dumps([row]))
    words = ("--out", "picker", "--epochs", 30, "--learning-rate", 1e-4, "--json")
    assert cli("train", "condenser", "facts.json", *words).last["steps"] == 30
    assert FOUNDED in kept()
    assert kept("--condenser", "picker") == sentences[1:]
    ran = cli("train", "condenser", jsonl("bad.jsonl", [{"question": "Why?"}]), "--out", "other")
    assert ran.status == 2
    assert "line 1" in ran.err
    assert "supporting_facts" in ran.err
