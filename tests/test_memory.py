import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Hashing, Raw, ScriptedModel, add_up, solved, sums

from armrag import Entry, InputError, Memory, Solver, evaluate
from armrag.memory.store.sqlite import database


def on_disk():
    return b"".join(path.read_bytes() for path in Path().glob("armrag.db*")).lower()


def test_reading_creates_no_file(memory):
    assert memory.search("anything") == []
    assert memory.stats()["rationales"] == 0
    assert not list(Path().iterdir())


def test_adding_twice_stores_once(place, memory):
    assert memory.remember([solved("What is 2 + 3?")] * 2) == 1
    assert memory.remember([solved("what is  2 + 3?", source="elsewhere")]) == 0
    assert memory.remember([solved("What is 2 + 4?")]) == 1


@pytest.mark.slow
def test_eight_processes_store_one_problem_once(place, memory, jsonl):
    for number, expected in ((1, 1), (2, 2)):
        file = jsonl("p.jsonl", [{"question": f"What is {number} plus 5?", "answer": "6"}])
        command = [sys.executable, "-m", "armrag", "import", file, "--json"]
        running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(8)]
        assert sum(json.loads(process.communicate()[0])["stored"] for process in running) == 1
        assert memory.stats()["rationales"] == expected


def test_collections_are_separate(place, memory):
    memory.remember([solved("apples")])
    with Memory(place, "other", encoder=Hashing()) as other:
        other.remember([solved("apples"), solved("pears")])
        assert other.forget(solved("apples").id) == 1
    for retriever in ("dense", "bm25", "hybrid"):
        hits = memory.search("apples pears", retriever=retriever)
        assert [hit.entry.question for hit in hits] == ["apples"]


def test_forgetting_leaves_no_trace_and_other_processes_see_it(memory):
    document = str(Path("notes.txt").resolve())
    passages = [Entry(kind="passage", text=f"Zyxwolf fact {n}", source=document) for n in range(5)]
    secret = solved("What is 900 plus 901, Quorvax?", "Blenthorp says 1801." * 400, "1801")
    for entry in [*passages, secret, *(solved(f"filler {n}") for n in range(40))]:
        memory.remember([entry])
    parrot = ScriptedModel(lambda messages: messages[-2]["content"], window=99_999)
    evaluate(Solver(parrot, memory), sums(1, 902), ["dense"], verifier="numeric")
    assert memory.search("zyxwolf")[0].entry.kind == "passage"
    words = (b"zyxwolf", b"quorvax", b"blenthorp", b"notes.txt")
    assert all(word in on_disk() for word in words)

    command = [sys.executable, "-m", "armrag", "forget", secret.id, "--source", "notes.txt"]
    assert "Forgot 6" in subprocess.run(command, capture_output=True, text=True).stdout

    assert [word for word in words if word in on_disk()] == []
    for retriever in ("dense", "bm25", "hybrid"):
        hits = memory.search("zyxwolf quorvax filler", 100, retriever=retriever)
        assert [hit.entry.question[:6] for hit in hits] == ["filler"] * 40


def test_export_then_import_loses_nothing(place, cli, memory):
    Solver(ScriptedModel(add_up), memory, instructions="Be brief.").learn(sums(3), "numeric")
    odd = solved(
        "日本語\u2028{x}\xa0?",
        " \\frac{3}{8}\r\n",
        ("a", "b"),
        context=({"role": "user", "content": "Sales in May?"},),
        metadata={"tags": ["x"], "n": 2.5, "none": None},
        status="retired",
        origin="feedback",
        helped=3,
        group="fractions",
        hurt=4,
    )
    with memory.sibling("other") as other:
        other.remember([odd, Entry(kind="passage", text="Text", title="T", page=2, source="/a")])
    first = cli("export")
    assert len(first.lines) == 5
    Path("all.jsonl").write_text(first.out)
    assert cli("import", "all.jsonl", "--memory", "new.db", "--json").last == {"stored": 5}
    assert cli("import", "all.jsonl", "--memory", "new.db", "--json").last == {"stored": 0}
    assert cli("export", "--memory", "new.db").out == first.out
    assert cli("stats", "--memory", "new.db").out == cli("stats").out
    with Memory("new.db", "other") as copy:
        assert vars(next(copy.entries())) | {"created": ""} == vars(odd)


