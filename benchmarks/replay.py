"""Do cost and accuracy improve with use? GeoQuery's training questions, from an empty memory.

`cascade` has SmolLM2-360M first and the 1.7B as its fallback, and tunes reuse as it goes. `alone`
is the 1.7B with hints. After each few questions, a right reply is approved and any other is
corrected, unless --no-corrections is given. A run goes on where it stopped. `plot` draws the two.
"""

import argparse
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from public_data import DATA, shuffled

from armrag import Entry, Memory, Problem, Review, Solver, calibrate, open_model
from armrag.core.query import Query
from armrag.pipeline.explaining import explained
from armrag.pipeline.pipeline import Sampling

SMALL, LARGE = "local:HuggingFaceTB/SmolLM2-360M-Instruct", "local"
VERIFIER = f"sql:{DATA}/geoquery/geography.sqlite"
AT_ONCE, TUNED_EVERY, MAX_ERROR, MAX_TOKENS, WINDOW = 10, 50, 0.1, 160, 100
NAMES = {"alone": "1.7B alone, with hints", "cascade": "reuse, then 360M, then 1.7B"}


def replay(arm: str, folder: Path, corrects: bool, skipped: int) -> None:
    """Write a line for each question, with the processor time that its batch took."""
    large = open_model(LARGE, max_tokens=MAX_TOKENS)
    small = open_model(SMALL, max_tokens=MAX_TOKENS) if arm == "cascade" else None
    problems, done = shuffled("geoquery/train.jsonl"), len(outcomes(arm, folder))
    with Memory(folder / f"{arm}.db") as memory, ThreadPoolExecutor(AT_ONCE) as threads:
        solver = Solver(small or large, memory, fallback=small and large, verifier=VERIFIER)
        review = Review(memory, VERIFIER)
        for model in filter(None, (small, large)):
            model.prepare()

        def answer(problem: Problem):
            asker = solver.setup.cascade() if small else solver.setup.pipeline()
            return explained(asker.run(Query(Problem(problem.question)), Sampling()), [])

        memory.remember(Entry(question=p.question, rationale=p.answer) for p in problems[:skipped])
        for start in range(skipped + done, len(problems), AT_ONCE):
            if small and start % TUNED_EVERY == 0 and memory.stats()["rationales"]:
                calibrate(solver, max_error=MAX_ERROR)
            batch, began = problems[start : start + AT_ONCE], time.process_time()
            answers = [*threads.map(answer, batch)]
            seconds, lines = (time.process_time() - began) / len(batch), []
            for problem, each in zip(batch, answers, strict=True):
                shown = () if each.stage == "abstain" else each.sources
                name = review.submit(each.question, each.text, sources=shown)
                right = bool(review.feedback(name, expected=problem.answer).correct)
                if corrects and not right:
                    review.feedback(name, correction=problem.answer)
                line = {"question": each.question, "text": each.text, "stage": each.stage}
                lines.append(json.dumps(line | {"right": right, "seconds": seconds}) + "\n")
            with (folder / f"{arm}.jsonl").open("a") as file:
                file.writelines(lines)


def outcomes(arm: str, folder: Path) -> list[dict]:
    """Those that are done."""
    file = folder / f"{arm}.jsonl"
    return [*map(json.loads, file.read_text().splitlines())] if file.exists() else []


def plot(folder: Path) -> None:
    """Draw both arms, and print one JSON line on the last third."""
    from matplotlib import pyplot

    figure, (above, below) = pyplot.subplots(2, sharex=True, figsize=(7, 5), layout="constrained")
    summary, total = {}, len(shuffled("geoquery/train.jsonl"))
    for arm, label in NAMES.items():
        rows = outcomes(arm, folder)
        ends = range(WINDOW, len(rows) + 1)
        for axes, field, scale in ((above, "right", 100), (below, "seconds", 1)):
            means = [scale * mean(row[field] for row in rows[end - WINDOW : end]) for end in ends]
            axes.plot([total - len(rows) + end for end in ends], means, label=label)
        last = rows[-(total // 3) :]
        stages = sorted({row["stage"] for row in last})
        summary[arm] = {field: mean(row[field] for row in last) for field in ("right", "seconds")}
        summary[arm] |= {stage: mean(row["stage"] == stage for row in last) for stage in stages}
    above.set(ylabel="right, %", ylim=(0, 100), title=f"The last {WINDOW} questions, at each point")
    below.set(xlabel="questions so far", ylabel="processor seconds a question", ylim=0)
    above.legend(frameon=False)
    figure.savefig(folder / "replay.png", dpi=110)
    print(json.dumps({"n": len(last), **summary}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=[*NAMES, "plot"])
    parser.add_argument("--folder", type=Path, default=Path("build/replay"))
    parser.add_argument("--no-corrections", action="store_true")
    parser.add_argument("--skip", type=int, default=0, help="store the first N without asking")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.step == "plot":
        plot(args.folder)
    else:
        replay(args.step, args.folder, not args.no_corrections, args.skip)
