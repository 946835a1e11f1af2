"""Our decoder against the faster of llama.cpp and CTranslate2, on `learn`'s prompts.

The work is the shop example's questions, each after the schema and three hints, sent together as
`learn` sends them. A peer may run in any form whose loss on the reference answers is no worse than
ours. Each such form is tried, llama.cpp's both as its server and as a library, and the fastest then
takes turns with us. Every run has a new process and an empty prompt cache. Loading is not timed.
"""

import argparse
import json
import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import pairwise, repeat
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import llama
from llama_server import SLOTS, serving
from peers import verdict

from armrag import Memory, ProblemFile, Request, Solver, import_entries, open_model
from armrag.models import DEFAULT_LOCAL_MODEL, hub, weights
from armrag.models.local import cache

SHOP = Path(__file__).resolve().parents[1] / "examples/shop"
MAX_TOKENS = 64
SCORED_ANSWERS = 30
ROLES = ("system", "user", "assistant", "user")
WARM_UP = [{"role": "user", "content": "Say yes."}]
OURS, CTRANSLATE2, FLOAT = "armrag", "CTranslate2", "float32"
ENGINES = {OURS: "auto", CTRANSLATE2: "ctranslate2"}
PEERS = (*llama.QUANTISATIONS, CTRANSLATE2)

Form = tuple[str, int]
"""An engine or a quantisation, and the slots of llama.cpp's server, or 0 for no server."""


def title(form: Form) -> str:
    """Its name, with its back end."""
    side, slots = form
    if side in ENGINES:
        return f"{side} in int8"
    way = f"server, with --parallel {slots}" if slots else "library"
    return f"llama.cpp's {way}, at {side}, compiled for this CPU"


def learning_prompts(count: int) -> list[Any]:
    """What `learn` sends for so many questions."""
    chats: list[Any] = []

    def record(messages: Any) -> str:
        chats.append(list(messages))
        return ""

    with tempfile.TemporaryDirectory() as folder, Memory(f"{folder}/memory.db") as memory:
        with closing(sqlite3.connect(f"{folder}/shop.db")) as db:
            db.executescript((SHOP / "shop.sql").read_text())
        hints = ProblemFile(SHOP / "learn.csv", limit=29)  # with 30, reuse would spare the calls
        import_entries(memory, hints, verifier=f"sql:{folder}/shop.db")
        Solver(record, memory).learn(ProblemFile(SHOP / "test.csv", sample=count), attempts=1)
    return chats


def loss(name: str, side: str) -> float:
    """Summed loss of reference answers, each after one hint."""
    model, texts = open_model(f"local:{name}"), []
    for hint, problem in pairwise(ProblemFile(SHOP / "test.csv", limit=SCORED_ANSWERS + 1).read()):
        turns = zip(
            ROLES, ("Write SQL.", hint.question, hint.answer, problem.question), strict=True
        )
        prompt = model.prompt_ids([{"role": role, "content": content} for role, content in turns])
        answer = model.target(problem.answer)[:-1]
        texts.append(([*prompt, *answer], len(answer)))
    folder = hub.locate(name, ["*.safetensors"])
    if side == FLOAT:
        from armrag.models.local.convert import float_loss

        return float_loss(weights.load_generator(folder), texts)
    if side in ENGINES:
        os.environ["ARMRAG_ENGINE"] = ENGINES[side]
        engine = cache.prepare(name, folder).start()
    else:
        engine = llama.LlamaCpp(name, side, len(texts))
    return sum(engine.loss(*text) for text in texts)


@contextmanager
def timed() -> Iterator[dict[str, Any]]:
    """Measures the seconds."""
    result, began = {}, time.perf_counter()
    yield result
    result["seconds"] = time.perf_counter() - began


def run(name: str, form: Form, chats: list[Any], at_once: int) -> dict[str, Any]:
    """One side's speed, and its replies."""
    side, slots = form
    os.environ["ARMRAG_ENGINE"] = ENGINES.get(side, "auto")
    model = open_model(f"local:{name}", max_tokens=MAX_TOKENS)
    if side in ENGINES:
        model.generate(Request(WARM_UP, max_tokens=2))
        with timed() as result, ThreadPoolExecutor(at_once) as pool:
            written = pool.map(model.generate, map(Request, chats))
            replies = [(reply.text, reply.output_tokens) for reply in written]
    elif slots:
        with serving(llama.weights(name, side), slots) as complete:
            complete(model.prompt_ids(WARM_UP), 2)
            prompts = list(map(model.prompt_ids, chats))
            with timed() as result, ThreadPoolExecutor(at_once) as pool:
                written = [*pool.map(complete, prompts, repeat(MAX_TOKENS))]
        replies = [(model.text(ids, []), len(ids)) for ids in written]
    else:
        prompts = list(map(model.prompt_ids, chats))
        peer = llama.LlamaCpp(name, side, len(chats) + 1)
        peer.complete([model.prompt_ids(WARM_UP)], 2)
        with timed() as result:
            batches = [prompts[at : at + at_once] for at in range(0, len(prompts), at_once)]
            written = [ids for batch in batches for ids in peer.complete(batch, MAX_TOKENS)]
        replies = [(model.text(ids, []), len(ids)) for ids in written]
    model.close()
    texts, counts = zip(*replies, strict=True)
    result |= {"tokens": sum(counts), "tokens_a_second": sum(counts) / result["seconds"]}
    print(title(form), f"{at_once} at once", result, *map(repr, texts), sep="\n  ", file=sys.stderr)
    return result


def compare(name: str, peers: list[str], chats: list[Any], at_once: int, repeats: int) -> Any:
    """Us against the fastest of `peers`, in output tokens a second with the prompts' reading."""
    slots = [0, *(count for count in SLOTS if count <= at_once)]
    forms = [(peer, count) for peer in peers for count in ([0] if peer in ENGINES else slots)]

    def speed(form: Form) -> float:
        return apart(run, name, form, chats, at_once)["tokens_a_second"]

    trials = {form: speed(form) for form in forms}
    best = max(trials, key=trials.__getitem__)
    pairs = [(speed((OURS, 0)), speed(best)) for _ in range(repeats)]
    return {
        "trials": {title(form): each for form, each in trials.items()},
        "runs": [{OURS: own, "peer": other} for own, other in pairs],
        **verdict(title(best), [own / other for own, other in pairs]),
    }


def apart(work: Callable[..., Any], *arguments: object) -> Any:
    """The result of `work` in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    """Print every run's replies on stderr, and then one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_LOCAL_MODEL)
    parser.add_argument("--questions", type=int, default=16)
    parser.add_argument("--at-once", type=int, help="fewer than all the questions")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    name, chats = options.model, apart(learning_prompts, options.questions)
    losses = {side: apart(loss, name, side) for side in (FLOAT, OURS, *PEERS)}
    peers = [peer for peer in PEERS if losses[peer] <= losses[OURS]] or [PEERS[0]]
    found = compare(name, peers, chats, options.at_once or len(chats), options.repeats)
    print(json.dumps({**vars(options), "loss": losses, **found}))


if __name__ == "__main__":
    main()
