"""Score the RAG protocol's replies, and write its table and plots."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from armrag.evaluation.statistics import wilson_interval
from armrag.plots import line_chart
from armrag.reproduction.rag_sets import Task

_NAMES = {
    "none": "no retrieval",
    "top": "top passage",
    "concat": "one prompt",
    "sequence": "RAG-Sequence",
    "token": "RAG-Token",
}
_LOW_COVERAGE = 0.9


@dataclass(frozen=True, kw_only=True)
class Score:
    """One arm at one k. Figures run from 0 to 1."""

    arm: str
    k: int
    metrics: dict[str, float]
    interval: tuple[float, float] | None
    unheld: int | None
    """Questions whose answer no retrieved passage holds."""
    right_unheld: int | None


@dataclass(frozen=True, kw_only=True)
class SetResult:
    """One data set."""

    name: str
    task: str
    n: int
    passages: int
    coverage: float | None
    """The share of questions whose answer is anywhere in the corpus."""
    scores: list[Score]

    @property
    def heading(self) -> str:
        """What was run, and what limits it."""
        text = f"{self.name} ({self.task}): {self.n} questions, {self.passages:,} passages."
        if self.coverage is not None:
            text += f" The corpus holds an answer to {self.coverage:.0%} of them"
            text += ", so retrieval cannot help the rest." if self.coverage < _LOW_COVERAGE else "."
        return text

    @property
    def table(self) -> list[list[str]]:
        """A header, then a row for each arm and k."""
        first = self.scores[0]
        header = ["arm", "k", *first.metrics, *["95% interval"] * bool(first.interval)]
        rows = [[*header, *["right with no passage holding it"] * (first.unheld is not None)]]
        for score in self.scores:
            cells = [
                _NAMES[score.arm],
                str(score.k),
                *(f"{100 * v:.1f}" for v in score.metrics.values()),
            ]
            if score.interval:
                cells.append(f"{100 * score.interval[0]:.1f} to {100 * score.interval[1]:.1f}")
            if score.unheld is not None:
                cells.append(f"{score.right_unheld} of {score.unheld}")
            rows.append(cells)
        return rows


def summarise(
    name: str, task: Task, records: Sequence[dict[str, Any]], passages: int, coverage: float | None
) -> SetResult:
    """Score each arm at each k."""
    references = [record["answers"] for record in records]

    def score(arm: str, k: int) -> Score:
        replies = [record["replies"][arm][str(k)] for record in records]
        metrics = {title: overlap(replies, references) for title, overlap in task.overlaps.items()}
        right = list(map(task.is_right, replies, references)) if task.is_right else []
        unheld = [at for at, record in enumerate(records) if not any((record["holds"] or ())[:k])]
        return Score(
            arm=arm,
            k=k,
            metrics=metrics or {task.metric: sum(right) / len(right)},
            interval=wilson_interval(sum(right), len(right)) if right else None,
            unheld=len(unheld) if task.holds else None,
            right_unheld=sum(right[at] for at in unheld) if task.holds else None,
        )

    scores = [score(arm, int(k)) for arm, by_k in records[0]["replies"].items() for k in by_k]
    return SetResult(
        name=name,
        task=task.title,
        n=len(records),
        passages=passages,
        coverage=coverage,
        scores=scores,
    )


def write_report(results: Sequence[SetResult], settings: dict[str, Any], out: Path) -> None:
    """`results.json`, `results.md`, and a plot for each set."""
    lines = ["# RAG", "", ", ".join(f"{name}: `{value}`" for name, value in settings.items()), ""]
    lines.append("These corpora are not the paper's 21 million passages, so the figures differ.")
    for result in results:
        metric = next(iter(result.scores[0].metrics))
        curves = {
            title: {s.k: 100 * s.metrics[metric] for s in result.scores if s.arm == arm}
            for arm, title in _NAMES.items()
        }
        title = f"{result.name}, n = {result.n}"
        line_chart(out / f"{result.name}.png", curves, title, "passages retrieved (k)", metric)
        header, *rows = result.table
        table = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        lines += ["", f"## {result.name}", "", result.heading, "", *table]
        lines += ["", f"![{metric} by k]({result.name}.png)"]
    (out / "results.md").write_text("\n".join([*lines, ""]), encoding="utf-8")
    summary = {"settings": settings, "sets": list(map(asdict, results))}
    (out / "results.json").write_text(json.dumps(summary, indent=1), encoding="utf-8")
