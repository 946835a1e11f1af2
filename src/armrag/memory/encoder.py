"""The encoder that a collection was built with, loaded when needed and held to its fingerprint."""

import shlex
import threading
from collections.abc import Sequence
from copy import copy
from itertools import islice
from pathlib import Path

import numpy as np

from armrag.core.entries import Entry
from armrag.core.errors import InputError
from armrag.core.records import Fingerprint, Kind, Vectors
from armrag.memory.store import Store
from armrag.models import checkpoints, encoders
from armrag.models.encoders import Encoder

_AT_ONCE = 512


class CollectionEncoder:
    """`chosen` is the user's choice. If only its query encoder differs, it finds the passages."""

    def __init__(self, store: Store, chosen: str | Encoder | None, base_url: str | None) -> None:
        self.chosen, self.base_url, self._store = chosen, base_url, store
        self._loaded: tuple[Encoder, Fingerprint] | None = None
        self._trained: Encoder | None = None
        self._lock, self._last_query = threading.Lock(), threading.local()
        if chosen is not None and (stored := store.fingerprint()):
            opened, own = self._open(chosen)
            if stored.shares_passages(own) and not stored.matches(own):
                self.chosen, self._trained = None, opened
            else:
                self._loaded = opened, own
                self.load()

    def load(self) -> tuple[Encoder, Fingerprint]:
        """It follows another process's `reencode`, unless the user has chosen."""
        stored = self._store.fingerprint()
        with self._lock:
            outdated = stored and self._loaded and not stored.matches(self._loaded[1])
            if self._loaded is None or (outdated and self.chosen is None):
                name = stored.name if stored else encoders.DEFAULT_ENCODER
                self._loaded = self._open(self.chosen or name)
            loaded = self._loaded
        if stored and not stored.matches(loaded[1]):
            raise self._changed(stored, loaded[1].name, "Leave out --encoder")
        return loaded

    def query_name(self) -> str:
        """Of the encoder that finds passages."""
        return str(getattr(self._trained, "name", None) or self.load()[1].name)

    def query(self, text: str, kind: Kind | None) -> Vectors:
        """Each thread keeps its last, since one question is searched for once in each kind."""
        encoder = (self._trained if kind != "rationale" else None) or self.load()[0]
        last = self._last_query
        if getattr(last, "encoder", None) is not encoder or last.text != text:
            last.vector = encoders.encode(encoder, [text])[0]
            last.encoder, last.text = encoder, text
        row: Vectors = last.vector
        return row

    def with_queries_of(self, checkpoint: Path) -> "CollectionEncoder":
        """Finding passages with the query encoder of a generator's checkpoint."""
        if self._trained or not (stored := self._store.fingerprint()):
            return self
        opened, own = self._open(str(checkpoint))
        # transformers' checkpoints do not say which passage encoder they were trained with.
        is_stated = (checkpoint / checkpoints.PASSAGE).is_dir()
        same_width = own.query_probe.shape == stored.passage_probe.shape
        if not (stored.shares_passages(own) if is_stated else same_width):
            encoder = own.name if is_stated else f"{own.name},ITS_PASSAGE_ENCODER"
            raise self._changed(stored, encoder, "Choose another --model")
        view = copy(self)
        vars(view).update(_trained=opened)
        return view

    def replace(self, encoder: str | Encoder) -> int:
        """Give every entry another encoder's vector, in one step, and return their number."""
        opened, fingerprint = self._open(encoder)
        vectors: dict[str, Vectors] = {}
        while True:  # another process may add entries meanwhile
            entries = (e for e in self._store.entries.all(by_id=True) if e.id not in vectors)
            while left := [*islice(entries, _AT_ONCE)]:
                vectors.update(zip((e.id for e in left), entry_vectors(opened, left), strict=True))
            if self._store.entries.replace_vectors(vectors, fingerprint):
                self.chosen, self._trained, self._loaded = None, None, (opened, fingerprint)
                self._store.update_settings({"floor": None})  # it was on the old encoder's scale
                return len(vectors)

    def _open(self, encoder: str | Encoder) -> tuple[Encoder, Fingerprint]:
        opened = encoders.open_encoder(encoder, self.base_url)
        return opened, getattr(opened, "own_fingerprint", None) or encoders.fingerprint(opened)

    def _changed(self, stored: Fingerprint, encoder: str, remedy: str) -> InputError:
        store = self._store
        words = ["--memory", store.name, "--collection", store.collection, "--encoder", encoder]
        return InputError(
            f"This collection was encoded with {stored.name}, and {encoder} gives other vectors. "
            f"{remedy}, or re-encode it with: armrag reencode {shlex.join(words)}"
        )


def entry_vectors(encoder: Encoder, entries: Sequence[Entry]) -> Vectors:
    """A row for each, encoded as its kind is."""
    rows: dict[str, Vectors] = {}
    for start in range(0, len(entries), _AT_ONCE):
        part = entries[start : start + _AT_ONCE]
        for kind in {entry.kind for entry in part}:
            texts = {entry.id: entry.searched for entry in part if entry.kind == kind}
            rows.update(zip(texts, encoders.encode(encoder, [*texts.values()], kind), strict=True))
    return np.stack([rows[entry.id] for entry in entries])
