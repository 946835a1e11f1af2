"""The `sql:` verifier on MySQL and MariaDB."""

import sys
from pathlib import Path

import pytest
from mysql_server import PASSWORD
from scripted import solved

from armrag import InputError, Problem
from armrag.tasks import open_task, remembered_task
from armrag.tasks.sql.database import BadQueryError, NoResultError
from armrag.tasks.sql.running import open_database
from armrag.tasks.sql.task import SqlTask

SCHEMA = r"""
CREATE TABLE bins (id integer PRIMARY KEY, `Bin ``L.` varchar(9) COLLATE latin1_swedish_ci,
    `order` enum('Big', 'small'), open bit);
CREATE TABLE parts (code varchar(9) COLLATE utf8mb4_bin, weight float, bin integer,
    price decimal(9, 2), made datetime, took time, mark blob,
    FOREIGN KEY (bin) REFERENCES bins (id));
CREATE VIEW heavy AS SELECT code AS name FROM parts WHERE weight > 0.15;
CREATE TABLE unsafe (a integer) ENGINE = MyISAM;
CREATE FUNCTION scribble() RETURNS integer DETERMINISTIC
    BEGIN INSERT INTO unsafe VALUES (1); RETURN 1; END;
INSERT INTO bins VALUES (1, 'tôp', 'Big', 1), (2, 'low', 'small', 0), (3, 'a\\', 'small', 1);
INSERT INTO parts VALUES ('it\'s; 7', 0.1, 1, 1.5, '2024-01-02', '30:00:01', X'ff'),
    ('B', 0.2, 1, 10.25, '2024-02-02 03:04:05', '-1:00', 'b'), ('b', 0.7, 2, 9, NULL, NULL, NULL)
"""
CODES = "SELECT code FROM parts"
ENDLESS = (
    "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 400) "
    "SELECT {} FROM n a, n b, n c, n d, parts"
)


@pytest.fixture(autouse=True)
def _own_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def name(mysql):
    return mysql.new_database(SCHEMA)


@pytest.fixture(scope="module")
def task(mysql, name):
    return SqlTask(mysql.url(name))


@pytest.fixture(scope="module")
def database(mysql, name):
    return open_database(mysql.url(name).replace("mysql:", "mariadb:"), 10)


def test_the_model_is_told_the_tables_keys_and_views(task):
    told = task.system_prompt("")
    assert "`Bin ``L.` varchar(9), `order` enum('Big','small'), open bit(1));" in told
    assert "FOREIGN KEY (bin) REFERENCES bins(id)" in told
    assert "heavy (name varchar(9))" in told


def test_it_is_told_only_what_the_user_may_read(mysql, name):
    mysql.run(
        f"CREATE USER clerk IDENTIFIED BY '{PASSWORD}';"
        f"GRANT SELECT (code, bin), INSERT (price) ON {name}.parts TO clerk"
    )
    task = SqlTask(mysql.url(name, "clerk"))
    assert "code" in (told := task.system_prompt(""))
    assert "price" not in told
    assert "heavy" not in told
    verdict = task.judge(f"{CODES} WHERE bin > 1", Problem("?", f"{CODES} WHERE code = 'b'"))
    assert "by chance" in verdict.reason


@pytest.mark.parametrize(
    ("reply", "reference", "correct"),
    [
        (
            rf"{CODES} WHERE code = 'it\'s; 7'; It's simple.",
            f'{CODES} WHERE code = "it\'s; 7"',
            True,
        ),
        (f"```sql\n# all; it's easy\n{CODES}; # done\n```", CODES, True),
        ("SELECT `Bin ``L.` FROM `bins` WHERE id = 3", "SELECT `Bin ``L.` FROM bins", False),
        (f"{CODES} WHERE code <> 'into /*! get_lock('", CODES, True),
        ("SELECT nothing FROM parts", CODES, False),
        ("SELECT weight + 0 FROM parts", "SELECT weight FROM parts", True),
        ("SELECT count(*) FROM bins", "SELECT count(*) FROM parts", False),
        ("SELECT name FROM heavy", f"{CODES} WHERE price > 5", False),
        ("SELECT name FROM heavy", f"{CODES} WHERE 0.15 < weight", True),
        (f"{CODES} ORDER BY bin, code DESC", f"{CODES} ORDER BY bin", True),
    ],
)
def test_rows_decide_and_luck_does_not(task, reply, reference, correct):
    assert task.judge(reply, Problem("?", reference)).correct is correct


