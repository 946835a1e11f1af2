"""What a reviewer does to entries: edit, retire, restore and share them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from armrag.core.calls import steps_in
from armrag.core.entries import EDITS, NATIVE, QUOTES, Entry, Passage, Solution
from armrag.core.errors import ConflictError, InputError, NotFoundError
from armrag.core.json_values import json_values
from armrag.core.records import Fingerprint, Problem, Reference, Vectors, digest, storable
from armrag.learning import grounding
from armrag.memory.collection import Memory
from armrag.tasks import Task
from armrag.tasks.structured import task_for

_DISAGREES = "Since its edit it no longer gives its answer. Edit whichever is wrong."
_BY_HAND = "A reviewer retired it."
_OPENS_OBJECT = re.compile(r'[\s\[]*\{\s*"')


class RivalsError(ConflictError):
    """An edit would retire other entries, which the reviewer has not been told of."""

    def __init__(self, rivals: list[Entry]) -> None:
        super().__init__("Another entry answers that question, and this edit would retire it.")
        self.rivals = rivals


def existing(memory: Memory, ids: Sequence[str]) -> list[Entry]:
    """Some entries, which must all be there."""
    found = memory.stored.get(ids)
    if unknown := set(ids) - {entry.id for entry in found}:
        raise NotFoundError(
            f"Collection {memory.collection!r} has no entry {min(unknown)}. Check the id and the "
            "collection."
        )
    return found


def version_of(memory: Memory, entry: Entry) -> str:
    """It changes with the entry's state, and with what restoring the entry would retire.

    The functions here refuse to change an entry whose version is no longer that which was `seen`.
    """
    displaced = _displaced(memory, entry) if entry.status == "retired" else []
    return digest(entry.id, entry.status, entry.doubt, sorted({other.id for other in displaced}))


def history(memory: Memory, name: str) -> list[Entry]:
    """An entry's versions, and the other solutions to its question, newest first."""
    versions = memory.stored.versions([entry := existing(memory, [name])[0]])
    return memory.lists.newest_first([e.id for e in (*versions, *_rivals(memory, entry))])


def edit(
    memory: Memory,
    task: Task | None,
    name: str,
    text: str,
    question: str | None,
    answer: Reference | None,
    seen: str | None = None,
    replaces: Collection[str] | None = None,
) -> Entry:
    """Store an entry anew. Its other versions are retired, and so are its question's other answers.

    With `replaces`, it raises unless those answers are all among these ids.
    """
    (old,), text = _changeable(memory, [name], seen), storable(text).strip()
    task = task_for(text, task)
    own = old.question if isinstance(old, Solution) else ""
    asked = own if question is None else storable(question).strip()
    if not (text and (asked or isinstance(old, Passage))):
        raise InputError("An entry cannot be empty. To remove it, forget it.")
    new = replace(old, text=text, doubt="")
    if isinstance(old, Solution):
        if answer is None:  # with nothing to judge it, an answer that was the reply follows it
            answer = text if task is None and old.answer == old.rationale != "" else old.answer
        if (asked, text, answer) == (old.question, old.rationale.strip(), old.answer):
            return old
        doubt = _vetted(task, text, Problem(asked, answer))
        new = replace(
            old, question=asked, rationale=text, answer=answer, model="", group="", doubt=doubt
        )
    elif text == old.text.strip():
        return old
    new = replace(new, origin="feedback", status="active", created="", helped=0, hurt=0)
    links = grounding.renewed(memory.of(old.owner), asked, text, old.metadata)
    metadata = {**old.labels, **links, EDITS: old.first_version}
    metadata |= {NATIVE: True} if NATIVE in old.metadata and steps_in(text) else {}
    (new,) = memory.intake.named([replace(new, metadata=metadata)])
    encoded = memory.intake.encoded([new])
    with memory.together():
        _changeable(memory, [old.id], seen)  # it may have changed meanwhile
        versions = {entry.id for entry in memory.stored.versions([old])}
        rivals = [*_rivals(memory, new), *memory.stored.get([new.id])]
        rivals = [e for e in rivals if e.status == "active" and e.id not in versions]
        if replaces is not None and any(rival.id not in replaces for rival in rivals):
            raise RivalsError(rivals)
        memory.stored.set_status([*versions, *(rival.id for rival in rivals)], "retired")
        return _stored(memory, *encoded)


def retire(memory: Memory, name: str, seen: str | None = None) -> None:
    """Take an entry out of use, until it is restored."""
    _changeable(memory, [name])  # so that a wrong id makes no file
    with memory.together():
        _changeable(memory, [name], seen)
        memory.stored.set_status([name], "retired", _BY_HAND)


