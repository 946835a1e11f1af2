import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from scripted import ScriptedModel, add_up, solved

import armrag
from armrag import InputError, ModelError, ProblemFile, Review, Solver
from armrag.core.query import Query
from armrag.readers import unpaired
from armrag.readers.unpaired import read_unpaired
from armrag.studies.evaluation.traffic import traffic

IN_CITY = "SELECT COUNT(*) FROM customers WHERE city = '{}'"
DEAR = "SELECT name FROM products WHERE price_cents > 4000"
CLUB = """
CREATE TABLE teams (id integer PRIMARY KEY, name text, region text);
CREATE TABLE "Team Players" (id integer PRIMARY KEY, name text, email text, password text,
    "order" integer, team_id integer REFERENCES teams);
INSERT INTO teams VALUES (1, 'Hawks', 'o''north'), (2, 'Owls', 'o''north'), (3, 'Jays', 'o''north');
INSERT INTO "Team Players" VALUES (1, 'Ada Voss', 'a@x.org', 'hunter', 3, 1),
    (2, 'Ada Voss', 'a@x.org', 'hunter', 14, 1), (3, 'Ada Voss', 'a@x.org', 'hunter', 5, 2);
"""


def written(name, text):
    Path(name).write_text(text)
    return name


def naming(messages):
    """A question with whatever values the prompt asks for."""
    posed = messages[5]["content"]
    values = posed.partition("must include: ")[2]
    table = re.search(r"FROM (\w+)", posed)[1]
    return f"Question: What is in {table} for {values or 'all'}?"


@pytest.fixture
def solver(memory, shop):
    def make(script=None, **more):
        model = ScriptedModel(script) if script else "none"
        return Solver(model, memory, verifier=f"sql:{shop}", **more)

    return make


def test_drafts_from_a_database_wait_and_are_not_stored(solver, memory, shop):
    report = armrag.draft(solver(), count=12)
    waiting = Review(memory).waiting()
    assert [each.id for each in waiting] == [each.id for each in report.drafts]
    assert len(waiting) == 12
    assert report.has_more
    assert {re.search(r"FROM (\w+)", each.reply)[1] for each in waiting} == {
        *("customers", "orders", "products")
    }
    assert min(each.expires for each in waiting) > time.time() + 80 * 86_400
    assert not [*memory.entries()]
    assert memory.settings()["verifier"] == f"sql:{shop}"


def test_a_rerun_adds_only_what_was_judged_and_never_repeats(solver, memory, monkeypatch):
    first, second, third = armrag.draft(solver(), count=3).drafts
    again = armrag.draft(solver(), count=3)
    assert (again.drafts, again.skipped) == ([], {"waiting": 3})
    assert Review(memory).feedback(first.id, correct=True).entry
    Review(memory).feedback(second.id, correct=False)
    more = armrag.draft(solver(), count=3)
    assert (len(more.drafts), more.skipped) == (2, {"stored": 1, "rejected": 1, "waiting": 1})
    assert not traffic(memory)["arms"]
    later = time.time() + 91 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    expired = armrag.draft(solver(), count=1)
    assert expired.skipped == {"stored": 1, "rejected": 1}
    assert [each.id for each in Review(memory).waiting()] == [third.id]


def test_each_owner_and_collection_has_its_own_drafts(memory, shop):
    with memory.sibling("other") as other:
        views = (memory, memory.of("ana"), other)
        made = [armrag.draft(Solver("none", v, verifier=f"sql:{shop}"), count=1) for v in views]
    assert len({report.drafts[0].id for report in made}) == 3


def test_joins_and_odd_names_run_and_only_categories_are_quoted(memory):
    with closing(sqlite3.connect("club.db")) as db:
        db.executescript(CLUB)
    report = armrag.draft(Solver("none", memory, verifier="sql:club.db"), count=1000)
    rows = {each.question: each.result.rows for each in report.drafts}
    assert "failed" not in report.skipped
    assert not report.has_more
    assert rows["Which team has the most team players?"] == (("Hawks",),)
    assert rows["Which teams have no team players?"] == (("Jays",),)
    assert rows["How many team players belong to teams with the region o'north?"] == ((3,),)
    assert not re.search("Ada|Hawks|@|hunter|password", str(Review(memory).waiting(1000)))


