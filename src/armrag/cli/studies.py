"""The commands that change weights."""

from argparse import Namespace
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from armrag.api import Solver
from armrag.cli import inputs
from armrag.cli.output import say, say_json, say_table
from armrag.cli.progress import progress
from armrag.core.errors import InputError
from armrag.models import open_model
from armrag.models.encoders import DEFAULT_ENCODER
from armrag.readers.problems import ProblemFile
from armrag.studies.addition import addition_problems

if TYPE_CHECKING:
    from armrag.studies.training.loop import TrainReport


def train_dpr(args: Namespace) -> None:
    """`armrag train dpr`."""
    from armrag.studies.training import dpr

    with inputs.memory(args, check_encoder=False) as memory, progress() as show:
        report = dpr.train_dpr(
            inputs.problem_file(args),
            args.out,
            encoder=args.encoder or memory.stats()["encoder"] or DEFAULT_ENCODER,
            memory=memory,
            hard_negatives=args.hard_negatives,
            split=args.split,
            prior_temperature=args.prior_temperature,
            on_progress=show,
            **_schedule(args),
        )
    _say_trained(report, args, f"armrag reencode --encoder {args.out}")


def train_rag(args: Namespace) -> None:
    """`armrag train rag`."""
    from armrag.studies.training import rag

    if not args.model:
        raise InputError("Name the generator, such as --model local:google/flan-t5-small.")
    model = open_model(args.model, base_url=args.base_url)
    with inputs.memory(args) as memory, progress() as show:
        solver = Solver(
            model,
            memory,
            instructions=inputs.instructions(args),
            retriever="dense",
            k=args.k,
            prior_temperature=args.prior_temperature,
        )
        report = rag.train_rag(
            solver,
            inputs.problem_file(args),
            args.out,
            decode=args.decode,
            freeze=args.freeze,
            generator_rate=args.generator_rate,
            on_progress=show,
            **_schedule(args),
        )
        has_passages = memory.store.has("passage")
    use = f"--model local:{args.out} -k {args.k}" if has_passages else "--retriever likelihood"
    _say_trained(report, args, f"armrag ask {use} QUESTION")


def train_condenser(args: Namespace) -> None:
    """`armrag train condenser`."""
    from armrag.studies.training import condenser

    file = ProblemFile(args.file, limit=args.limit, sample=args.sample, seed=args.seed)
    with progress() as show:
        report = condenser.train_condenser(
            file, args.out, condenser=args.condenser, on_progress=show, **_schedule(args)
        )
    _say_trained(report, args, f"armrag ask --hops 2 --condenser {args.out} QUESTION")


def train_star(args: Namespace) -> None:
    """`armrag train star`."""
    from armrag.studies.training import star

    names = ("rounds", "attempts", "rationalize", "examples", "split", "rank")
    with (
        closing(inputs.model(args)) as model,
        inputs.memory(args) as memory,
        progress("right") as show,
    ):
        solver = Solver(
            model, memory, instructions=inputs.instructions(args), verifier=args.verifier, k=args.k
        )
        options = {name: getattr(args, name) for name in names} | _schedule(args)
        report = star.train_star(
            solver, inputs.problem_file(args), args.out, on_progress=show, **options
        )
    if args.json:
        say_json(asdict(report))
        return
    rows = [
        [
            str(r.number),
            *(str(n) if r.number else "" for n in (r.solved, r.rationalized, r.examples)),
            f"{r.accuracy:.1%}",
            "{:.1%} to {:.1%}".format(*r.interval),
        ]
        for r in report.rounds
    ]
    say_table(
        [["round", "solved", "rationalized", "trained on", "held out", "95% interval"], *rows]
    )
    say(
        f"\nRound {report.best} is in {args.out}, with a plot. "
        f"The {report.held_out} held-out problems chose it, so confirm it with eval."
    )
    if report.rounds[report.best].accuracy <= report.rounds[0].accuracy:
        say("It is no better than the original model with hints, which is round 0.")
    say(f"To use it: armrag ask --model local:{args.out} -k 0 QUESTION")


def generate_addition(args: Namespace) -> None:
    """`armrag generate addition`."""
    for problem in addition_problems(args.count, args.digits, args.seed):
        say_json({name: getattr(problem, name) for name in ("question", "answer", "rationale")})


def _schedule(args: Namespace) -> dict[str, Any]:
    names = ("epochs", "batch_size", "learning_rate", "save_every", "seed")
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _say_trained(report: "TrainReport | None", args: Namespace, use: str) -> None:
    if report is None:
        return
    if args.json:
        say_json(asdict(report))
        return
    say(
        f"Trained {report.steps} steps on {report.examples} questions. The loss went from "
        f"{report.first_loss:.3f} to {report.last_loss:.3f}; see {Path(args.out, 'loss.png')}."
    )
    if report.held_out:
        say(
            f"Recall@5 on {report.held_out} held-out questions went from "
            f"{report.recall_before:.1%} to {report.recall_after:.1%}."
        )
    say(f"To use it: {use}")
