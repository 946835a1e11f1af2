"""The commands that run the papers' protocols."""

from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import armrag
from armrag.cli import inputs
from armrag.cli.commands import command
from armrag.cli.flags import choice, flag, option, real, whole
from armrag.cli.options import MARGINAL, MEMORY, MODEL, RANKING, SAMPLING, TASK
from armrag.cli.output import note, say, say_json, say_table
from armrag.cli.progress import progress
from armrag.core.errors import InputError, require_extra

_MOST_K = 100
_RAG_EXAMPLE = "--data data/ --sets nq-oracle --model local:google/flan-t5-base"
_ARM_RAG_EXAMPLE = "--data gsm8k/ --model local --learn 500 --test 200"


@command("reproduce rag", _RAG_EXAMPLE, MEMORY, MODEL, RANKING, MARGINAL, SAMPLING)
@option("--data", "FOLDER", "public data, laid out as docs/papers/rag.md says")
@option(
    "--sets",
    "NAME[=FILE],...",
    "of nq, triviaqa, webquestions, curatedtrec, clapnq, msmarco, squad, jeopardy, scifact, fm2, "
    "fever, fever-2way, nq-oracle (default: the eight in --data)",
)
@option("--corpus", "PATH...", "files to retrieve from instead", multiple=True)
@option("-k", "N,...", "how many passages", default="1,2,3,4,5,6,7,8,9,10")
@option("--compare", "ARM,...", "ways of using them", default="none,top,concat,sequence,token")
@option("--out", "FOLDER", "for the table, plots and replies", default="rag-results")
def reproduce_rag(args: SimpleNamespace) -> None:
    """The four tasks of Lewis et al. 2020, with each way of using the passages."""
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
        solver_for = partial(armrag.Solver, model, **search)
        for result in rag.reproduce_rag(protocol, memory, solver_for, show):
            results.append(result)
            rag_report.write_report(results, settings, protocol.out)
            if not args.json:
                say(f"\n{result.heading}")
                say_table(result.table)
    if args.json:
        say_json({"settings": settings, "sets": list(map(asdict, results))})
    else:
        say(f"\nThe table, the plots and every reply are in {args.out}.")


@command("reproduce arm-rag", _ARM_RAG_EXAMPLE, MEMORY, MODEL, TASK)
@option("--data", "PATH", "GSM8K's folder, or any problem file", required=True)
@whole("--learn", "problems to learn from", 1, default=5000)
@whole("--test", "problems to test on", 1, default=2473)
@whole("--samples", "tries at the single problem", 1, default=100)
@whole("--attempts", "tries at each learning problem", 0, default=5)
@flag("--keep-reference", "use the file's own solution where no try is right")
@whole("-k", "hints in a prompt", 1, default=5)
@option("--experiments", "N,...", "which to run", default="1,2,3,4,5,6,7")
@choice(
    "--index",
    ["question", "rationale", "both"],
    "search the question alone, the question with its rationale, or each in turn",
    default="both",
)
@option(
    "--compare",
    "ARM,...",
    "more arms on the test problems; also dense, obfuscated, sound",
    default="random,self-consistency,structure",
)
@real("--temperature", "T", "for sampled replies", 0, 2, default=1)
@whole("--seed", "for every random draw", 0, default=0)
@flag("--dry-run", "only state the calls and tokens that it needs")
@option("--out", "FOLDER", "for the report", default="arm-rag-results")
def reproduce_arm_rag(args: SimpleNamespace) -> None:
    """The seven experiments of Melz 2023, with the controls that they lack."""
    from armrag.studies.reproduction import arm_rag, arm_rag_report
    from armrag.studies.reproduction.arm_rag_calls import Attempts
    from armrag.studies.reproduction.arm_rag_sets import split_problems
    from armrag.tasks import open_task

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
        keep_reference=args.keep_reference,
    )
    names = ("learn", "test", "samples", "attempts", "keep_reference", "k", "temperature", "seed")
    with closing(inputs.model(args)) as model, inputs.memory(args) as memory:
        settings = {"model": model.name, "max_tokens": model.max_tokens}
        settings |= {name: getattr(args, name) for name in names}
        solver = armrag.Solver(model, memory, instructions=inputs.instructions(args) or "")
        pipeline = solver.setup.pipeline(verifier)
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
            caller = Attempts(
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
