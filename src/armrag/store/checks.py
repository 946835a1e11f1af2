"""Find what is wrong with a collection's stored form, and mend what is only derived from it."""

from armrag.errors import some_of
from armrag.records import Finding
from armrag.store.base import UNFINISHED
from armrag.store.collection import SqlCollection

_MOST_NAMED = 3


class SqlChecks(SqlCollection):
    """That part of a `SqlStore`."""

    def examine_database(self) -> list[Finding]:
        return self._database.examine()

    def examine(self) -> list[Finding]:
        found = []
        query = (
            "SELECT source FROM documents WHERE collection = ? "
            "AND substr(content_hash, 1, 1) IN ('', ?) ORDER BY source"
        )
        if sources := [source for (source,) in self._read(query, self.collection, UNFINISHED)]:
            state = f"These are not held whole: {some_of(sources, _MOST_NAMED)}."
            remedy = "Run armrag add on them, which ends the job or says what it cannot read."
            found.append(Finding("documents", "warning", state, remedy))
        return found + [finding for index in self._indexes.values() if (finding := index.examine())]

    def mend(self) -> None:
        for index in self._indexes.values():
            index.mend()
