"""Lists for a person to page through. Each costs little, however much the collection holds."""

import re
import time
from collections.abc import Sequence
from typing import NamedTuple, get_args

from armrag.core.entries import Entry
from armrag.core.records import Kind, Shelf
from armrag.memory.store.part import Part
from armrag.memory.store.rows import ENTRY, from_row

_SHELVES: dict[Shelf, str] = {
    "active": "status = 'active'",
    "retired": "status = 'retired'",
    "doubted": "doubt != '' AND status = 'active'",
}
_TEXT = "lower(id || ' ' || owner || ' ' || source || ' ' || title || ' ' || heading || ' ' || "
_TEXT += "question || ' ' || body)"
_MOST_WORDS, _SCANNED_AT_ONCE = 12, 10_000
_WHOLE_PHRASE = 1 << 48
"""Added to the position of an entry that holds the words in a row, so that it comes first."""
_MOST_COUNTED = 1000


class Listed(NamedTuple):
    """Some entries of a `total`. `rest` is the cursor of those that follow, if any do."""

    entries: list[Entry]
    total: int
    rest: int | None


class Document(NamedTuple):
    """A file that passages came from."""

    source: str
    owner: str
    content_hash: str
    passages: int
    """Its active ones, counted no further than a thousand."""
    has_more: bool


