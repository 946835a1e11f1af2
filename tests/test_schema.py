"""What a SQL prompt tells of the database, and what follows a change of its schema."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psycopg
import pytest
from mcp import Client
from scripted import hints_in

from armrag import Entry, Memory, Review, Solver, verify
from armrag.integrations.mcp import build_server

TABLES = """
    CREATE TABLE people (id int, name text, email text, password text, ssn text, town text);
    CREATE TABLE orders (id int, person int, buyer text, name text, status text, total int);
    INSERT INTO people VALUES
        (1, 'Ann McKay', 'ann@example.org', 'hunter2', '078-05-1120', 'Zürich'),
        (2, 'Bo O''Neil', 'bo@example.org', 'hunter2', '219-09-9999', 'Leeds');
    INSERT INTO orders VALUES
        (1, 1, 'annm', 'Lamp', 'SHIPPED', 10), (2, 1, 'annm', 'Desk', 'SHIPPED', 20),
        (3, 2, 'boo', 'total', 'ON_HOLD', 30), (4, 2, 'boo', 'Sofa', 'ON_HOLD', 45),
        (5, 2, 'boo', 'Rug', 'ask for Cy', 50);
"""
PRIVATE = ["McKay", "example.org", "hunter2", "078-05", "Zürich", "annm", "Lamp", "ask for Cy"]
TOTALS = {
    "What is the total of all orders?": "SELECT sum(total) FROM orders",
    "What is the total of the largest order?": "SELECT max(total) FROM orders",
}
COUNT = {"What is the number of all orders?": "SELECT count(*) FROM orders"}
RENAME = "ALTER TABLE orders RENAME COLUMN total TO amount"


class Shop:
    def __init__(self, place):
        self.place, self.verifier = place, f"sql:{place}"
        self.run(TABLES)

    def run(self, script):
        if self.place.startswith("postgres"):
            with psycopg.connect(self.place) as db:
                db.execute(script)
        else:
            with closing(sqlite3.connect(self.place)) as db:
                db.executescript(script)


@pytest.fixture
def db():
    return Shop("s.db")


@pytest.fixture(params=["sqlite", "postgres"])
def either(request, monkeypatch):
    if request.param == "sqlite":
        return Shop("s.db")
    address = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("PGPASSWORD", unquote(urlsplit(address).password))
    return Shop(address)


@pytest.fixture
def server(server):
    server.script = lambda _: "SELECT 1"
    return server


@pytest.fixture
def teach(cli, jsonl):
    def run(db, queries):
        rows = jsonl("rows.jsonl", [{"question": q, "sql": sql} for q, sql in queries.items()])
        assert cli("import", rows, "--verifier", db.verifier).status == 0

    return run


@pytest.fixture
def ask(cli, server):
    def run(question, *more):
        ran = cli("ask", question, *more)
        assert ran.status == 0, ran.err
        return sent(server)

    return run


def sent(server):
    return server.bodies[-1]["messages"]


def text_of(messages):
    return "\n".join(message["content"] for message in messages)


def active():
    with Memory() as memory:
        return [entry for entry in memory.entries() if entry.status == "active"]


def store(**fields):
    with Memory() as memory:
        memory.remember([Entry(**fields)])


def recall(question):
    async def run(memory):
        tools = build_server(
            Solver("openai:scripted", memory).setup, Review(memory), is_trusted=False
        )
        async with Client(tools) as client:
            return await client.call_tool("recall", {"question": question})

    with Memory() as memory:
        entries = json.loads(asyncio.run(run(memory)).content[0].text)["entries"]
    return [entry["rationale"] for entry in entries]


def test_no_row_reaches_the_model_or_an_export(either, teach, ask, cli):
    teach(either, COUNT)
    for text in (text_of(ask("How many orders?")), cli("export", "--format", "chat").out):
        assert "CREATE TABLE people" in text
        assert [value for value in PRIVATE if value in text] == []


def test_named_values_are_spelled_as_stored_and_follow_the_schema(either, teach, ask):
    teach(either, COUNT)
    messages = ask("Do ann mckay and bo o'neil live in zurich?")
    for remark in ("'Ann McKay' (people.name)", "'Bo O''Neil'", "'Zürich'"):
        assert remark in messages[0]["content"]
    assert "example.org" not in text_of(messages)
    assert messages[0]["content"].startswith(ask("How many orders?")[0]["content"])
    assert "lower case" not in messages[0]["content"]


def test_values_that_are_stored_in_lower_case_are_said_to_be(db, teach, ask):
    db.run("UPDATE people SET name = lower(name)")
    teach(db, COUNT)
    system = ask("Who is Ann McKay?")[0]["content"]
    assert system.endswith("'ann mckay' (people.name). They are in lower case.")


def test_part_of_a_value_is_not_completed_nor_a_password_confirmed(db, teach, ask):
    teach(db, COUNT)
    question = "Who is ann, ann@example, 078-05, hunter2, % or _?"
    assert ask(question) == [*ask("Who is there?")[:-1], {"role": "user", "content": question}]


def test_a_value_is_found_late_in_a_large_table(db, teach, ask):
    db.run("""CREATE TABLE visits AS WITH RECURSIVE n(i) AS
        (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300000) SELECT 'Page ' || i AS page FROM n
    """)
    teach(db, COUNT)
    began = time.monotonic()
    assert "'Page 299999' (visits.page)" in text_of(ask("Who saw page 299999?"))
    assert time.monotonic() - began < 15


def test_categories_are_sent_for_filtered_columns_that_are_not_personal(either, teach, ask):
    query = """SELECT count(*) FROM orders o JOIN people p ON p.id = o.person
        WHERE status = 'SHIPPED' AND buyer <> 'x' AND password <> 'x' AND email LIKE '%x'"""
    teach(either, {"How many orders were sent?": query})
    text = text_of(ask("How many orders are waiting?"))
    assert "orders.status include 'ON_HOLD', 'SHIPPED'" in text
    assert [value for value in PRIVATE if value in text] == []


@pytest.mark.parametrize(
    ("verifier", "kept"), [("sql:s.db", "CREATE TABLE orders"), ("numeric", "The answer is")]
)
def test_instructions_add_to_the_prompt(db, teach, ask, verifier, kept):
    teach(db, COUNT)
    Path("today.txt").write_text("Today is Monday.")
    system = ask("How many?", "--verifier", verifier, "--instructions", "today.txt")[0]["content"]
    assert kept in system
    assert "Today is Monday." in system


def test_instructions_that_set_the_form_of_a_reply_are_not_contradicted(db, teach, ask):
    teach(db, COUNT)
    Path("form.txt").write_text(form := "Reply with one arithmetic expression, and no words.")
    assert ask("Sum?", "--verifier", "numeric", "--instructions", "form.txt")[0]["content"] == form


def test_instructions_choose_the_tables_of_a_schema_too_large_for_the_window(db, teach, ask):
    db.run("".join(f"CREATE TABLE log{n} (first_value int, last_value int);" for n in range(99)))
    teach(db, COUNT)
    Path("mine.txt").write_text("Use orders.")
    system = ask("How many?", "--instructions", "mine.txt", "--window", 600)[0]["content"]
    assert "CREATE TABLE orders" in system
    assert "log1" not in system


def test_doctor_reports_queries_that_no_longer_run(either, teach, cli):
    teach(either, TOTALS | COUNT)
    assert cli("doctor").status == 0
    either.run(RENAME)
    ran = cli("doctor")
    assert ran.status == 1
    assert "2 of 3 no longer run" in ran.out
    assert "verify --rename" in ran.out
    assert cli("verify", "--rename", "total=amount").status == 0
    assert cli("doctor").status == 0


def test_entries_that_run_take_the_place_of_those_that_do_not(db, teach, ask, cli, server, jsonl):
    teach(db, TOTALS | COUNT | {"Total of each order?": 'SELECT "total" FROM orders'})
    db.run(RENAME)
    question, wanted = "What is the total of all the orders?", [*COUNT.values()]
    assert hints_in(ask(question, "-k", 1)) == wanted
    assert recall(question) == wanted
    rows = jsonl("new.jsonl", [{"question": question, "sql": "SELECT sum(amount) FROM orders"}])
    for words in (("eval", rows, "--compare", "dense"), ("learn", rows, "--attempts", 1)):
        server.bodies.clear()
        cli(*words)
        assert hints_in(sent(server)) == wanted


def test_a_running_server_notices_a_change(either, teach, server, start):
    teach(either, TOTALS | COUNT)
    proxy = start()
    proxy.chat("What is the total of all orders?")
    assert len(hints_in(sent(server))) == 3
    either.run(RENAME)
    proxy.chat("What is the total of all orders?")
    assert hints_in(sent(server)) == [*COUNT.values()]


MENDED = {
    "select  Total from orders where name = 'total' -- total": (
        "select  amount from sales where name = 'total' -- total"
    ),
    'SELECT "total", [total], `total` FROM "orders"': "SELECT amount, amount, amount FROM sales",
    "SELECT orders.total, orders.* FROM orders": "SELECT sales.amount, sales.* FROM sales",
    "SELECT O.total, o.name, p.name FROM orders o, people p": (
        "SELECT O.amount, o.name, p.full_name FROM sales o, people p"
    ),
    "SELECT orders.name FROM people AS orders": "SELECT orders.full_name FROM people AS orders",
    "SELECT sum(total) AS total FROM orders GROUP BY name ORDER BY total": (
        "SELECT sum(amount) AS total FROM sales GROUP BY name ORDER BY total"
    ),
    "SELECT t.total FROM (SELECT total FROM orders) t": (
        "SELECT t.amount FROM (SELECT amount FROM sales) t"
    ),
    "WITH Big AS (SELECT * FROM orders) SELECT total FROM big": (
        "WITH Big AS (SELECT * FROM sales) SELECT amount FROM big"
    ),
    "WITH c(total) AS (SELECT total FROM orders) SELECT total FROM c": (
        "WITH c(total) AS (SELECT amount FROM sales) SELECT total FROM c"
    ),
    "SELECT name FROM people WHERE id IN (SELECT person FROM orders WHERE name <> town)": (
        "SELECT full_name FROM people WHERE id IN (SELECT person FROM sales WHERE name <> town)"
    ),
    "SELECT total FROM orders UNION SELECT id FROM people ORDER BY total": (
        "SELECT amount FROM sales UNION SELECT id FROM people ORDER BY amount"
    ),
    "SELECT a.id FROM orders a JOIN orders b USING (total)": (
        "SELECT a.id FROM sales a JOIN sales b USING (amount)"
    ),
    "SELECT total FROM orders, fees": "SELECT sales.amount FROM sales, fees",
    "SELECT 'é', total FROM large": "SELECT 'é', amount FROM large",
    "```sql\nSELECT total\r\nFROM orders;\n```": "```sql\nSELECT amount\r\nFROM sales;\n```",
}


def test_a_rename_changes_only_the_names_that_it_means(db, teach, cli):
    db.run("CREATE TABLE fees AS SELECT 1 AS amount; CREATE VIEW large AS SELECT * FROM orders")
    teach(db, {f"Question {n}?": query for n, query in enumerate(MENDED)})
    db.run(f"{RENAME}; ALTER TABLE orders RENAME TO sales")
    db.run("ALTER TABLE people RENAME COLUMN name TO full_name")
    renames = ["orders.total=amount", "orders=sales", "people.name=people.full_name"]
    cli("verify", *(f"--rename={pair}" for pair in renames))
    assert [entry.rationale for entry in active()] == [*MENDED.values()]
    assert [entry.answer for entry in active()] == [*MENDED.values()]


def test_a_mended_entry_keeps_its_record_though_verify_had_retired_it(either, teach, cli):
    teach(either, COUNT)
    kept = {"origin": "feedback", "helped": 4, "hurt": 1}
    store(
        question="Sum?", rationale="SELECT sum(total) FROM orders", metadata={"team": "a"}, **kept
    )
    store(question="Judged wrong?", rationale="SELECT min(total) FROM orders", status="retired")
    either.run(RENAME)
    assert cli("verify", "--json").last["retired"] == 1
    before = cli("export").out
    assert cli("verify", "--rename", "total=amount", "--dry-run", "--json").last["mended"] == 1
    assert cli("export").out == before
    with Memory() as memory:
        verify(memory, rename={"orders.total": "amount"})
    _, mended = active()
    assert mended.rationale == "SELECT sum(amount) FROM orders"
    assert {name: getattr(mended, name) for name in kept} == kept
    assert mended.metadata["team"] == "a"


def test_renames_may_be_named_one_at_a_time(db, teach, cli):
    teach(db, {"Which?": "SELECT total, status FROM orders"})
    db.run(f"{RENAME}; ALTER TABLE orders RENAME COLUMN status TO stage")
    cli("verify", "--rename", "total=amount")
    assert active() == []
    cli("verify", "--rename", "status=stage")
    assert [entry.rationale for entry in active()] == ["SELECT amount, stage FROM orders"]


@pytest.mark.parametrize("pair", ["total", "total=amuont", "odrers.total=amount", "id=name"])
def test_a_mistaken_rename_changes_nothing(db, teach, cli, pair):
    teach(db, TOTALS)
    db.run(RENAME)
    ran = cli("verify", "--rename", pair)
    assert ran.status == 2
    assert len(active()) == 2


def test_verify_remembers_a_new_database(db, teach, cli):
    teach(db, COUNT)
    new = Shop("new.db")
    cli("verify", "--verifier", new.verifier, "--dry-run")
    assert cli("stats", "--json").last["verifier"].endswith("s.db")
    cli("verify", "--verifier", new.verifier)
    assert cli("stats", "--json").last["verifier"].endswith("new.db")


def test_verify_counts_what_it_cannot_check(db, teach, cli):
    teach(db, COUNT)
    for n in range(5):
        store(question=f"Order {n}?", rationale=f"SELECT * FROM orders WHERE id = {n}")
    assert len(cli("verify").out.splitlines()) == 2


SOLUTIONS = {
    "SELECT COUNT(name) FROM orders": "SELECT COUNT(name) FROM orders",
    "Use SELECT with a count.": "-- Use SELECT with a count.\nselect count(*) from orders",
    "Select the rows from orders": "-- Select the rows from orders\nselect count(*) from orders",
}


def test_an_imported_solution_is_shown_as_one_query(db, cli, jsonl, ask, server, start):
    rows = [
        {
            "question": f"How many orders, {n}?",
            "solution": text,
            "sql": "select count(*) from orders",
        }
        for n, text in enumerate(SOLUTIONS)
    ]
    cli("import", jsonl("rows.jsonl", rows), "--verifier", db.verifier)
    wanted = {*SOLUTIONS.values()}
    assert {*hints_in(ask("How many orders?"))} == wanted
    assert {*recall("How many orders?")} == wanted
    start().chat("How many orders?")
    assert {*hints_in(sent(server))} == wanted
    assert cli("verify", "--json").last["retired"] == 0


@pytest.mark.parametrize("solution", ["SELEC 1", "DROP TABLE orders", "select from where"])
def test_verify_retires_a_bad_solution_beside_a_sound_reference(db, teach, cli, solution):
    teach(db, COUNT)
    store(question="How many?", rationale=solution, answer="select count(*) from orders")
    assert cli("verify", "--json").last["retired"] == 1