def test_a_copy_keeps_values_types_and_collations(database, name):
    tables = [table for table in database.tables() if table.name != "heavy"]
    with database.snapshot() as snapshot:
        contents = [(table, snapshot.sample(table, "1 = 1", 9)) for table in tables]
        with snapshot.copy(contents, 5) as read:
            for query in [
                "SELECT * FROM parts ORDER BY price",
                "SELECT * FROM heavy",
                r"SELECT id, `order`, open + 0 FROM bins WHERE `Bin ``L.` IN ('TÔP', 'a\\')",
                f"SELECT bin, bin FROM {name}.parts WHERE code = 'b'",
                "SELECT id, `order` FROM bins GROUP BY id ORDER BY id DESC",
                "WITH b AS (SELECT id FROM bins) (SELECT id FROM b) UNION (SELECT 7) ORDER BY 1",
                "WITH RECURSIVE n AS (SELECT 1 AS i UNION SELECT i + 1 FROM n JOIN bins ON id = i)"
                " SELECT * FROM n",
            ]:
                assert read(query, 9) == snapshot.rows(query, 9) != []
        with snapshot.copy([(table, []) for table in tables], 5) as read:
            assert read("SELECT * FROM heavy", 9) == []


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1 INTO OUTFILE 'HERE/out'",
        "SELECT 1e0INTO DUMPFILE 'HERE/out'",
        r"SELECT '\'' INTO OUTFILE 'HERE/out' # '",
        "SELECT 1--1 INTO OUTFILE 'HERE/out'",
        "SELECT 1 AS `'` INTO OUTFILE 'HERE/out' -- '",
        "SELECT 1 /*!50000 INTO OUTFILE 'HERE/out' */",
        "SELECT 1 /*M! INTO OUTFILE 'HERE/out' */",
        "SELECT /*+ MAX_EXECUTION_TIME(99999) */ 1",
        "SELECT load_file /**/ ('HERE/out')",
        "SELECT `LOAD_FILE`('HERE/out')",
        "SELECT get_lock('a', 0)",
        f"{CODES} FOR UPDATE",
        f"{CODES} LOCK IN SHARE MODE",
        "SELECT 1; DROP TABLE unsafe",
        "DROP TABLE unsafe",
        "# /*\nSET GLOBAL max_connections = ( -- */\nSELECT 99)",
        "WITH n AS (SELECT 1) DELETE FROM parts",
        "SELECT scribble()",
    ],
)
def test_a_query_can_only_read(mysql, name, database, query):
    with pytest.raises(BadQueryError):
        database.rows(query.replace("HERE", str(Path.cwd())), 9)
    assert not Path("out").exists()
    assert mysql.run("SELECT count(*) FROM unsafe", name) == [(0,)]


def test_the_servers_modes_cannot_move_the_end_of_a_string(mysql, database):
    mysql.run("SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'")
    try:
        assert database.rows(r"""SELECT 'a\' INTO @a -- ', "b" """, 1) == [("a' INTO @a -- ", "b")]
    finally:
        mysql.run("SET GLOBAL sql_mode = DEFAULT")


@pytest.mark.filterwarnings("error")
def test_limits_hold_and_leave_no_lock(mysql, name, database):
    with open_database(mysql.url(name), 0.2).snapshot() as snapshot:
        for slow in ("SELECT sleep(9)", ENDLESS.format("sum(a.i + b.i + c.i + d.i)")):
            with pytest.raises(NoResultError, match=r"ran for over 0\.2 s"):
                snapshot.rows(slow, 9)
        assert len(snapshot.rows(ENDLESS.format("1"), 9)) == 9
        assert len(snapshot.rows(ENDLESS.format("1") + " LIMIT 99999999999", 9)) == 9
        assert len(snapshot.rows(CODES, 9)) == 3
    with pytest.raises(NoResultError, match="over 50 MB"):
        database.rows(ENDLESS.format("repeat('x', 1000000)"), 999)
    mysql.run("SET lock_wait_timeout = 3; LOCK TABLES parts WRITE", name)


