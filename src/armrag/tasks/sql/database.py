"""What the SQL verifier needs from a database."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

MAX_ROWS = 100_000
MAX_BYTES = 50_000_000

Row = tuple[Any, ...]
Reader = Callable[[str, int], list[Row]]


class Single(float):
    """A number that the database held in single precision, so only six digits of it count."""


class BadQueryError(Exception):
    """The database refused the query."""


class NoResultError(Exception):
    """The query may be sound, but a limit or an outage kept its result from us."""


@dataclass(frozen=True)
class Table:
    """A table or view: its name and its columns' names and types, quoted where they need it."""

    name: str
    columns: list[tuple[str, str]]
    keys: list[str]


Contents = list[tuple[Table, list[Row]]]


class Snapshot(Protocol):
    """The database at one moment, so that two queries see the same rows."""

    def rows(self, query: str, most: int) -> list[Row]:
        """Up to `most` rows of one read-only query."""

    def sample(self, table: Table, condition: str, most: int) -> list[Row]:
        """Some rows, as numbers, texts and bytes that `copy` can take."""

    def views(self) -> dict[str, str]:
        """The query behind each view, by the name that its `Table` has."""

    def copy(self, contents: Contents, seconds: float) -> AbstractContextManager[Reader]:
        """Runs queries as if these tables held only these rows. The database is not written to."""


class Database(Protocol):
    """Runs queries that cannot be trusted."""

    name: str
    product: str
    dialect: str

    def rows(self, query: str, most: int) -> list[Row]:
        """Up to `most` rows of one read-only query."""

    def tables(self) -> list[Table]:
        """The schema."""

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """One connection and transaction for several queries."""


def bounded(rows: Iterable[Row], most: int) -> list[Row]:
    """Up to `most` rows, within the limit on size."""
    kept, size = [], 0
    for row in rows:
        size += sum(len(value) if isinstance(value, str | bytes) else 8 for value in row)
        if size > MAX_BYTES:
            raise NoResultError(f"the result is over {MAX_BYTES // 10**6} MB")
        kept.append(row)
        if len(kept) >= most:
            break
    return kept
