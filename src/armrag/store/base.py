"""What a database must do to hold a memory."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from armrag.records import (
    Arm,
    Call,
    Completion,
    Entry,
    Finding,
    Fingerprint,
    Fitted,
    Hit,
    Kind,
    Reply,
    Status,
    Vectors,
    problem_key,
)

UNFINISHED = "~"
"""Before a file's hash: some of that version's passages are stored, and no other version's."""


@dataclass(frozen=True)
class Scope:
    """Which of a collection's active entries a search may return."""

    kind: Kind | None = None
    where: Mapping[str, object] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()
    """Problems to leave out."""


class Ledger(Protocol):
    """A collection's live traffic: the replies that await feedback, their verdicts and cost."""

    def add(self, completion: Completion) -> None:
        """Keep one, unless an entry that it drew on has been forgotten meanwhile."""

    def get(self, name: str) -> Completion | None:
        """One that has not expired, from any collection."""

    def waiting(self, offset: int, limit: int) -> list[Completion]:
        """Those without feedback, newest first."""

    def settle(self, completion: Completion) -> None:
        """Record its feedback."""

    def erase(self, ids: Sequence[str]) -> list[str]:
        """Erase those that exist from the files, and return their ids. Their verdicts stay."""

    def expire(self) -> None:
        """Delete every collection's expired ones."""

    def spend(self, arm: Arm, prompt_tokens: int, output_tokens: int) -> None:
        """Count one request under today."""

    def usage(self) -> list[tuple[str, Arm, int, int, int]]:
        """For each day and arm: the requests, and their tokens read and written."""

    def verdicts(self, arm: Arm, latest: int) -> list[tuple[float, bool]]:
        """When each of the latest judged replies was written, and if it was right. Newest first."""


class Store(Protocol):
    """One collection of a database. Every method is safe from any thread or process.

    Searches return at most one entry for each problem.
    """

    name: str
    """The memory's path, or its address without the password."""
    collection: str
    ledger: Ledger

    def together(self) -> AbstractContextManager[object]:
        """Make this thread's reads and writes one step, all or nothing. Do not search within it."""

    def collections(self) -> list[str]:
        """The names of all collections in the same database."""

    def settings(self) -> dict[str, Any]:
        """What the collection remembers about its task."""

    def update_settings(self, changes: Mapping[str, Any]) -> None:
        """Change some settings, and keep the rest. None removes one."""

    def fingerprint(self) -> Fingerprint | None:
        """The encoder that made the stored vectors."""

    def add(self, entries: Sequence[Entry], vectors: Vectors, encoder: Fingerprint) -> int:
        """Store those entries that are new, all or none, and return their number."""

    def replace_vectors(self, vectors: Mapping[str, Vectors], encoder: Fingerprint) -> bool:
        """Swap in another encoder's vectors, by id, and drop what was fitted to the old ones.

        Changes nothing unless all are given.
        """

    def known(self, ids: Sequence[str]) -> set[str]:
        """The ids of those of the entries that exist."""

    def get(self, ids: Sequence[str]) -> list[Entry]:
        """Those of the entries that exist."""

    def vectors(self, ids: Sequence[str]) -> dict[str, Vectors]:
        """The vectors of those of the entries that exist."""

    def entries(self, *, problem: str | None = None, source: str | None = None) -> Iterator[Entry]:
        """Entries of any status, oldest first."""

    def quoting(self, ids: Sequence[str]) -> list[str]:
        """The ids of the rationales that quote any of those passages."""

    def newest(self, kind: Kind | None, status: Status, offset: int, limit: int) -> list[Entry]:
        """One page of entries."""

    def has(self, kind: Kind) -> bool:
        """Whether any entry of that kind is active."""

    def size(self, kind: Kind) -> int:
        """How many of that kind are active. It is quick, and only rough once they are indexed."""

    def counts(self) -> list[tuple[Kind, Status, str, int]]:
        """How many entries there are of each kind, status and origin."""

    def set_status(self, ids: Sequence[str], status: Status) -> None:
        """Retire or restore entries."""

    def set_record(self, name: str, helped: int, hurt: int) -> None:
        """Set how often an entry has helped and hurt."""

    def set_metadata(self, metadata: Mapping[str, Mapping[str, Any]]) -> None:
        """Replace entries' metadata, by id."""

    def documents(self) -> dict[str, str]:
        """Each added file's content hash, by source: empty or `UNFINISHED` unless it is whole."""

    def passages(self, source: str) -> Iterator[list[tuple[str, Status]]]:
        """The id and status of each passage that came from a file, a page at a time."""

    def set_document(self, source: str, content_hash: str | None, drop: Sequence[str] = ()) -> None:
        """In one step, record a file's hash (None: the file is gone) and delete some entries."""

    def forget(self, ids: Sequence[str]) -> int:
        """Erase entries, and every reply that may quote them, from the files."""

    def forget_calls(self) -> None:
        """Erase every saved reply from the files."""

    def nearest(self, vector: Vectors, k: int, scope: Scope) -> list[Hit]:
        """The best entries by inner product. An index may miss a few, but its scores are exact."""

    def cosines(
        self, vector: Vectors, scope: Scope, ids: Sequence[str] | None = None
    ) -> tuple[list[str], Vectors]:
        """The id and cosine of every rationale, or of some, with no limit to one a problem."""

    def matching(self, text: str, k: int, scope: Scope) -> list[Hit]:
        """The best entries by BM25, among those that share a word with `text`."""

    def sample(self, seed: int, k: int, scope: Scope) -> list[Hit]:
        """Entries drawn at random."""

    def fitted(self, retriever: str, known: Fitted | None) -> Fitted | None:
        """What a retriever has learnt: `known` itself, if that is still the latest."""

    def save_fitted(self, retriever: str, fitted: Fitted, groups: Mapping[str, str]) -> Fitted:
        """Replace that, and regroup entries by id. Returns it with its version."""

    def unsolved(self) -> list[str]:
        """The problems that the model has failed at, whether or not it solved them later."""

    def set_unsolved(self, groups: Mapping[str, str]) -> None:
        """Record the group of each problem that the model failed at."""

    def groups(self) -> list[tuple[str, int, int, int]]:
        """For each group: problems held, those that the model solved, and those that it tried."""

    def call(self, key: str) -> Call | None:
        """A finished model call."""

    def save_call(self, call: Call) -> None:
        """Record a finished model call."""

    def examine_database(self) -> list[Finding]:
        """The state of the whole file or server."""

    def examine(self) -> list[Finding]:
        """The state of the collection's indexes and documents."""

    def mend(self) -> None:
        """Build or update each index that needs it, now."""

    def close(self, *, finish: bool = True) -> None:
        """Release the connection, once the index is up to date or else at once."""


def saved_call(
    store: Store, key: str, question: str, make: Callable[[], Reply], hints: tuple[str, ...] = ()
) -> Reply:
    """The reply that is saved under a key, or else a new one, which is then saved."""
    if (call := store.call(key)) is None:
        began, reply = time.monotonic(), make()
        call = Call(key, problem_key(question), key, hints, reply, time.monotonic() - began)
        store.save_call(call)
    return call.reply
