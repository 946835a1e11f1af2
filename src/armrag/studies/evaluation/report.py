"""An evaluation as one HTML page, with no scripts and no outside assets."""

from html import escape
from importlib.resources import files

from armrag.core.records import alternatives
from armrag.studies.evaluation.arms import CONTROLS
from armrag.studies.evaluation.results import Evaluation
from armrag.studies.evaluation.tables import accuracy_table, comparison_table

_MARKS = {True: ("right", "✓"), False: ("wrong", "✗"), None: ("unchecked", "?")}
_LEFT, _WIDTH, _ROW = 130, 440, 36


def render(evaluation: Evaluation) -> str:
    """The page."""
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>Did the memory help?</title><style>{style}</style>",
        f"<h1>Did the memory help?</h1><p>The same {evaluation.n} questions went through each arm.",
        *(f'<p class="warning">{escape(warning)}' for warning in evaluation.warnings),
        "<h2>Accuracy</h2>",
        _plot(evaluation),
        _table(accuracy_table(evaluation)),
    ]
    if evaluation.comparisons:
        parts += [
            "<h2>Differences</h2><p><em>Fixed</em> questions are right only in the first arm, and "
            "<em>broken</em> ones only in the second. p is McNemar's exact test of that pair.",
            _table(comparison_table(evaluation)),
        ]
    settings = [[name, str(value)] for name, value in evaluation.settings.items() if value != ""]
    parts += [
        *_questions(evaluation),
        "<h2>Settings</h2>",
        _table([["setting", "value"], *settings]),
    ]
    return "\n".join(parts)


def _table(rows: list[list[str]]) -> str:
    lines = (
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(rows), rows, strict=False)
    )
    return f'<div class="wide"><table>{"".join(lines)}</table></div>'


def _plot(evaluation: Evaluation) -> str:
    def x(share: float) -> float:
        return round(_LEFT + _WIDTH * share, 1)

    bottom = _ROW * len(evaluation.outcomes)
    marks = [
        f'<path class="grid" d="M{x(tick / 100)} 0V{bottom}"/>'
        f'<text x="{x(tick / 100)}" y="{bottom + 18}" text-anchor="middle">{tick}%</text>'
        for tick in range(0, 101, 25)
    ]
    for row, (name, arm) in enumerate(evaluation.arms.items()):
        y, (low, high) = _ROW * row + _ROW // 2, map(x, arm.interval)
        marks.append(
            f'<text x="{_LEFT - 10}" y="{y + 5}" text-anchor="end">{escape(name)}</text>'
            f'<path class="{"control" if name in CONTROLS else "retriever"}" '
            f'd="M{_LEFT} {y - 11}H{x(arm.accuracy)}v22H{_LEFT}z"/>'
            f'<path class="interval" d="M{low} {y - 5}v10m0 -5H{high}m0 -5v10"/>'
            f'<text x="{high + 8}" y="{y + 5}">{arm.accuracy:.1%}</text>'
        )
    return (
        f'<svg viewBox="0 0 640 {bottom + 26}" role="img" '
        f'aria-label="Accuracy of each arm, with its 95% interval">{"".join(marks)}</svg>'
    )


def _questions(evaluation: Evaluation) -> list[str]:
    """Grouped by what the last arm changed against the first."""
    names = list(evaluation.outcomes)
    baseline, arm = names[0], names[-1]
    fixed, broken = evaluation.fixed(arm, baseline), evaluation.fixed(baseline, arm)
    rest = sorted(set(range(evaluation.n)) - {*fixed, *broken})
    groups = (
        (f"Fixed by {arm}, against {baseline}", fixed),
        (f"Broken by {arm}, against {baseline}", broken),
        ("Unchanged" if arm != baseline else "All", rest),
    )
    return ["<h2>Questions</h2>"] + [
        f'<details class="group"><summary>{escape(title)} ({len(indexes)})</summary>'
        f"{''.join(_question(evaluation, index) for index in indexes)}</details>"
        for title, indexes in groups
        if indexes
    ]


def _question(evaluation: Evaluation, index: int) -> str:
    problem = evaluation.problems[index]
    reference = "\n".join(alternatives(problem.answer))
    marks, replies = [], [f"<h3>reference</h3><pre>{escape(reference)}</pre>"]
    for name, outcomes in evaluation.outcomes.items():
        outcome = outcomes[index]
        word, sign = _MARKS[outcome.correct]
        marks.append(f'<span class="{word}" title="{escape(name)}: {word}">{sign}</span>')
        hints = f"hints {', '.join(outcome.hints)}" if outcome.hints else ""
        notes = (word, outcome.reason, hints)
        replies.append(
            f"<h3>{escape(name)} <small>{escape('; '.join(filter(None, notes)))}</small></h3>"
            f"<pre>{escape(outcome.text)}</pre>"
        )
    return (
        f"<details><summary>{''.join(marks)} {escape(problem.question)}</summary>"
        f"{''.join(replies)}</details>"
    )
