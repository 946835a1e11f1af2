"""What the SQL verifier needs from a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from armrag.core.records import Verdict

MAX_ROWS = 100_000
MAX_BYTES = 50_000_000

Row = tuple[Any, ...]
Reader = Callable[[str, int], list[Row]]


class Single(float):
    """A number that the database held in single precision, so only six digits of it count."""


class QueryError(Exception):
    """A query gave no result."""

    def verdict(self, query: str | None, subject: str = "the query") -> Verdict:
        """Wrong if the fault is the query's, and otherwise unchecked."""
        if isinstance(self, BadQueryError):
            return Verdict(False, query, f"{subject} fails: {self}")
        return Verdict(None, query, str(self))


class BadQueryError(QueryError):
    """The database refused the query."""


class NoResultError(QueryError):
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

    @property
    def views(self) -> dict[str, str]:
        """The query behind each view, by the name that its `Table` has."""

    def copy(self, contents: Contents, seconds: float) -> AbstractContextManager[Reader]:
        """Runs queries as if these tables held only these rows. The database is not written to."""


class SqlData(ABC):
    """Runs queries that cannot be trusted."""

    name: str
    product: str
    dialect: str
    stamp_query: str
    """Its rows differ whenever the schema does. It is cheap enough for every request to run."""

    def rows(self, query: str, most: int) -> list[Row]:
        """Up to `most` rows of one read-only query."""
        with self.snapshot() as snapshot:
            return snapshot.rows(query, most)

    @abstractmethod
    def tables(self) -> list[Table]:
        """The schema."""

    @abstractmethod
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
