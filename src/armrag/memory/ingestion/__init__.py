"""Keep a collection's passages in step with files. Reading, encoding and storing overlap."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from armrag.core.errors import InputError, RequestRefusedError, some_of
from armrag.core.parallel import ahead
from armrag.core.records import Fingerprint, Progress, Vectors
from armrag.memory.ingestion.earlier import number
from armrag.memory.ingestion.files import files_in, gone_from, is_gone, size_of, source_path
from armrag.memory.ingestion.reading import Batch, File, FileReading, Part
from armrag.memory.ingestion.renaming import carry_edits, new_names
from armrag.memory.ingestion.retiring import retire_file
from armrag.memory.ingestion.storing import AddReport, Storing
from armrag.memory.store import Store
from armrag.models import encoders
from armrag.models.encoders import Encoder
from armrag.models.encoders.precomputed import Precomputed
from armrag.readers.documents import SUFFIXES, Section
from armrag.readers.uploads import upload_name

__all__ = ["AddReport", "Ingestion", "source_path"]

_log = logging.getLogger(__name__)


class Ingestion:
    """One run of `add`."""

    def __init__(
        self,
        store: Store,
        encoder: Callable[[], tuple[Encoder, Fingerprint]],
        encoding: str | None,
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self._store, self._encoder, self._encoding = store, cache(encoder), encoding
        self._on_progress = on_progress or (lambda _: None)
        self._report = AddReport()
        self._encode: Callable[[list[str]], Vectors] = self._encode_here
        self._concurrency = 1

    def use_ray(self, address: str, base_url: str | None) -> None:
        """Encode on a cluster. This process still reads and stores."""
        from armrag.models.encoders.remote import RemotePassages

        remote = RemotePassages(address, self._encoder()[1], base_url)
        self._encode, self._concurrency = remote, remote.concurrency

    def run(self, given: Sequence[str | os.PathLike[str]], sync: bool, vectors: Any) -> AddReport:
        """Add files and folders. What has left those folders is retired, or with `sync` erased."""
        paths, store, report = list(map(source_path, given)), self._store, self._report
        known = store.documents.hashes()
        gone = gone_from(paths, known)
        for path in paths:
            if is_gone(str(path)) and not (sync and str(path) in gone):
                raise InputError(f"There is no file or folder {path}. Check the path.")
        if vectors is not None and not (len(paths) == 1 and paths[0].is_file()):
            raise InputError("Vectors belong to the rows of one file. Name only that file.")
        found = dict.fromkeys(file for path in paths for file in files_in(path, self._unread))
        self._add(files := [File(file, str(file)) for file in found], vectors)
        renamed = new_names(store, files, known)
        for old, new in renamed.items():
            carry_edits(store, old, new, self._encode, self._encoder()[1])
        if sync:
            self._erase(gone)
        self._retire(sorted({*renamed} - {*gone} if sync else {*renamed, *gone}))
        is_done = report.documents or report.unchanged or report.removed or report.retired
        if not (is_done or ((sync or gone) and not files)):
            formats = "Give files of these kinds: " + " ".join(SUFFIXES)
            remedy = "Mend what is named above." if report.unread else formats
            raise InputError(f"Nothing could be added. {remedy}")
        return report

    def add_sections(self, path: Path, sections: Iterable[Section]) -> None:
        """Add one file that the caller reads in its own way."""
        self._add([file := File(path, str(path), sections)])
        if file.fault:
            raise InputError(file.fault)

    def add_upload(self, name: str, content: bytes) -> AddReport:
        """Add a file that is on no path here. Its source is `upload:NAME`."""
        name = upload_name(name)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(content)
            self._add([File(path, f"upload:{name}", is_upload=True)])
        report = self._report
        report.unread = [message.replace(str(path), name) for message in report.unread]
        if not (report.documents or report.unchanged):
            raise InputError(" ".join(report.unread))
        return report

    def _retire(self, sources: list[str]) -> None:
        counts = {source: retire_file(self._store, source) for source in sources}
        self._report.retired += sum(counts.values())
        if named := [source for source, count in counts.items() if count]:
            _log.warning(
                "Gone, so retired: %s. To undo that, put it back and add it. To erase, add --sync.",
                some_of(named, 1),
            )

    def _erase(self, sources: list[str]) -> None:
        store = self._store
        if lost := [
            name for file in sources for page in store.documents.passages(file) for name, _ in page
        ]:
            self._report.removed += store.erasure.forget(lost)
        for source in sources:
            store.documents.set(source, None)

    def _add(self, files: list[File], vectors: Any = None) -> None:
        store, report = self._store, self._report
        given = None if vectors is None else Precomputed(vectors, self._encoder()[1])
        reading = FileReading(
            store, lambda: self._encoder()[0], self._encoding, given, self._unread
        )
        storing = Storing(store, lambda: self._encoder()[1], report, self._unread)
        if given:
            reading.check_vectors(files[0].path)
        total = sum(size_of(file.path) for file in files)
        batches = ahead(self._encoded, reading.batches(files), self._concurrency)
        with closing(batches), closing(storing):
            for batch, encoded in batches:
                storing.store(batch)
                report.encoded += encoded
                self._on_progress(
                    Progress("Adding", batch.done, total, report.passages, in_bytes=True)
                )

    def _encoded(self, batch: Batch) -> tuple[Batch, int]:
        """With a vector for each new passage, and how many had to be made."""
        new = (entry for part in batch.parts for entry in part.new)
        wanted = {entry.id: entry.searched for entry in new if entry.id not in batch.vectors}
        if texts := [*dict.fromkeys(wanted.values())]:
            made = self._vectors(texts)
            batch.vectors |= {name: made[text] for name, text in wanted.items() if text in made}
            for part in batch.parts:
                self._leave_out(part, {entry.id for entry in part.new} - batch.vectors.keys())
        return batch, len(texts)

    def _vectors(self, texts: list[str]) -> dict[str, Vectors]:
        """By text, for those that the encoder's server does not refuse."""
        try:
            return dict(zip(texts, self._encode(texts), strict=True))
        except RequestRefusedError as error:
            if middle := len(texts) // 2:
                return self._vectors(texts[:middle]) | self._vectors(texts[middle:])
            _log.warning("%r: %s", texts[0][:60], error)
            return {}

    def _leave_out(self, part: Part, refused: set[str]) -> None:
        if not refused:
            return
        part.new = [entry for entry in part.new if entry.id not in refused]
        part.file.is_whole = False
        for name in map(number, refused):
            while name in part.file.kept:
                part.file.kept.remove(name)
        self._unread(f"The encoder refused {len(refused)} of the passages in {part.file.path}.")

    def _encode_here(self, texts: list[str]) -> Vectors:
        return encoders.encode(self._encoder()[0], texts, "passage")

    def _unread(self, message: str) -> None:
        self._report.unread.append(message)
        _log.warning("%s", message)