def test_a_memory_follows_the_schema_and_keeps_no_password(mysql, cli, jsonl, monkeypatch, caplog):
    url = mysql.url(name := mysql.new_database("CREATE TABLE t (a text); INSERT t VALUES ('x')"))
    rows = jsonl("past.jsonl", [{"question": "Which?", "sql": "SELECT `a` FROM t"}])
    runs = [cli("import", rows, "--verifier", f"sql:{url}"), cli("doctor")]
    assert "MYSQL_PWD" in runs[-1].out
    runs.append(cli("verify", "--verifier", f"sql:{url.replace('@1', 'wrong@1')}"))
    assert "Access denied" in runs[-1].err
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)
    assert "(a text)" in (task := SqlTask(url)).system_prompt("")
    mysql.run("ALTER TABLE t RENAME COLUMN a TO `key`", name)
    assert "(`key` text)" in task.system_prompt("")
    runs += [cli("doctor"), cli("verify", "--rename", "a=key"), cli("doctor"), cli("export")]
    assert "no longer run" in runs[-4].out
    assert "All 1 run on mysql://owner@" in runs[-2].out
    assert "SELECT `key` FROM t" in runs[-1].out
    assert "hunter2" not in repr(runs) + caplog.text
    assert not any(b"hunter2" in file.read_bytes() for file in Path().glob("armrag.db*"))


@pytest.mark.parametrize("is_filed", [False, True])
def test_a_remembered_address_gets_the_password_once_it_is_named(
    mysql, name, memory, cli, monkeypatch, is_filed
):
    def keep_password(host):
        if is_filed:
            text = f'!includedir none\n[client]\n  host={host}\npassword = "{PASSWORD}" # mine\n'
            Path(".my.cnf").write_text(text, "utf-8")
        else:
            monkeypatch.setenv("MYSQL_PWD", PASSWORD)
            monkeypatch.setenv("MYSQL_HOST", host)

    def connections():
        return int(mysql.run("SHOW GLOBAL STATUS LIKE 'Connections'")[0][1])

    verifier = f"sql:mysql://owner@127.0.0.1:{mysql.port}/{name}"
    memory.remember([solved("Which?", CODES, CODES)])
    memory.update_settings({"verifier": verifier})
    keep_password("127.0.0.1")
    assert remembered_task(verifier).run(CODES).correct
    keep_password("")
    before = connections()
    assert f"--verifier {verifier}" in cli("verify").err
    assert connections() == before + 1  # the one that counts them
    assert cli("verify", "--verifier", verifier).status == cli("verify").status == 0


def test_a_socket_must_be_named_even_with_no_password(mysql, name):
    verifier = f"sql:mysql://root@localhost/{name}?socket={mysql.folder / 'socket'}"
    with pytest.raises(InputError, match="not named"):
        remembered_task(verifier)
    assert open_task(verifier).name == remembered_task(verifier).name == verifier


def test_a_server_that_cannot_be_verified_is_refused(mysql, name):
    with pytest.raises(InputError, match=r"Cannot connect.*SSL"):
        SqlTask(f"{mysql.url(name)}?ssl-mode=verify_identity")


@pytest.mark.parametrize(
    "address",
    [
        "mysql+pymysql://ada:hunter2@127.0.0.1:PORT/shop",
        "mysql:/ada:hunter2@127.0.0.1:PORT/shop",
        "mysql://ada:hunter2@127.0.0.1:PORT",
        "mysql://127.0.0.1:hunter2/shop",
        "mysql://127.0.0.1:PORT/shop?passwd=hunter2",
        "mysql://127.0.0.1:PORT/shop?ssl-mode=hunter2",
    ],
)
def test_a_bad_address_is_not_shown(address, free_port):
    with pytest.raises(InputError, match="address") as raised:
        open_task(f"sql:{address.replace('PORT', str(free_port()))}")
    assert "hunter2" not in str(raised.value)
    assert "Cannot connect" not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch, free_port):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(InputError, match=r'pip install ".\[mysql\]"'):
        SqlTask(f"mysql://127.0.0.1:{free_port()}/shop")
