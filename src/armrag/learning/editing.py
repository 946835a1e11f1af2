"""What a reviewer does to entries: edit, restore and share them."""

from collections.abc import Sequence
from dataclasses import replace

from armrag.core.calls import steps_in
from armrag.core.entries import EDITS, NATIVE, QUOTES, Entry, Passage, Solution
from armrag.core.errors import InputError, NotFoundError
from armrag.core.records import Problem, Reference, storable
from armrag.learning import grounding
from armrag.memory.collection import Memory
from armrag.tasks import Task
from armrag.tasks.structured import task_for

_DISAGREES = "Since its edit it no longer gives its answer. Edit whichever is wrong."


def edit(
    memory: Memory,
    task: Task | None,
    name: str,
    text: str,
    question: str | None,
    answer: Reference | None,
) -> Entry:
    """Store an entry anew, and retire its other versions."""
    (old,), text = _changeable(memory, [name]), storable(text).strip()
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
    return _replace(memory, old, replace(new, metadata=metadata))


def restore(memory: Memory, ids: Sequence[str]) -> int:
    """Bring entries back in place of what replaced them, or clear them of doubt."""
    _changeable(memory, ids)  # so that a wrong id makes no file
    with memory.together():
        chosen = [e for e in _changeable(memory, ids) if e.status == "retired" or e.doubt]
        for entry in chosen:
            if entry.status == "retired":
                later = [e for e in _rivals(memory, entry) if e.origin == "feedback"]
                memory.stored.set_status(
                    [e.id for e in (*memory.stored.versions([entry]), *later)], "retired"
                )
                memory.stored.set_status([entry.id], "active")
            memory.stored.set_doubt([entry.id], "")
            memory.stored.set_record(entry.id, entry.helped, 0)
            memory.replies.forgive(entry.id)
    return len(chosen)


def share(memory: Memory, ids: Sequence[str]) -> list[Entry]:
    """Make owners' solutions everyone's. Each gets a new id, and is no longer its owner's."""
    if memory.owner:
        raise InputError("Only a reviewer can share an entry. Leave out the owner.")
    chosen = _changeable(memory, ids)
    for entry in chosen:
        if entry.owner and (entry.kind, entry.status) != ("rationale", "active"):
            raise InputError(
                f"{entry.id} is not an active solution. Restore it first; or to share a "
                "document, add it with no owner."
            )
        if any(passage.owner for passage in memory.stored.get(entry.metadata.get(QUOTES, ()))):
            raise InputError(f"{entry.id} drew on its owner's own documents, so it stays theirs.")
    return [_shared(memory, entry) if entry.owner else entry for entry in chosen]


def vet(task: Task | None, text: str, what: str) -> None:
    """Raise unless a text may be a hint, as far as can be told with no reference."""
    if task and not (verdict := task.run(text)).correct:
        raise InputError(f"{what} is not stored, since {verdict.reason}. Mend it and try again.")


def _vetted(task: Task | None, text: str, problem: Problem) -> str:
    """Any doubt about an edit. A person may be right, and the reference wrong."""
    vet(task, text, "The edit")
    is_judged = task and task.needs_reference and problem.answer
    return _DISAGREES if task and is_judged and task.judge(text, problem).correct is False else ""


def _shared(memory: Memory, old: Entry) -> Entry:
    metadata = {key: value for key, value in old.metadata.items() if key != EDITS}
    new = _replace(memory, old, replace(old, owner="", metadata=metadata), retires=False)
    memory.drop(old.id)
    return new


def _replace(memory: Memory, old: Entry, new: Entry, *, retires: bool = True) -> Entry:
    (new,) = memory.intake.named([new])
    encoded = memory.intake.encoded([new])
    with memory.together():
        _changeable(memory, [old.id])  # it may have been forgotten meanwhile
        rivals = [*memory.stored.versions([old]), *_rivals(memory, new)] if retires else []
        memory.stored.set_status([entry.id for entry in rivals], "retired")
        if not memory.stored.add(*encoded):
            memory.stored.set_status([new.id], "active", new.doubt)
        return memory.stored.get([new.id])[0]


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


def _changeable(memory: Memory, ids: Sequence[str]) -> list[Entry]:
    found = memory.stored.get(ids)
    if unknown := set(ids) - {entry.id for entry in found}:
        raise NotFoundError(
            f"Collection {memory.collection!r} has no entry {min(unknown)}. Check the id and the "
            "collection."
        )
    if memory.owner and (shared := [entry.id for entry in found if not entry.owner]):
        raise InputError(
            f"{shared[0]} is shared, so only a reviewer, with no owner, can change it."
        )
    return found
