"""Find the passages that a reply drew on, so that it lasts no longer than they do."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from armrag.core.answers import Hit
from armrag.core.entries import (
    QUOTED_FILES,
    QUOTES,
    Entry,
    Passage,
    Solution,
)
from armrag.core.records import file_key
from armrag.core.terms import terms
from armrag.memory.collection import Memory

Links = dict[str, list[str]]
"""A solution's metadata under `QUOTES` and `QUOTED_FILES`."""

_NAME = re.compile(r"(?<=[\w,:] )[A-Z]\w+|\b[A-Z]\w+(?= [A-Z])")


def links(question: str, reply: str, hints: Sequence[Entry]) -> Links:
    """To the best passage, to any other whose words a reply uses, and to those of a solution.

    A solution's count if the reply follows it.
    """
    passages = [entry for entry in hints if isinstance(entry, Passage)]
    added = set(terms(reply)) - set(terms(question))
    solutions = (e for e in hints if isinstance(e, Solution) and QUOTES in e.metadata)
    followed = [e for e in solutions if 2 * len(added & set(terms(e.text))) > len(added)]
    said = " ".join([question, *(best.text for best in passages[:1])])
    return links_to([*passages[:1], *using(said, reply, passages[1:]), *followed])


def using(known: str, reply: str, passages: Sequence[Entry]) -> list[Entry]:
    """The fewest of some passages that hold those telling words of a reply which are not known."""
    names = set(terms(" ".join(_NAME.findall(reply))))
    left = {
        w for w in terms(reply) if len(w) > 3 or w in names or not (w.isascii() and w.isalpha())
    }
    left -= set(terms(known))
    words, used = {entry.id: set(terms(entry.text)) for entry in passages}, []
    for entry in sorted(passages, key=lambda entry: -len(left & words[entry.id])):
        if left & words[entry.id]:
            left -= words[entry.id]
            used.append(entry)
    return used


def renewed(
    memory: Memory, question: str, text: str, old: Mapping[str, Any], hints: Sequence[Entry] = ()
) -> Links:
    """For a text that a person has just written, to the passages as they now are."""
    files = old.get(QUOTED_FILES, [])
    found = (hit.entry for hit in (passages_for(memory, question) if files else ()))
    current = [entry for entry in found if file_key(entry.source, entry.owner) in files]
    shown = [entry for entry in hints if entry.status == "active" and entry not in current]
    return joined(links(question, text, [*current, *shown]), {QUOTED_FILES: files})


def passages_for(memory: Memory, question: str) -> list[Hit]:
    """Those that the question would be shown."""
    if not memory.stored.has("passage"):
        return []
    return memory.search(question, retriever="auto", kind="passage", floor="auto")


def links_to(entries: Iterable[Entry]) -> Links:
    """To all of some passages, and to those of some solutions."""
    return joined(
        *(
            {QUOTES: [entry.id], QUOTED_FILES: [file_key(entry.source, entry.owner)]}
            if isinstance(entry, Passage)
            else entry.metadata
            for entry in entries
        )
    )


def joined(*parts: Mapping[str, Any]) -> Links:
    """The links in any of some metadata."""
    merged = {
        key: {name for part in parts for name in part.get(key, ())}
        for key in (QUOTES, QUOTED_FILES)
    }
    return {key: sorted(names) for key, names in merged.items() if names}
