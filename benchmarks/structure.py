"""How like a question's solution is to its best 3 hits', for each retriever. No model is called.

Arithmetic: the multiset Jaccard of the operators within the two reference solutions' marks.
GeoQuery: the share of top hits whose query is the same once its values are masked. Neither score
uses armrag's own shapes. --development asks the last sixth of a training set about the rest.

MultiArith shows what carries over to other writers' problems. It has no solutions, so they are
found by search, and a problem is kept only if all that are found have the same operators.
"""

import argparse
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import permutations, product
from operator import add, mul, sub, truediv
from statistics import mean, stdev

from public_data import multiarith, read

from armrag import Entry, Memory, Problem

RETRIEVERS = ("dense", "obfuscated", "structure")
SIGNS = {"+": add, "-": sub, "*": mul, "/": truediv}

Score = Callable[[Problem, list[Problem]], float]


def operators(problem: Problem) -> Counter[str]:
    """Those within the marks."""
    marks = "".join(re.findall(r"<<([^=>]*)=", problem.rationale))
    return Counter(sign for sign in marks if sign in SIGNS)


def same_operators(asked: Problem, hits: list[Problem]) -> float:
    """The mean over the hits."""
    own = operators(asked)
    return mean(
        (own & each).total() / max(1, (own | each).total()) for each in map(operators, hits)
    )


def same_skeleton(asked: Problem, hits: list[Problem]) -> float:
    """For the top hit."""
    own, top = (re.sub(r'"[^"]*"|\b\d+\b', "?", str(each.answer)) for each in (asked, hits[0]))
    return float(own == top)


def solutions(problem: Problem) -> Iterator[Problem]:
    """Each way to the answer in two steps, by whole positive numbers, from the three given."""
    numbers = [Fraction(number) for number in re.findall(r"[1-9]\d*", problem.question)]
    for (a, b, c), first, second in product(permutations(numbers, 3), SIGNS, SIGNS):
        step = SIGNS[first](a, b)
        for x, y in ((step, c), (c, step)) if step > 0 and step.denominator == 1 else ():
            if SIGNS[second](x, y) == Fraction(str(problem.answer)):
                working = f"<<{a}{first}{b}={step}>>\n<<{x}{second}{y}={problem.answer}>>"
                yield Problem(problem.question, problem.answer, working)


def solved(problems: list[Problem]) -> list[Problem]:
    """a - b - c is also a - (b + c), so there the solution with more subtractions is taken."""
    kept = []
    for problem in problems:
        found = {"".join(sorted(operators(each).elements())): each for each in solutions(problem)}
        if set(found) == {"--", "+-"}:
            del found["+-"]
        if len(found) == 1:
            kept += found.values()
    return kept


def measure(
    memory: Memory, stored: list[Problem], asked: list[Problem], score: Score
) -> dict[str, object]:
    """Each retriever's mean score, and half the width of its 95% interval."""
    draw = random.Random(0)
    scores = {"random": [score(problem, draw.sample(stored, 3)) for problem in asked]}
    memory.remember(
        Entry(question=p.question, rationale=p.rationale or str(p.answer), answer=p.answer)
        for p in stored
    )
    seconds = memory.train_structure().seconds
    for retriever in RETRIEVERS:
        hits = (memory.search(problem.question, retriever=retriever) for problem in asked)
        scores[retriever] = [
            score(problem, [hit.entry.solved for hit in own])
            for problem, own in zip(asked, hits, strict=True)
        ]
    found = {
        retriever: f"{mean(each):.3f} ± {1.96 * stdev(each) / len(each) ** 0.5:.3f}"
        for retriever, each in scores.items()
    }
    return {"n": len(asked), "seconds_to_fit": seconds, **found}


def cases(is_development: bool) -> Iterator[tuple[str, str, list[Problem], list[Problem], Score]]:
    """A title, a collection, what it stores, what is asked, and the score."""
    for name, score in (("gsm8k", same_operators), ("geoquery", same_skeleton)):
        stored, asked = read(f"{name}/train.jsonl"), read(f"{name}/test.jsonl")
        if is_development:
            random.Random(0).shuffle(stored)
            stored, asked = stored[: -len(stored) // 6], stored[-len(stored) // 6 :]
        yield name, name + "-development" * is_development, stored, asked, score
    learning, test = map(solved, multiarith())
    asked = learning if is_development else test
    yield "multiarith from gsm8k", "gsm8k", read("gsm8k/train.jsonl"), asked, same_operators
    if not is_development:
        yield "multiarith", "multiarith", learning, test, same_operators


def main() -> None:
    """Print one JSON line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--memory", help="keep the encoded questions in this file")
    args, found = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for title, collection, *case in cases(args.development):
            with Memory(args.memory or f"{folder}/memory.db", collection) as memory:
                found[title] = measure(memory, *case)
    print(json.dumps(found, ensure_ascii=False))


if __name__ == "__main__":
    main()
