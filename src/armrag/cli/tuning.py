"""`tune`, which bounds the share of wrong answers, or chooses how hints are found."""

from contextlib import ExitStack, closing
from dataclasses import asdict
from types import SimpleNamespace
from typing import TYPE_CHECKING

import armrag
from armrag.cli import inputs
from armrag.cli.commands import command
from armrag.cli.flags import argument, flag, real, whole
from armrag.cli.options import FORM, MEMORY, MODEL, ROWS, TASK, UNANSWERABLE
from armrag.cli.output import counted, say, say_json, say_table
from armrag.cli.progress import progress
from armrag.core.errors import InputError

if TYPE_CHECKING:
    from armrag.studies.evaluation.calibrating import CalibrationReport, StageReport
    from armrag.studies.evaluation.tuning import TuneReport


@command("tune", "--max-error 0.05", MEMORY, TASK, FORM, MODEL, ROWS, UNANSWERABLE)
@argument("file", "[FILE]", "judged questions, if not the memory's own")
@real(
    "--max-error",
    "RATE",
    "the share of reused answers, or of those from documents, that may be wrong",
    0,
    1,
)
@whole("--questions", "how many to hold out in choosing the retriever", 10, default=100)
@flag("--dry-run", "report, and change no setting")
def tune(args: SimpleNamespace) -> None:
    """Bound the errors with --max-error, or else choose the retriever, k and floor with a model."""
    reading = ("limit", "sample", "sheet", "encoding", "question_field", "answer_field")
    if not args.file and any(getattr(args, name) for name in (*reading, "unanswerable")):
        raise InputError("Options for reading a file need that FILE. Name it.")
    is_for_reuse = args.max_error is not None
    if not is_for_reuse and (args.unanswerable or args.model == "none"):
        raise InputError("Say what share of reused answers may be wrong, as in --max-error 0.05.")
    problems = inputs.problem_file(args) if args.file else None
    with inputs.memory(args) as memory, ExitStack() as stack:
        may_read = bool(args.model and args.file) and memory.stored.has("passage")
        solver = armrag.Solver(
            stack.enter_context(
                closing(inputs.model(args, is_needed=may_read or not is_for_reuse))
            ),
            memory,
            instructions=inputs.instructions(args),
            verifier=args.verifier,
            tools=args.tools,
            schema=args.schema,
        )
        with progress("right") as show:
            shared = {"seed": args.seed, "dry_run": args.dry_run, "on_progress": show}
            if is_for_reuse:
                bound = {"max_error": args.max_error, "unanswerable": args.unanswerable}
                calibration = armrag.calibrate(solver, problems, **bound, **shared)
            else:
                found = armrag.tune(solver, problems, questions=args.questions, **shared)
    if args.json:
        say_json(asdict(calibration if is_for_reuse else found))
    elif is_for_reuse:
        if calibration.stage == "reuse":
            _say_calibration(calibration, args)
        if documents := calibration if calibration.stage == "model" else calibration.documents:
            _say_documents(documents, args)
    else:
        _say_settings(found, args)


def _say_calibration(found: "CalibrationReport", args: SimpleNamespace) -> None:
    bound = f"with 95% confidence, at most {100 * found.max_error:g}% of reused answers are wrong"
    asked = counted(found.n, "question") if args.file else f"{found.n} held-out entries"
    asked += f", {found.new_shapes} of them with their whole shape hidden" * bool(found.new_shapes)
    if found.answered:
        say(
            f"Asked {asked}.\nReuse answers {found.answered} ({found.coverage:.0%}), "
            f"and {found.wrong} of those wrongly."
        )
        say(f"So for questions like these, {bound}.")
    else:
        say(f"Asked {asked}.\nNothing is reused, since they cannot show that, {bound}.")
        say(why_nothing_is_reused(found))
    if args.dry_run:
        say("This was a dry run.")
    elif found.answered:
        say(f"Reuse is now on, for answers with a confidence of {found.confidence:.2f} or more.")


def _say_documents(found: "StageReport", args: SimpleNamespace) -> None:
    share = f"{100 * found.max_error:g}%"
    bound = f"with 95% confidence, at most {share} of answers from documents are wrong"
    say(f"Asked the model {counted(found.n, 'question')}.")
    if found.answered:
        sure = f"{found.answered} ({found.coverage:.0%})"
        say(f"It is sure enough of {sure}, and {found.wrong} of those are wrong.")
        say(f"So for questions like these, {bound}.")
    else:
        few = "Too few of its surest answers are right, so try a stronger --model"
        say(f"They cannot show that, {bound}.\n{_what_would_help(found, few)}")
    if args.dry_run:
        say("This was a dry run.")
    elif found.answered:
        say(f"With this model, ask now abstains below a confidence of {found.confidence:.2f}.")
    else:
        say("So ask abstains as it does untuned, and its answers have no bound.")


def why_nothing_is_reused(found: "CalibrationReport") -> str:
    """And what would help."""
    few = "Too few of its surest answers are right, so learn more of the questions that recur"
    return _what_would_help(found, few)


def _what_would_help(found: "StageReport", few: str) -> str:
    more = f"About {found.needed or 0:,} more judged questions like these would show it"
    return f"{more if found.needed else few}. A higher --max-error needs fewer."


def _say_settings(found: "TuneReport", args: SimpleNamespace) -> None:
    rows = [["retriever", "k", "floor", "accuracy"], ["none", "", "", f"{found.without_hints:.1%}"]]
    rows += [[*map(str, vars(each).values()), f"{share:.1%}"] for each, share in found.accuracies]
    say_table(rows)
    best, (low, high) = found.best, found.interval
    say(
        f"\nOn {found.n} held-out problems, the best is {best.retriever} with k {best.k} and floor "
        f"{best.floor:g}: {100 * found.difference:+.1f} points on no hints ({100 * low:+.1f} to "
        f"{100 * high:+.1f}). Being the best of several flatters it, so confirm with eval."
    )
    if args.dry_run:
        say(f"Hints {'help' if found.hints else 'do not help'}. This was a dry run.")
    elif found.hints:
        say("It is now the collection's default.")
    else:
        say("Hints do not help here, so they are now off. -k or --retriever brings them back.")
