"""The files that a collection's passages came from. Each owner has its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from secrets import token_hex

from armrag.core.errors import ConflictError
from armrag.core.records import Status
from armrag.memory.store.database import create_collection
from armrag.memory.store.entries import PAGE
from armrag.memory.store.part import Part

UNFINISHED = "~"
"""Before a file's hash: some of that version's passages are stored, and no other version's."""
READER = "2:"
"""Begins a file's hash. Raised when reading or chunking changes, so that `add` reads it again."""

_OWN = "collection = ? AND owner = ?"


class Documents(Part):
    """Files are known by their source: a path, or `upload:NAME`."""

    def hashes(self) -> dict[str, str]:
        """Each added file's content hash, by source: empty or `UNFINISHED` unless it is whole."""
        query = f"SELECT source, content_hash FROM documents WHERE {_OWN} ORDER BY source"
        return dict(self._read(query, self._collection, self._owner))

    def hash_of(self, source: str) -> str | None:
        """That of one file, if it has been added."""
        query = f"SELECT content_hash FROM documents WHERE {_OWN} AND source = ?"
        return next(
            (own for (own,) in self._read(query, self._collection, self._owner, source)), None
        )

    @contextmanager
    def claimed(self, source: str, was_seen: Callable[[str | None], bool]) -> Iterator[None]:
        """Change a file whose hash is still the one that was seen. Of two who saw it, one may.

        A change takes many transactions, so the first gives the file a hash that nobody has seen.
        """
        claim = f"claimed {token_hex(8)}"
        with self._store.together():
            if not was_seen(seen := self.hash_of(source)):
                raise ConflictError(
                    "This file has changed since you saw it, so it is left as it is."
                )
            self.set(source, claim)
        try:
            yield
        finally:
            with self._store.together():
                if self.hash_of(source) == claim:
                    self.set(source, seen)

    def passages(self, source: str) -> Iterator[list[tuple[str, Status]]]:
        """The id and status of each passage that came from a file, a page at a time."""
        query = (
            "SELECT position, id, status FROM entries WHERE collection = ? AND source = ? AND "
            f"+owner = ? AND +kind = 'passage' AND position > ? ORDER BY position LIMIT {10 * PAGE}"
        )
        after = 0
        while rows := self._read(query, self._collection, source, self._owner, after):
            yield [row[1:] for row in rows]
            after = rows[-1][0]

    def set(self, source: str, content_hash: str | None, drop: Sequence[str] = ()) -> None:
        """In one step, record a file's hash (None: the file is gone) and delete some passages.

        What drew on those is retired.
        """
        with self._store.together() as db:
            create_collection(db, self._collection)
            if drop:
                self._store.erasure.delete(db, [*drop], erase=False)
                self._store.entries.follow(drop)
            key = (self._collection, self._owner, source)
            db.run(f"DELETE FROM documents WHERE {_OWN} AND source = ?", *key)
            if content_hash is not None:
                columns = "collection, owner, source, content_hash"
                db.run(f"INSERT INTO documents ({columns}) VALUES (?, ?, ?, ?)", *key, content_hash)
