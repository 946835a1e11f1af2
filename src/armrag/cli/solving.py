"""The commands that call a model."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING

import armrag
from armrag.cli import inputs, output
from armrag.cli.commands import command
from armrag.cli.flags import FORMATS, argument, flag, option, real, whole
from armrag.cli.options import (
    DECODING,
    HOPS,
    LEARNING,
    MEMORY,
    MODEL,
    OWNER,
    RAY,
    RETRIEVAL,
    ROWS,
    TASK,
)
from armrag.cli.output import counted, note, say, say_json, say_table, summarise
from armrag.cli.progress import progress
from armrag.core.answers import Answer
from armrag.core.errors import InputError, ModelError, RequestRefusedError

if TYPE_CHECKING:
    from armrag.learning.attempts import LearnReport
    from armrag.tasks.problems import Problems

_SOLVING = MEMORY + OWNER + TASK + MODEL + RETRIEVAL + HOPS + ROWS
_A_MODEL = "--model openai:gpt-4o-mini"


@command("learn", f"past.csv --verifier sql:shop.db {_A_MODEL}", _SOLVING, LEARNING, RAY)
@argument("file", "FILE", f"questions and answers, as {FORMATS}")
def learn(args: SimpleNamespace) -> None:
    """Attempt problems, verify the replies, and store the right ones."""
    with _solver(args) as solver:
        learnt = _learn(solver, inputs.problem_file(args), args)
    summarise(args, asdict(learnt), _summary(learnt))


@command("ask", f'"What was the revenue in May?" {_A_MODEL}', _SOLVING, DECODING)
@argument("text", "[TEXT]", "the question")
@option("--from file", "FILE", "a file of questions")
@flag("--claim", "say whether the passages support or refute the text")
@flag("--show-prompt", "show exactly what the model was sent")
@whole("--samples", "votes", 1, 1000, default=5)
def ask(args: SimpleNamespace) -> None:
    """Answer from the memory's passages and rationales."""
    from armrag.core.parallel import in_order

    questions = inputs.questions(args)
    streamed = args.text is not None and not args.json
    refused: list[str] = []

    def answer_one(question: str) -> Answer:
        try:
            return solver.ask(
                question,
                claim=args.claim,
                decode=args.decode,
                beams=args.beams,
                samples=args.samples,
                seed=args.seed,
                on_text=partial(say, end="") if streamed else None,
            )
        except RequestRefusedError as error:
            if args.file is None:
                raise
            refused.append(question)
            return Answer(question, "", None, (), (), found=False, notes=(str(error),))

    with _solver(args, only_reads=True) as solver:
        for answer in in_order(answer_one, questions, solver.model.concurrency):
            if args.json:
                say_json(answer.to_json(with_prompt=args.show_prompt))
            elif answer.question in refused and not answer.prompt:
                say(f"Question: {answer.question}\nNo answer. {' '.join(answer.notes)}\n")
            else:
                say("" if streamed else f"Question: {answer.question}\n{answer.text}")
                _say_evidence(answer, args.show_prompt)
                if not streamed:
                    say()
    if refused:
        count = f"The server refused {len(refused)} of {counted(len(questions), 'question')}."
        if len(refused) == len(questions):
            raise ModelError(f"{count} Each one's line gives the reason.")
        note(f"Warning: {count}")


