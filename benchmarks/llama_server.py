"""llama.cpp's own server as a peer, with its prompt cache and its guessing ahead turned on."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from loopback import running
from peers import program

SLOTS = (1, 4)
"""Each slot reads the shared instructions for itself, so more need not be faster."""


@contextmanager
def serving(file: Path, slots: int) -> Iterator[Callable[[list[int], int], list[int]]]:
    """Gives the greedy reply to a prompt, of at most so many tokens. Threads may share it."""
    words = ["--model", file, "--parallel", slots, "--threads", len(os.sched_getaffinity(0))]
    words += ["--ctx-size", 8192, "--kv-unified", "--flash-attn", "on", "--log-disable"]
    words += ["--spec-type", "ngram-simple", "--host", "127.0.0.1", "--port"]
    with (
        running(program("llama/build/bin/llama-server"), *words) as (url, _),
        httpx.Client(base_url=url, timeout=None) as client,
    ):
        while client.get("/health").is_error:
            time.sleep(0.2)

        def complete(prompt: list[int], max_tokens: int) -> list[int]:
            body = {"prompt": prompt, "n_predict": max_tokens, "top_k": 1, "return_tokens": True}
            reply = client.post("/completion", json=body).raise_for_status().json()
            return reply["tokens"][: -1 if reply["stop_type"] == "eos" else None]

        yield complete
