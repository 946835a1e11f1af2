"""Retrieval by how a problem is solved: structure, obfuscation, the taxonomy and tune."""

import random
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scripted import ScriptedModel, hints_in, solved

from armrag import InputError, Memory, Solver, evaluate, obfuscate, tune
from armrag.memory.store.sqlite.migrations import APPLICATION_ID, MIGRATIONS
from armrag.memory.structure.ridge import fit_ridge
from armrag.models.encoders import DEFAULT_ENCODER, open_encoder

TOPICS = ["bakery loaves", "airport planes", "library novels", "orchard pears", "harbour boats"]
TOPICS += ["stadium tickets", "aquarium sharks", "garage tyres", "florist tulips", "studio violins"]
METHODS = {
    "a sum": ("gets {} more", "+"),
    "a difference": ("loses {}", "-"),
    "a product": ("gets {} times that", "*"),
}


def problem(topic, group, a=12, b=3):
    (place, things), (event, sign) = topic.split(), METHODS[group]
    answer = {"+": a + b, "-": a - b, "*": a * b}[sign]
    return {
        "question": f"The {place} has {a} {things} and {event.format(b)}. How many {things} now?",
        "rationale": f"{a} {sign} {b} = {answer}. The answer is {answer}.",
        "answer": str(answer),
    }


def taught(count=48, seed=0):
    """The bakery only ever adds."""
    draw = random.Random(seed)
    return [
        problem(
            topic, draw.choice([*METHODS]) if topic != TOPICS[0] else "a sum", 20 + n, 2 + n % 7
        )
        for n, topic in ((n, TOPICS[n % len(TOPICS)]) for n in range(count))
    ]


ASKED = problem(TOPICS[0], "a product")["question"]


@pytest.fixture
def full(memory):
    memory.remember(solved(**row) for row in taught())
    return memory


def groups(memory, retriever, question=ASKED, **more):
    return [hit.entry.group for hit in memory.search(question, retriever=retriever, **more)]


def test_structure_finds_the_method_where_dense_finds_the_topic(full, cli):
    assert groups(full, "dense") == ["a sum"] * 3
    report = cli("train", "structure", "--json").last
    assert report["problems"] == 48
    assert report["groups"] == 3
    assert report["structure_likeness"] > 0.95 > report["dense_likeness"]
    ran = cli("search", ASKED, "--retriever", "structure")
    assert (ran.out.count("a product"), ran.err) == (3, "")  # the stored fit was used


def test_it_fits_itself_and_finds_new_entries_before_a_refit(full):
    assert groups(full, "structure") == ["a product"] * 3
    version = full.notes.fitted("structure-2", None).version
    with Memory() as other:
        other.remember([new := solved(**problem(TOPICS[0], "a product", 13))])
    assert full.search(ASKED, retriever="structure")[0].entry.id == new.id
    full.forget(new.id)
    assert new.id not in [hit.entry.id for hit in full.search(ASKED, retriever="structure")]
    assert full.notes.fitted("structure-2", None).version == version
    full.remember(solved(**row) for row in taught(120, 1))
    groups(full, "structure")
    assert full.notes.fitted("structure-2", None).version > version


def test_with_too_few_entries_it_falls_back_and_says_so(memory, cli):
    memory.remember(solved(**row) for row in taught(10))
    ran, dense = (cli("search", ASKED, "--json", "--retriever", r) for r in ("structure", "dense"))
    assert [hit["id"] for hit in ran.last["hits"]] == [hit["id"] for hit in dense.last["hits"]]
    assert "meaning alone" in ran.err
    assert cli("train", "structure").status == 2


def test_filters_floor_and_passages_hold(full):
    full.remember([solved(**problem(TOPICS[3], "a sum", 999), metadata={"team": "x"})])
    assert groups(full, "structure", where={"team": "x"}) == ["a sum"]
    assert groups(full, "structure", floor=0.99) == []
    assert groups(full, "structure", floor=0.7) == ["a product"] * 3
    Path("note.txt").write_text("The bakery sells loaves.")
    full.add("note.txt")
    for retriever in ("structure", "obfuscated"):
        found = full.search(ASKED, retriever=retriever, kind="passage")
        assert found == full.search(ASKED, kind="passage") != []


def test_a_users_own_shapes(full, cli):
    Path("myshapes.py").write_text("def place(solved):\n    return solved.question.split()[1]\n")
    assert cli("train", "structure", "--shapes", "python:myshapes:place", "--json").last
    assert groups(full, "structure") == ["bakery"] * 3
    full.remember([new := solved(**problem(TOPICS[0], "a product", 13))])
    assert new.id in [hit.entry.id for hit in full.search(ASKED, 6, retriever="structure")]
    with pytest.raises(InputError, match="shape function failed"):
        full.train_structure(lambda solved: 1 / 0)


def test_a_fit_spells_out_nothing_that_is_forgotten(full):
    full.remember([secret := solved("Where is it?", "Under the zanzibar mat.", "zanzibar")])
    full.train_structure()
    full.forget(secret.id)
    assert not any(b"zanzibar" in file.read_bytes() for file in Path().glob("armrag.db*"))


