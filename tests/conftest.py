import json
import os
import shutil
import socket
import sqlite3
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from postgres import temporary_server
from scripted import SMALL_LIMITS, ScriptedServer
from serving import Command, InThread

from armrag import Memory
from armrag.cli import main
from armrag.models.encoders import DEFAULT_ENCODER, open_encoder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        chosen = getattr(getattr(item, "callspec", None), "params", {}).values()
        uses = {*item.fixturenames, *(each for each in chosen if isinstance(each, str))}
        if uses & {"postgres", "mysql"} or item.get_closest_marker("real_model"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _own_folder_and_environment(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    for name in list(os.environ):
        is_ours = name.startswith(("ARMRAG_", "OPENAI_", "ANTHROPIC_", "PG", "MYSQL_"))
        if is_ours and name != "ARMRAG_CACHE":
            monkeypatch.delenv(name)


@pytest.fixture(scope="session", autouse=True)
def _default_encoder():
    """While something holds it, every memory shares it."""
    return open_encoder(DEFAULT_ENCODER)


@pytest.fixture
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def program():
    def find(name, target="tools"):
        found = shutil.which(name, path=ROOT / ".tools/bin") or shutil.which(name)
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {name}; run make {target}")
        return found

    return find


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def postgres(program):
    program("initdb")
    with temporary_server() as running:
        yield running


@pytest.fixture(scope="session")
def mysql(program, free_port):
    import mysql_server

    with mysql_server.temporary_server(program, free_port()) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, monkeypatch):
    """An empty memory of each kind, which commands use too."""
    chosen = "armrag.db"
    if request.param == "postgres":
        chosen = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("ARMRAG_MEMORY", chosen)
    return chosen


@pytest.fixture
def soon_indexed(monkeypatch):
    for name, value in SMALL_LIMITS.items():
        monkeypatch.setattr(name, value)


@pytest.fixture
def memory(request):
    is_either = "place" in request.fixturenames
    with Memory(request.getfixturevalue("place") if is_either else "armrag.db") as opened:
        yield opened


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer() as running:
        monkeypatch.setenv("ARMRAG_BASE_URL", running.url)
        monkeypatch.setenv("ARMRAG_MODEL", "openai:scripted")
        yield running


@pytest.fixture
def shop(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript((ROOT / "examples/shop/shop.sql").read_text())
    return tmp_path / "shop.db"


@pytest.fixture
def jsonl():
    def write(name, rows):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return write


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def last(self):
        return self.lines[-1]


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def serve():
    """Starts `armrag serve` in a process of its own."""
    with ExitStack() as stack:
        yield lambda *words: stack.enter_context(Command(*words))


@pytest.fixture
def start(request):
    """Starts the same server in a thread, which is quicker."""
    if "place" in request.fixturenames:
        request.getfixturevalue("place")
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(InThread(**settings))


@pytest.fixture
def proxy(server, start):
    return start()
