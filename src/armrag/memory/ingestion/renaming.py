"""Notice that a file is a stored one under a new name, and keep the edits made to it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from armrag.core.entries import EDITS, Passage, passages_in
from armrag.core.records import Fingerprint, Vectors
from armrag.memory.ingestion.files import is_gone
from armrag.memory.ingestion.reading import File, content_of
from armrag.memory.ingestion.retiring import MARK
from armrag.memory.store import Store


def new_names(store: Store, files: Sequence[File], known: Mapping[str, str]) -> dict[str, str]:
    """For each known file that is gone, from any folder, the one just stored with its content."""
    stored = store.documents.hashes()
    arrived = {
        content_of(file.content_hash): file.source
        for file in files
        if file.content_hash and not file.is_unchanged
        if stored.get(file.source) == file.content_hash
    }
    return {
        source: arrived[content_of(content_hash)]
        for source, content_hash in known.items()
        if content_of(content_hash) in arrived and os.path.isabs(source) and is_gone(source)
    }


def carry_edits(
    store: Store,
    old: str,
    new: str,
    encode: Callable[[list[str]], Vectors],
    encoder: Fingerprint,
) -> None:
    """Repeat the edits of a file under its old name on its passages under the new one."""
    edits = {
        str(entry.metadata[EDITS]): entry
        for entry in store.entries.all(source=old)
        if isinstance(entry, Passage) and entry.status == "active" and EDITS in entry.metadata
    }
    originals = passages_in(store.entries.get([*edits]))
    if not (wanted := {_content(entry): edits[entry.id] for entry in originals}):
        return
    carried, replaced = {}, []
    for entry in passages_in(store.entries.all(source=new)):  # a passage precedes its edits
        if str(entry.metadata.get(EDITS)) in carried:
            replaced.append(entry.id)
        elif EDITS not in entry.metadata and (edit := wanted.get(_content(entry))):
            metadata = {k: v for k, v in edit.metadata.items() if k != MARK} | {EDITS: entry.id}
            carried[entry.id] = replace(edit, source=new, title=entry.title, metadata=metadata)
    if entries := [*carried.values()]:
        vectors = encode([entry.searched for entry in entries])
        with store.together():
            store.entries.add(entries, vectors, encoder)
            store.entries.set_status(
                [*{*carried, *replaced} - {entry.id for entry in entries}], "retired"
            )
            store.entries.set_status([entry.id for entry in entries], "active")


def _content(entry: Passage) -> tuple[object, ...]:
    """Without the title, which may be the file's name."""
    return entry.page, entry.heading, entry.metadata.get("line"), entry.text
