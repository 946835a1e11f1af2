import json
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from postgres import PASSWORD

from armrag import InputError, Problem
from armrag.tasks.sql.task import SqlTask

SCHEMA = """
CREATE TABLE bins (id integer PRIMARY KEY, "Bin Label" text);
CREATE TABLE parts (code text, weight double precision, bin integer REFERENCES bins (id));
INSERT INTO bins VALUES (1, 'top'), (2, 'low');
INSERT INTO parts VALUES ('A;7', 0.1, 1), ('B', 0.2, 1), ('C', 0.7, 2);
"""
CODES = "SELECT code FROM parts"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


@pytest.fixture(scope="module")
def parts(postgres):
    with psycopg.connect(url := postgres.new_database()) as connection:
        connection.execute(SCHEMA)
    return url


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("parts")
    with closing(sqlite3.connect(tmp_path / "my #1 parts?.db")) as db:
        db.executescript(SCHEMA)
    return str(tmp_path / "my #1 parts?.db")


def check(place, reply, reference, seconds=10):
    return SqlTask(place, seconds).judge(reply, Problem("?", reference))


@pytest.mark.parametrize(
    ("reply", "reference", "correct"),
    [
        ("SELECT count(code) AS n FROM parts", "SELECT count(*) FROM parts;", True),
        ("SELECT count(*) FROM bins", "SELECT count(*) FROM parts", False),
        ("SELECT 3", "SELECT count(*) FROM parts", False),
        ("SELECT code FROM parts ORDER BY code DESC", CODES, True),
        ("SELECT code FROM parts ORDER BY 1 DESC", "SELECT code FROM parts ORDER BY 1", False),
        (
            "SELECT code FROM parts ORDER BY 1 DESC",
            "SELECT code FROM (SELECT code FROM parts ORDER BY 1) AS p WHERE 'a' <> 'ORDER BY'",
            True,
        ),
        ("SELECT DISTINCT bin FROM parts", "SELECT bin FROM parts", False),
        ("SELECT code, bin FROM parts", CODES, False),
        ("SELECT weight * 3 / 3 + 1e-12 FROM parts", "SELECT weight FROM parts", True),
        ("SELECT weight + 0.001 FROM parts", "SELECT weight FROM parts", False),
        ("SELECT bin * 1.0 FROM parts", "SELECT bin FROM parts", True),
        ("SELECT bin + 9000000001 FROM parts", "SELECT bin + 9000000000 FROM parts", False),
        ("SELECT weight + 9000000.01 FROM parts", "SELECT weight + 9000000 FROM parts", False),
        ("SELECT id FROM bins WHERE id = 9", "SELECT code FROM parts WHERE bin = 9", None),
        ("SELECT max(id) FROM bins WHERE id = 9", "SELECT sum(bin) FROM parts WHERE bin = 9", None),
        ("SELECT nothing_here FROM parts", CODES, False),
        ("SELECT code FROM parts", "SELECT nothing_here FROM parts", None),
        ("SELECT code FROM parts WHERE code LIKE '%B%'", f"{CODES} WHERE code = 'B'", True),
        ("With pleasure! Select this: `select code from parts`.", CODES, True),
        ("SELECT code\nFROM parts\n\nThat's every part.", CODES, True),
        ("SELECT code FROM parts; It's simple.", CODES, True),
        ("```sql\n-- all; it's easy\nSELECT code FROM parts; -- done\n```", CODES, True),
        ("```sql\nSELECT code FROM parts\n```\n```\nA;7\nB\n```", CODES, True),
        ("```sql\nSELECT code FROM parts\n```No:```sql\nSELECT id FROM bins\n```", CODES, False),
        ("SELECT code FROM parts; DROP TABLE bins", CODES, False),
        ("DROP TABLE bins; SELECT code FROM parts", CODES, False),
        ("I cannot say.", CODES, False),
        ("SELECT code FROM parts\nExplanation: it lists them", CODES, True),
        ("Use a SELECT statement:\nSELECT code FROM parts;", CODES, True),
        ("**SELECT code FROM parts**", CODES, True),
        ("<sql>SELECT code FROM parts</sql>", CODES, True),
        (f"{CODES} ORDER BY bin, code", f"{CODES} ORDER BY bin", True),
        (f"{CODES} ORDER BY bin, code DESC", f"{CODES} ORDER BY bin", True),
        (f"{CODES} ORDER BY bin DESC", f"{CODES} ORDER BY bin", False),
    ],
)
def test_rows_decide(place, reply, reference, correct):
    assert check(place, reply, reference).correct is correct


