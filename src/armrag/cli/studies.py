"""The commands that train, and that run the papers' protocols."""

from argparse import Namespace
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from armrag.cli import inputs
from armrag.cli.output import say, say_json, say_table
from armrag.cli.progress import progress
from armrag.encoders import DEFAULT_ENCODER
from armrag.errors import InputError, require_extra
from armrag.models import open_model
from armrag.solver import Solver

if TYPE_CHECKING:
    from armrag.training.loop import TrainReport

_MOST_K = 100


def train_dpr(args: Namespace) -> None:
    """`armrag train dpr`."""
    from armrag.training import dpr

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
    from armrag.training import rag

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
    _say_trained(report, args, f"armrag ask --model local:{args.out} -k {args.k} QUESTION")


def reproduce_rag(args: Namespace) -> None:
    """`armrag reproduce rag`."""
    require_extra("train", "The RAG protocol", "torch", "matplotlib", "torchmetrics")
    from armrag.reproduction import rag, rag_report

    ks = args.k.replace(",", " ").split()
    if not ks or not all(k.isdecimal() and 1 <= int(k) <= _MOST_K for k in ks):
        raise InputError(f"Give -k whole numbers from 1 to {_MOST_K}, such as 1,5,10.")
    named = [part.strip().partition("=") for part in args.sets.split(",")] if args.sets else []
    protocol = rag.Protocol(
        sets={name: Path(file).expanduser() if file else None for name, _, file in named},
        data=args.data and Path(args.data),
        corpus=list(map(Path, args.corpus)),
        ks=sorted(set(map(int, ks))),
        arms=args.compare.replace(",", " ").split(),
        beams=args.beams,
        limit=args.limit,
        sample=args.sample,
        seed=args.seed,
        out=Path(args.out),
    )
    search = {
        "retriever": args.retriever,
        "rerank": args.reranker or args.rerank,
        "prior_temperature": args.prior_temperature,
    }
    results = []
    with closing(inputs.model(args)) as model, inputs.memory(args) as memory, progress() as show:
        settings = {"model": model.name, "beams": args.beams, "seed": args.seed, **search}
        for result in rag.reproduce_rag(protocol, memory, partial(Solver, model, **search), show):
            results.append(result)
            rag_report.write_report(results, settings, protocol.out)
            if not args.json:
                say(f"\n{result.heading}")
                say_table(result.table)
    if args.json:
        say_json({"settings": settings, "sets": list(map(asdict, results))})
    else:
        say(f"\nThe table, the plots and every reply are in {args.out}.")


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
