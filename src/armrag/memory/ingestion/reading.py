"""Read files into batches of passages. A batch may span files, and a file may span batches."""

import hashlib
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from armrag.core.entries import Entry, Passage
from armrag.core.errors import InputError
from armrag.core.records import Vectors, digest
from armrag.memory.ingestion.earlier import Earlier, number
from armrag.memory.ingestion.files import reason, size_of, version_of
from armrag.memory.store import READER, UNFINISHED, Store
from armrag.models import encoders
from armrag.models.encoders import Encoder
from armrag.models.encoders.precomputed import Precomputed
from armrag.readers.chunking import chunk
from armrag.readers.documents import Section, Unread, read_document

_BATCH, _BATCH_WITH_VECTORS = 256, 5000
_FEWEST_TOKENS = 32


@dataclass
class File:
    """One that is being added. Reading fills this in, and is done with it by its last part."""

    path: Path
    source: str
    sections: Iterable[Section | Unread] | None = None
    """If the caller reads it in its own way."""
    is_upload: bool = False
    content_hash: str = ""
    known_hash: str | None = None
    """What the collection recorded for it before."""
    is_unchanged: bool = False
    replaces: bool = False
    """Searches find passages of another version."""
    returns: bool = False
    """Some of its passages were retired because it had lost them."""
    is_whole: bool = True
    fault: str = ""
    """Why reading it broke off."""
    rows: int = 0
    kept: "array[int]" = field(default_factory=lambda: array("Q"))
    """The ids of this version's passages."""
    stored: int = 0

    @property
    def is_reread(self) -> bool:
        """Its bytes are as they were, but another reader read them."""
        return not self.is_unchanged and content_of(self.known_hash) == content_of(
            self.content_hash
        )


def content_of(content_hash: str | None) -> str:
    """The part of a file's hash that does not depend on the reader."""
    return re.sub(r"^\d+:", "", content_hash or "")


@dataclass
class Part:
    """Some of a file's passages."""

    file: File
    new: list[Entry] = field(default_factory=list)
    moved: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """New metadata for passages that are stored."""
    stands_alone: bool = True
    """It holds only rows that are whole documents."""
    is_last: bool = False


@dataclass
class Batch:
    """What is encoded at once, and stored in one transaction."""

    parts: list[Part] = field(default_factory=list)
    vectors: dict[str, Vectors] = field(default_factory=dict)
    """By id."""
    size: int = 0
    done: int = 0
    """The bytes of all files that it brings the run to."""


