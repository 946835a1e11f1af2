"""Settings, help, completion, pipes and signals."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import reference
from scripted import Slow, solved, sums

from armrag.cli.commands import COMMANDS
from armrag.core.passwords import split_password

ARMRAG = [sys.executable, "-m", "armrag"]


def parsed(words):
    return reference.parsed(shlex.split(words))


def test_a_flag_beats_the_environment_which_beats_the_file(monkeypatch):
    Path("armrag.toml").write_text("model = 'file'\nk = 7\n[eval]\nk = 1\nmodel = 'table'")
    assert [(args.model, args.k) for args in map(parsed, ("ask", "eval p", "eval p -k2"))] == [
        ("file", 7), ("table", 1), ("table", 2),
    ]  # fmt: skip
    assert parsed("ask --no-settings").model is None
    monkeypatch.setenv("ARMRAG_MODEL", "environment")
    assert parsed("eval p").model == "environment"
    assert parsed("ask --model flag").model == "flag"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_kind_of_option_can_stand_in_the_file(encoding, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    text = """
        Max_Tokens = 96
        rerank = true
        where = ['team=a', 'team=b']
        [eval]
        compare = ['none', 'dense']
        [train.star]
        out = 'adder'
        rationalize = false
    """
    Path("armrag.toml").write_text(text, encoding=encoding, newline="\r\n")
    cli("allow")
    args, star = parsed("eval p"), parsed("train star p")
    assert args.max_tokens == 96
    assert args.rerank is True
    assert args.compare == "none,dense"
    assert args.where == ("team=a", "team=b")
    assert parsed("ask --where team=c").where == ("team=c",)
    assert star.out == "adder"
    assert star.rationalize is False


def test_a_whole_job_needs_no_flags(cli, server, jsonl, monkeypatch):
    monkeypatch.delenv("ARMRAG_MODEL")
    monkeypatch.delenv("ARMRAG_BASE_URL")
    lines = ["model = 'openai:x'", f"base-url = '{server.url}'", "memory = 'sums.db'"]
    Path("armrag.toml").write_text("\n".join([*lines, "verifier = 'numeric'", "json = true"]))
    assert cli("learn", jsonl("p.jsonl", sums(2))).last["stored"] == 2
    assert cli("stats", "--no-settings", "--memory", "sums.db", "--json").last["rationales"] == 2


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("modle = 'local'", "Did you mean model?"),
        ("[lern]\nrounds = 2", "Did you mean learn?"),
        ("[ask]\nrounds = 2", "'rounds' under [ask]"),
        ("model = local", "line 1"),
        ("k = -1", "0 or more"),
        ("k = [1, 2]", "one text or number"),
        ("rerank = 'no'", "true or false"),
        ("decode = 'best'", "concat, vote"),
        ("k = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_in_the_file_is_named(cli, text, remedy):
    Path("armrag.toml").write_text(text)
    ran = cli("ask", "hello")
    assert ran.status == 2
    assert "armrag.toml" in ran.err
    assert remedy in ran.err


@pytest.mark.parametrize(
    ("words", "name", "value"),
    [
        ("generate addition --digits 3 4 --count 2", "digits", (3, 4)),
        ("reproduce rag --corpus A B -k 1,2", "corpus", ("A", "B")),
        ("ask --where a=1 --where a=2 Why?", "where", ("a=1", "a=2")),
        ("ask --floor -1 Why?", "floor", -1),
        ("ask -k 3 Why?", "text", "Why?"),
        ("ask -k=3", "k", 3),
        ("ask '-5 plus 3?' --json", "text", "-5 plus 3?"),
        ("ask '-x is what, if x=3?'", "text", "-x is what, if x=3?"),
        ("ask -5", "text", "-5"),
        ("ask -- --json", "text", "--json"),
        ("feedback a --correction '-- all of them'", "correction", "-- all of them"),
        ("feedback a --correction=--json", "correction", "--json"),
        ("add a --sync b", "paths", ("a", "b")),
    ],
)
def test_each_form_of_a_flag_is_read(words, name, value):
    assert getattr(parsed(words), name) == value


def test_help_shows_no_setting_and_no_colour(cli, monkeypatch):
    Path("armrag.toml").write_text("memory = 'postgresql://ada:made-up@localhost/team'")
    monkeypatch.setenv("FORCE_COLOR", "1")
    shown = cli("stats", "--help").out
    assert "armrag.db" in shown
    assert "made-up" not in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "powershell"])
def test_each_shell_has_a_script(cli, shell):
    assert f"{shell}_complete" in cli("completion", shell).out


@pytest.mark.parametrize("name", COMMANDS, ids=" ".join)
def test_help_ends_with_an_example_that_parses(cli, name):
    program, *words = shlex.split(cli(*name, "--help").out.splitlines()[-1].partition(">")[0])
    assert program == "armrag"
    assert tuple(words[: len(name)]) == name
    assert reference.parsed(words).no_settings is False


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("lea", "learn"),
        ("train con", "condenser"),
        ("ask --ho", "--hops"),
        ("learn pa", "default"),  # bash's own completion of paths
    ],
)
def test_bash_completes(cli, typed, offered):
    Path("armrag").write_text(f'#!/bin/sh\nexec {shlex.join(ARMRAG)} "$@"')
    Path("armrag").chmod(0o700)
    script = cli("completion", "bash").out + 'compopt() { echo "$2"; }; '
    script += f"COMP_WORDS=(armrag {typed}); COMP_CWORD={len(typed.split())}; "
    script += '_armrag_completion ./armrag; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == [offered]


def test_a_closed_pipe_is_no_fault(memory):
    memory.remember(solved(f"{n}?", "long " * 20_000) for n in range(9))
    pipe = subprocess.PIPE
    with subprocess.Popen([*ARMRAG, "export"], stdout=pipe, stderr=pipe) as child:
        child.stdout.read(10)
        child.stdout.close()
        assert child.stderr.read() == b""
        assert child.wait() == 0


def test_ctrl_c_prints_one_line(server):
    server.queue.append(slow := Slow(10_000))
    with subprocess.Popen(
        [*ARMRAG, "ask", "hello", "--json"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        assert slow.started.wait(60)
        child.send_signal(signal.SIGINT)
        assert child.stderr.read().strip() == "Interrupted. Run the same command to go on."
    assert child.returncode == 130


def test_cached_models_need_no_network_and_pipes_get_plain_utf8(memory, server):
    memory.remember([solved("Größe in 東京?")])
    hub = {"HF_ENDPOINT": server.url, "PYTHONIOENCODING": "ascii", "NO_COLOR": "1"}
    ran = subprocess.run([*ARMRAG, "search", "size"], env=os.environ | hub, capture_output=True)
    assert ran.stderr == b""
    assert server.requests == []
    assert b"\x1b" not in ran.stdout
    assert "Größe in 東京?" in ran.stdout.decode()


def test_an_at_sign_in_an_addresss_query_is_no_login():
    address = "postgresql://db:5432/team?user=ada@corp.com"
    assert split_password(f"{address}&password=x") == (address, "x")


@pytest.mark.parametrize(
    "words",
    [
        ("search", "x"),
        ("ask", "x"),
        ("forget", "--source", "a.txt"),
        ("verify",),
        ("restore", "x"),
        ("train", "structure"),
    ],
)
def test_a_missing_collection_is_told_with_those_that_exist(cli, server, words):
    Path("a.txt").write_text("Returns take 30 days.")
    assert "1 new passage from 1 document." in cli("add", "a.txt", "--collection", "shop").out
    assert "no collection 'default'. Give --collection one of: shop." in cli(*words).err
    assert "no collection" not in cli(*words, "--collection", "shop").err


def test_a_deleted_file_is_named_until_it_is_erased(cli):
    Path("notes").mkdir()
    for name in "ab":
        Path(f"notes/{name}.txt").write_text(f"This is note {name}.")
    assert "--sync" not in cli("add", "notes").err
    Path("notes/b.txt").unlink()
    assert "b.txt. To undo that" in cli("add", "notes").err
    assert cli("stats", "--json").last["passages"] == 1
    assert "1 outdated passage removed" in cli("add", "notes", "--sync").out
    assert "--sync" not in cli("add", "notes").err


def test_a_run_that_solves_little_offers_the_references(cli, server, jsonl):
    server.script = lambda _: "No idea."
    rows = [row | {"rationale": f"The answer is {row['answer']}."} for row in sums(2)]
    words = ["learn", jsonl("p.jsonl", rows), "--verifier", "numeric"]
    assert "--keep-reference" in cli(*words).out
    assert "2 kept as references" in cli(*words, "--keep-reference").out


def test_a_condenser_that_cannot_load_names_the_other_kind(cli):
    Path("a.txt").write_text("Returns take 30 days.")
    cli("add", "a.txt")
    ran = cli("search", "Returns?", "--hops", 2, "--condenser", "./absent")
    assert ran.status == 2 and "--condenser model" in ran.err
