"""Which matches between a query's rows and the reference's count as proof."""

import sqlite3
import time
from contextlib import closing

import psycopg
import pytest

from armrag import Problem
from armrag.tasks.sql.judging.copies import Copies
from armrag.tasks.sql.task import SqlTask

SHOP = """
CREATE TABLE customers (id integer PRIMARY KEY, name text, city text, tier integer);
CREATE TABLE products (id integer PRIMARY KEY, name text, price numeric, added date);
CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer REFERENCES customers (id),
    product_id integer, amount integer, status text);
CREATE VIEW paid AS SELECT * FROM orders WHERE status = 'paid';
"""
ONE_EACH = """
INSERT INTO customers VALUES (1, 'Ann', 'York', 1);
INSERT INTO products VALUES (1, 'Pen', 2.5, '2024-05-01');
INSERT INTO orders VALUES (1, 1, 1, 30, 'paid');
"""
FOUR_EACH = f"""{ONE_EACH}
INSERT INTO customers VALUES (2, 'Bo', 'York', 1), (3, 'Cy', 'Bath', 2), (4, 'Di', 'Hull', 3);
INSERT INTO products VALUES (2, 'Ink', 4, '2024-06-01'), (3, 'Pad', 1.5, '2023-01-09'),
    (4, 'Mug', 9, '2024-12-31');
INSERT INTO orders VALUES (2, 1, 2, 30, 'paid'), (3, 2, 2, 10, 'paid'), (4, 3, 4, 5, 'open');
"""
CUSTOMERS = "SELECT count(*) FROM customers"
JOINED = "FROM customers c JOIN orders o ON o.customer_id = c.id"
TOP = "SELECT id FROM orders ORDER BY amount DESC"


def on_postgres(postgres, script):
    with psycopg.connect(url := postgres.new_database()) as connection:
        connection.execute(script)
    return url


