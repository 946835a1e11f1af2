"""The `sql:` verifier on a DuckDB file."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from armrag import InputError, Problem
from armrag.tasks.sql.running import open_database
from armrag.tasks.sql.task import SqlTask

SCHEMA = """
CREATE TYPE size AS ENUM ('Big', 'small');
CREATE TABLE bins (id integer PRIMARY KEY, "Bin Label" text COLLATE nocase, "order" size);
CREATE TABLE parts (code text, weight float, bin integer REFERENCES bins (id), tags text[],
    box struct(w integer), made timestamptz, mark blob);
CREATE SCHEMA old; CREATE TABLE old.stock (n decimal(9, 2));
CREATE VIEW heavy (name) AS SELECT code FROM parts WHERE weight > 0.15;
CREATE MACRO light() AS TABLE SELECT code FROM parts WHERE weight < 0.15;
CREATE TABLE gone (a integer); CREATE VIEW broken AS SELECT * FROM gone; DROP TABLE gone;
INSERT INTO bins VALUES (1, 'top', 'Big'), (2, 'low', 'small'), (3, 'it''s', 'small');
INSERT INTO parts VALUES ('A;7', 0.1, 1, ['a, b'], {w: 1}, '2024-01-02', '\\xff'),
    ('B', 0.2, 1, [], {w: 2}, '2024-02-02', 'b'), ('C', 0.7, 2, NULL, {w: 3}, NULL, NULL);
INSERT INTO old.stock VALUES (1.5), (2.25);
"""
CODES = "SELECT code FROM parts"


def write(path, script):
    with duckdb.connect(str(path)) as connection:
        connection.execute(script)
    return str(path)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    (file := tmp_path_factory.mktemp("duck") / "rows.csv").write_text("a\n1\n")
    view = f"CREATE VIEW filed AS FROM '{file}'"
    return write(file.with_name("my #1 parts.db"), SCHEMA + view)


@pytest.fixture(scope="module")
def task(place):
    return SqlTask(place)


def test_the_model_is_told_the_tables_keys_and_views(task):
    told = task.system_prompt("")
    assert """bins (id integer, "Bin Label" varchar, "order" enum('Big', 'small'));""" in told
    assert "FOREIGN KEY (bin) REFERENCES bins(id)" in told
    assert "old.stock (n decimal(9,2))" in told
    assert "heavy (name varchar)" in told
    assert "broken" not in told
    assert "filed" not in told
    assert "one DuckDB query" in told


@pytest.mark.parametrize(
    ("reply", "reference", "correct"),
    [
        ("FROM parts SELECT code", CODES, True),
        ("SELECT nothing FROM parts", CODES, False),
        ("SELECT weight::double + 1e-7 FROM parts", "SELECT weight FROM parts", True),
        ("SELECT count(*) FROM bins", "SELECT count(*) FROM parts", False),
        ("SELECT name FROM heavy", f"{CODES} WHERE box.w > 1", False),
        (f"{CODES} ORDER BY bin, code DESC LIMIT 1", f"{CODES} ORDER BY bin LIMIT 1", True),
        ("SELECT code FROM light()", f"{CODES} WHERE weight < 0.15", True),
    ],
)
def test_rows_decide_and_luck_does_not(task, reply, reference, correct):
    assert task.judge(reply, Problem("?", reference)).correct is correct


def test_a_copy_keeps_values_types_and_collations(place):
    database = open_database(place, 10)
    tables = [table for table in database.tables() if table.name != "heavy"]
    with database.snapshot() as snapshot:
        contents = [(table, snapshot.sample(table, "1 = 1", 9)) for table in tables]
        with snapshot.copy(contents, 5) as read:
            for query in [
                *(f"FROM {table.name}" for table in database.tables()),
                """SELECT id FROM bins WHERE "Bin Label" = 'TOP'""",
                'SELECT id FROM bins ORDER BY "order" DESC, id',
                "SELECT p.box.w, main.bins.id FROM parts p JOIN bins ON id = bin ORDER BY 1",
            ]:
                assert read(query, 9) == snapshot.rows(query, 9) != []
        with snapshot.copy([(table, []) for table in tables], 5) as read:
            assert read("FROM heavy", 9) == []


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM 'secret.csv'",
        "SELECT * FROM read_text('secret.csv')",
        "SELECT * FROM \"READ_BLOB\" /* its own file */ ('PLACE')",
        "SELECT * FROM 'PLACE'",
        "SELECT * FROM glob('*')",
        "SELECT * FROM enable_logging()",
        "SELECT * FROM query('FROM enable_profiling()')",
        "WITH n AS (SELECT 1) DELETE FROM parts",
        "```sql\nSELECT 1; COPY parts TO 'out.csv'\n```",
        "COPY parts TO 'out.csv'",
        "ATTACH 'out.db'",
        "SET enable_external_access = true",
    ],
)
def test_a_query_can_only_read_the_tables(task, place, query):
    Path("secret.csv").write_text("a\nhidden\n")
    query = query.replace("PLACE", place).replace("'secret", f"'{Path.cwd()}/secret")
    assert task.run(query.replace("'out", f"'{Path.cwd()}/out")).correct is False
    assert not list(Path().glob("out.*"))


def test_the_engine_is_locked(place):
    names = ("enable_external_access", "autoload_known_extensions", "lock_configuration")
    settings = ", ".join(f"current_setting('{name}')" for name in names)
    assert open_database(place, 10).rows(f"SELECT {settings}", 1) == [(False, False, True)]


@pytest.mark.slow
def test_limits_hold_even_within_one_function(place, task):
    began = time.monotonic()
    slow = "SELECT levenshtein(repeat('a', 200000), repeat('b', 200000))"
    assert "ran for over 0.2 s" in SqlTask(place, 0.2).run(slow).reason
    assert time.monotonic() - began < 5
    assert "over 50 MB" in task.run("SELECT [repeat('x', 9000000)] FROM range(6)").reason
    assert task.run("SELECT len(range(4000000000))").correct is None
    assert task.run("SELECT * FROM range(1000000000000)").correct is True


@pytest.mark.slow
def test_threads_share_the_file(task):
    with ThreadPoolExecutor(6) as pool:
        assert all(verdict.correct for verdict in pool.map(task.run, [CODES] * 12))


@pytest.mark.slow
def test_a_writer_is_let_in_between_uses_and_keeps_its_lock(cli, jsonl):
    path = write(Path("shop").resolve(), "CREATE TABLE t AS SELECT 1 AS a")
    rows = jsonl("past.jsonl", [{"question": "Which?", "sql": "SELECT a FROM t"}])
    assert cli("import", rows, "--verifier", "sql:shop").status == 0
    task = SqlTask(path)
    assert "(a integer)" in task.system_prompt("")
    with duckdb.connect(path) as writer:
        writer.execute("ALTER TABLE t RENAME a TO b")
        assert task.run("SELECT b FROM t").correct is None
        with pytest.raises(InputError, match="Close the program"):
            SqlTask(path)
    assert "(b integer)" in task.system_prompt("")
    assert "no longer run" in cli("doctor").out
    cli("verify", "--rename", "a=b")
    assert f"All 1 run on {path}" in cli("doctor").out


def test_a_missing_extra_is_named(place, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(InputError, match=r'pip install ".\[duckdb\]"'):
        SqlTask(place)


@pytest.mark.slow
def test_no_driver_is_imported_until_it_is_needed():
    code = (
        "import sys, armrag.tasks.sql.task; sys.exit(len({'duckdb', 'pymysql'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