def test_the_whole_statement_is_run(place):
    query = "WITH p AS (SELECT * FROM parts WHERE code = 'A;7') SELECT count(*) FROM p;"
    for reply in (f"Select with care:\n```sql\n{query}\n```\nDone.", f"Use this. {query} Done."):
        verdict = check(place, reply, "SELECT count(*) FROM parts WHERE code = 'A;7'")
        assert verdict.correct is True
        assert verdict.extracted == query


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM parts",
        "WITH gone AS (DELETE FROM parts RETURNING code) SELECT code FROM gone",
        "PRAGMA query_only = OFF",
        "COMMIT; DELETE FROM parts",
        "ATTACH 'made.db' AS made",
        "VACUUM INTO 'made.db'",
        "SELECT code INTO made FROM parts",
        "SELECT set_config('statement_timeout', '0', false)",
    ],
)
def test_a_query_can_only_read(place, query):
    verdict = check(place, f"```sql\n{query}\n```", "SELECT code FROM parts")
    assert verdict.correct is False
    assert verdict.reason.startswith("the query fails")
    assert not Path("made.db").exists()
    assert check(place, "SELECT count(*) FROM parts", "SELECT 3").correct is True


def test_time_and_rows_are_limited(place):
    slow = check(place, ENDLESS.format("count(*)"), "SELECT 1", seconds=0.3)
    assert slow.correct is None
    assert slow.reason == "the query ran for over 0.3 s"
    assert check(place, ENDLESS.format("i"), "SELECT 1").correct is False
    assert check(place, ENDLESS.format("i"), ENDLESS.format("i")).correct is None


def test_the_schema_is_the_prompt_and_instructions_add_to_it(place):
    verifier = SqlTask(place)
    prompt = verifier.system_prompt("")
    for part in ('"Bin Label" text', "REFERENCES bins(id)"):
        assert part in prompt
    assert verifier.system_prompt("Mine.").replace("Mine.\n\n", "") == prompt


def test_a_missing_database_is_named_and_not_created():
    with pytest.raises(InputError, match=r"absent\.db does not exist"):
        SqlTask("absent.db")
    assert not Path("absent.db").exists()


@pytest.mark.parametrize("in_query", [False, True])
def test_no_password_is_stored_or_shown(parts, cli, server, jsonl, monkeypatch, in_query):
    url = parts.replace(f":{PASSWORD}", "") + f"?password={PASSWORD}" if in_query else parts
    server.script = lambda body: "SELECT count(code) FROM parts"
    file = jsonl("p.jsonl", [{"question": "How many parts?", "sql": "SELECT count(*) FROM parts"}])
    assert cli("learn", file, "--verifier", f"sql:{url}", "--json").last["stored"] == 1
    written = b"".join(path.read_bytes() for path in Path().glob("armrag.db*"))
    assert PASSWORD not in written.decode("latin-1") + json.dumps(server.bodies)
    wrong = cli("verify", "--verifier", f"sql:{url.replace(PASSWORD, PASSWORD + 'x')}")
    assert wrong.status == 2
    assert PASSWORD not in wrong.err
    assert "PGPASSWORD" in cli("verify").err
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert cli("verify", "--json").last["checked"] == 1


def test_every_geoquery_reference_passes(data):
    verifier = SqlTask(str(data / "geoquery/geography.sqlite"))
    rows = map(json.loads, (data / "geoquery/train.jsonl").read_text().splitlines())
    assert all(verifier.judge(row["sql"], Problem("?", row["sql"])).correct for row in rows)