def on_sqlite(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return str(path)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def database(request, tmp_path_factory):
    made = {}

    def make(script):
        if script not in made and request.param == "sqlite":
            made[script] = on_sqlite(tmp_path_factory.mktemp("shop") / "shop.db", script)
        elif script not in made:
            made[script] = on_postgres(request.getfixturevalue("postgres"), script)
        return made[script]

    return make


def judged(place, reply, reference):
    return SqlTask(place).judge(reply, Problem("?", reference)).correct


@pytest.mark.parametrize("rows", ["", ONE_EACH, FOUR_EACH], ids=["0", "1", "4"])
@pytest.mark.parametrize(
    ("reply", "correct"),
    [
        ("SELECT count(*) FROM products", False),
        ("SELECT count(*) FROM orders", False),
        ("SELECT count(id) AS n FROM customers", True),
        ("SELECT count(DISTINCT c.id) FROM customers AS c", True),
    ],
)
def test_equal_counts_of_different_tables_are_no_proof(database, rows, reply, correct):
    assert judged(database(SHOP + rows), reply, CUSTOMERS) is correct


@pytest.mark.parametrize(
    ("reply", "reference"),
    [
        ("SELECT count(*) FROM products WHERE price > 99", f"{CUSTOMERS} WHERE city = 'Rome'"),
        (f"{CUSTOMERS} WHERE city = 'Oslo'", f"{CUSTOMERS} WHERE city = 'Rome'"),
        (f"{CUSTOMERS} WHERE city = 'Hull'", f"{CUSTOMERS} WHERE city = 'Bath'"),
        (f"{CUSTOMERS} WHERE tier = 9", f"{CUSTOMERS} WHERE city IS NULL"),
        (
            "SELECT name FROM customers WHERE tier = 1",
            "SELECT name FROM customers WHERE city = 'York'",
        ),
        ("SELECT id FROM paid", "SELECT id FROM orders WHERE status = 'paid' AND amount > 9"),
        ("SELECT id FROM orders WHERE amount > 6", "SELECT id FROM orders WHERE amount > 9"),
        ("SELECT name FROM products", "SELECT name FROM products WHERE added > '2020-01-01'"),
        ("SELECT id FROM products", "SELECT id FROM customers"),
        ("SELECT max(id) FROM customers", CUSTOMERS),
        ("SELECT 4 FROM customers LIMIT 1", CUSTOMERS),
        ("VALUES (4)", CUSTOMERS),
        ("WITH x AS (SELECT 4 AS n) SELECT n FROM x", CUSTOMERS),
        ("WITH customers AS (SELECT 4 AS n) SELECT n FROM customers", CUSTOMERS),
        ("SELECT 4 FROM generate_series(1, 1)", CUSTOMERS),
        ("SELECT 4 FROM json_each('{\"a\": 1}')", CUSTOMERS),
        (
            "SELECT name FROM products WHERE name = 'Mug'",
            "SELECT name FROM products ORDER BY price DESC LIMIT 1",
        ),
        (
            "SELECT name FROM products ORDER BY id DESC LIMIT 1",
            "SELECT name FROM products ORDER BY price DESC LIMIT 1",
        ),
        ("SELECT id FROM orders ORDER BY amount LIMIT 1", f"{TOP} LIMIT 1"),
        (
            "SELECT max(amount) AS low, min(amount) AS high FROM orders",
            "SELECT min(amount) AS low, max(amount) AS high FROM orders",
        ),
        ("SELECT 5 - id, name FROM customers", "SELECT name, id FROM customers"),
        (
            f"SELECT c.name, count(*) {JOINED} WHERE o.amount > 1 GROUP BY c.id",
            f"SELECT c.name, count(*) {JOINED} GROUP BY c.id",
        ),
    ],
)
def test_a_wrong_query_fails_though_its_values_match(database, reply, reference):
    assert judged(database(SHOP + FOUR_EACH), reply, reference) is False


@pytest.mark.parametrize(
    ("reply", "reference"),
    [
        ("SELECT count(id) FROM customers WHERE 'Rome' = city", f"{CUSTOMERS} WHERE city = 'Rome'"),
        (f"{CUSTOMERS} WHERE lower(city) = 'york'", f"{CUSTOMERS} WHERE city = 'York'"),
        (f"{CUSTOMERS} WHERE city LIKE '%York%'", f"{CUSTOMERS} WHERE city = 'York'"),
        (
            f"SELECT DISTINCT c.name {JOINED}",
            "SELECT name FROM customers WHERE id IN (SELECT customer_id FROM orders)",
        ),
        (f"SELECT sum(amount) {JOINED}", "SELECT sum(amount) FROM orders"),
        (
            "SELECT count(*) FROM orders o JOIN products p ON p.id = product_id WHERE amount > 9",
            "SELECT count(*) FROM orders WHERE amount >= 10",
        ),
        (
            "SELECT price FROM products ORDER BY price DESC LIMIT 1",
            "SELECT max(price) FROM products",
        ),
        (
            "SELECT name FROM customers ORDER BY tier DESC LIMIT 1",
            "SELECT name FROM customers WHERE tier = (SELECT max(tier) FROM customers)",
        ),
        ("SELECT count(*) FROM paid", "SELECT count(*) FROM orders WHERE status = 'paid'"),
        (
            "SELECT id FROM orders WHERE status <> 'open'",
            "SELECT id FROM orders WHERE status = 'paid'",
        ),
        (
            "SELECT id FROM products WHERE added BETWEEN '2024-01-01' AND '2024-12-31'",
            "SELECT id FROM products WHERE added >= '2024-01-01' AND added < '2025-01-01'",
        ),
        (
            f"SELECT count(*), c.name {JOINED} GROUP BY c.id",
            f"SELECT c.name, count(o.id) {JOINED} GROUP BY c.name",
        ),
        ("SELECT tier, name, id FROM customers", "SELECT id, name, tier FROM customers"),
        (f"{TOP}, id LIMIT 1", f"{TOP} LIMIT 1"),
        (f"{TOP}, id DESC LIMIT 1", f"{TOP} LIMIT 1"),
        (f"{TOP}, id DESC LIMIT 2 OFFSET 1", f"{TOP} LIMIT 2 OFFSET 1"),
        (f"{TOP}, id DESC LIMIT 1", f"SELECT id FROM orders WHERE id = ({TOP} LIMIT 1)"),
    ],
)
def test_a_right_query_passes_however_it_is_written(database, reply, reference):
    assert judged(database(SHOP + FOUR_EACH), reply, reference) is True


def towns(count):
    rows = ", ".join(
        f"('town{n}', 'shire{n % 3}', {n * 7 % 1009}, {int(n < 2)}, 'wales', 'N', 0, NULL)"
        for n in range(count)
    )
    return (
        "CREATE TABLE towns (name text, shire text, people integer, port integer, land text, "
        f"status text, gone integer, note text); INSERT INTO towns VALUES {rows};"
    )


IN_SHIRE = "SELECT name FROM towns WHERE shire = 'shire1'"
IN_LAND = f"{IN_SHIRE} AND land = 'wales'"
ONE_TOWN = "SELECT people FROM towns WHERE name = 'town1'"


@pytest.mark.parametrize(
    ("script", "correct"),
    [
        (towns(30), True),
        (towns(6), False),
        (towns(1200), False),
        (towns(30) + "UPDATE towns SET land = 'eire' WHERE name = 'town0'", False),
    ],
    ids=["whole", "tiny", "partly read", "two values"],
)
def test_a_query_may_state_the_text_that_fills_a_whole_table(database, script, correct):
    assert judged(database(script), IN_LAND, IN_SHIRE) is correct


@pytest.mark.parametrize(
    ("reply", "reference"),
    [
        (IN_SHIRE, IN_LAND),
        (f"{IN_SHIRE} AND status = 'N'", IN_SHIRE),
        (f"{IN_SHIRE} AND gone = 0", IN_SHIRE),
        (f"{IN_SHIRE} AND note IS NULL", IN_SHIRE),
        (f"{IN_LAND} AND status = 'N'", IN_SHIRE),
        (f"{ONE_TOWN} AND port = 1", ONE_TOWN),
        (ONE_TOWN, f"{ONE_TOWN} AND shire = 'shire1'"),
    ],
)
def test_other_filters_that_change_nothing_are_luck(database, reply, reference):
    assert judged(database(towns(30)), reply, reference) is False


MOST = "SELECT id FROM orders o WHERE amount = (SELECT max(amount) FROM orders"
PAID = "WHERE status = 'paid'"
ONE_TOP = f"{SHOP}{FOUR_EACH} INSERT INTO orders VALUES (5, 2, 1, 40, 'paid');"


@pytest.mark.parametrize(
    ("reply", "reference", "correct"),
    [
        (f"{TOP}, id LIMIT 1", f"{MOST})", True),
        (f"SELECT id FROM orders {PAID} ORDER BY amount DESC LIMIT 1", f"{MOST} {PAID})", True),
        ("SELECT id FROM orders ORDER BY id DESC LIMIT 1", f"{MOST})", False),
        (f"{MOST})", f"{TOP}, id LIMIT 1", False),
        (f"{TOP}, id LIMIT 1", f"{MOST}) OR amount = 77", False),
        (f"{TOP}, id LIMIT 1", f"{MOST} WHERE status = o.status) AND amount > 5", False),
    ],
)
def test_limit_may_keep_one_of_the_rows_that_tie_for_a_maximum(database, reply, reference, correct):
    assert judged(database(ONE_TOP), reply, reference) is correct


def league(count=30, year="2000 + {n} % 5"):
    """Each team has two games. Names repeat in 2000 but not in 2001, and goals from team 3 on."""
    years = [year.format(n=n) for n in range(count)]
    teams = (f"({n}, 'team{n % 7 if n % 5 else 0}', {years[n]})" for n in range(count))
    games = (
        f"({n}, {n // 2}, {years[n // 2]}, {years[n // 2]}, {n % 4 if n < 6 else 5}, 'park{n % 9}')"
        for n in range(2 * count)
    )
    return (
        "CREATE TABLE teams (id integer PRIMARY KEY, name text, year integer);"
        "CREATE TABLE games (id integer PRIMARY KEY, team_id integer REFERENCES teams (id),"
        " year integer, printed integer, goals integer, ground text);"
        f"INSERT INTO teams VALUES {', '.join(teams)}; INSERT INTO games VALUES {', '.join(games)};"
    )


PLAYED = "FROM teams t JOIN games g ON g.team_id = t.id"
GAMES = f"SELECT count(*) {PLAYED} WHERE"


@pytest.mark.parametrize(
    ("script", "correct"),
    [
        (league(), True),
        (league(6), False),
        (league(year="2000 + {n} % 2"), False),
        (league(year="CASE WHEN {n} < 3 THEN 2000 + {n} ELSE 2001 END"), False),
        (league() + "UPDATE games SET year = 1999 WHERE id = 0", False),
        (league() + "UPDATE games SET year = NULL WHERE id = 0", False),
        (league(600) + "UPDATE games SET year = 1999 WHERE id = 1199", False),
    ],
    ids=["repeated", "few rows", "two values", "mostly one", "unequal", "null", "unequal far down"],
)
def test_a_column_that_a_join_repeats_may_be_read_from_either_table(database, script, correct):
    ours, theirs = f"{GAMES} t.year = 2001", f"{GAMES} g.year = 2001"
    assert judged(database(script), ours, theirs) is correct
    assert judged(database(script), theirs, ours) is correct


@pytest.mark.parametrize(
    ("reply", "reference", "correct"),
    [
        ("SELECT count(*) FROM games WHERE year = 2001", f"{GAMES} t.year = 2001", True),
        (f"{GAMES} g.year = 2001 AND t.year = 2001", f"{GAMES} t.year = 2001", True),
        (f"{GAMES} g.year = 2002", f"{GAMES} t.year = 2001", False),
        (f"{GAMES} g.printed = 2001", f"{GAMES} t.year = 2001", False),
        (f"{GAMES} g.year = 2001", f"{GAMES} t.year = 2001 AND goals < 9", False),
        (f"{GAMES} g.year = 2001", f"{GAMES} g.year = 2001 AND t.year = 2001", False),
    ],
)
def test_a_repeated_column_excuses_no_other_difference(database, reply, reference, correct):
    assert judged(database(league()), reply, reference) is correct


@pytest.mark.parametrize(
    ("shape", "may_add", "may_drop"),
    [
        ("SELECT {} name FROM teams WHERE year = 2001", True, True),
        ("SELECT {} ground, year FROM games WHERE goals = 3 AND year = 2001", True, True),
        ("SELECT {} goals FROM games WHERE team_id = 1", False, True),
        ("SELECT count({} name) FROM teams WHERE year = 2001", False, False),
        ("SELECT sum({} goals) FROM games WHERE team_id = 1", False, False),
        ("SELECT {} max(goals) FROM games WHERE team_id IN (0, 1) GROUP BY team_id", False, False),
        ("SELECT {} name FROM teams WHERE year = 2001 ORDER BY name LIMIT 3", False, False),
    ],
)
def test_distinct_may_tidy_a_list_but_not_change_a_figure(database, shape, may_add, may_drop):
    tidy, plain = shape.format("DISTINCT"), shape.format("")
    assert judged(database(league()), tidy, plain) is may_add
    assert judged(database(league()), plain, tidy) is may_drop


@pytest.mark.parametrize(
    ("one", "other", "correct"),
    [
        (
            f"SELECT DISTINCT ground {PLAYED} WHERE goals = 3 AND g.year = 2001",
            "SELECT ground FROM games WHERE goals = 3 AND year = 2001",
            True,
        ),
        (
            f"SELECT DISTINCT name {PLAYED} WHERE t.year = 2001",
            "SELECT name FROM teams WHERE year = 2001",
            False,
        ),
    ],
    ids=["each game has a team", "each team happens to have a game"],
)
def test_a_join_that_drops_no_row_must_follow_a_reference(database, one, other, correct):
    assert judged(database(league()), one, other) is correct
    assert judged(database(league()), other, one) is correct


@pytest.fixture
def copied(monkeypatch):
    numbers, make = [], Copies.make
    monkeypatch.setattr(Copies, "make", lambda self, n: numbers.append(n) or make(self, n))
    return numbers


@pytest.mark.parametrize(
    ("reply", "reference"),
    [
        (
            "select NAME as who from CUSTOMERS c where (tier = 1) and c.\"city\" = 'York'",
            "SELECT customers.name FROM customers WHERE city = 'York' AND customers.tier = 1",
        ),
        (
            f"SELECT name, COUNT(*) AS n {JOINED} GROUP BY name ORDER BY n DESC",
            "SELECT a.name, count(*) FROM customers a JOIN orders b ON b.customer_id = a.id "
            "GROUP BY a.name ORDER BY count(*) DESC",
        ),
        (
            "SELECT max(n) FROM (SELECT sum(amount) AS n FROM orders GROUP BY status) AS s",
            "SELECT max(t.c) FROM (SELECT sum(o.amount) AS c FROM orders o GROUP BY o.status) t",
        ),
        (
            "WITH a AS (SELECT id AS n FROM paid) SELECT n FROM a",
            "WITH b AS (SELECT paid.id FROM paid) SELECT b.id FROM b",
        ),
    ],
)
def test_a_reworded_query_passes_without_copies(database, copied, reply, reference):
    assert judged(database(SHOP + FOUR_EACH), reply, reference) is True
    assert not copied


def test_sqlite_text_may_be_in_double_quotes_unless_it_names_a_column(copied):
    place = on_sqlite("shop.db", SHOP + FOUR_EACH)
    assert judged(place, f'{CUSTOMERS} WHERE city = "York"', f"{CUSTOMERS} WHERE city = 'York'")
    assert not copied
    for text, other in [('"name"', "'name'"), ('"ROME"', "'Rome'")]:
        reply, reference = (f"{CUSTOMERS} WHERE city = {value}" for value in (text, other))
        assert judged(place, reply, reference) is False


@pytest.mark.parametrize(
    ("shape", "ours", "theirs"),
    [
        ("SELECT {}.id FROM customers a JOIN customers b ON a.id + b.id = 5", "a", "b"),
        (
            "SELECT id FROM customers c WHERE EXISTS (SELECT 1 FROM products WHERE {} = tier)",
            "id",
            "c.id",
        ),
        ("SELECT id, -tier AS tier FROM customers ORDER BY {}, id", "tier", "customers.tier"),
        ("SELECT n FROM (SELECT {} FROM customers) t", "id AS n, tier AS m", "id AS m, tier AS n"),
        ("SELECT id FROM customers WHERE {}", "id > 0 OR id > 1 AND id < 9", "id > 0 AND id < 9"),
    ],
)
def test_names_that_mean_other_columns_are_no_rewording(database, copied, shape, ours, theirs):
    verdict = judged(database(SHOP + FOUR_EACH), shape.format(ours), shape.format(theirs))
    assert copied or verdict is False


def test_a_lucky_query_is_not_stored(cli, server, jsonl):
    place = on_sqlite("shop.db", SHOP + ONE_EACH)
    server.script = lambda body: "SELECT count(*) FROM products"
    file = jsonl("p.jsonl", [{"question": "How many customers?", "sql": CUSTOMERS}])
    assert cli("learn", file, "--verifier", f"sql:{place}", "--json").last["stored"] == 0


def test_large_tables_of_equal_size_are_told_apart(database):
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)"
    place = database(
        f"{SHOP} INSERT INTO customers {numbers} SELECT i, 'c' || i, 'York', i % 3 FROM n;"
        f"INSERT INTO products (id) {numbers} SELECT i FROM n;"
        f"INSERT INTO orders {numbers} SELECT i, 50001 - i, 1, i, 'paid' FROM n WHERE i < 5000"
    )
    assert judged(place, "SELECT count(*) FROM products", CUSTOMERS) is False
    assert judged(place, f"SELECT count(*) {JOINED}", "SELECT count(*) FROM orders") is True


