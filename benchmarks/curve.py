"""A learning curve: GeoQuery's training questions through `armrag serve`, from an empty memory.

The official client asks them in a shuffled order, eight at a time. A reply that returns the right
rows is approved, and any other is corrected. A rerun with the same --memory goes on.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import openai
from loopback import SERVE, running
from matplotlib.figure import Figure
from public_data import DATA, shuffled

from armrag import Memory, Problem
from armrag.studies.evaluation.statistics import wilson_interval
from armrag.tasks import open_task

AT_ONCE, POINTS = 8, 6
ARMS = {"memory": ("with the memory", "C0", "-"), "holdout": ("held out", "C1", "--")}


def replay(url: str, problems: list[Problem]) -> None:
    """Ask each question once, and give its feedback."""
    judge = open_task(f"sql:{DATA}/geoquery/geography.sqlite")
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", timeout=3600, max_retries=0)
    system = {"role": "system", "content": judge.system_prompt("")}

    def ask(problem: Problem) -> None:
        turns = [system, {"role": "user", "content": problem.question}]
        reply = client.chat.completions.create(model="any", messages=turns, max_tokens=128)
        (choice,) = reply.choices
        is_right = (
            choice.finish_reason == "stop" and judge.judge(choice.message.content, problem).correct
        )
        verdict = {"correct": True} if is_right else {"correction": problem.answer}
        httpx.post(
            f"{url}/v1/feedback", json={"id": reply.id, **verdict}, timeout=600
        ).raise_for_status()

    with ThreadPoolExecutor(AT_ONCE) as threads:
        list(threads.map(ask, problems))


def steps(memory: Memory) -> dict[str, list[tuple[int, int, int]]]:
    """For each arm and each sixth of the questions: where it ends, the right replies, and all."""
    replies = memory.replies
    judged = sorted((when, arm, ok) for arm in ARMS for when, ok in replies.verdicts(arm, 10**9))
    found: dict[str, list[tuple[int, int, int]]] = {arm: [] for arm in ARMS}
    for at in range(POINTS):
        start, end = (len(judged) * each // POINTS for each in (at, at + 1))
        for arm in ARMS:
            marks = [ok for _, own, ok in judged[start:end] if own == arm]
            found[arm].append((end, sum(marks), len(marks)))
    return found


def plot(found: dict[str, list[tuple[int, int, int]]], model: str, file: Path) -> None:
    """Each arm's accuracy, with its 95% interval."""
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for arm, (label, colour, dashes) in ARMS.items():
        ends = [end for end, _, _ in found[arm]]
        shares = [100 * right / n for _, right, n in found[arm]]
        bounds = zip(*(wilson_interval(right, n) for _, right, n in found[arm]), strict=True)
        axes.plot(ends, shares, dashes, marker="o", color=colour, label=label)
        axes.fill_between(ends, *([100 * x for x in b] for b in bounds), color=colour, alpha=0.15)
    axes.set(xlabel="questions so far", ylabel="right, since the last point (%)")
    axes.set(title=f"GeoQuery through the proxy, {model.rpartition('/')[2]}", xlim=0, ylim=(0, 100))
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    figure.savefig(file, dpi=120)


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", required=True, help="a new file")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--plot", type=Path, default=Path("docs/learning-curve.png"))
    args = parser.parse_args()
    with Memory(args.memory) as memory:
        taught = {entry.question for entry in memory.entries()}
        left = [p for p in shuffled("geoquery/train.jsonl") if p.question not in taught]
        words = ["--memory", args.memory, "--model", args.model, "--holdout", 0.25]
        with running(*SERVE, *words, "--seed", len(taught), "--port") as (url, _):
            replay(url, left)
            report: dict[str, Any] = httpx.get(f"{url}/api/report").json()
        plot(found := steps(memory), args.model, args.plot)
    print(json.dumps({"arms": report["arms"], "gain": report["gain"], "steps": found}))


if __name__ == "__main__":
    main()
