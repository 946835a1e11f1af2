"""Find the passages that a reply drew on, so that it lasts no longer than they do."""

from collections.abc import Iterable, Sequence

from armrag.core.records import QUOTED_FILES, QUOTES, Entry, file_key
from armrag.core.terms import terms


def links(question: str, reply: str, hints: Sequence[Entry]) -> dict[str, list[str]]:
    """Metadata that ties a reply to the best passage, and to any other whose words it uses.

    A reply that follows an earlier solution is tied to that one's passages.
    """
    grounded = [entry for entry in hints if entry.kind == "passage" or QUOTES in entry.metadata]
    drawn = [entry for entry in grounded if entry.kind == "passage"][:1]
    words = {entry.id: set(terms(entry.text)) for entry in grounded}
    added = set(terms(reply)) - set(terms(question))
    least = len(added) / 2
    followed = [e for e in grounded if e.kind == "rationale" and len(added & words[e.id]) > least]
    left = {word for word in added if len(word) > 3 or not (word.isascii() and word.isalpha())}
    for entry in drawn:
        left -= words[entry.id]
    for entry in sorted(grounded, key=lambda entry: -len(left & words[entry.id])):
        if entry.kind == "passage" and left & words[entry.id]:
            left -= words[entry.id]
            drawn.append(entry)
    return links_to([*drawn, *followed])


def links_to(entries: Iterable[Entry]) -> dict[str, list[str]]:
    """Metadata that ties a reply to all of some passages, and to those of some solutions."""
    ids, files = set(), set()
    for entry in entries:
        is_passage = entry.kind == "passage"
        ids |= {entry.id} if is_passage else {*entry.metadata.get(QUOTES, ())}
        own = [file_key(entry.source, entry.owner)] if is_passage else []
        files |= {*own, *entry.metadata.get(QUOTED_FILES, ())}
    return {QUOTES: sorted(ids), QUOTED_FILES: sorted(files)} if ids else {}