@pytest.mark.parametrize("size", [1, 3])
def test_leaving_rows_out_in_closed_form_equals_doing_so(size):
    for count, width in ((30, 4), (12, 40)):
        rows = np.random.default_rng(0).normal(size=(count, width))
        targets = rows[:, :2] + np.random.default_rng(1).normal(size=(count, 2))
        ridge, unseen = fit_ridge(rows, targets, [slice(size)] if size > 1 else [])
        penalties = ((rows - rows.mean(0)).T @ (targets - ridge(rows)) / ridge.weights).mean(0)
        centre, mean = rows[size:].mean(0), targets[size:].mean(0)
        x, y = rows[size:] - centre, targets[size:] - mean
        for at, penalty in enumerate(penalties):
            weights = np.linalg.solve(x.T @ x + penalty * np.eye(width), x.T @ y[:, at])
            expected = (rows[:size] - centre) @ weights + mean[at]
            assert unseen[:size, at] == pytest.approx(expected, abs=1e-3)


def knows(rows, *, fails=lambda row, messages: False):
    by_question = {row["question"]: row for row in rows}

    def reply(messages):
        row = by_question[messages[-1]["content"]]
        return "The answer is 0." if fails(row, messages) else row["rationale"]

    return reply


def test_stats_shows_what_the_model_is_bad_at(memory, cli):
    rows = taught()
    model = knows(rows, fails=lambda row, _: "*" in row["rationale"] and "2" in row["answer"])
    report = Solver(model, memory).learn(rows, "numeric", attempts=1)
    found = {each["group"]: each for each in cli("stats", "--json").last["groups"]}
    products, failed = found["a product"], report.unsolved
    assert products["tried"] - products["solved"] == failed
    assert products["size"] == products["solved"]
    assert failed > 0 == found["a sum"]["tried"] - found["a sum"]["solved"]
    assert re.search(r"a sum +\d+ +\d+ of \d+, 100%", cli("stats").out)
    Solver(model, memory).learn(rows, attempts=1, keep_reference=True)
    after = {each["group"]: each for each in memory.stats()["groups"]}["a product"]
    assert after == products | {"size": products["tried"]}


def test_a_failure_with_no_worked_solution_is_grouped_by_forecast(full):
    Solver(lambda _: "0", full).learn([{"question": ASKED, "answer": 36}], "numeric")
    assert [g["group"] for g in full.stats()["groups"] if g["tried"]] == ["a product"]


def test_a_file_from_before_groups_opens_whole(cli):
    with Memory("new.db") as new:
        new.remember(solved(**row) for row in taught())
    with closing(sqlite3.connect("armrag.db")) as db:
        db.executescript(";".join(MIGRATIONS[0]))
        columns = ", ".join(row[1] for row in db.execute("PRAGMA table_info(entries)"))
        db.executescript(
            f"""ATTACH 'new.db' AS new; INSERT INTO collections SELECT * FROM new.collections;
            INSERT INTO entries SELECT {columns} FROM new.entries;
            PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1"""
        )
    assert [g["group"] for g in cli("stats", "--json").last["groups"]] == ["unknown"]
    cli("train", "structure")
    assert cli("export").lines == cli("export", "--memory", "new.db").lines


def test_obfuscation_is_consistent_and_keeps_the_numbers_and_the_method():
    text = "Ray buys 4 bags for $2.50. Each bag is 10% off. How many bags has Ray, and Ann?"
    wanted = (
        "Ysolde buys 4 blorps for $2.50. Each blorp is 10% off. How many blorps has Ysolde, and"
    )
    assert obfuscate(text) == f"{wanted} Tancred?"
    assert obfuscate("Tim has 3 times as many toys as Andy and gives 2 to Bob") == (
        "Ysolde has 3 times as many blorps as Tancred and gives 2 to Oriel"
    )
    assert obfuscate(text, lambda _: "Nouns: bag, Ray, 4") == f"{wanted} Ann?"


def test_only_the_retriever_sees_the_obfuscated_query(full, cli, server):
    server.script = lambda _: "bakery, loaves"
    for retriever in ("obfuscated", "obfuscated-model"):
        line = cli("search", ASKED, "--retriever", retriever, "--json").last
        assert "bakery" not in line["rewritten"]
        assert line["hits"] == cli("search", line["rewritten"], "--json").last["hits"]
    assert "Searched for: The blorp has 12" in cli("search", ASKED, "--retriever", "obfuscated").out
    model = ScriptedModel(lambda _: "bakery, loaves")
    for _ in range(2):
        answer = Solver(model, full, retriever="obfuscated-model").ask(ASKED)
    assert [hit.entry.id for hit in answer.sources] == [hit["id"] for hit in line["hits"]]
    assert answer.prompt[-1]["content"] == ASKED
    assert len(model.requests) == 4
    with closing(sqlite3.connect("armrag.db")) as db:
        assert not db.execute("SELECT * FROM calls").fetchall()


