"""What `train rag` and `train dpr` gain on SQuAD articles that they never saw.

SQuAD's 48 development articles are shuffled: 12 are for the test, 6 for choosing settings, and 30
for training. Every paragraph is in the corpus. A rerun goes on from the files in --out.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

from armrag import Memory, Problem, ProblemFile, Solver, evaluate, open_model, train_dpr, train_rag
from armrag.core.heap import keep_freed_memory
from armrag.readers.datasets import Example, read_examples
from armrag.studies.evaluation.statistics import paired_gain
from armrag.studies.evaluation.tables import signed_points
from armrag.studies.reproduction.rag import RagProtocol, answered
from armrag.studies.reproduction.rag_report import summarise, write_report
from armrag.studies.reproduction.rag_sets import SETS, add_corpus
from armrag.tasks.exact import holds_answer

SQUAD = Path(__file__).resolve().parents[2] / "shared/data" / SETS["squad"].file
ARTICLES = {"test": slice(12), "development": slice(12, 18), "training": slice(18, None)}
MAX_TOKENS = 20

Marks = dict[str, list[bool]]


def questions(part: str, count: int) -> list[Example]:
    """Some of the questions on one part's articles."""
    examples = read_examples(ProblemFile(SQUAD))
    titles = sorted({e.positives[0].title for e in examples})
    random.Random(0).shuffle(titles)
    chosen = [e for e in examples if e.positives[0].title in titles[ARTICLES[part]]]
    return random.Random(0).sample(chosen, min(count, len(chosen)))


def problems(examples: list[Example]) -> list[Problem]:
    """Without their passages."""
    return [Problem(e.question, e.answers) for e in examples]


def recall(memory: Memory, examples: list[Example]) -> Marks:
    """Whether one of the best passages holds an answer."""
    held = [
        [
            holds_answer(hit.entry.text, e.answers)
            for hit in memory.search(e.question, 5, retriever="dense")
        ]
        for e in examples
    ]
    return {f"recall@{k}": [any(row[:k]) for row in held] for k in (1, 5)}


def exact_match(model: str, memory: Memory, examples: list[Example], k: int) -> Marks:
    """Whether RAG-Sequence's answer is right."""
    solver = Solver(
        open_model(model, max_tokens=MAX_TOKENS), memory, retriever="dense", k=k, floor=-1
    )
    found = evaluate(solver, problems(examples), ["dense"], verifier="exact", decode="sequence")
    solver.model.close()
    return {"exact match": [bool(outcome.correct) for outcome in found.outcomes["dense"]]}


def joint(args: argparse.Namespace, memory: Memory) -> dict[str, Marks]:
    """The untrained model, then each way of training it."""
    taught, held = problems(questions("training", args.train)), _held_out(args)
    model, asked = f"local:{args.model}", held[: args.questions]
    found = {"untrained": recall(memory, held) | exact_match(model, memory, asked, args.k)}
    for arm in args.arms:
        out, freeze = args.out / arm, "retriever" if arm == "frozen" else None
        solver = Solver(model, memory, k=args.k)
        train_rag(solver, taught, out, freeze=freeze, learning_rate=args.learning_rate)
        marks = recall(memory.with_queries_of(out), held)
        found[arm] = marks | exact_match(f"local:{out}", memory, asked, args.k)
    return found


def marginal(args: argparse.Namespace, memory: Memory) -> dict[str, Marks]:
    """The top passage against the marginals at each k, with a generator trained through one.

    The retriever is frozen, so that its top passage stays as often wrong as it was.
    """
    out, task = args.out / "frozen", SETS["nq"].task
    taught = problems(questions("training", args.train))
    solver = Solver(f"local:{args.model}", memory, k=args.k)
    train_rag(solver, taught, out, freeze="retriever", learning_rate=args.learning_rate)
    protocol = RagProtocol(ks=[1, 2, 3, 5, 10], arms=["top", "sequence", "token"], out=args.out)
    pipeline, asked = (
        Solver(f"local:{out}", memory).setup.pipeline(),
        questions(args.part, args.questions),
    )
    records = answered("SQuAD", task, asked, pipeline, protocol, lambda _: None)
    result = summarise("SQuAD", task, records, memory.stats()["passages"], None)
    write_report([result], {"model": args.model, "encoder": args.encoder}, args.out)
    return {
        f"{score.arm}, k = {score.k}": {"exact match": [mark == "1" for mark in score.marks]}
        for score in result.scores
        if score.arm == "top" or score.k == args.k
    }


def dpr(args: argparse.Namespace, memory: Memory) -> dict[str, Marks]:
    """The encoder, then the pair that is trained from it."""
    args.out.mkdir(parents=True, exist_ok=True)
    rows = [
        {"question": e.question, "answer": e.answers, "title": p.title, "passage": p.text}
        for e in questions("training", args.train)
        for p in e.positives
    ]
    (file := args.out / "training.json").write_text(json.dumps(rows))
    train_dpr(file, args.out / "dpr", encoder=args.encoder, learning_rate=args.learning_rate)
    held = _held_out(args)
    with Memory(args.out / "dpr.db", encoder=str(args.out / "dpr")) as trained:
        add_corpus(trained, SQUAD)
        return {"untrained": recall(memory, held), "dpr": recall(trained, held)}


METHODS = {"rag": joint, "marginal": marginal, "dpr": dpr}


def _held_out(args: argparse.Namespace) -> list[Example]:
    """Recall is cheap, so it is measured on four times the questions that are answered."""
    return questions(args.part, 4 * args.questions)


def summary(found: dict[str, Marks]) -> dict[str, Any]:
    """Each arm's figures in points, and its paired gains over the arms before it."""
    lines: dict[str, Any] = {}
    for at, (arm, marks) in enumerate(found.items()):
        for metric, own in marks.items():
            line = {"n": len(own), "points": round(100 * sum(own) / len(own), 1)}
            for earlier in list(found)[:at]:
                line[earlier] = signed_points(*paired_gain(own, found[earlier][metric]))
            lines[f"{arm}, {metric}"] = line
    return lines


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("method", choices=METHODS)
    add("--model", default="google/flan-t5-small")
    add("--encoder", default="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    add("--arms", nargs="*", choices=["frozen", "joint"], default=["frozen", "joint"])
    add("--train", type=int, default=800, help="questions to train on")
    add("--questions", type=int, default=500, help="held-out questions to answer")
    add("--learning-rate", type=float, default=3e-5, help="for the encoders")
    add("--part", choices=["test", "development"], default="test")
    add("-k", type=int, default=5)
    add("--memory", default="squad.db", help="keeps the encoded passages")
    add("--out", type=Path, default="training-results")
    args = parser.parse_args()
    keep_freed_memory()
    with Memory(args.memory, Path(args.encoder).name, encoder=args.encoder) as memory:
        add_corpus(memory, SQUAD)
        found = METHODS[args.method](args, memory)
    print(json.dumps({"settings": vars(args), **summary(found)}, default=str))


if __name__ == "__main__":
    main()