def test_a_total_may_be_read_from_either_table_that_holds_it(database):
    place = database(
        "CREATE TABLE bills (id integer, total numeric);"
        "CREATE TABLE lines (bill integer, n numeric);"
        "INSERT INTO bills VALUES (1, 3.5), (2, 4), (3, 9.25);"
        "INSERT INTO lines VALUES (1, 1), (1, 2.5), (2, 4), (3, 9), (3, 0.25)"
    )
    assert judged(place, "SELECT sum(n) FROM lines", "SELECT sum(total) FROM bills") is True


def test_a_pair_that_is_held_both_ways_may_be_read_either_way(database):
    pairs = ", ".join(f"({n}, {n + 1}), ({n + 1}, {n})" for n in range(6))
    place = database(f"CREATE TABLE near (a integer, b integer); INSERT INTO near VALUES {pairs}")
    assert judged(place, "SELECT a FROM near WHERE b = 2", "SELECT b FROM near WHERE a = 2") is True


def test_many_alike_columns_are_matched_in_bounded_time():
    def ring(step):
        cells = (
            ", ".join(str(int((n - at) % 30 in {0, step})) for n in range(30)) for at in range(30)
        )
        return "VALUES " + ", ".join(f"({row})" for row in cells)

    start = time.process_time()
    assert judged(on_sqlite("none.db", SHOP), ring(2), ring(1)) is False
    assert time.process_time() - start < 10


