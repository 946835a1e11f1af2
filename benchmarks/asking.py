"""What `add` and `ask` give on Natural Questions, beside `reproduce rag` on the same questions.

The passages of nq-open-oracle are added as a file of rows. To abstain is not to be right.
"""

import argparse
import json
from pathlib import Path

import corpus

from armrag import Memory, Solver, open_model
from armrag.studies.evaluation.statistics import as_digits
from armrag.studies.reproduction.rag import RagProtocol, reproduce_rag
from armrag.studies.reproduction.rag_sets import SETS

NQ = SETS["nq-oracle"]
WAYS = {
    "ask": ({}, None),
    "ask --floor 0": ({"floor": 0}, None),
    "ask --floor 0 -k 5 --decode sequence": ({"floor": 0, "k": 5}, "sequence"),
}


def main() -> None:
    """Print one JSON line. The replies are left in --out."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local:google/flan-t5-base")
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--out", type=Path, default="asking-results")
    args, rows, marks, answered = parser.parse_args(), corpus.rows(NQ.file), {}, {}
    lines = map(corpus.gold_line, rows)
    args.out.mkdir(parents=True, exist_ok=True)
    (file := args.out / "passages.jsonl").write_text("\n".join(dict.fromkeys(lines)))
    model, asked = open_model(args.model), rows[: args.questions]
    protocol = RagProtocol(
        sets={"nq-oracle": None},
        data=corpus.DATA,
        ks=[5],
        arms=["top", "sequence"],
        limit=args.questions,
        out=args.out,
    )
    with Memory(args.out / "memory.db") as memory:
        (result,) = reproduce_rag(
            protocol, memory, lambda part: Solver(model, part), lambda _: None
        )
        marks |= {f"reproduce: {score.arm}": score.marks for score in result.scores}
        memory.add(file)
        for number, (way, (options, decode)) in enumerate(WAYS.items()):
            solver = Solver(model, memory, **options)
            said = [solver.ask(row["question"], decode=decode).answer for row in asked]
            (args.out / f"ask-{number}.json").write_text(json.dumps(said))
            pairs = zip(said, asked, strict=True)
            marks[way] = as_digits([NQ.task.is_right(a or "", row["answers"]) for a, row in pairs])
            answered[way] = sum(answer is not None for answer in said)
    print(json.dumps({"answered": answered, "marks": marks}))


if __name__ == "__main__":
    main()
