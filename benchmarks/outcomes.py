"""Make tables of docs/results.md again from each question's outcome, with no model.

A file in outcomes/ is one table. Under `sets`, each arm has a digit for each question in the order
asked: 1 if it was right. Where replies are graded, it has each one's points, with spaces between.
"""

import json
from pathlib import Path
from statistics import fmean

from armrag.studies.evaluation.statistics import mean_gain, paired_gain, wilson_interval
from armrag.studies.evaluation.tables import markdown, signed_points

FOLDER = Path(__file__).with_suffix("")


def values(outcomes: str) -> list[float]:
    """From 0 to 1."""
    if " " in outcomes:
        return [int(points) / 100 for points in outcomes.split()]
    return [int(digit) for digit in outcomes]


def cells(arms: dict[str, str], arm: str, baselines: list[str]) -> list[str]:
    """An arm's score, and then its gain over each baseline, with their intervals."""
    own, is_graded = values(arms[arm]), " " in arms[arm]
    ends = mean_gain(own, [0] * len(own))[1:] if is_graded else wilson_interval(sum(own), len(own))
    gain = mean_gain if is_graded else paired_gain
    score = "{:.1f} ({:.1f} to {:.1f})".format(*(100 * each for each in (fmean(own), *ends)))
    gains = ("" if b == arm else signed_points(*gain(own, values(arms[b]))) for b in baselines)
    return [score, *(each.replace("-", "\N{MINUS SIGN}") for each in gains)]


def table(file: Path) -> str:
    """A row for each arm, in Markdown."""
    stored = json.loads(file.read_text(encoding="utf-8"))
    sets, baselines = stored["sets"], stored["against"]
    rows = {arm: [arm] for arm in next(iter(sets.values()))}
    header = [stored["metric"]]
    for name, arms in sets.items():
        header += [f"{name}, n = {len(values(arms[baselines[0]]))}"]
        header += [f"against {baseline}" for baseline in baselines]
        for arm, row in rows.items():
            row += cells(arms, arm, baselines)
    return markdown([header, *rows.values()])


if __name__ == "__main__":
    print(*(f"{file.stem}\n\n{table(file)}" for file in sorted(FOLDER.glob("*.json"))), sep="\n\n")
