"""Which search finds the right passage? On NQ, SciFact and made-up records with identifiers.

`--sweep` tries the bonuses of `hybrid`, on other questions: NQ's last 655, SciFact's training
claims, and other records. The encoded passages are kept in --folder.
"""

import argparse
import json
import random
import string
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path

import corpus

from armrag import Entry, Memory
from armrag.memory.retrieval import hybrid
from armrag.studies.evaluation.statistics import paired_interval
from armrag.studies.reproduction.rag_sets import add_corpus
from armrag.tasks.exact import holds_answer

NQ, DEVELOPMENT = "nq-open-oracle/nq-open-oracle.jsonl", 655
RECORDS, ASKED = 120, 25
"""Of each kind of identifier."""
KINDS = {
    "ticket": ("Ticket {} was closed by the crew.", "What happened with {}?", "INC-####"),
    "order": ("Order #{} left the depot.", "Where is order {}?", "48####"),
    "error": ("Error {} means that the job stopped.", "What does {} mean?", "E####"),
    "hex": ("The installer may fail with code {}.", "install fails with {}", "0x8007##@#"),
    "sku": ("Item {} is in the spring range.", "Is {} in stock?", "@@-##-@#"),
    "version": ("Version {} mends two faults.", "What changed in v{}?", "#.#.#"),
    "address": ("The host at {} is a printer.", "Which machine is {}?", "10.#.#.#"),
    "constant": ("The setting {} is off at first.", "{}", "NET_@@_MAX_@"),
}
"""Model-written: a record, a question about it, and its identifier's pattern."""

Question = tuple[str, Callable[[Entry], bool]]


def nq(memory: Memory, is_development: bool) -> list[Question]:
    """A passage is right if it holds an answer."""
    add_corpus(memory, corpus.DATA / NQ)
    rows = corpus.rows(NQ)
    return [
        (row["question"], lambda entry, row=row: holds_answer(entry.searched, row["answers"]))
        for row in (rows[-DEVELOPMENT:] if is_development else rows[:-DEVELOPMENT])
    ]


def scifact(memory: Memory, is_development: bool) -> list[Question]:
    """A passage is right if it is from an abstract that the claim cites."""
    add_corpus(memory, corpus.DATA / "scifact/corpus.jsonl")
    titles = {row["doc_id"]: row["title"] for row in corpus.rows("scifact/corpus.jsonl")}
    rows = corpus.rows(f"scifact/claims_{'train' if is_development else 'dev'}.jsonl")
    cited = [{titles[name].strip() for name in row["cited_doc_ids"]} for row in rows]
    return [
        (row["claim"], lambda entry, own=own: entry.title.strip() in own)
        for row, own in zip(rows, cited, strict=True)
    ]


def records(memory: Memory, is_development: bool) -> list[Question]:
    """Every other record is buried in 40 words on something else."""
    chance, texts, asked = random.Random(is_development), [], []
    others = [" ".join(row["ctxs"][0]["text"].split()[:40]) for row in corpus.rows(NQ)]
    signs = {"#": string.digits, "@": "ABCDEF"}
    for record, question, pattern in KINDS.values():
        drawn = ("".join(chance.choice(signs.get(c, c)) for c in pattern) for _ in range(9999))
        for at, name in enumerate([*dict.fromkeys(drawn)][:RECORDS]):
            texts.append(text := f"{chance.choice(others)}. " * (at % 2) + record.format(name))
            if at < ASKED:
                asked.append((question.format(name), lambda entry, own=text: entry.text == own))
    memory.remember(Entry(kind="passage", text=text) for text in texts)
    return asked


def found(memory: Memory, questions: list[Question], retriever: str, k: int) -> list[int]:
    """Each question's rank of its first right passage, or k + 1. The floor applies, as in `ask`."""
    searches = ((memory.search(q, k, retriever=retriever, floor="auto"), f) for q, f in questions)
    marks = ([*(is_right(hit.entry) for hit in hits)] for hits, is_right in searches)
    return [own.index(True) + 1 if any(own) else k + 1 for own in marks]


def recalls(ranks: list[int]) -> dict[int, float]:
    """In points."""
    return {k: round(100 * sum(rank <= k for rank in ranks) / len(ranks), 1) for k in (1, 3, 5)}


def swept(memory: Memory, questions: list[Question]) -> dict[str, object]:
    """For each pair of bonuses."""
    figures: dict[str, object] = {}
    for pair in [*product((0, 0.25, 0.5, 1), (0,)), *product((0.25,), (0.5, 1, 2))]:
        hybrid.WORDS_BONUS, hybrid.IDENTIFIER_BONUS = pair
        figures[str(pair)] = recalls(found(memory, questions, "hybrid", 5))
    return figures


def compared(memory: Memory, questions: list[Question]) -> dict[str, object]:
    """With the default's gain over `dense` in recall@5."""
    ranks = {name: found(memory, questions, name, 5) for name in ("dense", "bm25", "auto")}
    pairs = [(a <= 5, b <= 5) for a, b in zip(ranks["auto"], ranks["dense"], strict=True)]
    interval = paired_interval(pairs.count((True, False)), pairs.count((False, True)), len(pairs))
    gain = [round(100 * each, 1) for each in interval]
    changes = {"gained": pairs.count((True, False)), "lost": pairs.count((False, True))}
    return {name: recalls(own) for name, own in ranks.items()} | changes | {"gain_interval": gain}


def main() -> None:
    """Print one JSON line for each set."""
    sets = {"nq": nq, "scifact": scifact, "records": records}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=sets, default=[*sets])
    parser.add_argument("--sweep", action="store_true")
    parser.add_argument("--folder", type=Path, default=corpus.FOLDER.parent)
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    for name in args.sets:
        collection = "development" if args.sweep and name == "records" else "default"
        with Memory(args.folder / f"{name}.db", collection) as memory:
            questions = sets[name](memory, args.sweep)
            memory.encoder.query = cache(memory.encoder.query)
            figures = (swept if args.sweep else compared)(memory, questions)
        print(json.dumps({"set": name, "n": len(questions), **figures}), flush=True)


if __name__ == "__main__":
    main()
