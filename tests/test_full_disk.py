"""With no room to write, armrag says so. A limit on the size of files stands in for the disk."""

import resource
import subprocess
import sys
from pathlib import Path

import pytest
from scripted import solved
from serving import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs prlimit")

UNLIMITED = resource.RLIM_INFINITY


def test_serve_says_503_and_keeps_the_reply_until_there_is_room(server, serve):
    proxy = serve()
    proxy.feedback(proxy.chat("What is 1 plus 2?"), correct=True)
    assert proxy.http.get("/health").json() == {"status": "ok"}
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (4096, UNLIMITED))
    reply = proxy.chat("What is 20 plus 22?")
    refused = proxy.http.post("/v1/feedback", json={"id": reply.id, "correct": True})
    assert refused.status_code == 503
    assert "free space" in refused.text
    unwell = proxy.http.get("/health")
    assert unwell.status_code == 503
    assert "disk" in unwell.text
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (UNLIMITED, UNLIMITED))
    assert proxy.feedback(reply, correct=True)["entry"]
    eventually(lambda: proxy.http.get("/health").is_success)


def test_a_forget_that_is_cut_short_says_so_and_can_be_finished(memory, cli):
    secret = solved("What is the code?", "It is xyzzy.")
    memory.remember([secret, *(solved(f"Number {n}?", f"{n} " * 20_000) for n in range(40))])
    memory.close()

    def with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, UNLIMITED))

    command = [sys.executable, "-m", "armrag", "forget", secret.id]
    ran = subprocess.run(command, preexec_fn=with_little_room, capture_output=True, text=True)
    assert ran.returncode == 1
    assert "may still be in the memory's files" in ran.stderr
    assert "cut short" in cli("doctor").out
    assert cli("forget", secret.id).status == 0
    assert not any(b"xyzzy" in file.read_bytes() for file in Path().glob("armrag.db*"))
    assert cli("doctor").status == 0
