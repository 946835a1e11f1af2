"""A PostgreSQL memory behind a transaction pooler, and on a vendor's build of pgvector."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from postgres import pooler

from armrag import Memory

CHANGED = "SELECT name, setting FROM pg_settings WHERE source = 'session'"
INDEXES = "SELECT indisvalid FROM pg_index WHERE indexrelid::regclass::text LIKE '%vectors_%'"


def rows(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(params=[1, 3], ids="{} server connections".format)
def pooled(request, postgres, program, monkeypatch):
    with pooler(program("pgbouncer"), postgres, postgres.new_database(), request.param) as url:
        monkeypatch.setenv("ARMRAG_MEMORY", url)
        yield url


def fees(name, count):
    Path(name).write_text("".join(f'{{"item": "part{n}", "fee": {n}}}\n' for n in range(count)))
    return name


def test_commands_work_and_leave_nothing_for_other_clients(cli, pooled, soon_indexed):
    assert cli("add", fees("fees.jsonl", 30), "--json").last["passages"] == 30
    assert rows(pooled, INDEXES) == [(True,)]
    for retriever in ("dense", "bm25"):
        found = cli("search", "item: part7; fee: 7", "--retriever", retriever, "--json").last
        assert found["hits"][0]["text"] == "item: part7; fee: 7"
    assert cli("doctor").status == 0
    assert cli("forget", "--source", "fees.jsonl", "--json").last == {"forgotten": 30}
    for _ in range(3):  # the pooler lends its connections in turn
        assert rows(pooled, CHANGED) == []
        assert rows(pooled, "SELECT name FROM pg_prepared_statements") == []
    assert rows(pooled, "SELECT pid FROM pg_locks WHERE locktype = 'advisory'") == []


def test_writers_start_at_once_with_pgvector_in_a_schema_of_its_own(pooled, soon_indexed):
    rows(pooled, 'CREATE SCHEMA "Add-ons"; CREATE EXTENSION vector SCHEMA "Add-ons"')

    def add(number):
        with Memory(f"{pooled}?application_name=writer{number}") as memory:
            return memory.add(fees(f"{number}.jsonl", 15)).passages

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(add, range(3))) == [15, 15, 15]
    assert rows(pooled, INDEXES) == [(True,)]
    with Memory(pooled) as memory:
        assert memory.search("item: part7; fee: 7", 1)[0].entry.text == "item: part7; fee: 7"


@pytest.mark.parametrize(
    ("version", "is_old"), [("0.8.0.google-3", True), ("0.8.5-rc1", False), ("0.9-yb-1.0", False)]
)
def test_a_vendors_version_of_pgvector(cli, postgres, version, is_old):
    rows(url := postgres.new_database(), "CREATE EXTENSION vector")
    rows(url, f"UPDATE pg_extension SET extversion = '{version}' WHERE extname = 'vector'")
    assert cli("add", fees("fees.jsonl", 1), "--memory", url).status == 0
    ran = cli("doctor", "--memory", url)
    assert f"pgvector {version}." in ran.out
    assert ("Prefer 0.8.4" in ran.out) == is_old