def test_an_approved_draft_is_a_template(solver, memory):
    (first,) = armrag.draft(made := solver(), count=1).drafts
    Review(memory).feedback(first.id, correct=True)
    asked = armrag.Problem(first.question.replace("Austin", "Boston"))
    assert made.setup.pipeline().candidates(Query(asked))[0].text == IN_CITY.format("Boston")


def test_questions_are_answered_and_only_those_with_rows_wait(solver):
    replies = {
        "Who is in Austin?": IN_CITY.format("Austin"),
        "Who is on the Moon?": IN_CITY.format("Moon"),
        "What is broken?": "SELECT nothing FROM nowhere",
        "Empty the orders.": "DELETE FROM orders",
        "How are you?": "Well, thanks.",
    }

    def script(messages):
        return next(reply for asked, reply in replies.items() if asked in str(messages))

    file = written("asked.txt", "\n".join([*replies, "who is in austin?"]))
    report = armrag.draft(solver(script), file)
    assert [each.question for each in report.drafts] == ["Who is in Austin?"]
    assert report.skipped == {"empty": 1, "failed": 2, "unanswered": 1, "repeated": 1}
    assert armrag.draft(solver(lambda _: 1 / 0), file).skipped["waiting"] == 1


def test_any_task_can_be_drafted_and_its_real_hints_are_credited(memory):
    memory.remember([solved("What is 1 plus 1?", "1 + 1 = 2. The answer is 2.", "2")])
    made = Solver(ScriptedModel(add_up), memory, verifier="numeric")
    (only,) = armrag.draft(made, written("sums.csv", "question\nWhat is 2 plus 3?\n")).drafts
    assert "The answer is 5." in only.reply
    Review(memory).feedback(only.id, correct=True)
    assert [entry.helped for entry in memory.entries()] == [1, 0]


def test_a_history_gives_two_of_each_template_commonest_first(solver, memory, shop):
    cities = ("Moon", "Moon", "Moon", "Boston", "Boston", "Austin", "Denver")
    unusable = (
        "DELETE FROM orders",
        "WITH gone AS (SELECT 1) DELETE FROM orders",
        "SELECT name FROM customers WHERE id = $1",
        "SELECT name FROM customers WHERE id = ?",
        "SELECT 1",
        "SELECT lost FROM orders",
        "SELECT name FROM customers WHERE city = 'Aus",
    )
    lines = [f"{DEAR} /* user=ana */", *map(IN_CITY.format, cities), *unusable]
    before, model = shop.read_bytes(), ScriptedModel(naming)
    report = armrag.draft(
        Solver(model, memory, verifier=f"sql:{shop}"), written("q.log", "\n".join(lines))
    )
    assert [each.reply for each in report.drafts] == [
        *(IN_CITY.format("Boston"), DEAR, IN_CITY.format("Austin"))
    ]
    assert report.drafts[0].question == "What is in customers for Boston?"
    assert report.skipped == {
        "not_read_only": 2,
        "placeholders": 2,
        "other_tables": 1,
        "unparsed": 1,
        "failed": 1,
        "empty": 1,
        "repeated": 1,
    }
    assert not re.search("hammock|user=ana", str(model.requests))
    assert shop.read_bytes() == before


def test_a_question_must_name_the_values(solver, memory):
    file = written("q.sql", f"{IN_CITY.format('Boston')};\n{DEAR};")

    def stubborn(messages):
        is_told = "It must include: Boston" in messages[-1]["content"]
        return "How many customers live in boston?" if is_told else "Which ones are there?"

    report = armrag.draft(solver(stubborn), file)
    assert (len(report.drafts), report.skipped) == (1, {"unnamed": 1})
    strong = ScriptedModel(lambda _: "Which products cost over 4,000 cents?", name="strong")
    (saved,) = armrag.draft(solver(stubborn, fallback=strong), file).drafts
    assert (saved.reply, saved.model) == (DEAR, "strong")