def copies_the_method(row, messages):
    return not any(row["rationale"].split()[1] in hint.split() for hint in hints_in(messages)[-1:])


@pytest.mark.slow
def test_tune_saves_what_helps_and_never_shows_a_problem_its_own_entry(memory, cli, jsonl):
    rows = taught(60)
    cli("import", jsonl("past.jsonl", rows), "--verifier", "numeric")
    model = ScriptedModel(knows(rows, fails=copies_the_method))
    report = tune(Solver(model, memory))
    assert report.n == 20
    assert report.hints is True
    assert report.best.k == 1
    assert report.difference == 1
    assert report.best.retriever == memory.stats()["retriever"] != "dense"
    asked = {request.messages[-1]["content"] for request in model.requests}
    assert not asked & {m["content"] for request in model.requests for m in request.messages[:-1]}
    assert memory.notes.fitted("structure-2", None) is None
    assert len(Solver(model, memory).ask(rows[0]["question"]).sources) == 1


@pytest.mark.slow
def test_tune_turns_off_hints_that_do_not_help(memory, cli, jsonl, server):
    rows = taught()
    server.script = lambda body: knows(rows, fails=lambda _, m: hints_in(m))(body["messages"])
    cli("import", jsonl("past.jsonl", rows), "--verifier", "numeric")
    assert "do not help" in cli("tune", "--dry-run").out
    ask = ("ask", rows[0]["question"], "--json")
    assert cli(*ask).last["sources"]
    assert "now off" in cli("tune").out
    assert cli(*ask).last["sources"] == []
    assert len(cli(*ask, "-k", 2).last["sources"]) == 2
    assert evaluate(Solver(knows(rows), memory), rows[:1], "dense").outcomes["dense"][0].hints
    Path("note.txt").write_text(rows[0]["question"])
    cli("add", "note.txt")
    server.script = lambda _: "1"
    answer = cli(*ask).last
    assert [source["kind"] for source in answer["sources"]] == ["passage"]
    assert any("Hints are off" in note for note in answer["notes"])
    Path("past.jsonl").unlink()
    assert "are gone" in cli("tune").err


def test_sequence_sums_final_answers_over_rationales(full):
    wordings = iter(["The answer is 5.", "So 7. The answer is 7.", "Surely the answer is 7.0"])
    solver = Solver(lambda _: next(wordings), full, verifier="numeric", prior_temperature=100)
    answer = solver.ask(ASKED, decode="sequence")
    assert float(answer.answer) == 7
    assert [hit.posterior for hit in answer.sources] == pytest.approx([0, 0.5, 0.5], abs=0.01)
    assert "final answers" in answer.notes[0]


def test_tune_keeps_to_what_was_learnt_and_saves_nothing_unmeasured(memory, cli, jsonl):
    rows = taught(60)
    cli("import", jsonl("past.jsonl", rows), "--verifier", "numeric", "--limit", 40)
    model = ScriptedModel(lambda _: "No idea.")
    with pytest.raises(InputError, match="nothing is saved"):
        tune(Solver(model, memory))
    asked = {request.messages[-1]["content"] for request in model.requests}
    assert asked < {row["question"] for row in rows[:40]}
    assert memory.stats()["hints"]
    jsonl("past.jsonl", [row | {"answer": "0"} for row in rows])
    with pytest.raises(InputError, match="--answer-field"):
        tune(Solver(model, memory))


def test_references_that_the_model_never_tried_count_as_not_tried(memory):
    Solver(lambda _: "", memory).learn(taught(6), "numeric", attempts=0, keep_reference=True)
    assert {group["tried"] for group in memory.stats()["groups"]} == {0}


def test_an_entry_of_an_unseen_shape_is_found_before_a_refit(full):
    full.train_structure()
    full.remember([solved("My card has not come", "It takes 3-5 days.", "card_arrival")])
    assert groups(full, "structure", "My card has not come")[0] == "card_arrival"


def test_long_vectors_and_a_new_encoder_leave_structure_as_it_was(full):
    class Long:
        def encode(self, texts):
            return 9 * inner.encode(texts)

    inner = open_encoder(DEFAULT_ENCODER)
    before = [hit.score for hit in full.search(ASKED, retriever="structure")]
    full.reencode(Long())
    after = [hit.score for hit in full.search(ASKED, retriever="structure")]
    assert after == pytest.approx(before, abs=0.01)


def test_a_rates_wording_tells_a_discount_from_a_markup(memory):
    def bill(n, topic, word):
        share = {"off": 0.8, "extra": 1.2}[word]
        question = f"The {topic} cost ${n}, with 20% {word}. What is paid?"
        return solved(question, f"{n} * {share} = {n * share:g}", f"{n * share:g}")

    words = ["off", "extra"]
    memory.remember(bill(30 + n, TOPICS[n % 10], words[n % 10 < 5]) for n in range(40))
    assert groups(memory, "structure", bill(95, TOPICS[0], "off").question) == ["a discount"] * 3
    with Memory("armrag.db") as reopened:
        assert groups(reopened, "structure", bill(95, TOPICS[9], "extra").question)[0] == "a markup"
