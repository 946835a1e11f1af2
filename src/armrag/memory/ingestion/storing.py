"""Store a file's passages so that searches see one version of it, whenever the process dies.

Until a file's last part, its new passages are pending. That part's transaction makes them active
and deletes the outdated ones. Only rows that are documents, and replace nothing, need not wait.
Only a file that was read whole deletes any: what else a file seems to have lost is retired.
"""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from armrag.core.entries import EDITS
from armrag.core.records import Fingerprint
from armrag.memory.ingestion.earlier import number
from armrag.memory.ingestion.reading import Batch, File, Part
from armrag.memory.ingestion.retiring import bring_back, retire, retire_file
from armrag.memory.store import UNFINISHED, Store

_RETIRED = "Its passages that were not found are retired, until it has them again: {}."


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
    """Passages that were outdated, or that `sync` erased."""
    unchanged: int = 0
    """Files that needed no reading."""
    unread: list[str] = field(default_factory=list)
    """Each file or page that could not be read, with the reason."""
    retired: int = 0
    """Passages whose file is gone, or no longer shows them. They can be restored."""
    restored: int = 0
    """Retired passages that are active again, since their file has them again."""
    reread: int = 0
    """Unchanged files that were read again, since an older reader had read them."""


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
        self._moved: IO[str] | None = None
        """The new metadata of the file in hand, which waits on disk for the file's last part."""

    def close(self) -> None:
        """Drop the metadata that waits."""
        if self._moved:
            self._moved.close()
        self._moved = None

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
                    if part.is_last:
                        self.close()

    def _go_on(self, part: Part, batch: Batch, encoder: Fingerprint) -> None:
        file = part.file
        self._store.documents.set(
            file.source, "" if file.replaces else UNFINISHED + file.content_hash
        )
        if file.replaces or not part.stands_alone:
            part.new = [entry.amended(status="pending") for entry in part.new]
        self._add(part, batch, encoder)
        if part.moved:
            self._moved = self._moved or tempfile.TemporaryFile("w+")  # noqa: SIM115
            print(json.dumps(part.moved), file=self._moved)

    def _finish(self, part: Part, batch: Batch, encoder: Fingerprint) -> None:
        file, store, report = part.file, self._store, self._report
        waiting, outdated, is_all_here = self._stock(part)
        if not (is_all_here or file.fault):
            report.passages -= file.stored
            self._unread(f"Another process changed {file.path} in the memory. Add it again.")
            return
        if not file.kept or (file.fault and (file.replaces or not file.stored)):
            self._abandon(file)
            return
        self._add(part, batch, encoder)
        if file.returns:
            report.restored += bring_back(store, file.source, {*outdated})
        self._move(part)
        store.entries.set_status(waiting, "active")
        report.documents += file.rows or 1
        report.reread += file.is_reread
        if file.is_whole and not file.fault:
            outdated = self._spare_edits(file, outdated) if file.is_reread else outdated
            store.documents.set(file.source, file.content_hash, outdated)
            report.removed += len(outdated)
            return
        store.documents.set(file.source, "", self._pending(file))
        if file.fault:
            self._unread(f"{file.fault} {file.stored} earlier passages are added.")
        if retired := retire(store, file.source, outdated):
            report.retired += retired
            self._unread(f"Only part of {file.path} was read. {_RETIRED.format(retired)}")

    def _spare_edits(self, file: File, outdated: list[str]) -> list[str]:
        """The file has not changed, so a person's corrections of it are retired, never deleted."""
        entries, gone = self._store.entries.all(source=file.source), {*outdated}
        edits = [
            e.id for e in entries if e.id in gone and EDITS in e.metadata and e.status == "active"
        ]
        if retired := retire(self._store, file.source, edits):
            self._report.retired += retired
            self._unread(
                f"{file.path} now reads differently, so your edits of it are retired. To keep one, "
                f"use armrag restore with its id: {', '.join(edits)}."
            )
        return sorted(gone - {*edits})

    def _abandon(self, file: File) -> None:
        """Leave what was stored before, unless a file on disk has been emptied."""
        store, said = self._store, file.fault
        if waiting := self._pending(file):
            store.documents.set(file.source, None if file.known_hash is None else "", waiting)
        self._report.passages -= file.stored
        if file.is_whole and not file.fault:
            said = f"{file.path} holds no text."
            if not file.is_upload and (retired := retire_file(store, file.source)):
                self._report.retired += retired
                said += f" {_RETIRED.format(retired)}"
        if said:
            self._unread(said)

    def _pending(self, file: File) -> list[str]:
        pages = self._store.documents.passages(file.source)
        return [name for page in pages for name, status in page if status == "pending"]

    def _move(self, last: Part) -> None:
        if self._moved:
            self._moved.seek(0)
            for line in self._moved:
                self._store.entries.set_metadata(json.loads(line))
        if last.moved:
            self._store.entries.set_metadata(last.moved)

    def _stock(self, part: Part) -> tuple[list[str], list[str], bool]:
        """This version's pending passages, other versions', and whether none is missing."""
        kept = np.unique(np.asarray(part.file.kept))
        is_here = np.isin(kept, np.array([number(entry.id) for entry in part.new], np.uint64))
        waiting, outdated, retired = [], [], set()
        for page in self._store.documents.passages(part.file.source):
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
            entries = self._store.entries.all(source=part.file.source)
            edits = {entry.id for entry in entries if str(entry.metadata.get(EDITS)) in retired}
            outdated = [name for name in outdated if name not in edits]
        return waiting, outdated, bool(is_here.all())

    def _add(self, part: Part, batch: Batch, encoder: Fingerprint) -> None:
        if part.new:
            vectors = np.stack([batch.vectors[entry.id] for entry in part.new])
            part.file.stored += (stored := self._store.entries.add(part.new, vectors, encoder))
            self._report.passages += stored
