"""`import` and `backtest`, which start from what a team already has."""

from dataclasses import asdict, replace
from types import SimpleNamespace
from typing import TYPE_CHECKING

import armrag
from armrag.cli import inputs
from armrag.cli.commands import command
from armrag.cli.flags import FORMATS, argument, flag, option, real
from armrag.cli.options import FORM, MEMORY, OWNER, PRICES, ROWS, SAMPLING, TASK, VECTORS, VERIFIER
from armrag.cli.output import counted, summarise
from armrag.cli.progress import progress
from armrag.cli.tuning import why_nothing_is_reused
from armrag.core.errors import InputError

if TYPE_CHECKING:
    from armrag.learning.logs import LogReport
    from armrag.studies.backtesting import BacktestReport, Share

_SCORE = option("--score", "RULE", "which of a log's scores is good: NAME, NAME>=4 or NAME=LABEL")
_MORE = argument("more", "[FILE]...", "the log's other files, such as its scores or its responses")


@command("import", "examples.csv --verifier numeric", MEMORY, OWNER, TASK, FORM, ROWS, VECTORS)
@argument("file", "FILE", f"questions, answers and perhaps rationales, as {FORMATS}; or a log")
@_MORE
@_SCORE
def import_(args: SimpleNamespace) -> None:
    """Store trusted worked examples, an export, or what a log shows to be right."""
    from armrag.readers.logs import is_log

    file = inputs.problem_file(args)
    task = {name: getattr(args, name) for name in ("verifier", "tools", "schema")}
    task |= {"instructions": inputs.instructions(args)}
    is_of_log = is_log(file)
    if args.more and not is_of_log:
        raise InputError(
            f"{args.file} is not a log, and only a log has several files. Import each."
        )
    with inputs.memory(args) as memory, progress() as show:
        if is_of_log and args.vectors is None:
            files = [file, *(replace(file, path=path) for path in args.more)]
            found = armrag.import_log(memory, *files, score=args.score, on_progress=show, **task)
            summarise(args, asdict(found), _imported(found))
            return
        everywhere = args.collection is None
        stored = armrag.import_entries(
            memory, file, all_collections=everywhere, vectors=args.vectors, **task
        )
    summarise(args, {"stored": stored}, f"Stored {counted(stored, 'new entry')}.")


def _imported(found: "LogReport") -> str:
    reasons = ", ".join(f"{reason}: {count}" for reason, count in sorted(found.skipped.items()))
    others = {
        "with no verdict, and now waiting for: armrag feedback": found.waiting,
        "judged wrong": found.rejected,
        "already known": found.known,
        f"left out ({reasons})": sum(found.skipped.values()),
    }
    first = (
        f"Stored {counted(found.stored, 'new entry')} from {counted(found.requests, 'request')}."
    )
    return "\n".join([first, *(f"{count:>7} {what}" for what, count in others.items() if count)])


@command(
    "backtest",
    "examples/logs/langfuse --verifier sql:shop.db",
    *(MEMORY, VERIFIER, FORM, SAMPLING, PRICES[:1]),
)
@argument("file", "FILE", "a log, or a folder of its files")
@_MORE
@_SCORE
@real("--max-error", "RATE", "the share of reused answers that may be wrong", 0, 1, default=0.05)
@real("--later", "SHARE", "how much of the log is replayed, and not learnt", 0, 1, default=0.25)
@flag("--judged-only", "learn no reply that lacks a verdict, just as import does")
@option("--encoding", "NAME", "the files' encoding, if it is guessed wrongly")
def backtest(args: SimpleNamespace) -> None:
    """Learn from the start of a log, and report what reuse would have saved on the rest."""
    chosen = {name: getattr(args, name) for name in ("encoding", "limit", "sample", "seed")}
    files = [armrag.ProblemFile(path, **chosen) for path in (args.file, *args.more)]
    names = ("verifier", "tools", "schema", "score", "max_error", "later", "judged_only", "seed")
    price = inputs.prices(SimpleNamespace(price=args.price, fallback_price=None)).model
    with inputs.memory(args) as memory, progress() as show:
        given = {name: getattr(args, name) for name in names}
        found = armrag.backtest(memory, *files, price=price, on_progress=show, **given)
    summarise(args, asdict(found), "\n".join([*_learnt(found), "", *_replayed(found)]))


def _learnt(found: "BacktestReport") -> list[str]:
    tuned = found.calibration
    lines = [
        f"Learnt {counted(found.stored, 'entry')} from the earlier {found.earlier} requests, and "
        f"tuned reuse on them for at most {100 * tuned.max_error:g}% of errors."
    ]
    if found.assumed:
        lines.append(
            f"{found.assumed} of those had no verdict, and were taken to be right. import would "
            "hold them for review, and --judged-only leaves them out."
        )
    if not tuned.answered:
        lines.append(f"They cannot show that bound. {why_nothing_is_reused(tuned)}")
    return lines


def _replayed(found: "BacktestReport") -> list[str]:
    asked = found.answered.of
    drawn = f"{asked} drawn from the" if asked < found.later else "the"
    rows = {
        "answered with no model": _share(found.answered),
        "right, by the log's verdicts": _share(found.right),
        "as logged, with no verdict": _share(found.agreed),
        "could not be checked": str(found.unchecked or ""),
        "tokens saved": f"{found.saved_tokens:,} of {found.tokens:,}"
        + ", estimated from the text" * found.is_estimate,
        "money saved": "unknown; give --price IN,OUT"
        if found.cost is None or found.saved_cost is None
        else f"{_money(found.saved_cost)} of {_money(found.cost)}",
    }
    lines = [f"  {name:30}{value}" for name, value in rows.items() if value]
    note = "To match a reply that nobody judged is to be only as right as the model that wrote it."
    return [f"Of {drawn} later {found.later} requests:", *lines, *[note] * bool(found.agreed.of)]


def _share(own: "Share") -> str:
    if own.share is None or own.interval is None:
        return ""
    low, high = own.interval
    return f"{own.count} of {own.of}, {own.share:.1%} (95% interval: {low:.1%} to {high:.1%})"


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 1 else f"{amount:.4f}"