def test_a_damaged_export_stores_nothing(cli, jsonl):
    rows = [solved("fine").to_json(), solved("bad").to_json() | {"helped": "often"}]
    ran = cli("import", jsonl("e.jsonl", rows))
    assert ran.status == 2
    assert "line 2" in ran.err
    assert "'helped'" in ran.err
    assert cli("stats", "--json").last["rationales"] == 0


def test_importing_a_corrected_file_retires_the_old_answer(place, cli, jsonl):
    for answer in ("5", "4", "5"):
        cli("import", jsonl("p.jsonl", [{"question": "Two and two?", "answer": answer}]))
        assert [hit["answer"] for hit in cli("search", "two", "--json").last["hits"]] == [answer]
        assert cli("stats", "--json").last["rationales"] == 1


@pytest.mark.parametrize("width", [384, 16])
def test_a_changed_encoder_is_refused_until_it_is_reencoded(memory, width):
    memory.remember([solved("apples"), solved("pears")])
    with pytest.raises(InputError, match=r"MiniLM.*python:hashing.*armrag reencode"):
        Memory("armrag.db", encoder=Hashing(width=width))
    assert memory.reencode(Hashing(width=width)) == 2
    with Memory("armrag.db", encoder=Hashing(width=width)) as reopened:
        assert reopened.search("pears")[0].entry.question == "pears"
    with pytest.raises(InputError, match="other vectors"):  # the same name, other weights
        Memory("armrag.db", encoder=Hashing(width=width + 1))


def test_the_refusal_gives_a_command_that_works(cli, server, memory):
    def embed(body):
        rows = Hashing(body["model"]).encode(body["input"])
        return Raw({"data": [{"index": i, "embedding": list(r)} for i, r in enumerate(rows)][::-1]})

    server.script = embed
    memory.remember([solved("apples"), solved("pears")])
    assert memory.search("pears")[0].score > 0.99
    refused = cli("search", "pears", "--encoder", "openai:small")
    assert refused.status == 2
    assert cli(*refused.err.partition("with: armrag")[2].split()).status == 0
    assert cli("search", "pears", "--json").last["hits"][0]["question"] == "pears"
    assert memory.search("pears")[0].score > 0.99  # an open memory follows the change


@pytest.mark.parametrize("kind", ["text", "foreign", "newer"])
def test_a_file_that_is_no_memory_of_ours_is_left_alone(cli, memory, jsonl, kind):
    if kind == "text":
        Path("armrag.db").write_text("my notes " * 100)
    else:
        if kind == "newer":
            memory.remember([solved("apples")])
            memory.close()
        with closing(sqlite3.connect("armrag.db")) as db:
            db.executescript("CREATE TABLE mine (x); PRAGMA user_version = 99")
    before = on_disk()
    ran = cli("import", jsonl("p.jsonl", sums(1)))
    assert ran.status == 2
    assert "armrag.db" in ran.err
    assert on_disk() == before


def test_a_migration_applies_whole_or_not_at_all(memory, monkeypatch):
    memory.remember([solved("apples")])
    memory.close()
    steps, good = database.MIGRATIONS, "ALTER TABLE entries ADD COLUMN extra TEXT"
    monkeypatch.setattr(database, "MIGRATIONS", (*steps, (good, "NOT SQL")))
    with pytest.raises(Exception, match="syntax error"):
        Memory("armrag.db")
    monkeypatch.setattr(database, "MIGRATIONS", (*steps, (good,)))
    for _ in range(2):
        with Memory("armrag.db") as upgraded:
            assert [entry.question for entry in upgraded.entries()] == ["apples"]


def test_importing_a_mended_rationale_replaces_the_old_one(cli, jsonl):
    for rationale in ("Guess.", "Add them."):
        cli("import", jsonl("p.jsonl", [{"question": "Q", "answer": "4", "rationale": rationale}]))
    assert cli("search", "Q", "--json").last["hits"][0]["rationale"] == "Add them."


def test_saved_replies_can_be_erased(cli, jsonl, server):
    server.script = lambda _: "Zanzibar"
    file = jsonl("p.jsonl", [{"question": "Q", "answer": "4"}])
    cli("eval", file, "--compare", "none", "--verifier", "exact")
    assert "nothing was forgotten" in cli("forget", "--source", file).err
    for is_held in (True, False):
        assert any(b"Zanzibar" in f.read_bytes() for f in Path().glob("armrag.db*")) == is_held
        cli("forget", "--replies")