@command("eval", "new.csv --report report.html", _SOLVING, DECODING, LEARNING, RAY)
@argument("file", "FILE", f"test questions and answers, as {FORMATS}")
@option(
    "--compare",
    "ARM,...",
    "of none, random, copy, self-consistency, or any --retriever",
    default="none,random,dense",
)
@real("--split", "SHARE", "test on this share of the file, after learning on the rest", 0, 1)
@whole("--samples", "votes for self-consistency (default: to match the hints' tokens)", 1, 1000)
@option("--report", "FILE.html", "write a page with a plot and every reply")
@option("--records", "FILE.jsonl", "write each question's outcome in each arm")
@flag("--fresh", "call the model even where a reply is saved")
def evaluate(args: SimpleNamespace) -> None:
    """Measure whether the memory helps, on the same questions in every arm."""
    from armrag.studies.evaluation import experiment, report
    from armrag.studies.evaluation.arms import arrange
    from armrag.studies.evaluation.tables import accuracy_table, comparison_table

    arms = arrange([name.strip() for name in args.compare.split(",")])
    page, records = inputs.destination(args.report, args), inputs.destination(args.records, args)
    with _solver(args, needs_model=arms != ["copy"] or args.split is not None) as solver:
        problems: Problems = inputs.problem_file(args)
        if args.split is not None:
            problems, taught = experiment.hold_out(solver, problems, args.split, args.seed)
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
                on_progress=show,
            )
    if page:
        page.write_text(report.render(found), encoding="utf-8", errors="replace")
    if records:
        records.write_text("".join(f"{json.dumps(r)}\n" for r in found.records()), encoding="utf-8")
    if args.json:
        say_json(found.to_json())
    else:
        say_table(accuracy_table(found))
        if found.comparisons:
            say()
            say_table(comparison_table(found))
    for warning in found.warnings:
        (note if args.json else say)(f"Warning: {warning}")


@command("tune", "--questions 50 --dry-run", MEMORY, TASK, MODEL, ROWS)
@argument("file", "[FILE]", "problems, if not those that were learnt from")
@whole("--questions", "how many to hold out", 10, default=100)
@flag("--dry-run", "report, and change no setting")
def tune(args: SimpleNamespace) -> None:
    """Choose the retriever, k and floor on held-out problems, and save them."""
    reading = ("limit", "sample", "sheet", "encoding", "question_field", "answer_field")
    if not args.file and any(getattr(args, name) for name in reading):
        raise InputError("Options for reading a file need that FILE. Name it.")
    with closing(inputs.model(args)) as model, inputs.memory(args) as memory:
        solver = armrag.Solver(
            model, memory, instructions=inputs.instructions(args), verifier=args.verifier
        )
        with progress("right") as show:
            found = armrag.tune(
                solver,
                inputs.problem_file(args) if args.file else None,
                questions=args.questions,
                seed=args.seed,
                dry_run=args.dry_run,
                on_progress=show,
            )
    if args.json:
        say_json(asdict(found))
        return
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


@contextmanager
def _solver(
    args: SimpleNamespace, *, needs_model: bool = True, only_reads: bool = False
) -> Iterator["armrag.Solver"]:
    model = inputs.model(args, is_needed=needs_model)
    memory = inputs.memory_to_read(args) if only_reads else inputs.memory(args)
    with memory, closing(model):
        yield armrag.Solver(
            model,
            memory,
            instructions=inputs.instructions(args),
            verifier=args.verifier,
            **inputs.retrieval(args),
            hops=args.hops,
            condenser=args.condenser,
            prior_temperature=getattr(args, "prior_temperature", None),
        )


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


def _say_evidence(answer: Answer, show_prompt: bool) -> None:
    if not answer.prompt:
        say("\nNo passage is near enough to the question. A lower --floor lets more in.")
        return
    if answer.chain:
        say()
        output.say_chain(answer.chain)
    say("\nSources:" if answer.sources else "\nSources: none. The model answered without hints.")
    output.say_hits(answer.sources)
    if seen := [token for token in answer.tokens if token.text]:
        say("\nEach source's share of each token:")
        header = ["token", *(f"[{number}]" for number in range(1, len(seen[0].posterior) + 1))]
        say_table([header, *([repr(t.text), *map("{:.2f}".format, t.posterior)] for t in seen)])
    for text in answer.notes:
        say(f"Note: {text}")
    if show_prompt:
        say("\nPrompt:")
        for message in answer.prompt:
            say(f"--- {message['role']}\n{message['content']}")
