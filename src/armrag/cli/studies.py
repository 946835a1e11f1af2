"""The commands that change weights."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import armrag
from armrag.cli import inputs
from armrag.cli.commands import command
from armrag.cli.flags import FORMATS, argument, choice, flag, option, real, whole
from armrag.cli.options import JSON, MEMORY, MODEL, PRIOR, ROWS, SAMPLING, TASK, TRAINING
from armrag.cli.output import say, say_json, say_table
from armrag.cli.progress import progress
from armrag.core.errors import InputError

if TYPE_CHECKING:
    from armrag.studies.training.loop import TrainReport

_RAG_EXAMPLE = "questions.jsonl --model local:google/flan-t5-small --out reader"
_STAR_EXAMPLE = "sums.jsonl --verifier numeric --model local --out adder"


@command("train dpr", "questions.jsonl --split 0.2 --out encoder", MEMORY, ROWS, TRAINING, PRIOR)
@argument("file", "FILE", "questions with their passages, or with answers to look for")
@whole("--hard-negatives", "for each question; BM25 finds any that are lacking", 0, 100, default=1)
@real("--split", "SHARE", "hold out this share of the titles, and report recall@5 on it", 0, 1)
def train_dpr(args: SimpleNamespace) -> None:
    """Fit a query and a passage encoder, with in-batch and hard negatives."""
    from armrag.models.encoders import DEFAULT_ENCODER

    with inputs.memory(args, check_encoder=False) as memory, progress() as show:
        report = armrag.train_dpr(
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


@command("train rag", _RAG_EXAMPLE, MEMORY, ROWS, TRAINING, PRIOR)
@argument("file", "FILE", f"questions and answers, as {FORMATS}")
@option("--model", "MODEL", "the generator, local:ID_OR_FOLDER", envvar="ARMRAG_MODEL")
@option("--instructions", "FILE", "the system prompt, if not the collection's")
@whole("-k", "entries to sum over", 1, default=5)
@choice("--decode", ["sequence", "token"], "RAG-Sequence or RAG-Token", default="sequence")
@choice("--freeze", ["retriever", "generator"], "train only the other")
@real("--generator-rate", "RATE", "the generator's peak learning rate", 0, 1, default=1e-4)
def train_rag(args: SimpleNamespace) -> None:
    """Fit the query encoder and a generator jointly, or only a retriever of rationales."""
    if not args.model:
        raise InputError("Name the generator, such as --model local:google/flan-t5-small.")
    model = armrag.open_model(args.model, base_url=args.base_url)
    with inputs.memory(args) as memory, progress() as show:
        solver = armrag.Solver(
            model,
            memory,
            instructions=inputs.instructions(args),
            retriever="dense",
            k=args.k,
            prior_temperature=args.prior_temperature,
        )
        report = armrag.train_rag(
            solver,
            inputs.problem_file(args),
            args.out,
            decode=args.decode,
            freeze=args.freeze,
            generator_rate=args.generator_rate,
            on_progress=show,
            **_schedule(args),
        )
        has_passages = memory.stored.has("passage")
    use = f"--model local:{args.out} -k {args.k}" if has_passages else "--retriever likelihood"
    _say_trained(report, args, f"armrag ask {use} QUESTION")


@command("train condenser", "hotpot_train.json --out condenser", MEMORY, SAMPLING, TRAINING)
@argument("file", "FILE", "questions with context and supporting_facts, as in HotpotQA")
@option("--condenser", "ID", "the one to start from, if not ms-marco-MiniLM-L6-v2")
def train_condenser(args: SimpleNamespace) -> None:
    """Fit a cross-encoder to pick supporting facts, for --hops."""
    file = armrag.ProblemFile(args.file, limit=args.limit, sample=args.sample, seed=args.seed)
    with progress() as show:
        report = armrag.train_condenser(
            file, args.out, condenser=args.condenser, on_progress=show, **_schedule(args)
        )
    _say_trained(report, args, f"armrag ask --hops 2 --condenser {args.out} QUESTION")


@command("train star", _STAR_EXAMPLE, MEMORY, TASK, MODEL, ROWS, TRAINING)
@argument("file", "FILE", f"questions and answers, as {FORMATS}")
@whole("--rounds", "most rounds", 1, default=5)
@whole("--attempts", "tries at a problem in each round", 1, default=1)
@whole("--examples", "of the file's solutions to start an empty collection from", 0, default=3)
@whole("-k", "hints for the model before it is trained", 0, default=3)
@whole("--rank", "of the LoRA matrices", 1, default=16)
@real("--split", "SHARE", "to hold out", 0, 1, default=0.2)
@flag("--rationalize/--no-rationalize", "retry each failure with its answer as a hint", True)
def train_star(args: SimpleNamespace) -> None:
    """Fine-tune a local model on its own verified reasoning, round after round."""
    names = ("rounds", "attempts", "rationalize", "examples", "split", "rank")
    with (
        closing(inputs.model(args)) as model,
        inputs.memory(args) as memory,
        progress("right") as show,
    ):
        solver = armrag.Solver(
            model, memory, instructions=inputs.instructions(args), verifier=args.verifier, k=args.k
        )
        options = {name: getattr(args, name) for name in names} | _schedule(args)
        report = armrag.train_star(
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


@command("generate addition", "--count 300 --digits 2 3 > sums.jsonl", JSON)
@whole("--count", "how many sums", 1, 10**6, default=500)
@whole("--digits", "the numbers' lengths, one or several", 1, 100, multiple=True, default=(3, 4))
@whole("--seed", "for every random draw", 0, default=0)
def generate_addition(args: SimpleNamespace) -> None:
    """Sums of two numbers, each with a scratchpad."""
    from armrag.studies.addition import addition_problems

    for problem in addition_problems(args.count, args.digits, args.seed):
        say_json({name: getattr(problem, name) for name in ("question", "answer", "rationale")})


def _schedule(args: SimpleNamespace) -> dict[str, Any]:
    names = ("epochs", "batch_size", "learning_rate", "save_every", "seed")
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _say_trained(report: "TrainReport | None", args: SimpleNamespace, use: str) -> None:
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
