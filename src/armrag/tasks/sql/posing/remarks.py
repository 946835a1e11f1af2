"""Tell a model which values a question names, and which its hints filter on."""

import threading
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice

from armrag.tasks.sql.database import SqlData
from armrag.tasks.sql.names import Names
from armrag.tasks.sql.posing.values import Column, Values, literal
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.text import parse_query

_MOST_QUERIES = 20_000
_MOST, _MOST_COLUMNS = 12, 2


class Remarks:
    """`database` should give up on a query soon, since a request waits for it."""

    def __init__(self, database: SqlData, schema: Schema) -> None:
        self._schema, self._database = schema, database
        self._filtered = lru_cache(_MOST_QUERIES)(self._find_filtered)
        self._values: Values | None = None
        self._lock = threading.Lock()

    def about(self, question: str, queries: Sequence[str]) -> str:
        """The categories of the columns that some queries filter on, and a question's values."""
        values = self._current_values()
        filtered = dict.fromkeys(column for query in queries for column in self._filtered(query))
        kinds = [
            f"Values of {column} include {', '.join(map(literal, found))}"
            for column, found in filter(None, (values.categories(*each) for each in filtered))
        ]
        named = dict(islice(values.named(question).items(), _MOST))
        return "\n".join(kinds[:_MOST] + ([_spelling(named)] if named else []))

    def _find_filtered(self, query: str) -> list[tuple[str, str]]:
        tree = parse_query(query, self._database.dialect)
        return [*Names(tree, self._schema.columns).filtered()] if tree else []

    def _current_values(self) -> Values:
        with self._lock:
            if self._values is None or time.monotonic() > self._values.expires:
                self._values = Values(self._database, self._schema)
            return self._values


def _spelling(named: Mapping[str, Sequence[Column]]) -> str:
    """A small model gives a name a capital letter unless it is told not to."""
    listed = ", ".join(_placed(*each) for each in named.items())
    case = ". They are in lower case." if all(value.islower() for value in named) else ""
    return f"Spell values exactly like this: {listed}{case}"


def _placed(value: str, columns: Sequence[Column]) -> str:
    """A long list of columns misleads a small model more than it helps."""
    where = f" ({' or '.join(map(str, columns))})" if len(columns) <= _MOST_COLUMNS else ""
    return literal(value) + where
