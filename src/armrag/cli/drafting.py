"""`draft`, which gives an empty memory pairs to approve."""

import shlex
from textwrap import indent, shorten
from types import SimpleNamespace
from typing import TYPE_CHECKING

import armrag
from armrag.cli import inputs
from armrag.cli.commands import command
from armrag.cli.flags import argument, whole
from armrag.cli.options import FALLBACK, SOLVING
from armrag.cli.output import counted, say, say_json
from armrag.cli.progress import progress
from armrag.core.passwords import without_passwords

if TYPE_CHECKING:
    from armrag.learning.drafting.queue import Draft
    from armrag.learning.drafting.run import DraftReport

_SHOWN, _WIDEST_ROW = 3, 90
_SOURCES = {"database": "the database", "questions": "the questions", "history": "the history"}
_REASONS = {
    "waiting": "already waiting",
    "stored": "already stored",
    "rejected": "rejected before",
    "repeated": "repeats of a question or a template",
    "failed": "failed to run",
    "empty": "returned nothing",
    "unanswered": "not answered",
    "unnamed": "given no question that names their values",
    "refused": "refused by the model's server",
    "placeholders": "with placeholders such as $1, which cannot be run",
    "not_read_only": "not one read-only query",
    "other_tables": "on none of this database's tables",
    "unparsed": "not valid SQL",
    "too_long": "too long",
}


@command("draft", "--verifier sql:shop.db --count 20", SOLVING, FALLBACK)
@argument("file", "[FILE]", "bare questions or a history of queries (default: the database alone)")
@whole("--count", "how many pairs are to wait", 1, 1000, default=50)
def draft(args: SimpleNamespace) -> None:
    """Draft questions and answers, run them, and queue them for a person to approve."""
    file = None if args.file is None else inputs.problem_file(args)
    with inputs.solver(args, needs_model=file is not None) as solver, progress() as show:
        report = armrag.draft(solver, file, count=args.count, on_progress=show)
    steps = _steps(report, args)
    if args.json:
        say_json(report.to_json() | {"next": steps})
        return
    for each in report.drafts[:_SHOWN]:
        _say_draft(each)
    say(f"Queued {counted(len(report.drafts), 'draft')} from {_SOURCES[report.source]}.")
    for reason in filter(report.skipped.get, _REASONS):
        say(f"Skipped, {_REASONS[reason]}: {report.skipped[reason]}")
    if report.has_more:
        say("There is more to draft. Run this again after your review, or raise --count.")
    if steps:
        say("\nA draft may be wrong, so none is used until you approve it.")
    for purpose, line in steps.items():
        say(f"  {purpose + ':':9}{line}")


def _say_draft(each: "Draft") -> None:
    say(f"{each.question}\n{indent(each.reply, '    ')}")
    for row in each.result.rows if each.result else ():
        cells = " | ".join("NULL" if cell is None else str(cell)[:_WIDEST_ROW] for cell in row)
        say(f"    → {shorten(cells, 2 * _WIDEST_ROW, placeholder=' …')}")
    say("    → …\n" * bool(each.result and each.result.has_more) + f"    (id {each.id})\n")


def _steps(report: "DraftReport", args: SimpleNamespace) -> dict[str, str]:
    """The commands for a review, with the options that reach this collection."""
    if not (report.drafts or report.skipped.get("waiting")):
        return {}
    words = ["--memory", without_passwords(args.memory)] * (args.memory != "armrag.db")
    words += ["--collection", args.collection] if args.collection else []
    place = "".join(f" {shlex.quote(word)}" for word in words)
    name = report.drafts[0].id if report.drafts else "ID"
    return {
        "list": f"armrag feedback{place}",
        "approve": f"armrag feedback {name} --correct{place}",
        "reject": f"armrag feedback {name} --wrong{place}",
        "page": f"armrag serve{place}",
    }
