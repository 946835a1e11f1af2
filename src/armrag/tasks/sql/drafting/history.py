"""Sort a history's statements into templates, and tell whether a question names their values."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from armrag.tasks.binding.numbers import numbers_in
from armrag.tasks.binding.pieces import NUMBER
from armrag.tasks.binding.words import stems
from armrag.tasks.sql.schema import Schema, definition
from armrag.tasks.sql.tables import sources
from armrag.tasks.sql.text import opens_as_query, parse_query, split_first

_LONGEST = 4000
_CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Into, exp.Lock)
_CHANGING = re.compile(r"(?i)\b(?:INSERT|UPDATE|DELETE|MERGE)\b")
_AROUND_A_VALUE = (exp.Neg, exp.Paren, exp.Cast, exp.Lower, exp.Upper)
_PLACEHOLDER = re.compile(r"(?<![\w$])\$\d|\?|(?<![:\w]):[A-Za-z_\d]|%s\b|%\(\w+\)s")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`""")


@dataclass(frozen=True)
class PastQuery:
    """A query as it was written, on one line and without comments."""

    text: str
    tables: str
    """The definitions of those that it reads."""
    values: tuple[str, ...]
    """Those that it compares with or is limited to, apart from 0 and 1."""

    def unnamed_in(self, question: str) -> list[str]:
        """The values that could not become slots, since the question does not give them."""
        words, numbers = f" {' '.join(stems(question))} ", _numbers(question)
        return [
            value
            for value in self.values
            if (
                f" {' '.join(stems(value))} " not in words
                if re.search(r"[^\W\d]", value)
                else not _numbers(value) <= numbers
            )
        ]


def tidied(statement: str, dialect: str) -> str:
    """Without comments, line breaks or a final semicolon. Nothing else is rewritten."""
    try:
        tokens = sqlglot.tokenize(statement, dialect)
    except SqlglotError:
        return statement.strip()
    gaps = ["", *(" " * (after.start > before.end + 1) for before, after in pairwise(tokens))]
    written = (gap + statement[t.start : t.end + 1] for gap, t in zip(gaps, tokens, strict=False))
    return "".join(written).rstrip("; ")


def templates(
    history: Mapping[str, int], schema: Schema, dialect: str
) -> tuple[list[list[PastQuery]], Counter[str]]:
    """Each template's queries, both commonest first; and why the others cannot be used."""
    groups, skipped = defaultdict[str, Counter[PastQuery]](Counter), Counter[str]()
    for statement, times in history.items():
        text = tidied(statement, dialect) if len(statement) <= 10 * _LONGEST else statement
        if isinstance(tree := _parsed(text, dialect), str):
            skipped[tree] += 1
            continue
        names = dict.fromkeys(table.name.lower() for table in sources(tree))
        if not (tables := [schema.by_key[name] for name in names if name in schema.by_key]):
            skipped["other_tables"] += 1
            continue
        values = tuple(dict.fromkeys(_values(tree)))
        query = PastQuery(text, "\n".join(map(definition, tables)), values)
        groups[_template(tree, dialect)][query] += times
    ranked = sorted(groups.values(), key=Counter.total, reverse=True)
    return [[query for query, _ in group.most_common()] for group in ranked], skipped


def _parsed(text: str, dialect: str) -> exp.Query | str:
    """Its tree, or why it is skipped."""
    if not opens_as_query(text) or split_first(text, dialect)[1]:
        return "not_read_only"
    if len(text) > _LONGEST:
        return "too_long"
    tree = parse_query(text, dialect)
    if tree.find(*_CHANGES) if tree else _CHANGING.search(_QUOTED.sub("", text)):
        return "not_read_only"
    is_open = not tree or tree.find(exp.Placeholder, exp.Parameter) or "$" in text or "%" in text
    if is_open and _PLACEHOLDER.search(_QUOTED.sub("", text)):
        return "placeholders"
    return tree or "unparsed"


def _values(tree: exp.Query) -> Iterator[str]:
    for literal in tree.find_all(exp.Literal, bfs=False):
        node: exp.Expr = literal
        while isinstance(node.parent, _AROUND_A_VALUE):
            node = node.parent
        text = "-" * isinstance(literal.parent, exp.Neg) + literal.name
        text = text.strip("%") if isinstance(node.parent, exp.Like | exp.ILike) else text
        is_compared = isinstance(node.parent, exp.Predicate | exp.Limit | exp.Fetch)
        if is_compared and re.search(r"[^\W_]", text) and text not in {"0", "1"}:
            yield text


def _template(tree: exp.Query, dialect: str) -> str:
    """It empties the tree of its values."""
    for listed in [*tree.find_all(exp.In)]:
        listed.set("expressions", listed.expressions[:1])
    for literal in [*tree.find_all(exp.Literal)]:
        literal.set("this", "0")
    return tree.sql(dialect, copy=False).lower()


def _numbers(text: str) -> set[Decimal]:
    """Without 0 and 1, with which a year or a month begins."""
    return {Decimal(each.readings[NUMBER]) for each in numbers_in(text)} - {Decimal(0), Decimal(1)}