def restore(memory: Memory, ids: Sequence[str], seen: str | None = None) -> int:
    """Bring entries back in place of what replaced them, or clear them of doubt."""
    _changeable(memory, ids)  # so that a wrong id makes no file
    with memory.together():
        chosen = [e for e in _changeable(memory, ids, seen) if e.status == "retired" or e.doubt]
        for entry in chosen:
            if entry.status == "retired":
                memory.stored.set_status([e.id for e in _displaced(memory, entry)], "retired")
                memory.stored.set_status([entry.id], "active")
            memory.stored.set_doubt([entry.id], "")
            memory.stored.set_record(entry.id, entry.helped, 0)
            memory.replies.forgive(entry.id)
    return len(chosen)


def share(memory: Memory, ids: Sequence[str], seen: str | None = None) -> list[Entry]:
    """Make owners' solutions everyone's. Each gets a new id, and is no longer its owner's."""
    if memory.owner:
        raise InputError("Only a reviewer can share an entry. Leave out the owner.")
    chosen = _changeable(memory, ids, seen)
    for entry in chosen:
        if entry.owner and (entry.kind, entry.status) != ("rationale", "active"):
            raise InputError(
                f"{entry.id} is not an active solution. Restore it first; or to share a "
                "document, add it with no owner."
            )
        if any(passage.owner for passage in memory.stored.get(entry.metadata.get(QUOTES, ()))):
            raise InputError(f"{entry.id} drew on its owner's own documents, so it stays theirs.")
    return [_shared(memory, entry, seen) if entry.owner else entry for entry in chosen]


def fault_in(task: Task | None, text: str) -> str | None:
    """Why a text may not be a hint, as far as can be told with no reference."""
    if _OPENS_OBJECT.match(text) and '"arguments"' in text and not json_values(text):
        return "it begins as a call, but is not valid JSON"  # any task would take it for words
    return verdict.reason if task and not (verdict := task.run(text)).correct else None


def vet(task: Task | None, text: str, what: str) -> None:
    """Raise if a text has such a fault."""
    if (fault := fault_in(task, text)) is not None:
        raise InputError(f"{what} is not stored, since {fault}. Mend it and try again.")


def _vetted(task: Task | None, text: str, problem: Problem) -> str:
    """Any doubt about an edit. A person may be right, and the reference wrong."""
    vet(task, text, "The edit")
    is_judged = task and task.needs_reference and problem.answer
    return _DISAGREES if task and is_judged and task.judge(text, problem).correct is False else ""


def _shared(memory: Memory, old: Entry, seen: str | None) -> Entry:
    metadata = {key: value for key, value in old.metadata.items() if key != EDITS}
    named = memory.intake.named([replace(old, owner="", metadata=metadata)])
    encoded = memory.intake.encoded(named)
    with memory.together():
        _changeable(memory, [old.id], seen)  # it may have changed meanwhile
        new = _stored(memory, *encoded)
        memory.drop(old.id)
        return new


def _stored(memory: Memory, entries: list[Entry], vectors: Vectors, encoder: Fingerprint) -> Entry:
    """One entry, active whether or not it was there before."""
    (new,) = entries
    if not memory.stored.add(entries, vectors, encoder):
        memory.stored.set_status([new.id], "active", new.doubt)
    return memory.stored.get([new.id])[0]


def _displaced(memory: Memory, entry: Entry) -> list[Entry]:
    """The edits and corrections that are in use in a retired entry's place."""
    later = [other for other in _rivals(memory, entry) if other.origin == "feedback"]
    return [e for e in (*memory.stored.versions([entry]), *later) if e.status != "retired"]


def _rivals(memory: Memory, entry: Entry) -> list[Entry]:
    """The others that answer its question for the same people."""
    if not isinstance(entry, Solution):
        return []
    return [
        other
        for other in memory.of(entry.owner).stored.solutions(entry.problem)
        if other.id != entry.id and other.instructions == entry.instructions
        if other.labels == entry.labels or not (other.labels and entry.labels)
    ]


def _changeable(memory: Memory, ids: Sequence[str], seen: str | None = None) -> list[Entry]:
    found = existing(memory, ids)
    if memory.owner and (shared := [entry.id for entry in found if not entry.owner]):
        raise InputError(
            f"{shared[0]} is shared, so only a reviewer, with no owner, can change it."
        )
    if seen is not None and any(version_of(memory, entry) != seen for entry in found):
        raise ConflictError("This entry has changed since you saw it, so nothing was changed.")
    return found
