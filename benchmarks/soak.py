"""200 streams at once through `armrag serve`, with feedback on every reply. Linux only.

A tenth of the feedback is a correction, and the rest approves or rejects. At the end the server is
killed, and its file must hold every verdict and correction that it acknowledged.
"""

import argparse
import asyncio
import json
import os
import random
import re
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
from loopback import SERVE, UPSTREAM, WORDS, running
from proxy import texts

from armrag import Memory


class Soak:
    """The clients, and what they saw."""

    def __init__(self, url: str, seconds: float) -> None:
        self.url, self.end, self.draw = url, time.monotonic() + seconds, random.Random(0)
        self.questions = texts()[0]
        self.counts: Counter[str] = Counter()
        self.corrections: set[str] = set()

    async def client(self, session: aiohttp.ClientSession) -> None:
        """Ask and judge, until the time is up."""
        await asyncio.sleep(4 * self.draw.random())
        while time.monotonic() < self.end:
            try:
                await self.exchange(session)
            except (aiohttp.ClientError, AssertionError, LookupError, TimeoutError) as error:
                self.counts[f"error: {error!r:.80}"] += 1

    async def exchange(self, session: aiohttp.ClientSession) -> None:
        """One stream, and its feedback."""
        turns = [{"role": "user", "content": self.draw.choice(self.questions)}]
        body = {"model": "fixed", "messages": turns, "stream": True}
        async with session.post(f"{self.url}/v1/chat/completions", json=body) as got:
            chunks = list(map(json.loads, re.findall(r"data: (\{.*)", await got.text())))
        assert "".join(c["choices"][0]["delta"]["content"] for c in chunks) == "word " * WORDS
        assert chunks[0]["armrag"]["memory"] == "on"
        name, chance = chunks[0]["id"], self.draw.random()
        verdict = {"correction": name} if chance < 0.1 else {"correct": chance < 0.8}
        async with session.post(f"{self.url}/v1/feedback", json={"id": name, **verdict}) as got:
            got.raise_for_status()
        self.counts["streams"] += 1
        self.corrections |= {name} if "correction" in verdict else set()

    async def run(self, streams: int, pid: int) -> list[int]:
        """The server's resident megabytes, ten times along the way."""
        sizes, pause = [], (self.end - time.monotonic()) / 10
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            clients = asyncio.gather(*(self.client(session) for _ in range(streams)))
            for _ in range(10):
                await asyncio.sleep(pause)
                pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                sizes.append(pages * os.sysconf("SC_PAGE_SIZE") >> 20)
            await clients
        return sizes


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--streams", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, running(*UPSTREAM) as (upstream, _):
        words = ["--memory", file := f"{folder}/memory.db", "--base-url", f"{upstream}/v1"]
        with running(*SERVE, *words, "--port") as (url, pid):
            soak = Soak(url, args.seconds)
            sizes = asyncio.run(soak.run(args.streams, pid))
            os.kill(pid, signal.SIGKILL)
        with Memory(file) as memory:
            stored = [entry.rationale for entry in memory.entries()]
            verdicts = len(memory.replies.verdicts("memory", 10**9))
    lost = soak.counts["streams"] - verdicts + len(soak.corrections - set(stored))
    errors = sum(count for name, count in soak.counts.items() if name != "streams")
    found = {"errors": errors, "lost_feedback": lost, "entries": len(stored), "resident_mb": sizes}
    print(json.dumps({**soak.counts, **found}))


if __name__ == "__main__":
    main()
