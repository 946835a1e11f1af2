"""Tell a model which values a question names, and which its hints filter on."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice

from armrag.tasks.binding.words import WORD
from armrag.tasks.sql.names import Names
from armrag.tasks.sql.posing.tables import TableChoice
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.text import parse_query
from armrag.tasks.sql.values import Column, Lookup, Named, literal

_MOST_QUERIES = 20_000
_MOST, _MOST_COLUMNS = 12, 2


class Remarks:
    """What the model is told for one question."""

    def __init__(self, values: Lookup, schema: Schema, dialect: str) -> None:
        self._values, self._schema, self._dialect = values, schema, dialect
        self._filtered = lru_cache(_MOST_QUERIES)(self._find_filtered)
        self._tables = TableChoice(schema)
        self.has_tables = self._tables.is_needed
        """The schema is too large to be shown whole, so the remarks open with its part."""

    def about(self, question: str, queries: Sequence[str]) -> str:
        """The categories of the columns that some queries filter on, and a question's values."""
        values = self._values()
        filtered = dict.fromkeys(column for query in queries for column in self._filtered(query))
        kinds = [
            f"Values of {column} include {', '.join(literal(v, self._dialect) for v in found)}"
            for column in filter(None, map(values.columns.get, filtered))
            if (found := values.categories(column))
        ]
        named = dict(islice(self.named(question).items(), _MOST))
        holding = (column.table for columns in named.values() for column in columns)
        tables = [self._tables.describe(question, queries, holding)] if self.has_tables else []
        return "\n".join(tables + kinds[:_MOST] + ([self._spelling(named)] if named else []))

    def named(self, question: str) -> dict[str, list[Column]]:
        """Each value that a question gives whole, and the columns that hold it."""
        values, found = self._values(), defaultdict[str, list[Column]](list)
        columns = dict.fromkeys(values.columns.values())
        named = values.named(question, columns, self._schema.words.__contains__)
        for each in sorted(named, key=lambda each: (each.start, -each.end)):
            if _is_said(each, question) and each.column not in found.get(each.value, ()):
                found[each.value].append(each.column)
        return found

    def _find_filtered(self, query: str) -> list[str]:
        tree = parse_query(query, self._dialect)
        return [*map(".".join, Names(tree, self._schema.columns).filtered())] if tree else []

    def _spelling(self, named: Mapping[str, Sequence[Column]]) -> str:
        """A small model gives a name a capital letter unless it is told not to."""
        listed = ", ".join(self._placed(*each) for each in named.items())
        case = ". They are in lower case." if all(value.islower() for value in named) else ""
        return f"Spell values exactly like this: {listed}{case}"

    def _placed(self, value: str, columns: Sequence[Column]) -> str:
        """A long list of columns misleads a small model more than it helps."""
        where = f" ({' or '.join(map(str, columns))})" if len(columns) <= _MOST_COLUMNS else ""
        return literal(value, self._dialect) + where


def _is_said(named: Named, question: str) -> bool:
    """Having the same words is not enough where case or punctuation is much of the value."""
    value, letters = named.value, " ".join(WORD.findall(named.value))
    if letters.replace(" ", "").isdigit():
        return len(letters) > 4 and value in question
    if len(letters) <= 2 and letters.isascii():  # "in" does not name the state IN
        return not value.islower() and bool(re.search(rf"\b{re.escape(value)}(?!\w)", question))
    return "@" not in value or value.casefold() in question.casefold()
