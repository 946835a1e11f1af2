"""The commands that call a model."""

import json
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import partial

from armrag.api import Solver
from armrag.cli import inputs
from armrag.cli.output import counted, note, say, say_chain, say_hits, say_json, say_table
from armrag.cli.progress import progress
from armrag.core.errors import InputError
from armrag.core.parallel import in_order
from armrag.core.records import Answer
from armrag.learning.attempts import LearnReport
from armrag.studies.evaluation import experiment, report, tuning
from armrag.studies.evaluation.arms import arrange
from armrag.studies.evaluation.tables import accuracy_table, comparison_table
from armrag.tasks.problems import Problems


def learn(args: Namespace) -> None:
    """`armrag learn`."""
    with _solver(args) as solver:
        learnt = _learn(solver, inputs.problem_file(args), args)
    if args.json:
        say_json(asdict(learnt))
    else:
        say(_summary(learnt))


def ask(args: Namespace) -> None:
    """`armrag ask`."""
    questions = inputs.questions(args)
    streamed = args.text is not None and not args.json
    with _solver(args, only_reads=True) as solver:
        on_text = partial(say, end="") if streamed else None
        answer_one = partial(
            solver.ask,
            claim=args.claim,
            decode=args.decode,
            beams=args.beams,
            samples=args.samples,
            seed=args.seed,
            on_text=on_text,
        )
        for answer in in_order(answer_one, questions, solver.model.concurrency):
            if args.json:
                say_json(answer.to_json(with_prompt=args.show_prompt))
            else:
                say("" if streamed else f"Question: {answer.question}\n{answer.text}")
                _say_evidence(answer, args.show_prompt)
                if not streamed:
                    say()


def evaluate(args: Namespace) -> None:
    """`armrag eval`."""
    arms = arrange([name.strip() for name in args.compare.split(",")])
    page, records = inputs.destination(args.report, args), inputs.destination(args.records, args)
    with _solver(args, needs_model=arms != ["copy"] or args.split is not None) as solver:
        problems: Problems = inputs.problem_file(args)
        if args.split is not None:
            problems, taught = experiment.hold_out(solver, problems, args.split, args.seed)
            note(_summary(_learn(solver, taught, args)))
        with progress("right") as show:
            found = experiment.evaluate(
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


def tune(args: Namespace) -> None:
    """`armrag tune`."""
    reading = ("limit", "sample", "sheet", "encoding", "question_field", "answer_field")
    if not args.file and any(getattr(args, name) for name in reading):
        raise InputError("Options for reading a file need that FILE. Name it.")
    with closing(inputs.model(args)) as model, inputs.memory(args) as memory:
        solver = Solver(
            model, memory, instructions=inputs.instructions(args), verifier=args.verifier
        )
        with progress("right") as show:
            found = tuning.tune(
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
    args: Namespace, *, needs_model: bool = True, only_reads: bool = False
) -> Iterator[Solver]:
    model = inputs.model(args, is_needed=needs_model)
    memory = inputs.memory_to_read(args) if only_reads else inputs.memory(args)
    with memory, closing(model):
        yield Solver(
            model,
            memory,
            instructions=inputs.instructions(args),
            verifier=args.verifier,
            **inputs.retrieval(args),
            hops=args.hops,
            condenser=args.condenser,
            prior_temperature=getattr(args, "prior_temperature", None),
        )


def _learn(solver: Solver, problems: Problems, args: Namespace) -> LearnReport:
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


def _summary(learnt: LearnReport) -> str:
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
        say_chain(answer.chain)
    say("\nSources:" if answer.sources else "\nSources: none. The model answered without hints.")
    say_hits(answer.sources)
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
