"""Look up how a database spells the values that a question names."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from sqlglot import exp

from armrag.core.records import storable
from armrag.tasks.binding.words import WORD, plain, respellings, stem, stems
from armrag.tasks.sql.database import BadQueryError, NoResultError, QueryError, SqlData
from armrag.tasks.sql.posing import privacy
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.tables import bare

_ROWS_READ, _VALUES_HELD = 50_000, 300_000
_LONGEST_VALUE, _MOST_WORDS, _WORDS_OF_A_PROBE = 100, 16, 6
_WORDS_READ, _WORDS_PROBED = 400, 60
_COMPARED = 200
_READING_SECONDS, _PROBING_SECONDS = 5.0, 1.0
_KEPT_FOR = 200
"""What was read is kept for so many times as long as it took to read."""
_NOT_TEXT = re.compile(r"(?i)int(?!erval)|real|floa|doub|numeric|decimal|bool|blob|bytea|date|time")

_Words = list[re.Match[str]]


@dataclass(frozen=True)
class Column:
    """A table's name and a column's, as a query must write them."""

    table: str
    name: str

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"


class Named(NamedTuple):
    """A column's value, and the characters of a question that give it."""

    start: int
    end: int
    value: str
    column: Column
    is_exact: bool


class Values:
    """The texts in a column's first rows, read when first wanted. The rest is searched when asked.

    `database` should give up on a query soon.
    """

    def __init__(self, database: SqlData, schema: Schema) -> None:
        self._database = database
        self.columns = {f"{bare(c.table)}.{bare(c.name)}": c for c in _text_columns(schema)}
        self._counts: dict[Column, dict[str, int]] = {}
        self._unread: dict[Column, float] = {}
        """Columns that are not held whole, with the seconds that each last took to search."""
        self._places: dict[str, list[tuple[str, Column]]] = defaultdict(list)
        self._holders: dict[str, list[str]] = defaultdict(list)
        """For each word, the keys of `_places` that have it."""
        self._began, self._seconds, self._lock = time.monotonic(), 0.0, threading.Lock()
        self._probed = lru_cache(256)(self._probe)

    @property
    def is_stale(self) -> bool:
        """Whether the columns should be read again."""
        return 0 < _KEPT_FOR * self._seconds < time.monotonic() - self._began

    def categories(self, column: Column) -> list[str]:
        """A column's few repeated values, if it has such and they are no one's own."""
        self._read([column])
        return privacy.categories(column.name, self._counts[column])

    def are_alike(self, first: Column, second: Column) -> bool:
        """Whether most values of one of two columns are in the other."""
        self._read([first, second])
        fewer, more = sorted((self._counts[first], self._counts[second]), key=len)
        return 2 * sum(value in more for value in islice(fewer, _COMPARED)) > min(
            len(fewer), _COMPARED
        )

    def named(
        self, question: str, columns: Collection[Column], is_plain: Callable[[str], bool]
    ) -> list[Named]:
        """Each whole value that a question gives. A word that `is_plain` is no misspelling."""
        self._read(columns)
        words = _words_of(question)
        keys = self._respelt(words, is_plain)
        found = [
            _located(question, words[first], words[last - 1], value, column)
            for first, last in self._runs(keys)
            for value, column in self._places.get(" ".join(keys[first:last]), ())
            if column in columns
        ]
        if unread := frozenset(self._unread.keys() & columns):
            found += self._probed(question, unread)
        exact = {(each.start, each.end, each.column) for each in found if each.is_exact}
        kept = (e for e in found if e.is_exact or (e.start, e.end, e.column) not in exact)
        return sorted(dict.fromkeys(kept), key=lambda e: e.value != question[e.start : e.end])

    def parts_named(
        self, question: str, columns: Collection[Column], is_plain: Callable[[str], bool]
    ) -> Iterator[Named]:
        """Each run of words that is part of some value, as a surname is. Not all may be plain."""
        self._read(columns)
        words = _words_of(question)
        keys = self._respelt(words, is_plain)
        for first, last in self._runs(keys):
            if not (own := [key for key in keys[first:last] if len(key) > 2 and not is_plain(key)]):
                continue
            run, left = f" {' '.join(keys[first:last])} ", set(columns)
            for key in min((self._holders[word] for word in own), key=len):
                if (at := f" {key} ".find(run)) < 0:
                    continue
                for value, column in (each for each in self._places[key] if each[1] in left):
                    left.remove(column)
                    inner = [*WORD.finditer(value)][key[:at].count(" ") :][: last - first]
                    part = value[inner[0].start() : inner[-1].end()]
                    yield _located(question, words[first], words[last - 1], part, column)
                if not left:
                    break

    def _respelt(self, words: _Words, is_plain: Callable[[str], bool]) -> list[str]:
        """Their stems. One that no value has is taken for the only one that it could mean."""

        def meant(word: str) -> str:
            if (key := stem(word)) in self._holders or is_plain(key):
                return key
            known = self._holders.keys()
            found = {
                stem(each)
                for each in respellings(plain(word))
                if each.removesuffix("s") in known or each in known
            }
            return found.pop() if len(found) == 1 else key

        return [meant(word[0]) for word in words]

    def _runs(self, keys: list[str]) -> Iterator[tuple[int, int]]:
        """Of words that are each in some value."""
        for first in range(len(keys)):
            for last in range(first + 1, min(first + _MOST_WORDS, len(keys)) + 1):
                if keys[last - 1] not in self._holders:
                    break
                yield first, last

    def _read(self, columns: Collection[Column]) -> None:
        with self._lock:
            for column in (each for each in columns if each not in self._counts):
                began, counts = time.monotonic(), None
                held = sum(map(len, self._counts.values()))
                if held < _VALUES_HELD and self._seconds < _READING_SECONDS:
                    counts = self._counted(column)
                if counts is None or sum(counts.values()) >= _ROWS_READ:
                    self._unread[column] = 0
                self._counts[column] = {value: n for value, n in (counts or {}).items() if value}
                for value in self._counts[column]:
                    self._index(value, column)
                self._seconds += time.monotonic() - began

    def _counted(self, column: Column) -> dict[str, int] | None:
        text = f"substr({self._as_text(column)}, 1, {_LONGEST_VALUE + 1})"
        first = f"SELECT {text} AS v FROM {column.table} LIMIT {_ROWS_READ}"
        try:
            rows = self._database.rows(
                f"SELECT v, count(*) FROM ({first}) AS t GROUP BY v", _ROWS_READ
            )
        except BadQueryError:
            return {}
        except NoResultError:
            return None
        return {row[0]: row[1] for row in rows}

    def _index(self, value: str, column: Column) -> None:
        if len(value) <= _LONGEST_VALUE and (key := " ".join(words := stems(value))):
            for word in set(words) if key not in self._places else ():
                self._holders[word].append(key)
            self._places[key].append((value, column))

    def _probe(self, question: str, columns: frozenset[Column]) -> list[Named]:
        """Plain equality can use an index. The quickest columns go first, while there is time."""
        words, dialect = _words_of(question)[-_WORDS_PROBED:], self._database.dialect
        forms = {
            form: (first, last)
            for at, first in enumerate(words)
            for last in words[at : at + _WORDS_OF_A_PROBE]
            if len(said := question[first.start() : last.end()]) <= _LONGEST_VALUE
            for text in (said, said[: last.start() - first.start()] + stem(last[0]))
            for form in (text, text.lower(), text.upper(), text.title())
            if "\\" not in form  # a backslash escapes a quotation mark on some servers
        }
        listed = ", ".join(literal(form, dialect) for form in sorted(forms))
        found, deadline = [], time.monotonic() + _PROBING_SECONDS
        for column in sorted(columns, key=self._unread.__getitem__) if listed else ():
            if (began := time.monotonic()) > deadline:
                break
            text = self._as_text(column)
            compared = text if dialect == "postgres" else column.name
            query = f"SELECT DISTINCT {text} FROM {column.table} WHERE {compared} IN ({listed})"
            with suppress(QueryError):
                for (value,) in self._database.rows(query, 20):
                    if ends := forms.get(value) or forms.get(value.lower()):
                        found.append(_located(question, *ends, value, column))
            self._unread[column] = time.monotonic() - began
        return found

    def _as_text(self, column: Column) -> str:
        return f"CAST({column.name} AS {'char' if self._database.dialect == 'mysql' else 'text'})"


