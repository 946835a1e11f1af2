"""Find what is wrong with a collection's stored form, and mend what is only derived from it."""

from secrets import token_hex

from armrag.core.errors import some_of
from armrag.core.records import Finding
from armrag.memory.store.documents import READER, UNFINISHED
from armrag.memory.store.part import Part

_MOST_NAMED, _MOST_OUTDATED_NAMED = 3, 20
_PROBE = 64 << 10


class Checks(Part):
    """For `doctor`, and the server's health."""

    def examine_database(self) -> list[Finding]:
        """The state of the whole file or server."""
        found = self._database.examine()
        if not any(finding.level == "fault" for finding in found) and self.is_unscrubbed():
            state = "A forget was cut short, so the text that it erased may still be in the files."
            found.append(Finding("file", "fault", state, "Run: armrag doctor --mend"))
        return found

    def is_unscrubbed(self) -> bool:
        """Whether an erasure was cut short, so that its bytes may still be in the files."""
        return bool(self._read("SELECT 1 FROM unscrubbed LIMIT 1"))

    def check_writable(self) -> None:
        """Raise unless a write of some size succeeds now. It leaves nothing behind."""
        with self._database.writing("") as db:  # no collection has that name
            db.run("INSERT INTO collections (name, settings) VALUES ('', ?)", token_hex(_PROBE))
            db.run("DELETE FROM collections WHERE name = ''")

    def examine(self) -> list[Finding]:
        """The state of the collection's indexes and documents."""
        found = []
        query = (
            "SELECT source FROM documents WHERE collection = ? "
            "AND substr(content_hash, 1, 1) IN ('', ?) ORDER BY source"
        )
        if sources := [source for (source,) in self._read(query, self._collection, UNFINISHED)]:
            state = f"These are not held whole: {some_of(sources, _MOST_NAMED)}."
            remedy = "Run armrag add on them, which ends the job or says what it cannot read."
            found.append(Finding("documents", "warning", state, remedy))
        query = (  # the first reader's hashes have no number before them
            "SELECT source, owner FROM documents WHERE collection = ? AND "
            "(length(content_hash) = 16 OR substr(content_hash, 2, 1) = ':') "
            "AND substr(content_hash, 1, 2) <> ? ORDER BY source"
        )
        rows = self._read(query, self._collection, READER)
        if sources := [
            f"{source} (--owner {owner})" if owner else source for source, owner in rows
        ]:
            named = some_of(sources, _MOST_OUTDATED_NAMED)
            state = f"An older reader read these, and may have misread them: {named}."
            remedy = "Run armrag add on them, or upload them, again."
            found.append(Finding("readers", "warning", state, remedy))
        return found + [finding for index in self._indexes.values() if (finding := index.examine())]

    def mend(self) -> None:
        """Build or update each index that needs it, and finish any erasure, now."""
        if self.is_unscrubbed():
            self._store.erasure.scrub()
        for index in self._indexes.values():
            index.mend()
