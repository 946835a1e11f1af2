"""`learn` on a local model against a transformers loop: same model, prompts and batch size.

The work is 16 of the shop example's questions, each after the schema and three hints. Each side
runs in a process of its own, with the same malloc setting, and loading is not timed.
"""

import argparse
import json
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from armrag import (
    Memory,
    ProblemFile,
    Reply,
    Request,
    Solver,
    hub,
    import_entries,
    open_model,
    weights,
)
from armrag.core.heap import keep_freed_memory
from armrag.models import DEFAULT_LOCAL_MODEL

SHOP = Path(__file__).resolve().parents[1] / "examples/shop"
BATCH = 16
MAX_TOKENS = 64
SCORED_ANSWERS = 30
ROLES = ("system", "user", "assistant", "user")


def ours(name: str, engine: str) -> dict[str, Any]:
    """Run `learn`, and return its speed and the prompts that it sent."""
    os.environ["ARMRAG_ENGINE"] = engine
    model = open_model(f"local:{name}", max_tokens=MAX_TOKENS, concurrency=BATCH)
    generate, prompts = model.generate, []
    generate(Request([{"role": "user", "content": "Say yes."}]))

    def recording(request: Request) -> Reply:
        prompts.append(list(request.messages))
        return generate(request)

    model.generate = recording
    with tempfile.TemporaryDirectory() as folder, Memory(f"{folder}/memory.db") as memory:
        with closing(sqlite3.connect(f"{folder}/shop.db")) as db:
            db.executescript((SHOP / "shop.sql").read_text())
        import_entries(memory, SHOP / "learn.csv", verifier=f"sql:{folder}/shop.db")
        began = time.perf_counter()
        report = Solver(model, memory).learn(
            ProblemFile(SHOP / "test.csv", sample=BATCH), attempts=1
        )
        seconds = time.perf_counter() - began
    model.close()
    return {"tokens": report.output_tokens, "seconds": seconds, "prompts": prompts}


def peer(name: str, prompts: list[Any]) -> dict[str, Any]:
    """Run transformers' `generate` in whichever precision a short trial finds fastest."""
    import torch
    import transformers

    keep_freed_memory()
    folder = hub.locate(name, ["*.safetensors"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")

    def run(dtype: str, chats: list[Any], max_tokens: int) -> dict[str, Any]:
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
        model(torch.tensor([[1]]))  # brings the weights in from the disk
        began = time.perf_counter()
        batch = tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        output = model.generate(**batch, max_new_tokens=max_tokens, do_sample=False)
        written = output[:, batch["input_ids"].shape[1] :]
        tokens = int((written != tokenizer.eos_token_id).sum())
        return {"tokens": tokens, "seconds": time.perf_counter() - began, "precision": dtype}

    trials = [run(dtype, [prompts[0][-1:]], 2) for dtype in ("bfloat16", "float32")]
    return run(min(trials, key=lambda trial: trial["seconds"])["precision"], prompts, MAX_TOKENS)


def loss(name: str, engine: str) -> float:
    """Summed loss of reference answers, each after one hint, on an engine or in float32."""
    import transformers

    from armrag.models.local import cache, convert

    keep_freed_memory()
    folder = hub.locate(name, ["*.safetensors"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = []
    for hint, problem in pairwise(ProblemFile(SHOP / "test.csv", limit=SCORED_ANSWERS + 1).read()):
        turns = zip(
            ROLES, ("Write SQL.", hint.question, hint.answer, problem.question), strict=True
        )
        chat = [{"role": role, "content": content} for role, content in turns]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)
        answer = tokenizer.encode(problem.answer, add_special_tokens=False)
        texts.append((prompt["input_ids"] + answer, len(answer)))
    if engine == "float32":
        return convert.float_loss(weights.load_generator(folder), texts)
    os.environ["ARMRAG_ENGINE"] = engine
    running = cache.prepare(name, folder).start()
    return sum(running.loss(*text) for text in texts)


def apart(work: Callable[..., Any], *arguments: object) -> Any:
    """The result of `work` in a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_LOCAL_MODEL)
    name, engine = parser.parse_args().model, os.environ.get("ARMRAG_ENGINE", "auto")
    own = apart(ours, name, engine)
    prompts = own.pop("prompts")
    other = apart(peer, name, prompts)
    for side in (own, other):
        side["tokens_a_second"] = side["tokens"] / side["seconds"]
    losses = {kind: apart(loss, name, kind) for kind in (engine, "float32")}
    summary = {
        "model": name,
        "engine": engine,
        "batch": BATCH,
        "armrag": own,
        "transformers": other,
        "loss": losses,
        "loss_ratio": losses[engine] / losses["float32"],
        "ratio": own["tokens_a_second"] / other["tokens_a_second"],
    }
    print(json.dumps(summary))


if __name__ == "__main__":
    main()