class Lookup:
    """A database's `Values`, made anew whenever they are stale."""

    def __init__(self, database: SqlData, schema: Schema) -> None:
        self._new = partial(Values, database, schema)
        self._values = self._new()

    def __call__(self) -> Values:
        """The present ones."""
        if self._values.is_stale:
            self._values = self._new()
        return self._values


def literal(value: str, dialect: str) -> str:
    """A text as SQL writes it."""
    return exp.Literal.string(storable(value).replace("\0", "")).sql(dialect)


def _text_columns(schema: Schema) -> Iterator[Column]:
    for table in schema.tables:
        for name, kind in table.columns:
            if not (_NOT_TEXT.match(kind.lower().removeprefix("big")) or privacy.is_secret(name)):
                yield Column(table.name, name)


def _words_of(question: str) -> _Words:
    """A long question is read at its end."""
    return [*WORD.finditer(question, max(0, len(question) - 20 * _WORDS_READ))][-_WORDS_READ:]


def _located(
    question: str, first: re.Match[str], last: re.Match[str], value: str, column: Column
) -> Named:
    """With any signs at the value's ends that the question gives too, as in 5% or (oral)."""
    start, end, inner = first.start(), last.end(), [*WORD.finditer(value)]
    given = WORD.findall(question, start, end)
    if inner and question.endswith(before := value[: inner[0].start()], 0, start):
        start -= len(before)
    if inner and question.startswith(after := value[inner[-1].end() :], end):
        end += len(after)
    is_exact = [*map(plain, given)] == [plain(word[0]) for word in inner]
    return Named(start, end, value, column, is_exact)
