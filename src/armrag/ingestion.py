"""Keep a collection's passages in step with files."""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import numpy as np

from armrag import encoders
from armrag.encoders import Encoder
from armrag.errors import InputError
from armrag.readers.chunking import chunk
from armrag.readers.documents import SUFFIXES, Section, Unread, read_document
from armrag.records import Entry, Fingerprint, Progress, Vectors, digest, storable
from armrag.store import Store

_log = logging.getLogger(__name__)

_RECIPE = 1
"""Raised whenever reading or chunking changes, so that `add` reads each file again."""
_BATCH = 256
_FEWEST_TOKENS = 32
_MOST_NAMED = 20
_LONGEST_NAME = 200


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


class Ingestion:
    """One run of `add`. A file's outdated passages go only once all its new ones are stored."""

    def __init__(
        self,
        store: Store,
        encoder: Callable[[], tuple[Encoder, Fingerprint]],
        encoding: str | None,
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self._store, self._encoder, self._encoding = store, encoder, encoding
        self._on_progress = on_progress or (lambda _: None)
        self._report = AddReport()
        self._done = self._end = self._total = self._rows = 0

    def run(self, given: Sequence[str | os.PathLike[str]], sync: bool) -> AddReport:
        """Add files and folders. With `sync`, also erase what is no longer in those folders."""
        paths = list(map(source_path, given))
        known, report = self._store.documents(), self._report
        gone = [
            source
            for source in known
            if sync and any(map(Path(source).is_relative_to, paths)) and _is_gone(source)
        ]
        for path in paths:
            if _is_gone(str(path)) and str(path) not in gone:
                raise InputError(f"There is no file or folder {path}. Check the path.")
        sizes = {file: _size(file) for path in paths for file in self._files(path)}
        self._total = sum(sizes.values())
        for file, size in sizes.items():
            end = self._done + size
            try:
                self._add(file, str(file), known.get(str(file)), end, self._sections(file))
            except _UnreadableError as error:
                self._unread(str(error))
            self._advance(end)
        if lost := [name for source in gone for name in self._store.passage_ids(source)]:
            report.removed += self._store.forget(lost)
        for source in gone:
            self._store.set_document(source, None)
        if not (report.documents or report.unchanged or report.removed or (sync and not sizes)):
            formats = "Give files of these kinds: " + " ".join(SUFFIXES)
            remedy = "Mend what is named above." if report.unread else formats
            raise InputError(f"Nothing could be added. {remedy}")
        return report

    def add_sections(self, file: Path, sections: Iterable[Section]) -> None:
        """Add one file that the caller reads in its own way."""
        self._total = _size(file)
        try:
            known = self._store.documents().get(str(file))
            self._add(file, str(file), known, self._total, sections)
        except _UnreadableError as error:
            raise InputError(str(error)) from None

    def add_upload(self, name: str, content: bytes) -> AddReport:
        """Add a file that is on no path here. Its source is `upload:NAME`."""
        name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", re.split(r"[/\\]", storable(name))[-1]).strip()
        if not name.strip(".") or len(name.encode()) > _LONGEST_NAME:
            raise InputError(f"Give the file a name of 1 to {_LONGEST_NAME} bytes.")
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, name)).write_bytes(content)
            source, report = f"upload:{name}", self._report
            try:
                known = self._store.documents().get(source)
                self._add(file, source, known, len(content), self._sections(file))
            except _UnreadableError as error:
                report.unread.append(str(error))
        report.unread = [message.replace(str(file), name) for message in report.unread]
        if not (report.documents or report.unchanged):
            raise InputError(" ".join(report.unread))
        return report

    def _write(self, source: str, sections: Iterable[Section], before: set[str]) -> set[str]:
        """Store the passages of some sections, and return their ids."""
        earlier = self._store.entries(source=source) if before else ()
        # A passage that only moved, to another page say, keeps its vector.
        twins = {digest(entry.searched): entry.id for entry in earlier if entry.id in before}
        seen: set[str] = set()
        passages = self._passages(source, sections, seen)
        while batch := list(islice(passages, _BATCH)):
            stored = {entry.id: entry for entry in self._store.get([e.id for e in batch])}
            self._store_new([entry for entry in batch if entry.id not in stored], twins)
            moved = {e.id: e.metadata for e in batch if stored.get(e.id, e).metadata != e.metadata}
            if moved:
                self._store.set_metadata(moved)
            self._advance(self._done + sum(len(entry.text) for entry in batch), partly=True)
        return seen

    def _files(self, path: Path) -> Iterator[Path]:
        if not path.is_dir():
            yield path
            return
        ignored = []
        for folder, folders, names in os.walk(path, onerror=lambda e: self._unread(_reason(e))):
            folders[:] = sorted(n for n in folders if n[0] != "." and n != "__MACOSX")
            for file in (Path(folder, n) for n in sorted(names) if not n.startswith((".", "~$"))):
                if file.suffix.lower() in SUFFIXES:
                    yield file
                else:
                    ignored.append(str(file.relative_to(path)))
        if ignored:
            more = f" and {len(ignored) - _MOST_NAMED} more" if ignored[_MOST_NAMED:] else ""
            self._unread(
                f"In {path}, these have no known format: {', '.join(ignored[:_MOST_NAMED])}{more}. "
                "To add one as plain text, name it."
            )

    def _add(
        self, file: Path, source: str, known_hash: str | None, end: int, sections: Iterable[Section]
    ) -> None:
        report, self._end = self._report, end
        try:
            source.encode()
            if not file.is_file():
                raise _UnreadableError(f"{file} is a broken link, or not an ordinary file.")
            with file.open("rb") as opened:
                content = hashlib.file_digest(opened, "sha256").hexdigest()
        except UnicodeError:
            raise _UnreadableError(f"The name {source!a} is not Unicode. Rename it.") from None
        except OSError as error:
            raise _UnreadableError(_reason(error)) from None
        if (content_hash := digest(_RECIPE, content, self._encoding)) == known_hash:
            report.unchanged += 1
            return
        self._store.set_document(source, "")
        faults, self._rows = len(report.unread), 0
        before = self._store.passage_ids(source)
        try:
            kept = self._write(source, sections, before)
        except _UnreadableError as error:
            new = sorted(self._store.passage_ids(source) - before)
            if new and not before:
                report.documents += self._rows or 1
                raise _UnreadableError(f"{error} {len(new)} earlier passages are added.") from None
            self._store.set_document(source, "", new)  # two versions must not stand side by side
            report.passages -= len(new)
            raise
        is_whole = len(report.unread) == faults
        if not (kept or is_whole):
            return  # what it held before is all that can be read of it
        if not kept:
            self._unread(f"{file} holds no text.")
        outdated = sorted(self._store.passage_ids(source) - kept)
        self._store.set_document(source, content_hash if kept and is_whole else "", outdated)
        report.documents += self._rows or bool(kept)
        report.removed += len(outdated)

    def _sections(self, file: Path) -> Iterator[Section]:
        try:
            for part in read_document(file, self._encoding):
                if isinstance(part, Unread):
                    self._unread(part.message)
                else:
                    self._rows += part.is_document and bool(part.text)
                    yield part
        except InputError as error:
            raise _UnreadableError(str(error)) from None
        except OSError as error:
            raise _UnreadableError(_reason(error)) from None

    def _passages(
        self, source: str, sections: Iterable[Section], seen: set[str]
    ) -> Iterator[Entry]:
        count, window = encoders.token_counter(self._encoder()[0])
        now = datetime.now(UTC).isoformat(timespec="seconds")
        for section in sections:
            blank = Entry(
                kind="passage",
                source=source,
                title=section.title,
                page=section.page,
                heading=section.heading,
                metadata=section.metadata,
                created=now,
            )
            room = max(_FEWEST_TOKENS, window - count(blank.searched))
            for text in chunk(section.text, count, room):
                if (entry := replace(blank, text=text)).id not in seen:
                    seen.add(entry.id)
                    yield entry

    def _store_new(self, entries: list[Entry], twins: dict[str, str]) -> None:
        if not entries:
            return
        encoder, fingerprint = self._encoder()
        twin = {entry.searched: twins.get(digest(entry.searched), "") for entry in entries}
        old = self._store.vectors(list(twin.values()))
        vectors: dict[str, Vectors] = {
            text: old[name] for text, name in twin.items() if name in old
        }
        if texts := [text for text in twin if text not in vectors]:
            vectors.update(zip(texts, encoders.encode(encoder, texts, "passage"), strict=True))
        rows = np.stack([vectors[entry.searched] for entry in entries])
        self._report.passages += self._store.add(entries, rows, fingerprint)
        self._report.encoded += len(texts)

    def _advance(self, done: int, *, partly: bool = False) -> None:
        """Progress is in bytes. Within a file, its text's length stands in for them."""
        self._done = max(self._done, min(done, self._end - 1)) if partly else done
        stored = self._report.passages
        self._on_progress(Progress("Adding", self._done, self._total, stored, in_bytes=True))

    def _unread(self, message: str) -> None:
        self._report.unread.append(message)
        _log.warning("%s", message)


def source_path(path: str | os.PathLike[str]) -> Path:
    """A name that does not depend on the working directory. A link to a file keeps its own."""
    path = Path(path).expanduser()
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


class _UnreadableError(Exception):
    """This file cannot be read, but the others may be."""


def _reason(error: OSError) -> str:
    return f"Cannot read {error.filename}: {error.strerror}."


def _size(file: Path) -> int:
    return max(1, file.stat().st_size) if os.path.isfile(file) else 1


def _is_gone(source: str) -> bool:
    """Not merely out of reach, as a file in a folder without permission is."""
    try:
        os.stat(source)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
