"""Score the RAG protocol's replies, and write its table and plots."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from armrag.studies.evaluation.statistics import as_digits, mean_gain, paired_gain, wilson_interval
from armrag.studies.evaluation.tables import markdown, signed_points
from armrag.studies.plots import line_chart
from armrag.studies.reproduction.rag_sets import RagSet

ARMS = ("none", "top", "concat", "sequence", "token")
DENSE_TOP = "dense-top"
FIXED_K = {"none": 0, DENSE_TOP: 1, "top": 1}
_NAMES = {
    "none": "no retrieval",
    DENSE_TOP: "dense top passage",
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
    gain: tuple[float, float, float] | None
    """Over the dense top passage on the same questions, and the ends of its interval."""
    unheld: int | None
    """Questions whose answer no retrieved passage holds."""
    right_unheld: int | None
    marks: str
    """Each question's outcome, if replies are right or wrong."""
    grades: list[float]
    """Otherwise, each one's first metric."""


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
            text += f" For {self.coverage:.0%}, an answer's text is somewhere in the corpus"
            text += ", so retrieval cannot help the rest." if self.coverage < _LOW_COVERAGE else "."
        return text

    @property
    def table(self) -> list[list[str]]:
        """A header, then a row for each arm and k."""
        rows = list(map(_cells, self.scores))
        header = max(([*row] for row in rows), key=len)
        return [header, *([row.get(title, "") for title in header] for row in rows)]


def _cells(score: Score) -> dict[str, str]:
    cells = {"arm": _NAMES[score.arm], "k": str(score.k)}
    cells |= {title: f"{100 * value:.1f}" for title, value in score.metrics.items()}
    if score.interval:
        cells["95% interval"] = "{:.1f} to {:.1f}".format(*(100 * end for end in score.interval))
    if score.gain:
        cells["against dense top"] = signed_points(*score.gain)
    if score.unheld is not None:
        cells["right with no passage holding it"] = f"{score.right_unheld} of {score.unheld}"
    return cells


def summarise(
    name: str,
    task: RagSet,
    records: Sequence[dict[str, Any]],
    passages: int,
    coverage: float | None,
) -> SetResult:
    """Score each arm at each k."""
    references = [record["answers"] for record in records]

    def said(arm: str, k: int) -> list[str]:
        return [record["replies"][arm][str(k)] for record in records]

    def marks(arm: str, k: int) -> list[Any]:
        pairs = zip(said(arm, k), references, strict=True)
        if task.is_right:
            return [task.is_right(reply, wanted) for reply, wanted in pairs]
        first = next(iter(task.overlaps.values()))
        return [first([reply], [wanted]) for reply, wanted in pairs]

    baseline = next((arm for arm in (DENSE_TOP, "top") if arm in records[0]["replies"]), None)
    base = marks(baseline, 1) if baseline else []
    gain = paired_gain if task.is_right else mean_gain

    def score(arm: str, k: int) -> Score:
        metrics = {title: each(said(arm, k), references) for title, each in task.overlaps.items()}
        own = marks(arm, k)
        right, grades = (own, []) if task.is_right else ([], own)
        unheld = [at for at, r in enumerate(records) if not any(r["holds"].get(arm, ())[:k])]
        return Score(
            arm=arm,
            k=k,
            metrics=metrics or {task.metric: sum(right) / len(right)},
            interval=wilson_interval(sum(right), len(right)) if right else None,
            gain=gain(own, base) if base and arm != baseline else None,
            unheld=len(unheld) if task.holds else None,
            right_unheld=sum(right[at] for at in unheld) if task.holds else None,
            marks=as_digits(right),
            grades=grades,
        )

    scores = [score(arm, int(k)) for arm in _NAMES for k in records[0]["replies"].get(arm, ())]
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
        curves: dict[str, dict[int, float] | float] = {}
        for arm, scores in groupby(result.scores, lambda score: score.arm):
            points = {score.k: 100 * score.metrics[metric] for score in scores}
            curves[_NAMES[arm]] = points[FIXED_K[arm]] if arm in FIXED_K else points
        title = f"{result.name}, n = {result.n}"
        line_chart(out / f"{result.name}.png", curves, title, "passages retrieved (k)", metric)
        lines += ["", f"## {result.name}", "", result.heading, "", markdown(result.table)]
        lines += ["", f"![{metric} by k]({result.name}.png)"]
    (out / "results.md").write_text("\n".join([*lines, ""]), encoding="utf-8")
    summary = {"settings": settings, "sets": list(map(asdict, results))}
    (out / "results.json").write_text(json.dumps(summary, indent=1), encoding="utf-8")
