"""What a collection already holds of a file, in arrays, since a file may have millions of rows."""

from array import array

import numpy as np

from armrag.core.entries import Entry, Passage
from armrag.core.records import digest
from armrag.memory.ingestion.retiring import MARK
from armrag.memory.store import Store


def number(name: str) -> int:
    """An id or another digest, in eight bytes."""
    return int(name, 16)


class Earlier:
    """A file's stored passages, by id and by text."""

    def __init__(self, store: Store, source: str) -> None:
        ids, texts, self.is_shown = array("Q"), array("Q"), False
        self.is_marked = False
        for entry in store.entries.all(source=source):
            if isinstance(entry, Passage):
                ids.append(number(entry.id))
                texts.append(number(digest(entry.searched)))
                self.is_shown |= entry.status != "pending"
                self.is_marked |= MARK in entry.metadata
        order = np.argsort(texts)
        self._texts, self._owners = np.asarray(texts)[order], np.asarray(ids)[order]
        self._ids, self._is_met = np.sort(ids), np.zeros(len(ids), bool)

    def meet(self, entry: Entry) -> bool | None:
        """None if a passage is new. Otherwise, whether it has been met before."""
        if (at := _place(self._ids, entry.id)) is None:
            return None
        is_repeat, self._is_met[at] = bool(self._is_met[at]), True
        return is_repeat

    def twin(self, entry: Entry) -> str | None:
        """The id of one with the same text. A passage that only moved keeps its vector."""
        at = _place(self._texts, digest(entry.searched)) if len(self._texts) else None
        return None if at is None else f"{self._owners[at]:016x}"


def _place(ordered: "np.typing.NDArray[np.uint64]", name: str) -> int | None:
    at = int(ordered.searchsorted(wanted := np.uint64(number(name))))
    return at if at < len(ordered) and ordered[at] == wanted else None