def test_search_indexes_can_be_read_and_their_own_tables_are_not_described():
    place = on_sqlite(
        "notes.db",
        "CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('fox'), ('hen');"
        "CREATE VIRTUAL TABLE spans USING rtree(id, low, high); INSERT INTO spans VALUES (7, 1, 2)",
    )
    search = "SELECT body FROM notes WHERE notes MATCH 'fox'"
    assert judged(place, "SELECT body FROM notes('fox')", search) is True
    assert judged(place, "SELECT s.id FROM spans s", "SELECT id FROM spans") is True
    assert SqlTask(place).run("WITH a AS (SELECT 1) DELETE FROM spans").correct is False
    assert "notes_data" not in SqlTask(place).system_prompt("")


@pytest.fixture(scope="module")
def readings(postgres):
    return on_postgres(
        postgres,
        """CREATE TABLE t (r real, at timestamp, n integer, doc json);
        INSERT INTO t VALUES (123456.7, '2024-05-03 10:00', 1, '{"a": 1}'),
            (234567.8, '2024-06-09 11:00', 1, '{"a": 2}'), (345678.9, '2024-06-10 11:00', 2, '3');
        CREATE FUNCTION all_t() RETURNS SETOF t LANGUAGE sql AS 'SELECT * FROM t'""",
    )


