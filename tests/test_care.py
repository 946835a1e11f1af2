"""`doctor`, `backup` and `transfer`, and memories that must be refused."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from postgres import PASSWORD
from scripted import ScriptedModel, add_up, error, hints_in, solved, sums
from test_structure import ASKED, taught

from armrag import Memory, Review, Solver
from armrag.memory.store.sqlite.migrations import APPLICATION_ID, MIGRATIONS


def everything(cli, place):
    words = ("--memory", place, "--json")
    commands = (["export"], ["stats"], ["feedback"], ["search", ASKED, "--retriever", "structure"])
    return [cli(*command, *words).lines for command in commands]


def test_transfer_moves_everything_either_way(cli, memory, postgres):
    memory.remember(solved(**row) for row in taught())
    memory.train_structure()
    problems = [*sums(2), {"question": "What is 1 plus 1?", "answer": 5}]
    Solver(ScriptedModel(add_up), memory).learn(problems, "numeric")
    review = Review(memory)
    review.feedback(review.submit("Two?", "2"), correct=True)
    waiting = review.submit("Three?", "3")
    Path("a.txt").write_text("Otters swim.")
    cli("add", "a.txt", "--collection", "files")
    url = postgres.new_database()
    assert cli("transfer", url, "--json").last["collections"] == {"default": 51, "files": 1}
    assert cli("transfer", "back.db", "--memory", url, "--json").last["entries"] == 52
    assert everything(cli, url) == everything(cli, "back.db") == everything(cli, "armrag.db")
    for place in (url, "back.db"):
        with Memory(place) as copy, copy.sibling("files") as files:
            assert Solver(ScriptedModel(add_up), copy).learn(problems).calls == 0
            assert Review(copy).feedback(waiting, correct=True).entry
            assert files.add("a.txt").unchanged == 1
    again = cli("transfer", url)
    assert again.status == 2
    assert "already has" in again.err
    assert PASSWORD not in again.err


def test_a_backup_is_a_memory_and_replaces_nothing(place, cli, memory):
    assert cli("backup", "copy.db").status == 2
    memory.remember(solved(**row) for row in taught())
    memory.train_structure()
    assert cli("backup", "copy.db", "--json").last["bytes"] > 0
    assert everything(cli, "copy.db") == everything(cli, place)
    assert "exists already" in cli("backup", "copy.db").err
    assert not list(Path().glob(".copy*"))


def test_two_servers_share_postgresql_and_its_feedback(postgres, server, serve):
    first, second = (serve("--memory", url) for url in [postgres.new_database()] * 2)
    reply = first.chat("What is 20 plus 22?")
    second.feedback(reply, correction="It is forty-two.")
    first.chat("What is 20 plus 22?")
    assert hints_in(server.bodies[-1]["messages"]) == ["It is forty-two."]


def test_doctor_names_each_fault_with_its_remedy(place, cli, memory, server):
    def levels():
        lines = [line.split(maxsplit=1) for line in cli("doctor").out.splitlines()]
        return [text for level, text in lines if level != "ok"]

    server.script = lambda _: "OK"
    Path("a.md").write_text("## A\nOtters swim.\n## B\nBees dance.")
    memory.add("a.md")
    assert cli("doctor", "--json").last["faults"] == len(levels()) == 0
    memory.forget(next(memory.entries()).id)
    server.script = lambda _: error(401, "Bad key")
    documents, model = levels()
    assert "armrag add" in documents
    assert "OPENAI_API_KEY" in model
    assert cli("doctor").status == 1
    assert PASSWORD not in cli("doctor").out + cli("search", "x", "--collection", "none").err


def test_doctor_finds_a_damaged_file_and_a_lost_encoder(cli, memory, server, monkeypatch):
    monkeypatch.delenv("ARMRAG_MODEL")
    memory.remember(solved(**row) for row in taught())
    memory.close()
    with closing(sqlite3.connect("armrag.db")) as db, db:
        db.execute("UPDATE collections SET encoder = '/no/such/folder'")
    assert "fault    default: encoder: There is no folder" in cli("doctor").out
    with open("armrag.db", "r+b") as file:
        file.seek(-3 * 8192, 2)
        file.write(b"\xff" * 8192)
    ran = cli("doctor")
    assert ran.status == 1
    assert "Restore it from a backup" in ran.out


@pytest.mark.parametrize("command", [["stats"], ["doctor", "--mend"], ["backup", "b.db"]])
@pytest.mark.parametrize("kind", ["one byte", "foreign", "newer"])
def test_a_strangers_file_and_its_log_are_left_untouched(cli, command, kind):
    with closing(sqlite3.connect("live.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE mine (x)")
        if kind == "newer":
            db.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 99")
        for suffix in ("", "-wal"):
            shutil.copy(f"live.db{suffix}", f"armrag.db{suffix}")
    if kind == "one byte":
        Path("armrag.db").write_text("\n")
    before = [Path(name).read_bytes() for name in ("armrag.db", "armrag.db-wal")]
    ran = cli(*command)
    assert ran.status == 2
    assert "armrag.db" in ran.err
    assert [Path(name).read_bytes() for name in ("armrag.db", "armrag.db-wal")] == before


def test_a_database_that_is_not_ours_is_refused(cli, postgres):
    newer, foreign = postgres.new_database(), postgres.new_database()
    cli("stats", "--memory", newer)
    for url, statement, said in (
        (newer, "UPDATE armrag.armrag_format SET version = 99", "newer armrag"),
        (foreign, "CREATE SCHEMA armrag; CREATE TABLE armrag.mine ()", "another program"),
    ):
        with psycopg.connect(url) as connection:
            connection.execute(statement)
        ran = cli("stats", "--memory", url)
        assert ran.status == 2
        assert said in ran.err
        assert PASSWORD not in ran.err
    ran = cli("stats", "--memory", newer.replace(PASSWORD, f"{PASSWORD}x"))
    assert ran.status == 2
    assert "PGPASSWORD" in ran.err
    assert PASSWORD not in ran.err


def test_a_file_from_before_tags_is_filtered_as_it_was(cli):
    with Memory("new.db") as new:
        new.remember([solved("a", metadata={"level": [1, 2]}), solved("b", metadata={"level": 3})])
    with closing(sqlite3.connect("armrag.db")) as db:
        db.executescript(";".join(statement for step in MIGRATIONS[:3] for statement in step))
        columns = ", ".join(f'"{row[1]}"' for row in db.execute("PRAGMA table_info(entries)"))
        db.executescript(
            f"""ATTACH 'new.db' AS new; INSERT INTO collections SELECT * FROM new.collections;
            INSERT INTO entries SELECT {columns} FROM new.entries;
            PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 3"""
        )
    hits = cli("search", "b", "--where", "level=2", "--json").last["hits"]
    assert [hit["question"] for hit in hits] == ["a"]
