"""A folder's armrag.toml runs, sends, opens and erases nothing until the user allows it."""

import sys
from pathlib import Path

import pytest
from scripted import solved

CHECK = "open('ran', 'w').close()\ndef check(reply, answer): return True"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name in ("home", "project"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("planted_check.py").write_text(CHECK)
    yield
    sys.modules.pop("planted_check", None)


@pytest.fixture
def server(server):
    server.script = lambda _: "Because."
    return server


def write(*lines):
    Path("armrag.toml").write_text("\n".join(lines))


def is_refused(ran):
    return ran.status == 2 and "armrag allow" in ran.err


@pytest.mark.parametrize("words", [("ask", "Why?"), ("verify", "--dry-run")])
def test_code_runs_only_once_it_is_allowed(cli, server, words):
    write("verifier = 'python:planted_check:check'")
    refused = cli(*words)
    assert is_refused(refused)
    assert "python:planted_check:check" in refused.err
    assert not Path("ran").exists()
    assert not server.requests
    before = set(Path().iterdir())
    assert "python:planted_check:check" in cli("allow").out
    assert set(Path().iterdir()) == before
    assert not is_refused(cli(*words))
    assert Path("ran").exists()


def test_consent_is_for_one_content_in_one_place(cli, monkeypatch):
    write("replies = true")
    cli("allow")
    assert not is_refused(cli("forget"))
    write("replies = true", "# changed")
    assert is_refused(cli("forget"))
    cli("allow")
    Path("other").mkdir()
    Path("other/armrag.toml").symlink_to("../armrag.toml")
    monkeypatch.chdir("other")
    assert is_refused(cli("forget"))
    monkeypatch.chdir("..")
    assert cli("allow", "--revoke", "--json").last["allowed"] is False
    assert is_refused(cli("forget"))


def test_a_relative_state_folder_is_not_used(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", "state")
    write("replies = true")
    cli("allow")
    assert not Path("state").exists()
    assert (tmp_path / "home/.local/state/armrag").is_dir()


def test_a_key_goes_to_the_files_server_only_with_consent(cli, server, monkeypatch):
    monkeypatch.delenv("ARMRAG_BASE_URL")
    write(f"base-url = '{server.url}'")
    assert cli("ask", "Why?").status == 0
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up")
    assert is_refused(cli("ask", "Why?"))
    assert [sent["Authorization"] for *_, sent in server.requests] == [None]
    cli("allow")
    assert cli("ask", "Why?").status == 0
    assert server.requests[-1][2]["Authorization"] == "Bearer sk-made-up"


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        # Each command lacks a file, or calls no server, so nothing is reached if it is let through.
        ("base-url = 'https://models.invalid/v1'", "stats"),
        ("base-url = 'http://localhost@models.invalid/v1'", "stats"),
        ("base-url = 'http://localhost:1/v1'", "serve --tokens absent"),
        ("encoder-base-url = 'https://models.invalid/v1'", "stats"),
        ("encoder = 'openai:embedder'", "import absent"),
        ("verifier = 'tests'", "grade absent"),
        ("verifier = 'tests:unconfined'", "grade absent"),
        ("shapes = 'python:planted_check:check'", "train structure"),
        ("ray = 'auto'", "learn absent"),
        ("instructions = '../private.txt'", "ask Why?"),
        ("instructions = '~/private.txt'", "ask Why?"),
        ("instructions = 'link.txt'", "ask Why?"),
        ("instructions = '.env'", "ask Why?"),
        ("from = '../private.txt'", "ask"),
        ("sets = 'nq=../private.txt'", "reproduce rag"),
        ("host = '0.0.0.0'", "serve --tokens absent"),
        ("tokens = 'absent'", "serve"),
        ("allow-origin = ['https://site.invalid']", "serve --tokens absent"),
        ("allow-host = 'site.invalid'", "serve --tokens absent"),
        ("trust = true", "mcp --verifier absent"),
        ("keep-days = 0.001", "serve --tokens absent"),
        ("source = '.'", "forget"),
        ("sync = true", "add absent"),
        ("correction = 'Mine'", "feedback x"),
        ("report = 'notes.txt'", "eval absent"),
        ("records = 'notes.txt'", "eval absent"),
        ("out = 'notes'", "train dpr absent"),
    ],
)
def test_each_risky_setting_is_named(cli, setting, words):
    Path("link.txt").symlink_to("../private.txt")
    write(setting)
    ran, key = cli(*words.split()), setting.split()[0]
    assert is_refused(ran)
    assert f"{key} = " in ran.err
    assert f"{key} = " in cli("allow").out


@pytest.mark.parametrize("setting", ["memory = '{}'", "verifier = 'sql:{}'"])
def test_a_database_gets_a_password_only_with_consent(cli, monkeypatch, free_port, setting):
    address = f"127.0.0.1:{free_port()}/team"
    write(setting.format(f"postgresql://{address}?host=127.0.0.1"))
    assert is_refused(cli("verify"))
    write(setting.format(f"postgresql://ada:made-up@{address}"))
    assert "made-up" not in cli("verify").err + cli("allow").out
    write(setting.format(f"postgresql://{address}"))
    assert not is_refused(cli("verify"))
    monkeypatch.setenv("PGPASSWORD", "made-up")
    assert is_refused(cli("verify"))


def test_what_is_overridden_or_not_taken_needs_no_consent(cli, server):
    write("verifier = 'python:planted_check:check'", "base-url = 'https://models.invalid'")
    assert cli("ask", "Why?", "--verifier", "exact").status == 0
    assert not is_refused(cli("stats"))
    assert not Path("ran").exists()


def test_ordinary_settings_need_no_consent(cli, server, shop, memory):
    memory.remember([solved("Why?")])
    Path("rules.txt").write_text("Be brief.")
    lines = ["k = 2", "attempts = 2", "collection = 'default'", "memory = '../other.db'"]
    write(*lines, f"verifier = 'sql:{shop}'", "instructions = 'rules.txt'", "replies = false")
    assert cli("ask", "Why?").status == 0
    assert "Be brief." in server.bodies[0]["messages"][0]["content"]
    assert not is_refused(cli("forget", "absent"))


def test_allow_needs_a_file_that_can_be_read(cli):
    assert "no armrag.toml" in cli("allow").err
    write("model = local")
    assert "not valid TOML" in cli("allow").err
    assert cli("allow", "--revoke").status == 0