def test_an_interrupted_run_makes_no_call_twice(solver):
    file, asked = written("q.sql", f"{IN_CITY.format('Boston')};\n{DEAR};"), []

    def failing(messages):
        if "products" in messages[-1]["content"]:
            raise ModelError("The server is away.")
        return naming(messages)

    with pytest.raises(ModelError):
        armrag.draft(solver(failing), file)
    report = armrag.draft(solver(lambda m: asked.append(m) or naming(m)), file)
    assert (len(report.drafts), len(asked)) == (2, 1)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (
            "a.sql",
            "-- it's\nSELECT ';'\nFROM t;select b from u",
            ["SELECT ';'\nFROM t", "select b from u"],
        ),
        ("a.sql", "SELECT a\nFROM t\nSELECT b FROM u", ["SELECT a\nFROM t", "SELECT b FROM u"]),
        ("a.sql", "WITH x AS (SELECT 1)\nSELECT * FROM x\nUNION\nSELECT 2;", None),
        ("a.txt", "select name\nfrom t;", None),
        ("a.csv", "```csv\nquery\nSELECT 1\n```\n", ["SELECT 1"]),
        ("a.sql", "INSERT INTO t\nSELECT * FROM u;", None),
        (
            "a.log",
            "[7] LOG:  statement: SELECT a\n\tFROM t\n[7] LOG:  ready",
            ["SELECT a\n\tFROM t"],
        ),
        ("a.log", "2026-01-01T00:00:00Z\t 8 Query\tSELECT a FROM t", ["SELECT a FROM t"]),
        ("a.csv", 'query,calls\nSELECT 1,2\nSELECT 2,"1,200"\n', ["SELECT 2", "SELECT 1"]),
        ("a.jsonl", '{"sql": "select a from t"}', ["select a from t"]),
    ],
)
def test_histories_are_split_into_statements(name, text, expected):
    found = read_unpaired(ProblemFile(written(name, text))).queries
    assert [query for query, _ in found.most_common()] == (expected or [text.rstrip(";")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "Select the orders from May\n\nShow Ada's orders, please\n"),
        ("a.txt", "# Ours\n1. Select the orders from May\n2. Show Ada's orders, please\n"),
        ("a.csv", "query\nSelect the orders from May\nShow Ada's orders, please\n"),
        ("a.json", '["Select the orders from May", "Show Ada\'s orders, please"]'),
    ],
)
def test_questions_that_open_like_sql_are_questions(name, text):
    found = read_unpaired(ProblemFile(written(name, text))).questions
    assert found == ["Select the orders from May", "Show Ada's orders, please"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "How many are there?\nSELECT 1", "line 2 is SQL, and line 1 is not"),
        ("a.csv", "question,sql\nHow many?,SELECT 1\n", "armrag import"),
        ("a.csv", "a,b\n1,2\n", "--answer-field"),
        ("a.txt", "\n", "is empty"),
        ("a.txt", "Why?\n" * 4, "--sample"),
        ("a.txt", "x" * 101, "latest part"),
        ("a.sql", DEAR, "--model"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(solver, monkeypatch, name, text, message):
    monkeypatch.setattr(unpaired, "MOST_BYTES", 100)
    monkeypatch.setattr(unpaired, "MOST_ROWS", 3)
    with pytest.raises(InputError, match=message):
        armrag.draft(solver(), written(name, text))


def test_the_command_shows_rows_and_a_way_to_approve_that_works(cli, shop):
    assert "--verifier sql:FILE" in cli("draft").err
    place = ("--memory", "my memory.db", "--collection", "shop")
    ran = cli("draft", "--verifier", f"sql:{shop}", "--count", 4, *place)
    assert "Queued 4 drafts from the database." in ran.out
    assert "→ 91" in ran.out
    assert "armrag serve --memory 'my memory.db' --collection shop" in ran.out
    name = re.search(r"armrag feedback (\w+) --correct", ran.out)[1]
    names = [name, *{line["id"] for line in cli("feedback", "--json", *place).lines} - {name}]
    approved = cli("feedback", *names, "--correct", "--json", *place).lines
    assert len(approved) == len(names) > 1 and all(line["entry"] for line in approved)
    summary = cli("draft", "--count", 4, "--json", *place).last
    assert (summary["queued"], summary["skipped"]) == (4, {"stored": 4})
    assert summary["drafts"][0]["rows"]
