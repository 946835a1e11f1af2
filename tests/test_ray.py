"""Two Ray nodes on loopback, one of whose workers is killed midway."""

import os
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scripted import add_up, error, sums

from armrag import Memory

pytestmark = pytest.mark.slow

LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on Linux too: bind to loopback
        import ray
        from ray.cluster_utils import Cluster

        # Even with usage statistics off, the API server asks cloud metadata addresses where it is.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(num_cpus=1, node_ip_address=LOOPBACK, object_store_memory=10**8)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


def kill_a_busy_worker(cluster, task):
    """Ray names a worker's process after the task that it is running."""
    import psutil

    for node in cluster.list_all_nodes():
        (raylet,) = node.all_processes["raylet"]
        for child in psutil.Process(raylet.process.pid).children(recursive=True):
            if child.status() != "zombie" and f"ray::{task}" in child.cmdline():
                os.kill(child.pid, signal.SIGKILL)
                return child.pid
    return None


def test_add_stores_exactly_what_one_process_does(cluster, jsonl, monkeypatch):
    monkeypatch.setattr("armrag.memory.ingestion.reading._BATCH", 10)
    rows = [{"title": f"Otter {n}", "text": f"It swims {n} miles. " * 9} for n in range(200)]
    file, killed = jsonl("otters.jsonl", rows), []

    def on_progress(progress):
        if progress.solved >= 30 and not any(killed):
            killed.append(kill_a_busy_worker(cluster, "_encode"))

    with Memory("here.db") as here, Memory("there.db") as there:
        assert there.add(file, ray=cluster.address, on_progress=on_progress) == here.add(file)
        assert any(killed)
        ours, theirs = ([replace(e, created="") for e in m.entries()] for m in (here, there))
        assert ours == theirs
        ours, theirs = (m.stored.vectors([e.id for e in ours]) for m in (here, there))
    assert np.array_equal([*ours.values()], [*theirs.values()])


def test_learn_and_eval_lose_and_repeat_nothing(cluster, cli, jsonl, server, memory):
    killed = []

    def reply(body):
        if len(server.bodies) >= 20 and not any(killed):
            killed.append(kill_a_busy_worker(cluster, "_generate"))
        return add_up(body["messages"])

    server.script, options = reply, ("--ray", cluster.address, "--json")
    learnt = cli("learn", jsonl("p.jsonl", sums(60)), "--verifier", "numeric", *options).last
    assert any(killed)
    assert learnt["solved"] == 60
    assert learnt["stored"] == 60
    assert learnt["calls"] == 60
    assert len(server.bodies) > 60
    assert Counter(e.question for e in memory.entries()) == {p["question"]: 1 for p in sums(60)}
    found = cli("eval", jsonl("t.jsonl", sums(9, 100)), "--compare", "dense", *options).last
    assert found["arms"]["dense"]["accuracy"] == 1
    server.script = lambda _: error(401, "Bad key")
    ran = cli("learn", jsonl("q.jsonl", sums(2, 200)), *options)
    assert ran.status == 1
    assert "OPENAI_API_KEY" in ran.err


def test_a_cluster_that_is_not_there_is_named(free_port, jsonl):
    file = jsonl("d.jsonl", [{"title": "Otters", "text": "They swim."}])
    for address in ("nonsense", f"{LOOPBACK}:{free_port()}"):
        command = [sys.executable, "-m", "armrag", "add", file, "--ray", address]
        ran = subprocess.run(command, capture_output=True, text=True)
        assert ran.returncode == 2
        assert "ray start --head" in ran.stderr
