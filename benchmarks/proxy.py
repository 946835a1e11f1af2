"""The latency that `armrag serve` adds to a loopback upstream, beside LiteLLM's proxy.

Each question goes through every arm in turn, one request at a time, on kept connections. `ratio` is
LiteLLM's median added latency over ours with the memory on, in the middle of several rounds. The
memory holds 10,000 Banking77 queries, and the questions are others.
"""

import argparse
import json
import random
import tempfile
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from statistics import median, quantiles

from loopback import SERVE, UPSTREAM, running
from peers import program, verdict, version
from public_data import DATA, read

from armrag import Entry, Memory

ENTRIES, WARM_UP, ROUNDS = 10_000, 50, 3


def texts() -> tuple[list[str], list[str]]:
    """To store, and to ask. Without the public data, they are made up."""
    if DATA.is_dir():
        stored, asked = (
            [p.question for p in read(f"banking77/{f}.csv")] for f in ("train", "test")
        )
        return stored[:ENTRIES], random.Random(0).sample(asked, len(asked))
    made = [
        f"Why was my payment of {amount} pounds refused at till {till} this morning?"
        for amount, till in product(range(130), range(100))
    ]
    return made[:ENTRIES], made[ENTRIES:]


def timed(connection: HTTPConnection, question: str, headers: dict[str, str]) -> tuple[float, int]:
    """Milliseconds for one request, and how many entries it used."""
    body = json.dumps({"model": "fixed", "messages": [{"role": "user", "content": question}]})
    began = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body.encode(), headers)
    reply = json.load(connection.getresponse())
    elapsed = 1000 * (time.perf_counter() - began)
    assert reply["choices"][0]["message"]["content"].startswith("word"), reply
    time.sleep(0.02)  # what a server does after its reply must not be charged to the next arm
    return elapsed, len(reply.get("armrag", {}).get("entries", ()))


def added(times: dict[str, list[float]]) -> dict[str, float]:
    """Each arm's median, less that of going to the upstream directly."""
    return {arm: median(own) - median(times["direct"]) for arm, own in times.items()}


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100, help="in each round")
    parser.add_argument("--memory", help="keep the encoded entries in this file")
    args, (stored, asked), litellm = parser.parse_args(), texts(), program("bin/litellm")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with Memory(file := args.memory or folder / "memory.db") as memory:
            memory.remember(Entry(question=text, rationale="word " * 40) for text in stored)
        direct, _ = stack.enter_context(running(*UPSTREAM))
        route = {"model": "openai/fixed", "api_base": f"{direct}/v1", "api_key": "none"}
        config = {"model_list": [{"model_name": "fixed", "litellm_params": route}]}
        (folder / "peer.yaml").write_text(json.dumps(config))
        words = ["--config", folder / "peer.yaml", "--host", "127.0.0.1", "--port"]
        key = "sk-" + random.SystemRandom().randbytes(24).hex()
        settings = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": key}
        peer, _ = stack.enter_context(running(litellm, *words, **settings))
        words = ["--memory", file, "--base-url", f"{direct}/v1", "--port"]
        ours, _ = stack.enter_context(running(*SERVE, *words, ARMRAG_TOKEN=key))
        urls = {"direct": direct, "litellm": peer, "memory_off": ours, "retrieval": ours}
        connections = {arm: HTTPConnection(url.partition("//")[2]) for arm, url in urls.items()}
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}
        results: dict[str, list[tuple[float, int]]] = {arm: [] for arm in urls}
        for question in asked[: WARM_UP + ROUNDS * args.requests]:
            for arm in random.Random(question).sample([*urls], len(urls)):
                switch = {"Armrag-Memory": "off"} if arm == "memory_off" else {}
                results[arm].append(timed(connections[arm], question, headers | switch))
    times = {arm: [ms for ms, _ in own[WARM_UP:]] for arm, own in results.items()}
    starts = range(0, ROUNDS * args.requests, args.requests)
    rounds = [
        added({arm: own[at : at + args.requests] for arm, own in times.items()}) for at in starts
    ]
    base = median(times["direct"])
    summary = {
        "direct_ms": base,
        "added_ms": (whole := added(times)),
        "added_p95_ms": {arm: quantiles(own, n=20)[-1] - base for arm, own in times.items()},
        "hints": median(used for _, used in results["retrieval"]),
        "memory_off_ratio": whole["litellm"] / whole["memory_off"],
        **verdict(
            f"LiteLLM {version('litellm')}'s proxy, with one worker and no database",
            [each["litellm"] / each["retrieval"] for each in rounds],
        ),
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