@pytest.mark.parametrize(
    ("reply", "reference", "correct"),
    [
        (
            "SELECT date_trunc('month', at)::date, count(*) FROM t GROUP BY 1",
            "SELECT date_trunc('month', at), count(*) FROM t GROUP BY 1",
            True,
        ),
        ("SELECT at::date FROM t", "SELECT at FROM t", False),
        ("SELECT sum(r::float8) FROM t", "SELECT sum(r) FROM t", True),
        ("SELECT sum(r::float8) + 100 FROM t", "SELECT sum(r) FROM t", False),
        ("SELECT now() - t.at FROM public.t", "SELECT now() - at FROM t", True),
        ("SELECT doc FROM t ORDER BY n, r DESC", "SELECT doc FROM t ORDER BY n", True),
        ("SELECT * FROM t ORDER BY n, r DESC", "SELECT * FROM t ORDER BY n", True),
        ("SELECT doc FROM t ORDER BY n DESC", "SELECT doc FROM t ORDER BY n", False),
        ("SELECT count(*) FROM all_t()", "SELECT count(*) FROM t", True),
        ("SELECT min(n) FROM all_t()", "SELECT count(*) FROM t WHERE n = 2", None),
    ],
)
def test_postgres_types_are_compared_by_meaning(readings, reply, reference, correct):
    assert judged(readings, reply, reference) is correct


def test_a_table_granted_by_column_is_described_and_judged(postgres):
    grant = "CREATE ROLE clerk; GRANT SELECT (id, name) ON customers, products TO clerk"
    url = on_postgres(postgres, SHOP + FOUR_EACH + grant)
    url += f"{'&' if '?' in url else '?'}options=-crole%3Dclerk"
    prompt = SqlTask(url).system_prompt("")
    assert "customers (id integer, name text)" in prompt
    assert "tier" not in prompt
    assert judged(url, "SELECT count(id) FROM products", CUSTOMERS) is False
