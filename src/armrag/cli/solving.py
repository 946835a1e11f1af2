"""`learn` and `eval`, which put a file of problems to a model."""

import json
from dataclasses import asdict
from types import SimpleNamespace
from typing import TYPE_CHECKING

import armrag
from armrag.cli import inputs
from armrag.cli.commands import command
from armrag.cli.flags import FORMATS, argument, flag, option, real, whole
from armrag.cli.options import (
    DECODING,
    FALLBACK,
    LEARNING,
    PRICES,
    RAY,
    SOLVING,
    UNANSWERABLE,
)
from armrag.cli.output import counted, note, say, say_json, say_table, summarise
from armrag.cli.progress import progress

if TYPE_CHECKING:
    from armrag.learning.attempts import LearnReport
    from armrag.tasks.problems import Problems

_A_MODEL = "--model openai:gpt-4o-mini"


@command("learn", f"past.csv --verifier sql:shop.db {_A_MODEL}", SOLVING, FALLBACK, LEARNING, RAY)
@argument("file", "FILE", f"questions and answers, as {FORMATS}")
def learn(args: SimpleNamespace) -> None:
    """Attempt problems, verify the replies, and store the right ones."""
    with inputs.solver(args) as solver:
        learnt = _learn(solver, inputs.problem_file(args), args)
    summarise(args, asdict(learnt), _summary(learnt))


@command(
    "eval",
    "new.csv --report report.html",
    SOLVING,
    FALLBACK,
    PRICES,
    UNANSWERABLE,
    DECODING,
    LEARNING,
    RAY,
)
@argument("file", "FILE", f"test questions and answers, as {FORMATS}")
@option(
    "--compare",
    "ARM,...",
    "of none, random, copy, self-consistency, reuse, cascade, fallback, or any --retriever "
    "(default: none,random,dense, and the stages that are set up)",
)
@real("--split", "SHARE", "test on this share of the file, after learning on the rest", 0, 1)
@whole("--samples", "votes for self-consistency (default: to match the hints' tokens)", 1, 1000)
@option("--report", "FILE.html", "write a page with a plot and every reply")
@option("--records", "FILE.jsonl", "write each question's outcome in each arm")
@flag("--fresh", "call the model even where a reply is saved")
def evaluate(args: SimpleNamespace) -> None:
    """Measure whether the memory helps, on the same questions in every arm."""
    from armrag.studies.evaluation import experiment, report
    from armrag.studies.evaluation.choosing import WITHOUT_MODEL, arrange, choose
    from armrag.studies.evaluation.tables import terminal_tables

    named = None if args.compare is None else arrange(args.compare)
    needs_model = not named or bool({*named} - WITHOUT_MODEL) or args.split is not None
    page, records = inputs.destination(args.report, args), inputs.destination(args.records, args)
    with inputs.solver(args, needs_model=needs_model) as solver:
        arms = choose(named, solver.setup, solver.setup.judge())
        problems: Problems = inputs.problem_file(args)
        if args.split is not None:
            problems, taught = experiment.hold_out(
                solver, problems, args.split, args.seed, unanswerable=args.unanswerable
            )
            note(_summary(_learn(solver, taught, args)))
        with progress("right") as show:
            found = armrag.evaluate(
                solver,
                problems,
                arms,
                decode=args.decode,
                beams=args.beams,
                samples=args.samples,
                seed=args.seed,
                fresh=args.fresh,
                unanswerable=args.unanswerable,
                prices=inputs.prices(args),
                on_progress=show,
            )
    if page:
        page.write_text(report.render(found), encoding="utf-8", errors="replace")
    if records:
        records.write_text("".join(f"{json.dumps(r)}\n" for r in found.records()), encoding="utf-8")
    if args.json:
        say_json(found.to_json())
    else:
        first, *others = terminal_tables(found)
        say_table(first)
        for table in others:
            say()
            say_table(table)
    for warning in found.warnings:
        (note if args.json else say)(f"Warning: {warning}")


def _learn(solver: "armrag.Solver", problems: "Problems", args: SimpleNamespace) -> "LearnReport":
    with progress("solved") as show:
        return solver.learn(
            problems,
            attempts=args.attempts,
            rounds=args.rounds,
            keep=args.keep,
            temperature=args.temperature,
            rationalize=args.rationalize,
            keep_reference=args.keep_reference,
            seed=args.seed,
            on_progress=show,
        )


def _summary(learnt: "LearnReport") -> str:
    others = {
        "rationalized": learnt.rationalized,
        "kept as references": learnt.references,
        "already known": learnt.known,
        "unsolved": learnt.unsolved,
        "skipped": learnt.skipped,
    }
    troubles = {
        "replies were cut off (see --max-tokens)": learnt.cut_off,
        "replies could not be checked": learnt.unchecked,
        "requests were refused": learnt.refused,
    }
    lines = [
        f"Solved {learnt.solved} of {learnt.problems} problems"
        + "".join(f"; {count} {what}" for what, count in others.items() if count),
        f"Stored {counted(learnt.stored, 'new rationale')}, "
        f"from {counted(learnt.calls, 'call')} and "
        f"{learnt.prompt_tokens + learnt.output_tokens:,} tokens in {learnt.seconds:.0f} s",
        *(f"{count} {what}" for what, count in troubles.items() if count),
    ]
    if learnt.unsolved and not learnt.calls:
        lines.append("Every attempt is used up. For more, raise --attempts or --rounds")
    if learnt.unsolved > learnt.solved + learnt.known and not learnt.references:
        lines.append("If the file holds solutions, --keep-reference stores those of the unsolved")
    return "\n".join(f"{line}." for line in lines)
