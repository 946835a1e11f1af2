"""An evaluation's tables as text cells, for the terminal and the report alike."""

from armrag.studies.evaluation.results import Evaluation


def accuracy_table(evaluation: Evaluation) -> list[list[str]]:
    """A header, then a row for each arm."""
    rows = [
        [
            name,
            f"{arm.right}/{evaluation.n}",
            f"{arm.accuracy:.1%}",
            "{:.1%} to {:.1%}".format(*arm.interval),
            f"{arm.prompt_tokens + arm.output_tokens:,}",
            f"{arm.seconds:,.0f}",
        ]
        for name, arm in evaluation.arms.items()
    ]
    return [["arm", "right", "accuracy", "95% interval", "tokens", "seconds"], *rows]


def comparison_table(evaluation: Evaluation) -> list[list[str]]:
    """A header, then a row for each pair of arms."""
    rows = [
        [
            f"{each.arm} vs {each.baseline}",
            f"{100 * each.difference:+.1f}",
            f"{100 * each.interval[0]:+.1f} to {100 * each.interval[1]:+.1f}",
            str(each.fixed),
            str(each.broken),
            f"{each.p:.3f}" if each.p >= 0.001 else "<0.001",
            each.verdict,
        ]
        for each in evaluation.comparisons
    ]
    return [["paired", "points", "95% interval", "fixed", "broken", "p", "verdict"], *rows]


def signed_points(gain: float, low: float, high: float) -> str:
    """A difference of shares, with its interval."""
    return f"{100 * gain:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def markdown(table: list[list[str]]) -> str:
    """A header and rows, as a Markdown table."""
    header, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
