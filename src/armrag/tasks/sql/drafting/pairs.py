"""Write plain questions and their queries from a schema, with no model.

Their values are categories, which may go to a model, and made-up numbers.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import combinations, cycle, product
from typing import TypeVar

from armrag.tasks.sql.drafting.outline import Link, Subject, links_of
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.values import Values, literal

Pair = tuple[str, str]
Item = TypeVar("Item")

_FEW, _THRESHOLD, _SOME_ID = 5, 10, 2
_TOTALS = (("total", "SUM"), ("average", "AVG"))
_EXTREMES = (("highest", "MAX"), ("lowest", "MIN"))


def schema_pairs(schema: Schema, values: Values, dialect: str) -> Iterator[Pair]:
    """Tables and kinds of question take turns, so that any first few are varied."""
    subjects = {name: Subject(table, values) for name, table in schema.by_key.items()}

    def about(turn: int, name: str) -> Iterator[Pair]:
        subject = subjects[name]
        kinds = [
            _counts(subject, dialect),
            _totals(subject, dialect),
            _extremes(subject),
            *(_joins(link, dialect) for link in links_of(name, schema, subjects)),
            _lists(subject, dialect),
            _groups(subject),
        ]
        turn %= len(kinds)
        yield from _in_turn(kinds[turn:] + kinds[:turn])

    return _in_turn(about(*each) for each in enumerate(subjects))


def _in_turn(groups: Iterable[Iterator[Item]]) -> Iterator[Item]:
    waiting = deque(groups)
    while waiting:
        for item in (group := waiting.popleft()):
            yield item
            waiting.append(group)
            break


def _filters(table: Subject, dialect: str, at: int, prefix: str = "") -> list[Pair]:
    """For each category, a test in words and in SQL. `at` chooses its value."""
    chosen = {column: found[at % len(found)] for column, found in table.categories.items()}
    return [
        (f"{table.said(column)} {value}", f"{prefix}{column} = {literal(value, dialect)}")
        for column, value in chosen.items()
    ]


def _counts(table: Subject, dialect: str) -> Iterator[Pair]:
    count, many = f"SELECT COUNT(*) FROM {table.name}", f"How many {table.many}"
    filters = _filters(table, dialect, 0)
    for words, test in filters:
        yield f"{many} have the {words}?", f"{count} WHERE {test}"
    yield f"{many} are there?", count
    for column in table.measures:
        yield (
            f"{many} have {table.said(column)} above {_THRESHOLD}?",
            f"{count} WHERE {column} > {_THRESHOLD}",
        )
    for (words, test), (more, other) in combinations(filters, 2):
        yield f"{many} have the {words} and the {more}?", f"{count} WHERE {test} AND {other}"


def _totals(table: Subject, dialect: str) -> Iterator[Pair]:
    for at, (column, (word, function)) in enumerate(product(table.measures, _TOTALS), 1):
        asked = f"What is the {_measured(word, table, column)} of"
        query = f"SELECT {function}({column}) FROM {table.name}"
        for words, test in _filters(table, dialect, at)[:2]:
            yield f"{asked} the {table.many} with the {words}?", f"{query} WHERE {test}"
        yield f"{asked} all {table.many}?", query


def _extremes(table: Subject) -> Iterator[Pair]:
    name, label = table.name, table.label
    for column in table.measures:
        said = table.said(column)
        for word, function in _EXTREMES:
            extreme = f"SELECT {function}({column}) FROM {name}"
            if label:
                yield (
                    f"Which {table.one} has the {word} {said}?",
                    f"SELECT {label} FROM {name} WHERE {column} = ({extreme})",
                )
            else:
                yield f"What is the {word} {said} of any {table.one}?", extreme
        if label:
            yield (
                f"Which {_FEW} {table.many} have the highest {said}?",
                f"SELECT {label} FROM {name} WHERE {column} IS NOT NULL "
                f"ORDER BY {column} DESC LIMIT {_FEW}",
            )
    for column in table.times:
        said = table.said(column)
        said = f"{said[:-3]} date" if said.endswith((" at", " on")) else said
        yield f"What is the latest {said} of any {table.one}?", f"SELECT MAX({column}) FROM {name}"


def _lists(table: Subject, dialect: str) -> Iterator[Pair]:
    name, label = table.name, table.label
    for words, test in _filters(table, dialect, -1) if label not in {"", *table.categories} else ():
        yield f"Which {table.many} have the {words}?", f"SELECT {label} FROM {name} WHERE {test}"
    shown = dict.fromkeys([label, *table.categories, *table.measures]) if table.key else {}
    for column in [each for each in shown if each != table.key][:2]:
        yield (
            f"What is the {table.said(column)} of the {table.one} with id {_SOME_ID}?",
            f"SELECT {column} FROM {name} WHERE {table.key} = {_SOME_ID}",
        )
    for column in table.categories:
        yield (
            f"List every different {table.said(column)} of the {table.many}.",
            f"SELECT DISTINCT {column} FROM {name}",
        )


def _groups(table: Subject) -> Iterator[Pair]:
    totals = cycle(product(table.measures, _TOTALS))
    for column in (*table.categories, *table.grades):
        said, grouped = table.said(column), f"FROM {table.name} GROUP BY {column}"
        yield (
            f"How many {table.many} are there for each {said}?",
            f"SELECT {column}, COUNT(*) {grouped}",
        )
        if table.measures:
            measure, (word, function) = next(totals)
            yield (
                f"What is the {_measured(word, table, measure)} of the {table.many} "
                f"for each {said}?",
                f"SELECT {column}, {function}({measure}) {grouped}",
            )
        yield (
            f"Which {said} has the most {table.many}?",
            f"SELECT {column} {grouped} ORDER BY COUNT(*) DESC LIMIT 1",
        )


def _joins(link: Link, dialect: str) -> Iterator[Pair]:
    child, parent, on = link.child, link.parent, f"{link.own} = {link.target}"
    joined = f"FROM {child.name} JOIN {parent.name} ON {on}"
    for words, test in _filters(parent, dialect, 0, f"{parent.name}.")[:2]:
        yield (
            f"How many {child.many} belong to {parent.many} with the {words}?",
            f"SELECT COUNT(*) {joined} WHERE {test}",
        )
    label = f"{parent.name}.{parent.label}" if parent.label else link.target
    groups = f"GROUP BY {', '.join(dict.fromkeys([link.target, label]))}"
    yield (
        f"Which {parent.one} has the most {child.many}?",
        f"SELECT {label} {joined} {groups} ORDER BY COUNT(*) DESC LIMIT 1",
    )
    for column in child.measures[:2]:
        yield (
            f"What is the {_measured('total', child, column)} of the {child.many} "
            f"of each {parent.one}?",
            f"SELECT {label}, SUM({child.name}.{column}) {joined} {groups}",
        )
    outer = f"FROM {parent.name} LEFT JOIN {child.name} ON {on}"
    yield (
        f"How many {child.many} does each {parent.one} have?",
        f"SELECT {label}, COUNT({link.own}) {outer} {groups}",
    )
    yield (
        f"Which {parent.many} have no {child.many}?",
        f"SELECT {label} {outer} WHERE {link.own} IS NULL",
    )


def _measured(word: str, table: Subject, column: str) -> str:
    said = table.said(column)
    return f"sum of the {said}" if said.split()[0] == word == "total" else f"{word} {said}"
