"""Fit what each piece of evidence counts for in reuse, and write `memory/reuse/weights.json`.

Only training files are read. Each question is asked of the others, some with their whole shape
hidden, and a logistic model learns which filled template is right, or that none is. It also prints
a set's accuracy under weights that were fitted without it.
"""

import argparse
import json
import random
from collections import defaultdict
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from public_data import CALLS, DATABASES, multiarith, read, sql_verifier
from scipy.optimize import minimize

from armrag import Problem
from armrag.memory.reuse.calls import examples as calls
from armrag.memory.reuse.calls.proposing import Proposer
from armrag.memory.reuse.calls.words import WordReader
from armrag.memory.reuse.examples import example_of
from armrag.memory.reuse.guessing import proposals
from armrag.memory.reuse.library import Library
from armrag.memory.reuse.numbering import habits_of
from armrag.models import encoders
from armrag.tasks import open_task
from armrag.tasks.binding.calls import CallBinder

ASKED, NEW_SHAPES, PENALTY = 600, 0.2, 0.3
EITHER_WAY = {"any", "not stored", "nested", "values"}
IN_FAVOUR = {"share as a whole", "examples", "same meaning", "likest neighbour", "fit of values"}
IN_FAVOUR |= {"first name shown", "inner share", "outer share"}
IN_FAVOUR |= {"share of its tools", "near examples"}
"""All the rest can only count against a template."""


class Asked(NamedTuple):
    """One question's filled templates."""

    evidence: list[dict[str, float]]
    right: list[bool]
    is_new_shape: bool


def trials(verifier: str, problems: list[Problem], count: int) -> list[Asked]:
    """A template is right if it is the reference's own, or has the same telling result."""
    binder, chance = open_task(verifier).binder(), random.Random(0)
    solved = [
        (p, binder.read(Problem(p.question, p.answer, p.rationale or p.answer))) for p in problems
    ]
    solved = [(problem.question, tree) for problem, tree in solved if tree]
    habits, library = habits_of(solved), Library()
    encoder = encoders.open_encoder(encoders.DEFAULT_ENCODER, None)
    words = WordReader(lambda: encoder) if isinstance(binder, CallBinder) else None
    examples = [
        calls.example_of(str(at), *pair) if words else example_of(str(at), *pair, habits)
        for at, pair in enumerate(solved)
    ]
    library.add(examples, encoders.normalised(encoders.encode(encoder, [q for q, _ in solved])))
    shapes, results, found = np.array([each.shape for each in examples]), {}, []

    def result(tree):
        if tree.key not in results:
            results[tree.key] = binder.run(tree)
        return results[tree.key]

    for at in chance.sample(range(len(solved)), min(count, len(solved))):
        (question, reference), is_new = solved[at], chance.random() < NEW_SHAPES
        shelf = library.shelf(
            np.flatnonzero(shapes != shapes[at] if is_new else np.arange(len(shapes)) != at)
        )
        given = question, library.vectors[at], shelf, binder
        made = Proposer(*given, words).proposals() if words else proposals(*given)
        ran = [e.having_run(own) for e in made if e.evidence and (own := result(e.tree))]
        wanted = (own := result(reference)) and own.ballot
        right = [
            e.tree.key == reference.key or bool(wanted and e.result.ballot == wanted) for e in ran
        ]
        found.append(Asked([each.evidence for each in ran], right, is_new))
    return found


def fitted(asked: list[Asked]) -> dict[str, float]:
    """By the likelihood of the right ones, under a softmax in which "none" has the score 0."""
    names = sorted({name for each in asked for own in each.evidence for name in own})
    rows = np.array([[own.get(n, 0) for n in names] for e in asked for own in e.evidence], float)
    right = np.array([mark for each in asked for mark in each.right], float)
    whose = np.repeat(np.arange(len(asked)), [len(each.right) for each in asked])
    none = np.array([not any(each.right) for each in asked])

    def loss(weights):
        odds = np.exp((rows @ weights).clip(-40, 40))
        total, good = (np.bincount(whose, own, len(asked)) for own in (odds, odds * right))
        total, good = total + 1, good + none
        slope = rows.T @ (odds / total[whose] - odds * right / good[whose]) + PENALTY * weights
        return np.log(total / good).sum() + PENALTY * weights @ weights / 2, slope

    signs = [
        (None, None) if n in EITHER_WAY else (0, None) if n in IN_FAVOUR else (None, 0)
        for n in names
    ]
    best = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B", bounds=signs).x
    return {
        name: own for name, weight in zip(names, best, strict=True) if (own := round(weight, 2))
    }


def accuracy(asked: list[Asked], weights: dict[str, float]) -> float:
    """Of the likeliest template, where no shape was hidden."""

    def is_right(each: Asked) -> bool:
        scores = [sum(weights.get(n, 0) * value for n, value in e.items()) for e in each.evidence]
        return bool(scores) and each.right[np.argmax(scores)]

    return round(float(np.mean([is_right(each) for each in asked if not each.is_new_shape])), 3)


def main() -> None:
    """Print a line for each set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binders", nargs="*", help="fit only these: sql, arithmetic, labels, calls")
    wanted = parser.parse_args().binders
    sets = {name: (sql_verifier(name), read(f"{name}/train.jsonl"), ASKED) for name in DATABASES}
    sets["multiarith"] = "numeric", multiarith()[0], ASKED
    sets["gsm8k"] = "numeric", read("gsm8k/train.jsonl")[:1500], ASKED // 6
    sets["banking77"] = "exact", read("banking77/train.csv"), ASKED
    sets |= {name: ("call", read(f"{name}/train.jsonl"), 2 * ASKED) for name in CALLS}
    labelled = [Problem(p.question, json.dumps({"intent": p.answer})) for p in sets["banking77"][1]]
    sets["banking77 as JSON"] = "json", labelled[::3], ASKED // 2
    by_binder = defaultdict(dict)
    for name, work in sets.items():
        if (binder := open_task(work[0]).binder().name) in (wanted or [binder]):
            by_binder[binder][name] = trials(*work)
    file = files("armrag.memory.reuse") / "weights.json"
    weights = json.loads(file.read_text(encoding="utf-8"))
    for binder, own in by_binder.items():
        weights[binder] = fitted([each for asked in own.values() for each in asked])
        for name, asked in own.items():
            line = {"set": name, "n": len(asked), "accuracy": accuracy(asked, weights[binder])}
            if name in DATABASES + CALLS:
                others = fitted([each for other in own.keys() - {name} for each in own[other]])
                line["without its own weights"] = accuracy(asked, others)
            print(json.dumps(line))
    file.write_text(json.dumps(weights, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
