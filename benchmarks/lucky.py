"""How many queries that return the right rows by chance does `sql:` stop, and how many right ones?

Every pair here returns the same rows on GeoQuery's database, so comparing rows alone passes all.

- alternative: the data set's other gold queries for the same question. Right.
- rewritten: the gold query with MAX as ORDER BY and LIMIT, or IN as a join. Right.
- other question: the gold query of a question of another template. Mostly lucky.
- dropped filter: the gold query less one condition. Mostly lucky.
- model: the replies in --records, which `eval --records` writes. Either.

--show prints each pair with its verdict, since only reading them tells which are right.
"""

import argparse
import json
import random
import sqlite3
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import sqlglot
from public_data import DATA
from sqlglot import exp

from armrag import Problem
from armrag.tasks import open_task

DATABASE = DATA / "geoquery/geography.sqlite"
Pair = tuple[str, str, str, str]  # kind, question, reference, query


def rows(query: str) -> frozenset[object] | None:
    """The result as a multiset, unless the query fails, is slow or returns nothing."""
    deadline = time.monotonic() + 2
    with closing(sqlite3.connect(f"file:{DATABASE}?mode=ro", uri=True)) as database:
        database.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            found = Counter(database.execute(query))
        except sqlite3.Error:
            return None
    return frozenset(found.items()) if set(found) - {(None,)} else None


def questions(splits: set[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each question's template, text and gold queries."""
    for number, template in enumerate(json.loads(DATABASE.with_suffix(".json").read_text())):
        for sentence in template["sentences"]:
            texts = [sentence["text"], *template["sql"]]
            for name, value in sentence["variables"].items():
                texts = [text.replace(name, value) for text in texts]
            if sentence["question-split"] in splits:
                yield number, texts[0], texts[1:]


def edits(
    query: str, kind: type[exp.Expression]
) -> Iterator[tuple[exp.Expression, exp.Expression]]:
    """A fresh tree for each node of a kind, with that node."""
    tree = sqlglot.parse_one(query, dialect="sqlite")
    for at, _ in enumerate(tree.find_all(kind)):
        fresh = tree.copy()
        yield fresh, list(fresh.find_all(kind))[at]


def rewritten(query: str) -> Iterator[str]:
    """The same query in other words."""
    for tree, node in edits(query, exp.Select):
        top = node.selects[0]
        if isinstance(top, exp.Max | exp.Min) and isinstance(top.this, exp.Column):
            key = exp.Ordered(this=top.this.copy(), desc=isinstance(top, exp.Max))
            node.order_by(key, copy=False).limit(1, copy=False)
            top.replace(top.this)
            yield tree.sql("sqlite")
    for tree, node in edits(query, exp.EQ):
        top = node.right.unnest().selects[0] if isinstance(node.right, exp.Subquery) else None
        is_alone = node.parent is tree.args.get("where") and not tree.find(exp.Group, exp.Count)
        if is_alone and isinstance(top, exp.Max | exp.Min) and not top.parent.args.get("where"):
            tree.set("where", None)
            key = exp.Ordered(this=node.left, desc=isinstance(top, exp.Max))
            yield tree.order_by(key).limit(1).sql("sqlite")
    for tree, node in edits(query, exp.In):
        if node.args.get("query") and not node.find_ancestor(exp.Not):
            inner, select = node.args["query"].unnest().copy(), node.parent_select
            inner.selects[0].replace(inner.selects[0].copy().as_("wanted"))
            distinct = exp.select("wanted").distinct().from_(inner.subquery("listed"))
            select.join(distinct.subquery("joined"), join_type="cross", copy=False)
            node.replace(node.this.eq(exp.column("wanted", "joined")))
            yield tree.sql("sqlite")


def dropped(query: str) -> Iterator[str]:
    """The query less each of its conditions, other than joins."""
    for tree, node in edits(query, exp.Predicate):
        is_join = isinstance(node, exp.EQ) and node.right.text("table")
        if isinstance(node.parent, exp.Where | exp.And) and not is_join:
            node.replace(exp.true())
            yield tree.sql("sqlite")


def pairs(splits: set[str], records: list[Path]) -> Iterator[Pair]:
    """Each distinct reference, with each query that returns its rows."""
    golds = {queries[0]: (number, text, queries) for number, text, queries in questions(splits)}
    results = {gold: found for gold in golds if (found := rows(gold))}
    choose = random.Random(0).choice
    for gold, found in results.items():
        number, text, queries = golds[gold]
        others = [q for q, theirs in results.items() if theirs == found and golds[q][0] != number]
        for kind, candidates in {
            "alternative": queries[1:],
            "rewritten": rewritten(gold),
            "other question": [choose(others)] if others else [],
            "dropped filter": dropped(gold),
        }.items():
            yield from ((kind, text, gold, query) for query in candidates if rows(query) == found)
    references = {text: queries[0] for _, text, queries in questions(splits)}
    lines = (line for file in records for line in file.read_text().splitlines())
    for text, query in dict.fromkeys(
        (r["question"], r["extracted"]) for r in map(json.loads, lines)
    ):
        gold = references.get(text)
        if query and gold in results and rows(query) == results[gold]:
            yield "model", text, gold, query


def main() -> None:
    """Print how many of each kind are stopped, and how long a check takes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--test", action="store_true", help="the test split, not train and dev")
    parser.add_argument("--records", type=Path, nargs="*", default=[])
    parser.add_argument("--show", action="store_true")
    args = parser.parse_args()
    verifier = open_task(f"sql:{DATABASE}")
    stopped, seconds = defaultdict(list), []
    for kind, text, gold, query in pairs({"test"} if args.test else {"train", "dev"}, args.records):
        start = time.process_time()
        verdict = verifier.judge(query, Problem(text, gold))
        seconds.append(time.process_time() - start)
        stopped[kind].append(not verdict.correct)
        if args.show:
            print(json.dumps([kind, verdict.correct, text, gold, query, verdict.reason]))
    for kind, flags in stopped.items():
        print(f"{kind}: stopped {sum(flags)} of {len(flags)}")
    print(f"CPU seconds a check: median {statistics.median(seconds):.3f}, most {max(seconds):.2f}")


if __name__ == "__main__":
    main()
