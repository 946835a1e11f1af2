"""Which text of a reply is its query, and which queries may be stored."""

import json
import sqlite3
import time
from contextlib import closing

import psycopg
import pytest

from armrag import Problem
from armrag.tasks.sql.task import SqlTask

SALES = """
CREATE TABLE sales (city text, amount integer);
INSERT INTO sales VALUES ('Leeds', 10), ('York', 30), ('Bath', 30), ('Hull', 5);
"""
BIG = "SELECT city FROM sales WHERE amount > 9"
OTHER = "SELECT city, amount FROM sales"


@pytest.fixture(scope="module")
def on_sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("sales") / "sales.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript(SALES)
    return SqlTask(str(path))


@pytest.fixture(scope="module")
def on_postgres(postgres):
    with psycopg.connect(url := postgres.new_database()) as connection:
        connection.execute(SALES)
    return SqlTask(url)


@pytest.fixture(params=["on_sqlite", "on_postgres"])
def verifier(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    "reply",
    [
        f"```sql\n{BIG}\n```\nTo see the amounts too, you could run:\n```sql\n{OTHER}\n```",
        f"```sql\n{BIG}\n```\nIf you want every sale:\n```sql\n{OTHER}\n```",
        f"```sql\n{OTHER}\n```\nWait, I also need the filter:\n```sql\n{BIG}\n```",
        f"WITH a AS ({OTHER}),\n\nb AS (SELECT * FROM a)\n\nSELECT city FROM b WHERE amount > 9",
        f"WITH -- the rows\n a AS ({BIG})\nSELECT city FROM a",
        f'WITH "big sales" AS ({BIG}) SELECT city FROM "big sales"',
        "SELECT city FROM sales\n\nCROSS JOIN (SELECT 9 AS n) WHERE amount > n",
        "SELECT\n\ncity\n\nFROM\n\nsales\n\nWHERE\n\namount > 9\n\nThat is all of them.",
        json.dumps({"sql": BIG}),
        json.dumps({"why": "SELECT picks it", "sql_query": BIG.replace(" city ", '\n"city"\n')}),
        f"```json\n{json.dumps({'query': BIG})}\n```",
        f"SQLQuery: {BIG}\nSQLResult: [('Leeds',)]\nAnswer: Leeds",
        f"I will filter on amount.\n<sql>\n{BIG}\n</sql>",
        f"<think>hm</think><answer>{BIG}</answer>",
        f"<query>{BIG.lower()}</query>",
        f"[SQL]{BIG}[/SQL]",
        f"{BIG}\n```",
        f"{BIG}\n```\nThat is the query.",
        f"{BIG}\nI filtered on the amount.",
        f"{BIG}\nFor each sale, it checks the amount.",
        f"The query is {BIG}. It filters on the amount.",
        f"Steps:\n1. Use SELECT to pick the city.\n2. Filter by amount.\n\n{BIG};",
        f"Use `SELECT` with a filter: `{BIG}`",
        f"{BIG} AND city <> '</sql>;'",
    ],
)
def test_the_query_is_found_in_its_wrapping(on_sqlite, reply):
    verdict = on_sqlite.judge(reply, Problem("?", BIG))
    assert verdict.correct is True, verdict


@pytest.mark.parametrize(
    "reply",
    [
        f"{BIG}\nAND amount <",
        f"{BIG}\n\nORDER BY",
        f"SELECT city FROM sales WHERE WHERE city IN (\n{BIG}\n)",
        f"CREATE VIEW big AS {BIG}",
        f"```sql\n{OTHER}\n```\nAlternatively:\n```sql\n{BIG}\n```",
    ],
)
def test_a_right_part_does_not_save_a_wrong_reply(on_sqlite, reply):
    assert on_sqlite.judge(reply, Problem("?", BIG)).correct is False


@pytest.mark.parametrize("piece", ["SELECT a\n", "WITH -- ", "'", "$a$ $b", "[", '{"sql": "', " "])
def test_a_long_reply_is_read_quickly(on_sqlite, piece):
    start = time.process_time()
    on_sqlite.extract(f"So SELECT {piece * 20_000} x")
    assert time.process_time() - start < 5


@pytest.mark.parametrize(
    "text",
    [
        "",
        "-- nothing",
        "I cannot say.",
        "SELECT",
        "SELEC 1",
        "SELECT absent FROM sales",
        "DROP TABLE sales",
        "REINDEX",
        "PRAGMA data_version",
        "ATTACH 'made.db' AS made",
        "EXPLAIN SELECT 1",
        "WITH a AS (SELECT 1) DELETE FROM sales",
        "WITH a AS (DELETE FROM sales RETURNING city) SELECT * FROM a",
        "INSERT OR REPLACE INTO sales SELECT * FROM sales",
        "SELECT city INTO made FROM sales",
        "SELECT city\nINTO made FROM sales",
        "SELECT 1; SELECT 2",
        "SELECT 1; PRAGMA user_version = 3",
        "TRUNCATE sales; SELECT 1",
    ],
)
def test_only_one_query_that_reads_and_runs_is_admitted(verifier, text):
    verdict = verifier.run(text)
    assert verdict.correct is False
    assert verdict.reason


@pytest.mark.parametrize("text", [BIG, f"/* big */ {BIG}; -- done", f"{BIG} AND city = 'a;b'"])
def test_a_query_that_runs_is_admitted(verifier, text):
    assert verifier.run(text).correct is True


@pytest.mark.parametrize("value", ["$$a;b$$", "$x$a';b$x$", r"E'a\';b'"])
def test_a_semicolon_in_a_postgres_string_ends_nothing(on_postgres, value):
    assert on_postgres.judge(f"{BIG} AND city <> {value}", Problem("?", BIG)).correct is True
