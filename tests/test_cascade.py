"""The stages after reuse, with scripted models."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from scripted import ScriptedModel, ScriptedServer, hints_in

from armrag import Entry, Memory, Review, Solver, import_entries
from armrag.core.errors import RequestRefusedError

SHOP = Path(__file__).resolve().parents[1] / "examples/shop"
VIPS = "SELECT COUNT(*) FROM customers WHERE city = '{}' AND tier = 3"
MIAMI = "How many VIP customers are in Miami?"
BROKEN, OTHER = "SELECT rank FROM customers", "SELECT count(*) FROM orders"


@pytest.fixture
def memory(shop):
    with Memory() as opened:
        import_entries(opened, SHOP / "learn.csv", verifier="sql:shop.db")
        yield opened


def saying(*replies, name="scripted"):
    left = iter(replies)
    return ScriptedModel(lambda _: next(left), name=name)


def test_hints_hold_the_questions_own_values_and_sources_are_the_entries(memory):
    model = saying(VIPS.format("Miami"))
    answer = Solver(model, memory).ask(MIAMI)
    assert hints_in(answer.prompt)[-1] == VIPS.format("Miami")
    assert (answer.stage, answer.confidence, answer.usage.calls) == ("model", None, 1)
    assert "Miami" not in answer.sources[0].entry.text


def test_a_query_that_fails_is_repaired_once_and_only_the_repair_is_shown(memory):
    shown = []
    answer = Solver(saying(BROKEN, OTHER), memory).ask("Rank the customers.", on_text=shown.append)
    assert (answer.stage, answer.answer, answer.usage.calls, shown) == ("repair", OTHER, 2, [OTHER])
    assert answer.prompt[-2]["content"] == BROKEN
    assert "no such column: rank" in answer.prompt[-1]["content"]


def test_a_query_that_fails_twice_is_not_given(memory):
    answer = Solver(saying(BROKEN, BROKEN), memory).ask("Rank the customers.", run=True)
    assert (answer.stage, answer.answer, answer.rows, answer.found) == (
        "abstain",
        None,
        None,
        False,
    )
    assert "no such column" in answer.notes[0] and answer.sources


def test_an_empty_result_stands_unless_a_template_has_rows(memory):
    empty = "SELECT name FROM customers WHERE city = 'Atlantis'"
    assert Solver(saying(empty), memory).ask("Who lives in Atlantis?").answer == empty
    answer = Solver(saying(empty, VIPS.format("Miami")), memory).ask(MIAMI)
    assert answer.stage == "repair" and VIPS.format("Miami") in answer.prompt[-1]["content"]


def test_the_fallback_gets_only_what_the_model_and_the_templates_disagree_on(memory):
    strong = saying(VIPS.format("Miami"), name="strong")
    same = "SELECT count(id) FROM customers WHERE tier > 2 AND city = 'Miami'"
    assert Solver(saying(same), memory, fallback=strong).ask(MIAMI).stage == "model"
    answer = Solver(saying(OTHER), memory, fallback=strong).ask(MIAMI)
    assert (answer.stage, answer.answer, answer.usage.calls) == (
        "fallback",
        VIPS.format("Miami"),
        2,
    )


def test_a_fallbacks_answer_is_stored_only_once_it_is_verified(memory):
    query, before = "SELECT name FROM products ORDER BY stock LIMIT 1", memory.stats()["rationales"]
    answer = Solver("none", memory, fallback=saying(query, name="strong")).ask("What is scarcest?")
    assert (answer.stage, memory.stats()["rationales"]) == ("fallback", before)
    entry = Review(memory).feedback(answer.id, expected=query).entry
    assert memory.stored.get([entry])[0].model == "strong"


def test_what_the_first_model_refuses_goes_to_the_fallback(memory):
    def refuse(_messages):
        raise RequestRefusedError("The prompt is too long.")

    assert Solver(refuse, memory, fallback=saying(OTHER)).ask(MIAMI).stage == "fallback"


def test_with_no_template_two_samples_must_agree():
    with Memory() as memory:
        for replies, stage in (
            (("It is 4.", "So 4."), "model"),
            (("It is 4.", "So 5."), "fallback"),
        ):
            solver = Solver(saying(*replies), memory, fallback=saying("4"), verifier="numeric")
            assert solver.ask("What is two and two?").stage == stage


def test_learn_gives_the_fallback_only_what_stays_unsolved():
    problems = [{"question": f"What is {n} doubled?", "answer": 2 * n} for n in (1, 2)]
    weak, strong = ScriptedModel(lambda _: "2"), ScriptedModel(lambda _: "4", name="strong")
    with Memory() as memory:
        assert Solver(weak, memory, fallback=strong).learn(problems, "numeric").solved == 2
        assert {e.rationale: e.model for e in memory.entries()} == {"2": "scripted", "4": "strong"}
    assert len(strong.requests) == 1


def test_learn_calls_no_model_for_what_a_template_solves(memory):
    report = Solver(saying(), memory).learn([{"question": MIAMI, "sql": VIPS.format("Miami")}])
    assert (report.solved, report.calls) == (1, 0)


def test_each_key_goes_only_to_its_own_server(memory, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "first-key")
    with ScriptedServer() as first, ScriptedServer() as second:
        first.script, second.script = (lambda _: OTHER), (lambda _: VIPS.format("Miami"))
        words = ["ask", MIAMI, "--json", "--model", "openai:a", "--base-url", first.url]
        words += ["--fallback", "openai:b", "--fallback-base-url", second.url]
        assert json.loads(cli(*words).out)["stage"] == "fallback"
        monkeypatch.setenv("ARMRAG_FALLBACK_API_KEY", "second-key")
        cli(*words)
    keys = [
        {headers.get("authorization") for *_, headers in server.requests}
        for server in (first, second)
    ]
    assert keys == [{"Bearer first-key"}, {None, "Bearer second-key"}]


def test_a_large_schema_is_cut_to_the_tables_that_matter(memory):
    with closing(sqlite3.connect("shop.db")) as db:
        for n in range(300):
            db.execute(f"CREATE TABLE ledger_{n} (id integer, amount real, booked text, memo text)")
        db.execute("CREATE TABLE suppliers (id integer PRIMARY KEY, firm text)")
        db.execute("CREATE TABLE stockings (item integer, who integer REFERENCES suppliers(id))")
    answer = Solver(saying("SELECT firm FROM suppliers"), memory).ask("Which supplier sells tents?")
    system = answer.prompt[0]["content"]
    assert all(f"CREATE TABLE {name} " in system for name in ("suppliers", "products", "stockings"))
    assert "ledger" not in system


def test_a_value_far_down_a_large_table_is_still_found():
    with closing(sqlite3.connect("big.db")) as db, db:
        db.execute("CREATE TABLE towns (name text PRIMARY KEY, size integer) WITHOUT ROWID")
        db.executemany("INSERT INTO towns VALUES (?, 1)", ((f"A{n}",) for n in range(60_000)))
        db.execute("INSERT INTO towns VALUES ('Zell Am See', 9)")
    with Memory() as memory:
        memory.remember(
            [Entry(question="How big is A5?", rationale="SELECT size FROM towns WHERE name = 'A5'")]
        )
        solver = Solver(saying("SELECT 1"), memory, verifier="sql:big.db")
        assert "'Zell Am See'" in solver.ask("How big is zell am see?").prompt[0]["content"]


def test_run_gives_names_and_plain_values_and_needs_sql(memory, cli):
    query = "SELECT *, x'00ff' AS raw, stock + 1 FROM products WHERE name = 'kite'"
    answer = Solver(saying(query), memory).ask("All about the kite", run=True)
    assert answer.columns[:6] == ("id", "name", "category", "price_cents", "stock", "raw")
    assert answer.rows == ((17, "kite", "toys", 1599, 14, "\\x00ff", 15),)
    refused = cli("ask", "2 + 2?", "--run", "--model", "none", "--verifier", "numeric")
    assert refused.status == 2 and "sql:FILE" in refused.err
