"""How long each screen of the web page takes to open, with a small memory and with a large one.

It needs Chromium. `ratio` is the allowance, twice the small memory's time, over the time taken, on
the screen where that is least. With --postgres URL, the two memories are collections there.
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from loopback import SERVE, running
from playwright.sync_api import Page, sync_playwright

from armrag import Entry, Memory, Review
from armrag.core.entries import Solution

SIZES = {"small": (100, 100), "large": (100_000, 10_000)}
"""The entries, and the waiting replies. There are as many verdicts as those."""
SCREENS = {
    "start": "main .copyable",
    "ask": "main textarea",
    "review": "main article",
    "entries": "main article",
    "documents": "main .files li",
    "progress": "main .plot",
}
RUNS, AT_ONCE, MOST_FILES = 7, 5000, 1000
OPEN = """async ([screen, selector]) => {
    const began = performance.now();
    location.hash = screen;
    const isOpen = () => document.title.toLowerCase().startsWith(screen)
        && document.querySelector(selector) && !document.querySelector("[aria-busy]");
    while (!isOpen()) await new Promise(requestAnimationFrame);
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - began;
}"""


def entry(n: int) -> Entry:
    """Every second one is a passage."""
    if n % 2:
        text = f"Part {n} of the handbook. " + "It says how goods are sent and returned. " * 12
        return Entry(kind="passage", text=text, source=f"upload:{n // 2 % MOST_FILES}.md")
    query = f"SELECT count(*) FROM orders WHERE shop = {n}"
    return Solution(question=f"How many orders has shop {n}?", rationale=query, group="a count")


def build(memory: Memory, entries: int, waiting: int) -> None:
    """With random vectors of the default encoder's width."""
    draw, encoder = np.random.default_rng(0), memory.encoder.load()[1]
    for start in range(0, entries, AT_ONCE):
        batch = [*map(entry, range(start, min(entries, start + AT_ONCE)))]
        vectors = draw.normal(size=(len(batch), len(encoder.query_probe))).astype(np.float32)
        memory.stored.add(batch, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), encoder)
    held = memory.replies.get(Review(memory).submit("Why?", "SELECT 1"))
    assert held
    with memory.together():
        for file in range(min(entries // 2, MOST_FILES)):
            memory.documents.set(f"upload:{file}.md", "hash")
        for n in range(waiting):
            one = replace(held, arm="memory", created=held.created - n, question=f"Shop {n % 700}?")
            memory.replies.add(replace(one, id=f"{memory.collection} waiting {n}"))
            judged = replace(one, id=f"{memory.collection} judged {n}", correct=n % 5 > 0)
            memory.replies.settle(judged, "", repeats=False)
    for arm in ("reuse", "memory"):
        memory.replies.spend(arm, 100, 10)


def timed(page: Page, url: str, screen: str) -> dict[str, float]:
    """Milliseconds until it is drawn: on loading the page, and on coming from another screen."""
    page.goto("about:blank")
    began = time.perf_counter()
    page.goto(f"{url}/#{screen}", wait_until="commit")
    page.evaluate(OPEN, [screen, SCREENS[screen]])
    loaded = 1000 * (time.perf_counter() - began)
    other = "start" if screen == "ask" else "ask"
    page.evaluate(OPEN, [other, SCREENS[other]])
    return {"load": loaded, "switch": page.evaluate(OPEN, [screen, SCREENS[screen]])}


def measure(urls: dict[str, str]) -> dict[str, dict[str, dict[str, float]]]:
    """The medians. The two sizes take turns, so that they share whatever else the machine does."""
    found: dict[str, dict[str, dict[str, float]]] = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        for screen in SCREENS:
            runs = [{k: timed(page, url, screen) for k, url in urls.items()} for _ in range(RUNS)]
            found[screen] = {
                way: {k: round(statistics.median(run[k][way] for run in runs), 1) for k in urls}
                for way in ("load", "switch")
            }
    return found


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", help="the address of an empty database")
    parser.add_argument("--folder", help="keeps the SQLite memories for another run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        words = {}
        for size, counts in SIZES.items():
            place = args.postgres or Path(args.folder or scratch, f"{size}.db")
            with Memory(place, size) as memory:
                if memory.lists.is_empty():
                    build(memory, *counts)
            words[size] = (*SERVE, "--memory", place, "--collection", size, "--model", "none")
        with (
            running(*words["small"], "--port") as (small, _),
            running(*words["large"], "--port") as (large, _),
        ):
            found = measure({"small": small, "large": large})
    ratio = min(2 * way["small"] / way["large"] for own in found.values() for way in own.values())
    print(json.dumps({"milliseconds": found, "ratio": ratio}))


if __name__ == "__main__":
    main()
