"""How much faster is a reused answer than a local model's, and how does reuse grow?

Both answer the same held-out GeoQuery training questions, one at a time, through `Solver.ask`.
Then EHRSQL's solutions are made into templates, and ten times as many, each in a new process.
"""

import json
import re
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import numpy as np
from public_data import read, shuffled, sql_verifier

from armrag import Entry, Memory, Solver, calibrate, open_model
from armrag.models import encoders

HELD_OUT, ASKED, REPEATS, TIMES = 60, 8, 3, 10


def seconds_each(solver: Solver, questions: list[str], stage: str) -> float:
    """The mean."""
    began = time.perf_counter()
    stages = [solver.ask(question).stage for question in questions]
    assert all((each == "reuse") == (stage == "reuse") for each in stages)
    return (time.perf_counter() - began) / len(questions)


def speed(folder: Path) -> dict:
    """Each repeat has other questions, so that neither side answers from a cache."""
    problems, verifier = shuffled("geoquery/train.jsonl"), sql_verifier("geoquery")
    with Memory(folder / "geo.db") as memory:
        stored = problems[HELD_OUT:]
        memory.remember(
            Entry(question=p.question, rationale=p.answer, answer=p.answer) for p in stored
        )
        reusing = Solver("none", memory, verifier=verifier)
        calibrate(reusing, max_error=0.1)
        asked = [
            p.question for p in problems[:HELD_OUT] if reusing.ask(p.question).stage == "reuse"
        ]
        parts = [asked[1 + at * ASKED :][:ASKED] for at in range(REPEATS)]
    with Memory(folder / "geo.db") as memory:
        reusing = Solver("none", memory)
        reusing.ask(asked[0])
        ours = [seconds_each(reusing, part, "reuse") for part in parts]
        memory.update_settings({"reuse": None})
        writing = Solver(open_model("local", max_tokens=160), memory)
        writing.ask(asked[0])
        theirs = [seconds_each(writing, part, "model") for part in parts]
    ratios = [round(a / b) for a, b in zip(theirs, ours, strict=True)]
    times = {"reuse ms": round(1000 * median(ours), 1), "model ms": round(1000 * median(theirs))}
    return times | {"ratios": ratios, "ratio": median(ratios)}


def fill(path: Path, times: int) -> None:
    """Each copy has other patients' numbers and one more word, and shares its original's vector."""
    problems = read("ehrsql/train.jsonl")
    encoder = encoders.open_encoder(encoders.DEFAULT_ENCODER, None)
    vectors = encoders.encode(encoder, [problem.question for problem in problems])
    entries = []
    for copy in range(times):
        for problem in problems:
            question, sql = (
                re.sub(r"\b10(?=\d{6}\b)", str(10 + copy), text)
                for text in (problem.question, problem.answer)
            )
            entries.append(
                Entry(question=question + f" v{copy}" * bool(copy), rationale=sql, group="a query")
            )
    with Memory(path) as memory:
        memory.remember(entries, np.tile(vectors, (times, 1)))


def fit(path: Path) -> dict:
    """The first question, which reads every solution, and then some more."""
    questions = [problem.question for problem in read("ehrsql/valid.jsonl")[::20]]
    with Memory(path) as memory:
        solver = Solver("none", memory, verifier=sql_verifier("ehrsql"))
        first = seconds_each(solver, questions[:1], "abstain")
        later = seconds_each(solver, questions[1:], "abstain")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        size = memory.stats()["rationales"]
    return {
        "entries": size,
        "seconds": round(first, 1),
        "MB": peak,
        "question ms": round(1000 * later),
    }


def main() -> None:
    """Print a line for each size, and then the ratio."""
    with tempfile.TemporaryDirectory() as name:
        for times in (1, TIMES):
            with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
                fresh.submit(fill, path := Path(name, f"{times}.db"), times).result()
                print(json.dumps(fresh.submit(fit, path).result()), flush=True)
        print(
            json.dumps(
                speed(Path(name)) | {"peer": "SmolLM2-1.7B with hints, on armrag's int8 decoder"}
            )
        )


if __name__ == "__main__":
    main()
