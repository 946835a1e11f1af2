"""Look up how a database spells the values that a question names."""

import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from armrag.core.records import storable
from armrag.tasks.sql.database import BadQueryError, NoResultError, QueryError, SqlData
from armrag.tasks.sql.posing import privacy
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.tables import bare

_ROWS_READ = 50_000
_VALUES_OF_A_COLUMN, _VALUES_HELD = 10_000, 300_000
_LONGEST_VALUE, _MOST_WORDS = 100, 8
_WORDS_READ, _WORDS_PROBED = 400, 60
_READING_SECONDS, _PROBING_SECONDS = 5.0, 1.0
_KEPT_FOR = 200
"""What was read is kept for so many times as long as it took to read."""

_NOT_TEXT = re.compile(r"(?i)int(?!erval)|real|floa|doub|numeric|decimal|bool|blob|bytea|date|time")
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


@dataclass(frozen=True)
class Column:
    """A table's name and a column's, as a query must write them."""

    table: str
    name: str

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"


class Values:
    """The texts in a database's first rows. The rest of a large table is searched when asked.

    `database` should give up on a query soon.
    """

    def __init__(self, database: SqlData, schema: Schema) -> None:
        self._database = database
        self._places: dict[str, list[tuple[str, Column]]] = defaultdict(list)
        self._categories: dict[tuple[str, str], tuple[Column, list[str]]] = {}
        self._unread: dict[Column, float] = {}
        """Columns that are not held whole, with the seconds that each last took to search."""
        self.named = lru_cache(256)(self._named)
        began, held = time.monotonic(), 0
        for column in _text_columns(schema):
            if held < _VALUES_HELD and time.monotonic() - began < _READING_SECONDS:
                held += self._read(column)
            else:
                self._unread[column] = 0
        self.expires = time.monotonic() + _KEPT_FOR * (time.monotonic() - began)

    def categories(self, table: str, column: str) -> tuple[Column, list[str]] | None:
        """A column's few repeated values, if it has such and they are no one's own."""
        return self._categories.get((table, column))

    def _named(self, question: str) -> dict[str, list[Column]]:
        """Each value that a question gives whole, and the columns that hold it."""
        phrases = _phrases(question, _WORDS_READ)
        places = [place for phrase in phrases for place in self._places.get(_plain(phrase), ())]
        found: dict[str, list[Column]] = defaultdict(list)
        for value, column in dict.fromkeys([*places, *self._probe(question)]):
            if _is_said(value, question):
                found[value].append(column)
        return dict(found)

    def _read(self, column: Column) -> int:
        query = (
            f"SELECT v, count(*) FROM (SELECT substr(CAST({column.name} AS text), 1, "
            f"{_LONGEST_VALUE + 1}) AS v FROM {column.table} LIMIT {_ROWS_READ}) AS t GROUP BY v"
        )
        try:
            rows = self._database.rows(query, _VALUES_OF_A_COLUMN)
        except BadQueryError:
            return 0
        except NoResultError:
            self._unread[column] = 0
            return 0
        counts = {value: count for value, count in rows if value}
        if len(rows) == _VALUES_OF_A_COLUMN or sum(count for _, count in rows) == _ROWS_READ:
            self._unread[column] = 0
        for value in counts:
            if len(value) <= _LONGEST_VALUE:
                self._places[_plain(value)].append((value, column))
        if kinds := privacy.categories(column.name, counts):
            self._categories[bare(column.table), bare(column.name)] = column, kinds
        return len(counts)

    def _probe(self, question: str) -> Iterator[tuple[str, Column]]:
        """Plain equality can use an index. The quickest columns go first, while there is time."""
        phrases = _phrases(question, _WORDS_PROBED) if self._unread else []
        # A backslash escapes a quotation mark on some servers.
        forms = {form for p in phrases for form in (p, p.lower(), p.upper(), p.title())}
        listed = ", ".join(literal(form) for form in sorted(forms) if "\\" not in form)
        deadline = time.monotonic() + _PROBING_SECONDS
        for column in sorted(self._unread, key=self._unread.__getitem__) if listed else ():
            if (began := time.monotonic()) > deadline:
                return
            text = f"CAST({column.name} AS text)"
            compared = column.name if self._database.dialect == "sqlite" else text
            query = f"SELECT DISTINCT {text} FROM {column.table} WHERE {compared} IN ({listed})"
            with suppress(QueryError):
                yield from [(value, column) for (value,) in self._database.rows(query, 20)]
            self._unread[column] = time.monotonic() - began


def literal(value: str) -> str:
    """A text as SQL writes it."""
    return "'" + storable(value).replace("\0", "").replace("'", "''") + "'"


def _text_columns(schema: Schema) -> Iterator[Column]:
    for table in schema.tables:
        for name, kind in table.columns:
            if not (_NOT_TEXT.match(kind.lower().removeprefix("big")) or privacy.is_secret(name)):
                yield Column(table.name, name)


def _phrases(question: str, most: int) -> list[str]:
    """Each run of a few words, as it is written. A long question is read at its end."""
    words = [*_WORD.finditer(question, max(0, len(question) - 20 * most))][-most:]
    runs = (
        question[first.start() : last.end()]
        for at, first in enumerate(words)
        for last in reversed(words[at : at + _MOST_WORDS])
    )
    return [run for run in dict.fromkeys(runs) if len(run) <= _LONGEST_VALUE]


def _plain(text: str) -> str:
    """A text's words, without case or accents."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(_WORD.findall(text.casefold()))


def _is_said(value: str, question: str) -> bool:
    """Having the same words is not enough where case or punctuation is much of the value."""
    plain = _plain(value)
    if plain.replace(" ", "").isdigit():
        return len(plain) > 4 and value in question
    if len(plain) <= 2 and plain.isascii():  # "in" does not name the state IN
        return not value.islower() and bool(re.search(rf"\b{re.escape(value)}(?!\w)", question))
    return "@" not in value or value.casefold() in question.casefold()
