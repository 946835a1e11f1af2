"""Bring worked examples into a memory, and take entries out."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any

from armrag.memory import Memory
from armrag.readers.exports import Exported, is_exported, read_exported
from armrag.readers.problems import ProblemFile
from armrag.records import Entry, Problem, alternatives
from armrag.verifiers import VerifierLike, open_verifier

_log = logging.getLogger(__name__)

_NEEDS = ("question", "answer")


def export_entries(memory: Memory, *, all_collections: bool = False) -> Iterator[dict[str, Any]]:
    """Each entry as JSON values. A collection's first entry also carries its settings."""
    for name in memory.store.collections() if all_collections else [memory.collection]:
        with Memory(memory.path, name) as part:
            first = {"settings": part.store.settings()}
            for entry in part.entries():
                yield {**entry.to_json(), "collection": name, **first}
                first = {}


def import_entries(
    memory: Memory,
    file: str | PathLike[str] | ProblemFile,
    *,
    verifier: VerifierLike | None = None,
    instructions: str | None = None,
    all_collections: bool = False,
) -> int:
    """Store a file of trusted examples, or an export, and return how many entries were new.

    Nothing is verified: the collection only remembers `verifier` and `instructions` for later.
    With `all_collections`, an export's entries return to the collections that they came from.
    """
    file = file if isinstance(file, ProblemFile) else ProblemFile(file)
    judge = None if verifier is None else open_verifier(verifier)
    rows = file.rows(_NEEDS)
    if rows and is_exported(rows[0][1]):
        groups = defaultdict(list)
        for line, row in rows:
            item = read_exported(row, f"{file.path}, line {line}")
            groups[(all_collections and item.collection) or memory.collection].append(item)
        stored = sum(_restore(memory, name, items) for name, items in groups.items())
    else:
        problems = file.problems(rows, _NEEDS, judge.answer_fields if judge else ())
        entries = list(map(_example, problems))
        stored = memory.remember(entries)
        _retire_corrected(memory, entries)
    given = {"verifier": judge and judge.name, "instructions": instructions}
    if settings := {name: value for name, value in given.items() if value is not None}:
        memory.store.update_settings(settings)
    return stored


def _example(problem: Problem) -> Entry:
    return Entry(
        question=problem.question,
        rationale=problem.rationale or alternatives(problem.answer)[0],
        answer=problem.answer,
        source=problem.source,
        metadata=problem.metadata,
    )


def _retire_corrected(memory: Memory, entries: Sequence[Entry]) -> None:
    """Where the file has changed an answer or a rationale, the old one must stop being shown."""
    answers, ids = {(entry.problem, entry.answer) for entry in entries}, {e.id for e in entries}
    outdated = [
        old.id
        for problem in {entry.problem for entry in entries}
        for old in memory.store.entries(problem=problem)
        if (old.status, old.source) == ("active", entries[0].source)
        and old.id not in ids
        and (old.origin == "imported" or (old.problem, old.answer) not in answers)
    ]
    if outdated:
        memory.store.set_status(outdated, "retired")
        memory.store.set_status([entry.id for entry in entries], "active")
        _log.warning("Retired %d entries that this file has changed.", len(outdated))


def _restore(memory: Memory, collection: str, items: Sequence[Exported]) -> int:
    with memory.sibling(collection) as target:
        stored = target.remember(item.entry for item in items)
        # What the collection already remembers stands.
        exported = {name: value for item in items for name, value in item.settings.items()}
        target.store.update_settings(exported | target.store.settings())
    return stored
