"""The RAG paper's tasks with a trained model, and claims as `ask --claim` checks them.

For each set, the generator and the query encoder are trained together through RAG-Sequence. They
then answer the questions that `reproduce rag --sample` asks. A rerun goes on from --out.
"""

import argparse
import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from public_data import DATA

from armrag import Memory, Problem, ProblemFile, Solver, open_model, train_rag
from armrag.core.heap import keep_freed_memory
from armrag.pipeline import claims
from armrag.readers.datasets import NOT_ENOUGH_INFO, REFUTES, SUPPORTS, Example, read_examples
from armrag.studies.evaluation.statistics import as_digits
from armrag.studies.reproduction.rag import RagProtocol, answered, holding
from armrag.studies.reproduction.rag_report import summarise, write_report
from armrag.studies.reproduction.rag_sets import SETS, RagSet
from armrag.tasks.exact import ExactTask

TRAINING = {
    "clapnq": None,  # only the development questions' passages are at hand
    "squad": SETS["squad"].file,
    "scifact": "scifact/claims_train.jsonl",
    "fm2": SETS["fm2"].file,
}
VERDICTS = {claims.SUPPORTED: SUPPORTS, claims.REFUTED: REFUTES, claims.UNKNOWN: NOT_ENOUGH_INFO}


class Posed(ExactTask):
    """Words a question as the protocol does, and leaves the search to the bare question."""

    is_prose, guidance = False, ""

    def __init__(self, task: RagSet) -> None:
        self._task = task

    def pose(self, problem: Problem) -> str:
        """The set's request."""
        return self._task.pose.format(problem.question)


def examples(name: str, file: str, sample: int | None = None) -> list[Example]:
    """Some of a file's, the right way round."""
    return SETS[name].task.prepared(read_examples(ProblemFile(DATA / file, sample=sample)))


def folds(name: str, args: argparse.Namespace) -> Iterator[tuple[list[Example], list[Example]]]:
    """Those to train on, and those to ask. Where both are of one file, they share no passage."""
    asked, file = examples(name, SETS[name].file, args.questions), TRAINING[name]
    if file is None:
        first, second = asked[: len(asked) // 2], asked[len(asked) // 2 :]
        yield from ((second[: args.train], first), (first[: args.train], second))
        return
    seen = {p.text for e in asked for p in e.positives} if file == SETS[name].file else set()
    others = [e for e in examples(name, file) if seen.isdisjoint(p.text for p in e.positives)]
    yield random.Random(0).sample(others, min(args.train, len(others))), asked


def trained(name: str, memory: Memory, args: argparse.Namespace) -> list[dict]:
    """Each question's record, from the model of its fold."""
    task, records = SETS[name].task, []
    protocol = RagProtocol(ks=[args.k], arms=["none", "top", "sequence", "token"], out=args.out)
    for number, (taught, asked) in enumerate(folds(name, args)):
        out = args.out / f"{name}-{number}"
        pairs = [Problem(e.question, task.labels.get(e.answers[0], e.answers[0])) for e in taught]
        model = open_model(f"local:{args.model}", max_tokens=task.max_tokens)
        solver = Solver(model, memory, verifier=Posed(task), k=args.train_k)
        print(train_rag(solver, pairs, out, generator_rate=args.rate), file=sys.stderr)
        pipeline = Solver(f"local:{out}", memory).setup.pipeline()
        records += answered(name, task, asked, pipeline, protocol, lambda _: None)
    return records


def checked(name: str, memory: Memory, args: argparse.Namespace) -> dict:
    """With every default. On a set of two labels, the third verdict is always wrong."""
    solver, asked = (
        Solver(f"local:{args.model}", memory),
        examples(name, SETS[name].file, args.questions),
    )
    said = [VERDICTS.get(solver.ask(e.question, claim=True).answer) for e in asked]
    pairs = [(e.answers[0], verdict) for e, verdict in zip(asked, said, strict=True)]
    return {
        "set": name,
        "marks": as_digits([label == verdict for label, verdict in pairs]),
        "labels and verdicts": Counter(f"{label}, {verdict}" for label, verdict in pairs),
    }


def main() -> None:
    """Write the protocol's report, or for claims, print a JSON line for each set."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("sets", nargs="+", choices=TRAINING)
    add("--claims", action="store_true", help="check claims with the untrained model instead")
    add("--model", default="google/flan-t5-small")
    add("--questions", type=int, default=300)
    add("--train", type=int, default=240, help="questions to train on")
    add("--rate", type=float, default=3e-4, help="the generator's")
    add("--train-k", type=int, default=3)
    add("-k", type=int, default=5)
    add("--memory", default="rag.db", help="keeps the encoded passages")
    add("--out", type=Path, default="trained-results")
    args, results = parser.parse_args(), []
    keep_freed_memory()
    for name in args.sets:
        corpus = [(DATA / file).resolve() for file in SETS[name].corpus]
        with Memory(args.memory) as whole, holding(whole, corpus, lambda _: None) as memory:
            if args.claims:
                print(json.dumps(checked(name, memory, args)))
                continue
            records, passages = trained(name, memory, args), memory.stats()["passages"]
        results.append(summarise(name, SETS[name].task, records, passages, None))
        write_report(results, {"model": args.model, "most to train on": args.train}, args.out)


if __name__ == "__main__":
    main()
