"""The commands that run the papers' protocols."""

from argparse import Namespace
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path

from armrag.api import Solver
from armrag.cli import inputs
from armrag.cli.output import note, say, say_json, say_table
from armrag.cli.progress import progress
from armrag.core.errors import InputError, require_extra
from armrag.studies.reproduction import arm_rag, arm_rag_report
from armrag.studies.reproduction.arm_rag_calls import Calls
from armrag.studies.reproduction.arm_rag_sets import split_problems
from armrag.tasks import open_task

_MOST_K = 100


def reproduce_rag(args: Namespace) -> None:
    """`armrag reproduce rag`."""
    require_extra("train", "The RAG protocol", "torch", "matplotlib", "torchmetrics")
    from armrag.studies.reproduction import rag, rag_report

    named = [part.strip().partition("=") for part in args.sets.split(",")] if args.sets else []
    protocol = rag.RagProtocol(
        sets={name: Path(file).expanduser() if file else None for name, _, file in named},
        data=args.data and Path(args.data),
        corpus=list(map(Path, args.corpus)),
        ks=_numbers(args.k, "-k", _MOST_K),
        arms=_words(args.compare),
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


def reproduce_arm_rag(args: Namespace) -> None:
    """`armrag reproduce arm-rag`."""
    verifier, out = open_task(args.verifier or "numeric"), Path(args.out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    single, learning, test = split_problems(Path(args.data), args.learn, args.test, verifier)
    protocol = arm_rag.ArmRagProtocol(
        single=single,
        learning=learning,
        test=test,
        experiments=frozenset(_numbers(args.experiments, "--experiments", 7)),
        indexes=list(arm_rag.INDEXES) if args.index == "both" else [args.index],
        arms=_words(args.compare),
        samples=args.samples,
        attempts=args.attempts,
        k=args.k,
    )
    names = ("learn", "test", "samples", "attempts", "k", "temperature", "seed")
    with closing(inputs.model(args)) as model, inputs.memory(args) as memory:
        settings = {"model": model.name, "max_tokens": model.max_tokens}
        settings |= {name: getattr(args, name) for name in names}
        pipeline = Solver(
            model, memory, instructions=inputs.instructions(args) or ""
        ).setup.pipeline(verifier)
        calls, tokens = arm_rag.estimate(protocol, pipeline)
        summary = {"settings": settings, "estimate": {"calls": calls, "tokens": tokens}}
        (note if args.json else say)(
            f"From nothing, this needs about {calls:,} calls and {tokens:,} tokens. Finished "
            "calls are kept, and a rerun goes on."
        )
        if args.dry_run:
            return say_json(summary) if args.json else None
        rows = []
        with memory.sibling("arm-rag") as kept, progress("right") as show:
            caller = Calls(
                pipeline=pipeline,
                task=verifier,
                temperature=args.temperature,
                seed=args.seed,
                on_progress=show,
            ).kept_in(kept)
            for row in arm_rag.Experiments(protocol, caller, kept).run():
                rows.append(row)
                arm_rag_report.write_report(rows, settings, out)
    if args.json:
        return say_json(summary | {"rows": arm_rag_report.figures(rows)})
    say_table(arm_rag_report.table(rows))
    return say(f"\nThe report is in {out}.")


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _numbers(text: str, option: str, most: int) -> list[int]:
    words = _words(text)
    if not words or not all(word.isdecimal() and 1 <= int(word) <= most for word in words):
        raise InputError(f"Give {option} whole numbers from 1 to {most}, such as 1,5.")
    return sorted(set(map(int, words)))
