"""Store a file's passages so that searches see one version of it, whenever the process dies.

Until a file's last part, its new passages are pending. That part's transaction makes them active
and deletes the outdated ones. Only rows that are documents, and replace nothing, need not wait.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from armrag.ingestion.earlier import number
from armrag.ingestion.reading import Batch, File, Part
from armrag.records import EDITS, Fingerprint
from armrag.store import UNFINISHED, Store


@dataclass
class AddReport:
    """What one `add` did."""

    documents: int = 0
    """Files that were read, or in a file of documents, its rows."""
    passages: int = 0
    """New passages."""
    encoded: int = 0
    """Those of them whose text the file did not hold before."""
    removed: int = 0
    """Passages that were outdated, or whose file is gone."""
    unchanged: int = 0
    """Files that needed no reading."""
    unread: list[str] = field(default_factory=list)
    """Each file or page that could not be read, with the reason."""


class Storing:
    """It keeps the report."""

    def __init__(
        self,
        store: Store,
        encoder: Callable[[], Fingerprint],
        report: AddReport,
        on_unread: Callable[[str], None],
    ) -> None:
        self._store, self._encoder, self._report, self._unread = store, encoder, report, on_unread

    def store(self, batch: Batch) -> None:
        """In one transaction."""
        for file in (part.file for part in batch.parts):
            self._report.unchanged += file.is_unchanged
            if not file.content_hash:
                self._unread(file.fault)
        if parts := [p for p in batch.parts if p.file.content_hash and not p.file.is_unchanged]:
            encoder = self._encoder()
            with self._store.together():
                for part in parts:
                    (self._finish if part.is_last else self._go_on)(part, batch, encoder)

    def _go_on(self, part: Part, batch: Batch, encoder: Fingerprint) -> None:
        file = part.file
        self._store.set_document(
            file.source, "" if file.replaces else UNFINISHED + file.content_hash
        )
        if file.replaces or not part.stands_alone:
            part.new = [entry._amended(status="pending") for entry in part.new]
        self._add(part, batch, encoder)

    def _finish(self, part: Part, batch: Batch, encoder: Fingerprint) -> None:
        file, store, report = part.file, self._store, self._report
        waiting, outdated, is_all_here = self._stock(part)
        if not (is_all_here or file.fault):
            report.passages -= file.stored
            self._unread(f"Another process changed {file.path} in the memory. Add it again.")
            return
        is_lost = not file.kept and not file.is_whole
        if is_lost or (file.fault and (file.replaces or not file.stored)):
            self._abandon(file)  # what it held before is all that can be read of it
            return
        self._add(part, batch, encoder)
        store.set_status(waiting, "active")
        is_whole = bool(file.kept) and file.is_whole and not file.fault
        store.set_document(file.source, file.content_hash if is_whole else "", outdated)
        report.documents += file.rows or bool(file.kept)
        report.removed += len(outdated)
        if file.fault:
            self._unread(f"{file.fault} {file.stored} earlier passages are added.")
        elif not file.kept:
            self._unread(f"{file.path} holds no text.")

    def _abandon(self, file: File) -> None:
        pages = self._store.passages(file.source)
        waiting = [name for page in pages for name, status in page if status == "pending"]
        self._store.set_document(file.source, "", waiting)
        self._report.passages -= file.stored
        if file.fault:
            self._unread(file.fault)

    def _stock(self, part: Part) -> tuple[list[str], list[str], bool]:
        """This version's pending passages, other versions', and whether none is missing."""
        kept = np.unique(np.asarray(part.file.kept))
        is_here = np.isin(kept, np.array([number(entry.id) for entry in part.new], np.uint64))
        waiting, outdated, retired = [], [], set()
        for page in self._store.passages(part.file.source):
            numbers = np.array([number(name) for name, _ in page], np.uint64)
            for (name, status), at in zip(page, kept.searchsorted(numbers).tolist(), strict=True):
                if at == len(kept) or int(kept[at]) != number(name):
                    outdated.append(name)
                    continue
                is_here[at] = True
                if status == "pending":
                    waiting.append(name)
                elif status == "retired":
                    retired.add(name)
        if retired and outdated:
            entries = self._store.entries(source=part.file.source)
            edits = {entry.id for entry in entries if str(entry.metadata.get(EDITS)) in retired}
            outdated = [name for name in outdated if name not in edits]
        return waiting, outdated, bool(is_here.all())

    def _add(self, part: Part, batch: Batch, encoder: Fingerprint) -> None:
        if part.new:
            vectors = np.stack([batch.vectors[entry.id] for entry in part.new])
            part.file.stored += (stored := self._store.add(part.new, vectors, encoder))
            self._report.passages += stored
        if part.moved:
            self._store.set_metadata(part.moved)
