import subprocess
import sys
from pathlib import Path

import pytest
from scripted import Raw, ScriptedServer, error, sums

import armrag

HEAVY = {"torch", "onnxruntime", "ctranslate2", "transformers"}


def loaded_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(ran.stderr.split())


def test_imports_are_light():
    assert not loaded_by("from armrag import *") & HEAVY
    assert not loaded_by("from armrag.cli import main; main(['--help'])") & {*HEAVY, "numpy"}
    searching = (
        "from armrag import *; m = Memory(); m.remember([Entry(question='a')]); m.search('a')"
    )
    assert loaded_by(searching) & HEAVY == {"onnxruntime"}


def test_every_public_name_exists():
    assert all(getattr(armrag, name).__doc__ for name in armrag.__all__)


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("learn absent.csv --verifier numeric", "Check the path"),
        ("learn . --verifier numeric", "Check the path"),
        ("learn p.jsonl", "--verifier"),
        ("learn p.jsonl --verifier numerc", "numeric, exact"),
        ("learn p.jsonl --verifier numeric --attempts -1", "0 or more"),
        ("learn p.jsonl --verifier numeric --answer-field total", "'total'"),
        ("learn p.jsonl --verifier numeric --instructions absent.txt", "absent.txt"),
        ("learn p.jsonl --verifier numeric --encoder ./absent", "no folder"),
        ("learn p.jsonl --verifier sql:p.jsonl", "no SQLite database"),
        ("ask hello --model gpt-4o", "openai:NAME"),
        ("ask hello --model local:./absent", "no folder"),
        ("ask", "--from FILE"),
        ("search hello --retriever best", "dense, bm25, hybrid"),
        ("search hello --where level", "KEY=VALUE"),
        ("eval p.jsonl --compare none,best", "self-consistency"),
        ("eval p.jsonl --verifier numeric --split 1", "one side empty"),
        ("forget", "--source"),
        ("reencode", "--encoder"),
        ("stats --memory .", "writable folder"),
        ("stats --memory postgresql:/ada:secret@db/team", "as postgresql://"),
        ("transfer a.db postgresql://ada:secret@db/team", "postgresql://[hidden]@db"),
        ("postgresql://ada:secret@db/team", "No such command"),
        ("stats --memory --json", "requires an argument"),
        ("search hello --floor nan", "from -1 to 1"),
        ("search hello -k postgresql://ada:secret@db/team", "whole number"),
        ("train dpr p.jsonl", "--out"),
        ("grade p.jsonl --verifier numeric", "--output-field"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_remedy(cli, server, jsonl, words, remedy):
    jsonl("p.jsonl", sums(2))
    ran = cli(*words.split())
    assert ran.status == 2
    assert ran.out == ""
    assert server.bodies == []
    assert remedy in ran.err
    assert "secret" not in ran.err


def test_a_missing_extra_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    assert 'pip install ".[local]"' in cli("ask", "hello", "--model", "local").err


def test_a_file_of_questions_goes_on_past_a_refusal(cli, server, jsonl):
    words = ["ask", "--from", jsonl("q.jsonl", sums(3)), "--concurrency", 1]
    refusal = error(400, "The prompt was filtered.", code="content_filter")
    server.queue.append(refusal)
    refused, *others = cli(*words, "--json").lines
    assert refused["answer"] is None
    assert "filtered" in refused["notes"][0]
    assert [line["text"][-2] for line in others] == ["3", "5"]
    server.queue += [refusal] * 3
    ran = cli(*words)
    assert ran.status == 1
    assert ran.out.count("filtered") == 3


@pytest.mark.parametrize("is_flag", [True, False])
def test_an_encoder_can_have_a_server_of_its_own(cli, server, jsonl, monkeypatch, is_flag):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    with ScriptedServer() as encoder:
        encoder.script = lambda body: Raw(
            {"data": [{"index": n, "embedding": [1, 2]} for n in range(len(body["input"]))]}
        )
        monkeypatch.setenv("ARMRAG_ENCODER_BASE_URL", server.url if is_flag else encoder.url)
        words = ["--encoder", "openai:e", *["--encoder-base-url", encoder.url] * is_flag]
        assert cli("import", jsonl("p.jsonl", sums(2)), *words).status == 0
        assert cli("ask", "What is 2 plus 3?", *words).status == 0
    assert ["messages" in body for body in server.bodies] == [True]
    assert {sent["Authorization"] for *_, sent in encoder.requests} == {None}


def test_grade_gives_one_line_for_each_row(cli):
    Path("g.csv").write_text("output,answer\nIt is $5.,5\n15,5\n,5\n5,five or six\n")
    lines = cli("grade", "g.csv", "--verifier", "numeric", "--json").lines
    assert [(line["correct"], line["extracted"]) for line in lines] == [
        (True, "$5"), (False, "15"), (False, None), (None, "5"),
    ]  # fmt: skip


def test_import_search_and_forget_by_source_from_another_folder(cli, jsonl, monkeypatch, tmp_path):
    monkeypatch.setenv("ARMRAG_MEMORY", str(tmp_path / "deep/down/m.db"))
    rows = [row | {"solution": "Add.", "set": n % 2} for n, row in enumerate(sums(6))]
    assert cli("import", jsonl("p.jsonl", rows), "--json").last == {"stored": 6}
    Path("q.txt").write_text("question\nWell, 2 plus 3?\n5 plus 6?\n")
    lines = cli("search", "--from", "q.txt", "-k", 5, "--where", "set=1", "--json").lines
    assert [(line["query"], len(line["hits"])) for line in lines] == [
        ("Well, 2 plus 3?", 3), ("5 plus 6?", 3),
    ]  # fmt: skip
    best = lines[1]["hits"][0]
    assert best["kind"] == "rationale"
    assert best["rationale"] == "Add."
    assert best["answer"] == "11"
    monkeypatch.chdir("deep")
    assert cli("forget", "--source", "../p.jsonl", "--json").last == {"forgotten": 6}
    assert cli("stats", "--json").last["rationales"] == 0