class FileReading:
    """`vectors` has a row for each section of the only file, which are then not chunked."""

    def __init__(
        self,
        store: Store,
        encoder: Callable[[], Encoder],
        encoding: str | None,
        vectors: Precomputed | None,
        on_unread: Callable[[str], None],
    ) -> None:
        self._store, self._encoder, self._encoding = store, encoder, encoding
        self._vectors, self._on_unread = vectors, on_unread
        self._batch, self._done = Batch(), 0
        self._most = _BATCH_WITH_VECTORS if vectors else _BATCH
        self._now = datetime.now(UTC).isoformat(timespec="seconds")

    def batches(self, files: Iterable[File]) -> Iterator[Batch]:
        """All that is to be done for some files, in order."""
        known = self._store.documents.hashes()
        for file in files:
            end, version = self._done + size_of(file.path), version_of(file.path)
            file.known_hash = known.get(file.source)
            self._batch.parts.append(Part(file))
            self._identify(file)
            if not (file.fault or file.is_unchanged):
                yield from self._read(file, end)
                if not file.fault and version_of(file.path) != version:
                    file.is_whole = False
                    self._on_unread(f"{file.path} changed while it was read. Add it again.")
            self._batch.parts[-1].is_last, self._done = True, end
            self._batch.size += 1
            if self._batch.size >= self._most:
                yield self._taken()
        if self._batch.parts:
            yield self._taken()

    def check_vectors(self, path: Path) -> None:
        """Raise unless they belong to that file, before any is stored."""
        assert self._vectors
        sampled, texts, count = set(self._vectors.sampled()), [], 0
        for section in read_document(path, self._encoding, by_row=True):
            if isinstance(section, Unread) and not section.is_fault:
                continue
            if isinstance(section, Unread) or "line" not in section.metadata:
                raise InputError(f"{path} is not a file of rows, as --vectors needs. Give one.")
            if count in sampled:
                texts.append(self._passage("", section, section.text).searched)
            count += 1
        self._vectors.check_count(count)
        self._vectors.check_texts(self._encoder(), texts, "passage")

    def _identify(self, file: File) -> None:
        try:
            file.source.encode()
            if not file.path.is_file():
                file.fault = f"{file.path} is a broken link, or not an ordinary file."
                return
            with file.path.open("rb") as opened:
                content = hashlib.file_digest(opened, "sha256").hexdigest()
        except UnicodeError:
            file.fault = f"The name {file.source!a} is not Unicode. Rename it."
        except OSError as error:
            file.fault = reason(error)
        else:
            file.content_hash = READER + digest(1, content, self._encoding)  # as in every release
            file.is_unchanged = file.content_hash == file.known_hash

    def _read(self, file: File, end: int) -> Iterator[Batch]:
        earlier = Earlier(self._store, file.source)
        file.replaces = earlier.is_shown and file.known_hash != UNFINISHED + file.content_hash
        file.returns = earlier.is_marked
        count, window = encoders.token_counter(self._encoder())
        met: list[tuple[Entry, int]] = []
        for row, section in enumerate(self._sections(file)):
            texts: Iterable[str] = filter(None, [section.text])
            if not self._vectors:
                room = window - count("\n".join(filter(None, (section.title, section.heading))))
                texts = chunk(section.text, count, max(_FEWEST_TOKENS, room))
            for at, text in enumerate(texts):
                # A row that is a document stays in one batch, unless it is far longer than one.
                is_cut = not section.is_document or at > 10 * self._most
                if self._batch.size + len(met) >= self._most and (is_cut or not at):
                    self._batch.parts[-1].stands_alone &= not at
                    self._sort(met, earlier)
                    yield self._taken()
                    self._batch.parts.append(Part(file))
                    met = []
                self._batch.parts[-1].stands_alone &= not is_cut
                met.append((self._passage(file.source, section, text), row))
                self._done = min(end - 1, self._done + len(text))  # a stand-in for its bytes
        self._sort(met, earlier)

    def _sections(self, file: File) -> Iterator[Section]:
        by_row = self._vectors is not None
        try:
            for part in file.sections or read_document(file.path, self._encoding, by_row=by_row):
                if isinstance(part, Unread):
                    file.is_whole &= not part.is_fault
                    self._on_unread(part.message)
                else:
                    file.rows += part.is_document and bool(part.text)
                    yield part
        except InputError as error:
            file.fault = str(error)
        except OSError as error:
            file.fault = reason(error)

    def _passage(self, source: str, section: Section, text: str) -> Entry:
        return Passage(
            text=text,
            source=source,
            title=section.title,
            page=section.page,
            heading=section.heading,
            metadata=section.metadata,
            created=self._now,
            owner=self._store.owner,
        )

    def _sort(self, met: list[tuple[Entry, int]], earlier: Earlier) -> None:
        """Put passages in the latest part, as new or moved, with any vectors that are at hand."""
        batch, part = self._batch, self._batch.parts[-1]
        batch.size += len(met)
        part.file.kept.extend(number(entry.id) for entry, _ in met)
        held, rows = {}, []
        for entry, row in met:
            if (is_repeat := earlier.meet(entry)) is None:
                part.new.append(entry)
                rows.append(row)
            elif not is_repeat:
                held[entry.id] = entry.metadata
        for stored in self._store.entries.get([*held]) if held else ():
            if stored.metadata != held[stored.id]:
                part.moved[stored.id] = held[stored.id]
        if self._vectors and rows:
            batch.vectors.update(
                zip((e.id for e in part.new), self._vectors.rows(rows), strict=True)
            )
        elif twins := {entry.id: twin for entry in part.new if (twin := earlier.twin(entry))}:
            old = self._store.entries.vectors([*twins.values()])
            batch.vectors |= {name: old[twin] for name, twin in twins.items() if twin in old}

    def _taken(self) -> Batch:
        batch, self._batch = self._batch, Batch()
        batch.done = self._done
        return batch
