"""The ARM-RAG protocol's figures, beside the paper's."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from armrag.studies.evaluation.statistics import as_digits, paired_gain, wilson_interval
from armrag.studies.evaluation.tables import markdown, signed_points

_BASELINES = ("none", "random")
_NOTE = (
    "The paper's figures are for gpt-3.5-turbo, with 5,000 problems to learn and 2,473 to test. "
    "78% of its hits for learning problems were the problem itself. Rows with no experiment are "
    "not the paper's, and show at most one hint for each problem. Any worked example teaches the "
    "format, so random hints are the baseline to beat."
)


@dataclass(frozen=True, kw_only=True)
class Row:
    """One experiment or control. Those with an `arm` share the test problems."""

    experiment: str
    what: str
    marks: list[bool]
    paper: float | None
    """In points."""
    own_hits: float | None
    """The share of hints that were the problem itself."""
    cut_off: int
    tokens: int
    arm: str = ""


def figures(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Each row as JSON values. Shares run from 0 to 1."""
    baselines = {row.arm: row.marks for row in rows if row.arm in _BASELINES}
    return [
        {
            "experiment": row.experiment or None,
            "what": row.what,
            "n": len(row.marks),
            "accuracy": sum(row.marks) / len(row.marks),
            "interval": wilson_interval(sum(row.marks), len(row.marks)),
            "paper": row.paper and row.paper / 100,
            "own_hits": row.own_hits,
            "cut_off": row.cut_off,
            "tokens": row.tokens,
            "marks": as_digits(row.marks),
            "against": {
                name: paired_gain(row.marks, marks)
                for name, marks in baselines.items()
                if row.arm not in {"", "none", name}
            },
        }
        for row in rows
    ]


def table(rows: Sequence[Row]) -> list[list[str]]:
    """A header, then each row."""
    header = ["experiment", "n", "accuracy", "95% interval", "paper", "own hits", "cut off"]
    lines = [[*header, "tokens", *(f"against {name}" for name in _BASELINES)]]
    for row in figures(rows):
        gains = (row["against"].get(name) for name in _BASELINES)
        lines.append([
            f"{row['experiment'] or '-'} {row['what']}",
            str(row["n"]),
            f"{100 * row['accuracy']:.1f}",
            "{:.1f} to {:.1f}".format(*(100 * end for end in row["interval"])),
            f"{100 * row['paper']:.1f}" if row["paper"] else "",
            "" if row["own_hits"] is None else f"{row['own_hits']:.0%}",
            str(row["cut_off"]),
            f"{row['tokens']:,}",
            *(signed_points(*gain) if gain else "" for gain in gains),
        ])  # fmt: skip
    return lines


def write_report(rows: Sequence[Row], settings: Mapping[str, Any], out: Path) -> None:
    """`results.json` and `results.md`."""
    out.mkdir(parents=True, exist_ok=True)
    chosen = ", ".join(f"{name}: `{value}`" for name, value in settings.items())
    text = "\n\n".join(["# ARM-RAG", chosen, markdown(table(rows)), _NOTE])
    (out / "results.md").write_text(f"{text}\n", encoding="utf-8")
    summary = {"settings": settings, "rows": figures(rows)}
    (out / "results.json").write_text(json.dumps(summary, indent=1), encoding="utf-8")
