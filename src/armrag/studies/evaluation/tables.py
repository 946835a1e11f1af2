"""An evaluation's tables as text cells, for the terminal and the report alike."""

from math import floor, log10

from armrag.core.prices import Prices
from armrag.studies.evaluation.choosing import STAGED
from armrag.studies.evaluation.results import BASELINES, Evaluation

Table = list[list[str]]
"""A header and then rows. It is empty where there is nothing to show."""

_UNKNOWN = "-"


def terminal_tables(evaluation: Evaluation) -> list[Table]:
    """Those that have something to show. A plain comparison of hints gets just two."""
    answers, costs = answer_table(evaluation), cost_table(evaluation)
    shapes = shape_table(evaluation) if answers or costs else []
    more = (answers, shapes, costs, stage_table(evaluation), comparison_table(evaluation))
    return [accuracy_table(evaluation), *(table for table in more if len(table) > 1)]


def accuracy_table(evaluation: Evaluation) -> Table:
    """A header, then a row for each arm."""
    rows = [
        [
            name,
            f"{arm.right}/{evaluation.n}",
            _percent(arm.accuracy),
            _between(arm.interval),
            f"{arm.tokens:,}",
            f"{arm.seconds:,.0f}",
        ]
        for name, arm in evaluation.arms.items()
    ]
    return [["arm", "right", "accuracy", "95% interval", "tokens", "seconds"], *rows]


def answer_table(evaluation: Evaluation) -> Table:
    """How often each arm answers, and is then wrong, if abstaining plays a part."""
    arms = evaluation.arms
    count = max(arm.unanswerable for arm in arms.values())
    if not (count or any(name in STAGED for name in arms)):
        return []
    header = ["answers", "given", "wrong", "95% interval", f"given to {count} unanswerable"]
    rows = [
        [
            name,
            _percent(arm.answered),
            _percent(arm.error),
            _between(arm.error_interval),
            _percent(arm.unanswerable_answered),
        ]
        for name, arm in arms.items()
    ]
    return [row if count else row[:-1] for row in (header, *rows)]


def shape_table(evaluation: Evaluation) -> Table:
    """Each arm's accuracy where the memory holds the question's shape, and where it does not."""
    first = next(iter(evaluation.arms.values()))
    if not first.seen + first.unseen:
        return []
    rows = [
        [name, _percent(arm.accuracy_seen), _percent(arm.accuracy_unseen)]
        for name, arm in evaluation.arms.items()
    ]
    return [["accuracy by shape", f"{first.seen} seen", f"{first.unseen} unseen"], *rows]


def cost_table(evaluation: Evaluation) -> Table:
    """What each arm spent, and that as a share of what each baseline did.

    The share is of money if every call has a price, and otherwise of tokens.
    """
    arms, is_priced = evaluation.arms, evaluation.prices != Prices()
    if not (is_priced or "cascade" in arms) or not any(arm.calls for arm in arms.values()):
        return []
    in_money = all(arm.cost is not None for arm in arms.values())
    spent = {name: (arm.cost or 0) if in_money else arm.tokens for name, arm in arms.items()}
    baselines = [name for name in BASELINES if spent.get(name)]
    header = ["spending", "calls", "tokens/right", *(["cost", "cost/right"] * is_priced)]
    header += [f"{'cost' if in_money else 'tokens'} vs {name}" for name in baselines]
    rows = [
        [
            name,
            f"{arm.calls:,}",
            _whole(arm.tokens_per_right),
            *([_money(arm.cost), _money(arm.cost_per_right)] * is_priced),
            *(f"{spent[name] / spent[baseline]:,.2f}x" for baseline in baselines),
        ]
        for name, arm in arms.items()
    ]
    return [header, *rows]


def stage_table(evaluation: Evaluation) -> Table:
    """The cascade's stages, each beside the baselines' accuracy on its questions."""
    if not (cascade := evaluation.arms.get("cascade")):
        return []
    is_priced = evaluation.prices != Prices()
    header = ["cascade", "share", "accuracy"]
    header += [f"{name} there" for name in cascade.stages["reuse"].baselines]
    if cascade.calls:
        header += ["calls", "tokens", *(["cost", "cost/right"] if is_priced else ["tokens/right"])]
    rows = [
        [
            name,
            _percent(stage.questions / evaluation.n),
            *map(_percent, (stage.accuracy, *stage.baselines.values())),
            f"{stage.calls:,}",
            f"{stage.prompt_tokens + stage.output_tokens:,}",
            _money(stage.cost) if is_priced else _whole(stage.tokens_per_right),
            _money(stage.cost_per_right),
        ][: len(header)]
        for name, stage in cascade.stages.items()
        if stage.questions or stage.calls
    ]
    return [header, *rows]


def comparison_table(evaluation: Evaluation) -> Table:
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


def markdown(table: Table) -> str:
    """A header and rows, as a Markdown table."""
    header, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _percent(share: float | None) -> str:
    return _UNKNOWN if share is None else f"{share:.1%}"


def _between(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(_percent, interval)) if interval else _UNKNOWN


def _whole(amount: float | None) -> str:
    return _UNKNOWN if amount is None else f"{amount:,.0f}"


def _money(amount: float | None) -> str:
    """Three figures, however small it is."""
    if not amount:
        return _whole(amount)
    return f"{amount:,.{max(2, 2 - floor(log10(amount)))}f}"
