"""Add, search and forget entries."""

import logging
import shlex
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from armrag import encoders
from armrag.encoders import Encoder
from armrag.errors import InputError
from armrag.records import Entry, Fingerprint, Hit, Kind, Vectors
from armrag.retrieval import Query, find_retriever
from armrag.store import Scope, open_store

_log = logging.getLogger(__name__)

DEFAULT_COLLECTION = "default"
DEFAULT_K = 3
_ENCODE_AT_ONCE = 512


class Memory:
    """One collection of a memory file. Threads and processes may share it.

    The encoder is the one that the collection was built with, and is loaded when first needed.
    `base_url` is the server of an `openai:` encoder.
    """

    def __init__(
        self,
        path: str | PathLike[str] = "armrag.db",
        collection: str = DEFAULT_COLLECTION,
        *,
        encoder: str | Encoder | None = None,
        base_url: str | None = None,
    ) -> None:
        self.path = path
        self.collection = collection
        self.store = open_store(path, collection)
        self._base_url = base_url
        self._chosen = encoder
        self._loaded: tuple[Encoder, Fingerprint] | None = None
        self._lock = threading.Lock()
        if encoder is not None and self.store.fingerprint():
            self._encoder()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file."""
        self.store.close()

    def sibling(self, collection: str) -> "Memory":
        """Another collection of the same file."""
        return Memory(self.path, collection, encoder=self._chosen, base_url=self._base_url)

    def remember(self, entries: Iterable[Entry]) -> int:
        """Store entries, all or none, and return how many were new."""
        given = {entry.id: entry for entry in entries}
        for known in self.store.get(list(given)):
            del given[known.id]
        if not given:
            return 0
        now = datetime.now(UTC).isoformat(timespec="seconds")
        new = [replace(entry, created=entry.created or now) for entry in given.values()]
        encoder, fingerprint = self._encoder()
        return self.store.add(new, _vectors(encoder, new), fingerprint)

    def search(
        self,
        text: str,
        k: int | None = None,
        *,
        retriever: str | None = None,
        kind: Kind | None = None,
        where: Mapping[str, object] | None = None,
        floor: float | Literal["auto"] | None = None,
    ) -> list[Hit]:
        """The best k active entries, at most one for each problem.

        `where` keeps entries whose metadata has those values. `floor` drops hits whose cosine
        with the text is lower, whatever the retriever; "auto" is the collection's own floor.
        """
        settings = self.store.settings()
        retrieve = find_retriever(retriever or settings.get("retriever", "dense"))
        k = settings.get("k", DEFAULT_K) if k is None else k
        if k < 0:
            raise InputError(f"k is {k}. Ask for 0 hits or more.")
        if not k or not self.store.fingerprint():
            return []
        text = text.encode(errors="replace").decode()

        @cache
        def vector() -> Vectors:
            row: Vectors = encoders.encode(self._encoder()[0], [text])[0]
            return row

        hits = retrieve(self.store, Query(text, vector, Scope(kind, where or {})), k)
        if floor is None or not hits:
            return hits
        least = settings.get("floor", self._encoder()[1].floor) if floor == "auto" else floor
        unit = encoders.normalised(vector())
        stored = self.store.vectors([hit.entry.id for hit in hits])
        near = {name for name, row in stored.items() if encoders.normalised(row) @ unit >= least}
        return [hit for hit in hits if hit.entry.id in near]

    def entries(self) -> Iterator[Entry]:
        """Every active or retired entry, oldest first."""
        return (entry for entry in self.store.entries() if entry.status != "pending")

    def forget(self, *ids: str, source: str | PathLike[str] | None = None) -> int:
        """Erase entries by id, or all that came from a file. Returns how many there were."""
        found = {entry.id for entry in self.store.get(ids)}
        if unknown := [name for name in ids if name not in found]:
            _log.warning("Collection %r has no entry %s.", self.collection, ", ".join(unknown))
        if source is not None:
            for name in {str(source), str(Path(source).expanduser().resolve())}:
                found.update(entry.id for entry in self.store.entries(source=name))
        return self.store.forget(sorted(found)) if found else 0

    def stats(self) -> dict[str, Any]:
        """Counts of active entries, and what the collection remembers about its task."""
        totals: Counter[str] = Counter()
        origins: Counter[str] = Counter()
        for kind, status, origin, count in self.store.counts():
            totals[kind if status == "active" else status] += count
            origins[origin] += count if (kind, status) == ("rationale", "active") else 0
        fingerprint, settings = self.store.fingerprint(), self.store.settings()
        return {
            "collection": self.collection,
            "rationales": totals["rationale"],
            "passages": totals["passage"],
            "retired": totals["retired"],
            "origins": dict(+origins),
            "encoder": fingerprint and fingerprint.name,
            "floor": settings.get("floor", fingerprint and fingerprint.floor),
            "verifier": settings.get("verifier"),
            "instructions": settings.get("instructions"),
            "collections": self.store.collections(),
        }

    def reencode(self, encoder: str | Encoder) -> int:
        """Change the collection's encoder, in one step. Returns how many entries it holds."""
        opened = encoders.open_encoder(encoder, self._base_url)
        fingerprint = encoders.fingerprint(opened)
        vectors: dict[str, Vectors] = {}
        while True:  # another process may add entries meanwhile
            if left := [entry for entry in self.store.entries() if entry.id not in vectors]:
                vectors.update(zip((e.id for e in left), _vectors(opened, left), strict=True))
            if self.store.replace_vectors(vectors, fingerprint):
                self._chosen, self._loaded = None, (opened, fingerprint)
                return len(vectors)

    def check_encoder(self) -> None:
        """Load the encoder now, so that a fault in it shows before any model is paid."""
        self._encoder()

    def _encoder(self) -> tuple[Encoder, Fingerprint]:
        stored = self.store.fingerprint()
        with self._lock:
            outdated = stored and self._loaded and not stored.matches(self._loaded[1])
            if self._loaded is None or (outdated and self._chosen is None):
                name = self._chosen or (stored.name if stored else encoders.DEFAULT_ENCODER)
                opened = encoders.open_encoder(name, self._base_url)
                self._loaded = opened, encoders.fingerprint(opened)
            loaded = self._loaded
        if stored and not stored.matches(mine := loaded[1]):
            words = ["--memory", str(self.path), "--collection", self.collection]
            raise InputError(
                f"This collection was encoded with {stored.name}, and {mine.name} gives other "
                "vectors. Leave out --encoder, or re-encode it with: "
                f"armrag reencode {shlex.join([*words, '--encoder', mine.name])}"
            )
        return loaded


def _vectors(encoder: Encoder, entries: Sequence[Entry]) -> Vectors:
    rows: dict[str, Vectors] = {}
    for start in range(0, len(entries), _ENCODE_AT_ONCE):
        part = entries[start : start + _ENCODE_AT_ONCE]
        for kind in {entry.kind for entry in part}:
            texts = {entry.id: entry.searched for entry in part if entry.kind == kind}
            rows.update(zip(texts, encoders.encode(encoder, [*texts.values()], kind), strict=True))
    return np.stack([rows[entry.id] for entry in entries])
