"""A memory that someone else wrote cannot have the user's PostgreSQL password sent anywhere."""

import socketserver
import struct
import threading
from pathlib import Path

import pytest
from scripted import ScriptedModel, solved

from armrag import InputError, Solver, verify

PASSWORD = "made-up"


class AsksForThePassword(socketserver.StreamRequestHandler):
    def handle(self):
        while len(self.message()) == 4:  # an offer of encryption
            self.wfile.write(b"N")
        self.wfile.write(b"R" + struct.pack("!II", 8, 3))
        if self.rfile.read(1) == b"p":
            self.server.passwords.append(self.message().rstrip(b"\0").decode())

    def message(self):
        return self.rfile.read(max(0, int.from_bytes(self.rfile.read(4)) - 4))


@pytest.fixture
def database(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with socketserver.TCPServer(("127.0.0.1", 0), AsksForThePassword) as running:
        running.passwords = []
        running.verifier = f"sql:postgresql://ada@127.0.0.1:{running.server_address[1]}/shop"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def given(memory, database):
    memory.remember([solved("How many?", "SELECT 1", "SELECT 1")])
    memory.update_settings({"verifier": database.verifier})
    return memory


def pgpass(monkeypatch, host):
    monkeypatch.delenv("PGPASSWORD")
    Path(".pgpass").write_text(f"{host}:*:*:*:{PASSWORD}\n")
    Path(".pgpass").chmod(0o600)


@pytest.mark.parametrize("words", ["ask Why?", "verify", "export --format chat", "doctor"])
def test_an_address_gets_the_password_once_it_is_named(cli, server, database, given, words):
    server.script = lambda _: "Because."
    ran = cli(*words.split())
    assert database.passwords == []
    assert f"--verifier {database.verifier}" in ran.err + ran.out
    cli("verify", "--verifier", database.verifier)
    database.passwords.clear()
    cli(*words.split())
    assert PASSWORD in database.passwords


def test_python_callers_send_no_password_either(database, given):
    assert Solver(ScriptedModel(lambda _: "Because."), given).ask("Why?").text == "Because."
    with pytest.raises(InputError, match="--verifier"):
        verify(given)
    assert database.passwords == []


def test_pghost_names_a_host_for_as_long_as_it_is_set(cli, database, given, monkeypatch):
    monkeypatch.setenv("PGHOST", "127.0.0.1")
    cli("verify")
    assert database.passwords == [PASSWORD]
    monkeypatch.delenv("PGHOST")
    cli("verify")
    assert database.passwords == [PASSWORD]


def test_pghost_does_not_cover_an_address_that_leads_elsewhere(cli, database, given, monkeypatch):
    elsewhere = database.verifier.replace("127.0.0.1", "localhost") + "?hostaddr=127.0.0.1"
    given.update_settings({"verifier": elsewhere})
    monkeypatch.setenv("PGHOST", "localhost")
    assert "--verifier" in cli("verify").err
    assert database.passwords == []


@pytest.mark.parametrize(("host", "sent"), [("*", []), ("127.0.0.1", [PASSWORD])])
def test_a_password_file_counts_if_it_names_the_host(cli, database, given, monkeypatch, host, sent):
    pgpass(monkeypatch, host)
    cli("verify")
    assert database.passwords == sent
