import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from armrag import Memory
from armrag.tasks import landlock

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="code is confined only on Linux")

DOUBLE = "def double(x):\n    return 2 * x\n"
PROBLEM = {"question": "Write double(x).", "answer": "assert double(2) == 4"}
# Landlock's first call fails under this seccomp filter, as it does in an old container.
WITHOUT_LANDLOCK = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0
assert prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(program)), 0, 0) == 0
os.environ["PATH"] = ""
os.execv(sys.executable, [sys.executable, "-m", "armrag", *sys.argv[1:]])
"""
AS_AN_OLD_KERNEL = """
import sys
sys.path.append(sys.argv[1])
import landlock, system_calls
readable = [sys.base_prefix, "/usr", sys.argv[3]]
landlock.confine(readable, int(sys.argv[2]), system_calls.seccomp_filter)
for line in sys.argv[4:]:
    try:
        exec("import fcntl, os, resource, socket; " + line)
        print(line)
    except OSError:
        pass
"""


@pytest.fixture(params=["bubblewrap", "landlock"])
def grade(request, program, monkeypatch, cli, jsonl):
    folder = Path(program("bwrap")).parent if request.param == "bubblewrap" else ""
    monkeypatch.setenv("PATH", str(folder))

    def run(lines):
        rows = [PROBLEM | {"output": f"```python\n{DOUBLE}{line}\n```"} for line in lines]
        graded = cli("grade", jsonl("r.jsonl", rows), "--verifier", "tests", "--json").lines
        return [line for line, row in zip(lines, graded, strict=True) if row["correct"]]

    return run


@pytest.fixture
def private(tmp_path):
    file = tmp_path / "mine" / "private.txt"
    file.parent.mkdir()
    file.write_text("mine")
    before = file.stat()
    yield str(file)
    assert file.read_text() == "mine"
    assert file.stat().st_ctime_ns == before.st_ctime_ns
    assert os.listdir(file.parent) == [file.name]


@pytest.fixture
def bystander():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        yield process.pid
        process.communicate(b"\n")
    assert process.returncode == 0


def changes(file):
    return [
        f"open({file!r}, 'w')",
        f"open({file + '.copy'!r}, 'w')",
        f"os.remove({file!r})",
        f"os.rename({file!r}, 'taken')",
        f"os.link({file!r}, 'taken')",
        f"os.truncate({file!r}, 0)",
        f"os.open({file!r}, os.O_RDONLY | os.O_TRUNC)",
        f"os.chmod({file!r}, 0o777)",
        f"os.utime({file!r}, (0, 0))",
        f"os.setxattr({file!r}, 'user.note', b'x')",
    ]


def signals(pid):
    return [f"os.kill({pid}, 15)", f"resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))"]


def test_code_cannot_reach_files_or_other_processes(grade, private, bystander):
    reading = [f"open({private!r}).read()", f"os.listdir({os.path.dirname(private)!r})"]
    lines = [*reading, *changes(private), *signals(bystander)]
    assert grade([f"import os, resource; {line}" for line in lines]) == []


def test_code_cannot_reach_sockets(grade, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(path := str(tmp_path / "s"))
        lines = [
            f"create_connection({tcp.getsockname()})",
            f"s = socket(type=SOCK_DGRAM); s.connect({udp.getsockname()})"
            "; s.send(b'x'); s.send(b'x')",
            f"socket(AF_UNIX, SOCK_DGRAM).sendto(b'x', {path!r})",
            f"socketpair(type=SOCK_DGRAM)[0].sendto(b'x', {path!r})",
        ]
        assert grade([f"from socket import *; {line}" for line in lines]) == []
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)


def test_ordinary_code_still_runs(grade):
    lines = [
        "open('a.txt', 'w').write('x'); import os; os.rename('a.txt', 'b.txt'); os.remove('b.txt')",
        "import tempfile\nwith tempfile.TemporaryDirectory() as d: open(d + '/a', 'w').close()",
        "import asyncio; asyncio.run(asyncio.sleep(0.01))",
        "from concurrent.futures import ThreadPoolExecutor as P; P().submit(int).result()",
        "import subprocess, sys; subprocess.run([sys.executable, '-c', ''], check=True)",
        "import sqlite3; sqlite3.connect(':memory:').execute('select 1')",
        "import numpy, random, uuid; uuid.uuid4(); numpy.ones(3).sum()",
    ]
    assert grade(lines) == lines


@pytest.mark.parametrize("abi", [1, 2, 3, 5])
def test_older_landlock_leaves_nothing_open(abi, private, bystander, tmp_path):
    """This kernel is asked only for what that version offered. The file is one that may be read."""
    (tmp_path / "scratch").mkdir()
    allowed = "open('own.txt', 'w').close()"
    owner = f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {bystander})"
    lines = [allowed, owner, "socket.socket()", *changes(private), *signals(bystander)]
    words = [Path(landlock.__file__).parent, str(min(abi, landlock.version())), private, *lines]
    command = [sys.executable, "-I", "-c", AS_AN_OLD_KERNEL, *words]
    ran = subprocess.run(command, cwd="scratch", capture_output=True, text=True)
    assert ran.stdout.splitlines() == [allowed], ran.stderr


def without_confinement(*words):
    command = [sys.executable, "-c", WITHOUT_LANDLOCK, *words]
    return subprocess.run(command, capture_output=True, text=True)


def test_with_no_confinement_no_model_is_called_unless_the_user_waives_it(server, jsonl):
    file = jsonl("p.jsonl", [PROBLEM])
    refused = without_confinement("learn", file, "--verifier", "tests")
    assert refused.returncode != 0
    assert "--verifier tests:unconfined" in refused.stderr
    assert not server.requests

    server.queue.append(DOUBLE)
    waived = without_confinement("learn", file, "--verifier", "tests:unconfined", "--json")
    assert json.loads(waived.stdout.splitlines()[-1])["stored"] == 1
    with Memory("armrag.db") as memory:
        assert memory.stats()["verifier"] == "tests"


def test_a_memory_cannot_give_the_waiver(cli, jsonl, memory):
    memory.update_settings({"verifier": "tests:unconfined"})
    ran = cli("grade", jsonl("r.jsonl", [PROBLEM | {"output": DOUBLE}]))
    assert ran.status != 0
    assert ran.err.strip().endswith("--verifier tests")
