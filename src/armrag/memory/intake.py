"""Make entries ready to be stored: their ids, times, groups, focuses and vectors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from armrag.core.entries import E, Entry, Passage, Solution
from armrag.core.records import Fingerprint, Vectors, canonical, digest
from armrag.memory.encoder import CollectionEncoder, entry_vectors
from armrag.memory.focusing import Focusing
from armrag.memory.store import Store
from armrag.models.encoders.precomputed import Precomputed

_Encoded = tuple[list[Entry], Vectors, Fingerprint]


@dataclass(frozen=True)
class Intake:
    """Encoding is slow, so it comes before the transaction that stores."""

    _store: Store
    _encoder: CollectionEncoder
    _focusing: Focusing
    _has_own_shapes: Callable[[], bool]

    def unstored(self, entries: Sequence[Entry], vectors: Any) -> _Encoded | None:
        """Those of some entries that are not stored yet, if any."""
        given = None if vectors is None else Precomputed(vectors, self._encoder.load()[1])
        if given:
            given.check_count(len(entries))
        entries = self.named(entries)
        places = {entry.id: at for at, entry in enumerate(entries)}
        for name in self._store.entries.known([*places]):
            del places[name]
        if not (new := [entries[at] for at in places.values()]):
            return None
        return self.encoded(new, given.rows([*places.values()]) if given else None)

    def named(self, entries: Sequence[E]) -> list[E]:
        """As the owner's, and with an id of its own for a row that differs only in metadata."""
        entries = [
            replace(e, owner=self._store.owner) if self._store.owner and not e.owner else e
            for e in entries
        ]
        stored = self._store.entries.get(
            [entry.id for entry in entries if isinstance(entry, Solution)]
        )
        first = {entry.id: canonical(entry.labels) for entry in stored}
        return [
            entry
            if isinstance(entry, Passage)
            or first.setdefault(entry.id, own := canonical(entry.labels)) == own
            else entry.amended(id=digest(entry.id, own))
            for entry in entries
        ]

    def encoded(self, entries: Iterable[Entry], vectors: "Vectors | None" = None) -> _Encoded:
        """All that the store needs to add some entries."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        new = [entry.amended(created=entry.created or now) for entry in entries]
        encoder, fingerprint = self._encoder.load()
        new = self._focusing.focused(new) if vectors is None else new
        return (
            self._grouped(new),
            entry_vectors(encoder, new) if vectors is None else vectors,
            fingerprint,
        )

    def _grouped(self, entries: list[Entry]) -> list[Entry]:
        """Only a refit can run a user's own shape function."""
        if all(isinstance(e, Passage) for e in entries) or self._has_own_shapes():
            return entries
        from armrag.tasks.shapes import shape_of

        return [
            entry.amended(group=shape_of(entry.solved).group)
            if isinstance(entry, Solution) and not entry.group
            else entry
            for entry in entries
        ]
