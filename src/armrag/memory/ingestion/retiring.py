"""Retire the passages that a file no longer shows, and bring them back when it does.

A mark in their metadata tells them from those that an edit or feedback retired. It stays on a
passage that a person restores, which is how a later `add` knows to leave that one active.
"""

import logging
from collections.abc import Iterator, Sequence, Set

from armrag.core.entries import EDITS, Entry
from armrag.memory.store import Store

_log = logging.getLogger(__name__)

MARK = "missing_from_file"
_NO_CONTENT = "gone"
"""In place of a file's hash, so that the file is read when it comes back."""
_PAGE = 500


def retire_file(store: Store, source: str) -> int:
    """Retire all that came from a file, edits too. Returns how many passages that is."""
    with store.together():
        if not (held := [passage for page in store.documents.passages(source) for passage in page]):
            store.documents.set(source, None)
            return 0
        store.documents.set(source, _NO_CONTENT)
        return retire(store, source, [name for name, status in held if status == "active"])


def retire(store: Store, source: str, ids: Sequence[str]) -> int:
    """Retire those of a file's passages that are active, unless a person has restored them."""
    retired = restored = 0
    for page in _pages(store, ids):
        active = [entry for entry in page if entry.status == "active"]
        if marked := {e.id: {**e.metadata, MARK: True} for e in active if MARK not in e.metadata}:
            store.entries.set_metadata(marked)
            store.entries.set_status([*marked], "retired")
        retired, restored = retired + len(marked), restored + len(active) - len(marked)
    if restored:
        _log.warning(
            "Restored passages of %s still answer, though no file shows them: %d. To erase them, "
            "use armrag forget.",
            source,
            restored,
        )
    return retired


def bring_back(store: Store, source: str, absent: Set[str]) -> int:
    """Undo that for all but the absent ones. Only one version of a passage is ever active."""
    marked, latest, in_force = [], {}, set()
    for entry in store.entries.all(source=source):
        if entry.kind != "passage" or entry.id in absent:
            continue
        original = str(entry.metadata.get(EDITS, entry.id))
        if entry.status == "active":
            in_force.add(original)
        if MARK in entry.metadata:
            marked.append(entry.id)
            latest[original] = entry.id
    for page in _pages(store, marked):
        store.entries.set_metadata(
            {e.id: {k: v for k, v in e.metadata.items() if k != MARK} for e in page}
        )
    returning = [name for original, name in latest.items() if original not in in_force]
    store.entries.set_status(returning, "active")
    return len(returning)


def _pages(store: Store, ids: Sequence[str]) -> Iterator[list[Entry]]:
    return (store.entries.get(ids[at : at + _PAGE]) for at in range(0, len(ids), _PAGE))
