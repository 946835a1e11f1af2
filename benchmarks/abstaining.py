"""Does `ask` abstain where the documents lack the answer? Half the gold passages are removed.

It is tested on the first 400 questions of nq-open-oracle. `--fit` finds the weights and thresholds
of pipeline/support.py instead, on the last 655 and on one question for each paragraph of XQuAD.
Replies are kept in --folder, so a rerun goes on.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import corpus
import numpy as np

from armrag import Entry, Memory, Problem, Solver, evaluate, open_model
from armrag.core.query import Query
from armrag.pipeline.citations import supporting
from armrag.pipeline.pipeline import Sampling
from armrag.pipeline.support import Support
from armrag.readers.chunking import chunk
from armrag.studies.reproduction.rag_sets import add_corpus
from armrag.tasks import open_task
from armrag.tasks.exact import holds_answer

NQ, TEST, DEVELOPMENT = "nq-open-oracle/nq-open-oracle.jsonl", 400, 655
KEPT = {"reader": 0.82, "chat": 0.98}
"""The share of right answers that each usual threshold is to keep."""


def halved(count: int) -> set[int]:
    """Those whose passage goes."""
    return set(random.Random(0).sample(range(count), count // 2))


def nq(memory: Memory, part: slice) -> list[Problem]:
    """Every other passage of the file stays."""
    rows = corpus.rows(NQ)[part]
    if not memory.stored.has("passage"):
        add_corpus(memory, corpus.DATA / NQ)
        gold = [rows[at]["ctxs"][0] for at in halved(len(rows))]
        gone = [(each["title"], " ".join(each["text"].split())) for each in gold]
        stored = ((e.id, e.title, " ".join(e.text.split())) for e in memory.entries())
        memory.forget(
            *(n for n, title, own in stored if any(title == t and own in x for t, x in gone))
        )
    return [Problem(row["question"], tuple(row["answers"])) for row in rows]


def xquad(memory: Memory) -> list[Problem]:
    """Other paragraphs of the same article stay, which makes it harder."""
    articles: Any = corpus.rows("xquad/xquad.en.json")
    parts = [(a["title"].replace("_", " "), p) for a in articles["data"] for p in a["paragraphs"]]
    gone = halved(len(parts))
    memory.remember(
        Entry(kind="passage", title=title, text=text)
        for at, (title, part) in enumerate(parts)
        for text in chunk(part["context"], lambda text: len(text) // 4, 240)
        if at not in gone
    )
    firsts = (part["qas"][0] for _, part in parts)
    return [Problem(qa["question"], tuple(a["text"] for a in qa["answers"])) for qa in firsts]


def weighed(solver: Solver, problems: list[Problem], file: Path) -> Iterator[list[float]]:
    """Each reply's evidence, whether it is right, and whether its passage holds an answer."""
    pipeline, exact = solver.setup.pipeline(), open_task("exact")
    with file.open("a+") as log:
        log.seek(0)
        saved = {row["question"]: row for row in map(json.loads, log)}
        for problem in problems:
            if not (hints := pipeline.hints(query := Query(problem))):
                continue
            support = Support(pipeline, query, hints, None)
            if not (row := saved.get(problem.question)):
                attempt = pipeline.run(query, Sampling(), hints).attempts[0]
                row = {"text": attempt.reply.text, "likelihood": support.evidence(attempt)[2]}
                print(json.dumps({"question": problem.question, **row}), file=log, flush=True)
            standing = solver.memory.finder.standing(problem.question, {})
            drawn = hints[[*supporting(row["text"], problem.question, hints), 1][0] - 1].entry
            is_right = exact.judge(row["text"], problem).correct
            evidence = [standing.nearness(drawn.id), standing.crowd, row["likelihood"]]
            yield [*evidence, bool(is_right), holds_answer(drawn.searched, problem.answer)]


def fit(model: Any, folder: Path) -> dict[str, Any]:
    """A chat model's weights use no likelihood, and foretell whether the passage will do."""
    sets = {}
    for name in ("development", "xquad"):
        with Memory(folder / f"abstaining-{name}.db") as memory:
            problems = xquad(memory) if name == "xquad" else nq(memory, slice(-DEVELOPMENT, None))
            file = folder / f"abstaining-{name}.jsonl"
            sets[name] = np.array([*weighed(Solver(model, memory), problems, file)])
    rows, found = np.vstack([*sets.values()]), {}
    for kind, width, label in (("reader", 3, 3), ("chat", 2, 4)):
        given = {name: np.c_[own[:, :width], np.ones(len(own))] for name, own in sets.items()}
        weights = logistic(np.vstack([*given.values()]), rows[:, label]).round(2)
        chances = {name: 1 / (1 + np.exp(-own @ weights)) for name, own in given.items()}
        rights = {name: own[:, 3] > 0 for name, own in sets.items()}
        least = np.quantile(chances["development"][rights["development"]], 1 - KEPT[kind])
        found[kind] = {
            "weights": weights.tolist(),
            "least": round(least, 3),
            **{name: figures(rights[name], chances[name] >= least) for name in sets},
        }
    return found


def logistic(rows: Any, labels: Any) -> Any:
    """The weights, by Newton's method."""
    weights = np.zeros(rows.shape[1])
    for _ in range(30):
        chances = 1 / (1 + np.exp(-rows @ weights))
        curve = rows.T @ (rows * (chances * (1 - chances))[:, None])
        weights -= np.linalg.solve(curve, rows.T @ (chances - labels))
    return weights


def figures(right: Any, given: Any) -> dict[str, Any]:
    """Of the replies that would be given with no abstaining, with bootstrap intervals."""
    draws = np.random.default_rng(0).integers(len(right), size=(5000, len(right)))
    rights, givens = np.vstack([right, right[draws]]), np.vstack([given, given[draws]])
    before, after = (~rights).mean(1), (givens & ~rights).sum(1) / givens.sum(1)
    shares = {"before": before, "after": after, "ratio": after / before}
    shares["kept"] = (givens & rights).sum(1) / rights.sum(1)
    counts = {"n": len(right), "right": int(right.sum()), "given": int(given.sum())}
    return counts | {
        name: np.round([own[0], *np.quantile(own[1:], [0.025, 0.975])], 3).tolist()
        for name, own in shares.items()
    }


def test(model: Any, folder: Path) -> dict[str, Any]:
    """`hybrid` gives every reply, and `cascade` does as `ask` does."""
    with Memory(folder / "abstaining-test.db") as memory:
        problems = nq(memory, slice(TEST))
        found = evaluate(Solver(model, memory), problems, "hybrid,cascade", verifier="exact")
    pairs = zip(found.outcomes["hybrid"], found.outcomes["cascade"], problems, strict=True)
    removed = halved(TEST)
    marks = [
        (bool(all_.correct), holds_answer(all_.text, p.answer), ours.answered, at in removed)
        for at, (all_, ours, p) in enumerate(pairs)
        if all_.answered
    ]
    exact, holds, given, gone = np.array(marks).T
    return {
        "exact match": figures(exact, given),
        "holds a reference": figures(exact | holds, given),
        "given with no gold passage": [int(gone.sum()), int((gone & given).sum())],
    }


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local:google/flan-t5-base")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--folder", type=Path, default=corpus.FOLDER.parent)
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    print(
        json.dumps((fit if args.fit else test)(open_model(args.model, max_tokens=32), args.folder))
    )


if __name__ == "__main__":
    main()
