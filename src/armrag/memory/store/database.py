"""What SQLite and PostgreSQL each provide, so that one `Store` serves both.

Statements are written in the SQL that the two share. `?` takes a value, and `IN ?` a list.
A plus sign before a column keeps SQLite from using that column's index.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from armrag.core.records import Finding, Kind, Vectors

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Row: TypeAlias = tuple[Any, ...]
Positions: TypeAlias = "NDArray[np.int64]"
"""Entries' row numbers. Within a collection they rise in the order of commits, and none returns."""
Scored: TypeAlias = "tuple[Positions, Vectors]"
"""Some entries, and about their inner products with a query."""

INDEXED_FROM = 20_000
"""With this many entries of a kind, an approximate index takes over. `benchmarks/scale.py`."""

BESIDE_ENTRIES = (
    "documents", "fitted", "calls", "unsolved", "completions", "verdicts", "usage", "templates",
)  # fmt: skip
"""The other tables whose rows belong to a collection."""


class Session(Protocol):
    """A transaction. A vector goes in as an array, and comes out as little-endian float32 bytes."""

    def rows(self, query: str, *values: object) -> list[Row]:
        """A query's result."""

    def run(self, statement: str, *values: object) -> int:
        """Change some rows, and return their number."""

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """One statement for each row of values."""


class Keywords(Protocol):
    """The keyword index of all collections. It is written in the entries' own transactions."""

    def add(self, db: Session, terms: Iterable[tuple[int, str]]) -> None:
        """Each position's terms, parted by spaces."""

    def delete(self, db: Session, positions: list[int], *, erase: bool) -> None:
        """With `erase`, no record of the deletion may spell out the terms."""

    def counts(self, db: Session, terms: list[str], most: int) -> list[int]:
        """How many entries hold each term, counted no further than `most`."""

    def holding(self, db: Session, phrase: str, most: int) -> list[int]:
        """Some positions whose terms include those of a phrase, in a row."""

    def ranked(
        self, db: Session, counts: Mapping[str, int], most: int | None
    ) -> list[tuple[int, float]]:
        """Positions and BM25 scores, best first, given each term's count."""


class Index(Protocol):
    """An approximate index of one kind of entry in one collection, whatever their status."""

    def is_sound(self) -> bool:
        """False if something has happened to the version in use."""

    def size(self, db: Session) -> int:
        """About how many entries it covers."""

    def refresh(self, db: Session) -> int:
        """Take up the latest version, and return the last position that it covers, or 0."""

    def nearest(
        self, db: Session, vector: Vectors, depth: int, among: "Positions | None"
    ) -> Scored:
        """About the best by inner product. Each of `among`, if that is given, is compared."""

    def follow(self) -> None:
        """Catch up with the entries in the background, if enough of them are new."""

    def erase(self) -> None:
        """Remove deleted entries' vectors from it now."""

    def drop(self, db: Session) -> None:
        """Delete it."""

    def examine(self) -> Finding | None:
        """Its state, if there are enough entries for one."""

    def mend(self) -> None:
        """Build it, or bring it up to date, now."""

    def close(self, *, finish: bool) -> None:
        """Wait for its upkeep to finish, or else stop that."""


class Database(Protocol):
    """A whole memory. A thread's transactions nest, as parts of the outermost."""

    name: str
    """For messages. It holds no password."""
    keywords: Keywords

    def rows(self, query: str, *values: object) -> list[Row]:
        """One query's result."""

    def reading(self) -> AbstractContextManager[Session]:
        """A consistent view."""

    def writing(self, collection: str, *, synced: bool = True) -> AbstractContextManager[Session]:
        """All or nothing, and the collection's only writer meanwhile.

        A write that is not `synced` survives the process's death, but perhaps not a power cut.
        """

    def index(self, collection: str, kind: Kind) -> Index:
        """A new handle, which the caller closes."""

    def scrub(self) -> None:
        """Remove deleted rows' bytes from the files, as far as the database allows."""

    def examine(self) -> list[Finding]:
        """The state of its files or its server."""

    def close(self) -> None:
        """Release its connections. It opens again if it is used again."""


def holds_more(db: Session | Database, collection: str, kind: Kind, after: int, count: int) -> bool:
    """Whether at least `count` entries of a kind come after a position."""
    query = (
        "SELECT 1 FROM entries WHERE collection = ? AND kind = ? AND position > ? "
        "ORDER BY position LIMIT 1 OFFSET ?"
    )
    ((last,),) = db.rows("SELECT coalesce(max(position), 0) FROM entries")
    return last - after >= count and bool(db.rows(query, collection, kind, after, count - 1))


def count_change(db: Session, collection: str, *, rewrite: bool) -> None:
    """Tell every process that what it holds is stale: by more than additions, with `rewrite`."""
    statement = "UPDATE collections SET changes = changes + 1, rewrites = rewrites + ? "
    db.run(f"{statement} WHERE name = ?", int(rewrite), collection)


def create_collection(db: Session, name: str) -> None:
    """Unless it exists. Its counters start apart from those of any erased one of that name."""
    statement = "INSERT INTO collections (name, changes, rewrites) VALUES (?, ?, ?)"
    db.run(f"{statement} ON CONFLICT DO NOTHING", name, *[time.time_ns() // 1000] * 2)