class Lists(Part):
    """A cursor names a place in a list, so no change to the list makes it skip or repeat."""

    def entries(
        self, text: str, kind: Kind | None, shelf: Shelf, cursor: int | None, limit: int
    ) -> Listed:
        """Newest first, those that the owner can reach and that hold every word of a text."""
        whose, owners = self._within(to_change=shelf == "doubted")
        chosen, values = f"collection = ? AND {whose} AND {_SHELVES[shelf]}", [*owners]
        kinds = [kind] if kind else [*get_args(Kind)]
        # Without a plus sign, SQLite would go by the kind and not by the index of doubts.
        chosen += f" AND {'+' * (shelf == 'doubted')}kind = ?"
        scopes = [[self._collection, *values, each] for each in kinds]
        before = 2 * _WHOLE_PHRASE if cursor is None else cursor
        if words := _words(text):
            ranks = [rank for scope in scopes for rank in self._holding(words, chosen, scope)]
            total, ranks = len(ranks), [rank for rank in ranks if rank < before]
        else:
            query = f"SELECT position FROM entries WHERE {chosen} AND position < ? "
            query += f"ORDER BY position DESC LIMIT {limit + 1}"
            ranks = [at for scope in scopes for (at,) in self._read(query, *scope, before)]
            total = len(ranks)
            if total > limit or cursor is not None:
                query = f"SELECT count(*) FROM entries WHERE {chosen}"
                total = sum(self._read(query, *scope)[0][0] for scope in scopes)
        ranks.sort(reverse=True)
        found = self._at([rank % _WHOLE_PHRASE for rank in ranks[:limit]])
        return Listed(found, total, ranks[limit - 1] if ranks[limit:] else None)

    def is_empty(self) -> bool:
        """Whether the owner can reach no entry at all."""
        whose, owners = self._within()
        query = f"SELECT 1 FROM entries WHERE collection = ? AND {whose} LIMIT 1"
        return not self._read(query, self._collection, *owners)

    def newest_first(self, ids: Sequence[str]) -> list[Entry]:
        """Those of the entries that exist."""
        rows = self._store.entries.given(f"position, {ENTRY}", ids)
        return list(map(from_row, sorted(rows, reverse=True)))

    def solved(self, problems: Sequence[str]) -> set[str]:
        """Those of some problems that have an active solution."""
        whose, owners = self._within()
        query = f"SELECT problem FROM entries WHERE collection = ? AND problem IN ? AND {whose}"
        rows = self._read(f"{query} AND +status = 'active'", self._collection, [*problems], *owners)
        return {problem for (problem,) in rows}

    def documents(self, text: str, after: Sequence[str], limit: int) -> tuple[list[Document], int]:
        """In order of owner and source, those after one such pair; and the number of them all."""
        whose, owners = self._within(to_change=True)
        holding, patterns = _holds("lower(replace(source, 'upload:', ''))", _words(text))
        chosen = f"FROM documents WHERE collection = ? AND {whose} AND {holding}"
        values = (self._collection, *owners, *patterns)
        query = f"SELECT source, owner, content_hash {chosen} AND (owner, source) > (?, ?)"
        counting = (
            "SELECT count(*) FROM (SELECT 1 FROM entries WHERE collection = ? AND source = ? "
            f"AND +owner = ? AND +status = 'active' LIMIT {_MOST_COUNTED + 1}) AS held"
        )
        found = []
        for row in self._read(f"{query} ORDER BY owner, source LIMIT ?", *values, *after, limit):
            ((held,),) = self._read(counting, self._collection, *row[:2])
            found.append(Document._make([*row, min(held, _MOST_COUNTED), held > _MOST_COUNTED]))
        return found, self._read(f"SELECT count(*) {chosen}", *values)[0][0]

    def judged(self, entries: Sequence[str] | None, but: Sequence[str], limit: int) -> list[str]:
        """The ids of the newest judged replies: any, or those that taught or followed entries."""
        whose, owners = self._within(to_change=True)
        query = "SELECT id FROM completions WHERE collection = ? AND correct IS NOT NULL "
        query += f"AND arm != 'recall' AND expires > ? AND {whose} AND NOT (id IN ?)"
        values = [self._collection, time.time(), *owners, [*but]]
        if entries is not None:
            query += " AND (entry IN ? OR id IN "
            query += "(SELECT id FROM verdicts WHERE collection = ? AND lead IN ?))"
            values += [[*entries], self._collection, [*entries]]
        rows = self._read(f"{query} ORDER BY created DESC LIMIT ?", *values, limit)
        return [name for (name,) in rows]

    def _holding(self, words: list[str], chosen: str, scope: list[object]) -> list[int]:
        """The keyword index has no replies, so this reads them, and lets others in meanwhile."""
        (holding, patterns), (phrase, own) = _holds(_TEXT, words), _holds(_TEXT, [" ".join(words)])
        query = (
            f"SELECT position + CASE WHEN {phrase} THEN {_WHOLE_PHRASE} ELSE 0 END FROM entries "
            f"WHERE {chosen} AND position BETWEEN ? AND ? AND {holding}"
        )
        ((last,),) = self._read("SELECT coalesce(max(position), 0) FROM entries")
        return [
            rank
            for at in range(0, last + 1, _SCANNED_AT_ONCE)
            for (rank,) in self._read(query, *own, *scope, at, at + _SCANNED_AT_ONCE - 1, *patterns)
        ]

    def _at(self, positions: list[int]) -> list[Entry]:
        rows = self._read(f"SELECT position, {ENTRY} FROM entries WHERE position IN ?", positions)
        return list(map(from_row, sorted(rows, key=lambda row: positions.index(row[0]))))


def _words(text: str) -> list[str]:
    return [word.strip('?!.,;:"') or word for word in text.split()[:_MOST_WORDS]]


def _holds(column: str, words: Sequence[str]) -> tuple[str, list[str]]:
    """A clause and its values. Both stores lower only ASCII, so other words go in each case."""
    clauses, patterns = ["1 = 1"], []
    for word in (re.sub("[!%_]", r"!\g<0>", word) for word in words):
        cases = {word} if word.isascii() else {word, word.lower(), word.upper(), word.capitalize()}
        clauses.append(" OR ".join([f"{column} LIKE ? ESCAPE '!'"] * len(cases)))
        patterns += [f"%{case.encode().lower().decode()}%" for case in cases]
    return " AND ".join(f"({clause})" for clause in clauses), patterns
