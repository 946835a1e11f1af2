"""Search the entries, see their history, and change them."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from armrag.core.entries import Solution
from armrag.core.errors import NotFoundError
from armrag.core.records import Kind, Shelf
from armrag.integrations.proxy.callers import Body, Name, Teacher, Text
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.faults import RefusalError
from armrag.integrations.proxy.page_routes.showing import shown_entry, shown_reply
from armrag.integrations.proxy.page_routes.site import PAGE, Id, Seen, Served, Word
from armrag.learning import editing
from armrag.learning.review import reply_id

router = APIRouter()

_MOST_SIMILAR = 5


class EditBody(Body):
    """A solution's reply or a passage's text, and perhaps a solution's question and answer."""

    text: Text
    question: Text | None = None
    answer: Text | None = None
    replaces: Annotated[tuple[Name, ...], Field(max_length=1000)] = ()
    """The other entries for its question that the reviewer has agreed to retire."""


@router.get("/entries")
def entries(
    site: Served,
    caller: Teacher,
    q: Word = "",
    kind: Kind | None = None,
    status: Shelf = "active",
    cursor: Annotated[int | None, Query(ge=0, le=2**50)] = None,
) -> Json:
    """Those that hold the words of `q`. A search also counts the retired, or finds the similar."""
    memory = site.memory(caller)
    found, total, rest = memory.lists.entries(q, kind, status, cursor, PAGE)
    listed = {"items": [shown_entry(memory, e) for e in found], "total": total, "rest": rest}
    if not (q.strip() and status == "active" and cursor is None):
        return listed
    hits = [] if found else memory.search(q, _MOST_SIMILAR, kind=kind, floor="auto")
    return listed | {
        "retired": memory.lists.entries(q, kind, "retired", None, 1).total,
        "similar": [shown_entry(memory, hit.entry) for hit in hits],
    }


@router.get("/entries/{id}/history")
def history(site: Served, caller: Teacher, id: Id) -> Json:
    """Its versions and its rivals, and the verdicts that are still kept on them."""
    versions = editing.history(memory := site.memory(caller), id)
    judged = map(memory.replies.get, memory.lists.judged([e.id for e in versions], [], PAGE))
    return {
        "versions": [shown_entry(memory, entry) for entry in versions],
        "replies": [shown_reply(memory, held, is_blind=True) for held in judged if held],
    }


@router.put("/entries/{id}")
def edit(site: Served, caller: Teacher, id: Id, body: EditBody, version: Seen = None) -> Json:
    """The new `entry`; or, with nothing changed, the `rivals` that `replaces` must name."""
    memory, said = site.memory(caller), (body.text, body.question, body.answer)
    try:
        new = editing.edit(memory, site.task(caller), id, *said, version, body.replaces)
    except editing.RivalsError as error:
        return {"rivals": [shown_entry(memory, entry) for entry in error.rivals]}
    return {"entry": shown_entry(memory, new)}


@router.post("/entries/{id}/retire")
def retire(site: Served, caller: Teacher, id: Id, version: Seen = None) -> Json:
    """Take it out of use."""
    editing.retire(memory := site.memory(caller), id, version)
    return {"entry": shown_entry(memory, editing.existing(memory, [id])[0])}


@router.post("/entries/{id}/restore")
def restore(site: Served, caller: Teacher, id: Id, version: Seen = None) -> Json:
    """Bring it back, or clear its doubt."""
    editing.restore(memory := site.memory(caller), [id], version)
    return {"entry": shown_entry(memory, editing.existing(memory, [id])[0])}


@router.post("/entries/{id}/share")
def share(site: Served, caller: Teacher, id: Id, version: Seen = None) -> Json:
    """It gets a new id."""
    (new,) = editing.share(memory := site.memory(caller), [id], version)
    return {"entry": shown_entry(memory, new)}


@router.delete("/entries/{id}")
def forget(site: Served, caller: Teacher, id: Id) -> Json:
    """An entry with all its versions, later ones too, or a reply. Other answers are `left`."""
    memory = site.memory(caller)
    was_cut_short, found = memory.checks.is_unscrubbed(), memory.stored.get([id])
    if not (found or memory.replies.get(reply_id(id)) or was_cut_short):
        raise NotFoundError(f"There is no entry or reply {id[:100]!r}. It may be gone already.")
    if not ((forgotten := memory.forget(reply_id(id))) or was_cut_short):
        raise RefusalError(403, "That is not this owner's, or is in another collection.")
    left = [
        shown_entry(memory, other)
        for entry in found
        if isinstance(entry, Solution)
        for other in memory.of(entry.owner).stored.solutions(entry.problem)
        if other.status == "active"
    ]
    return {"forgotten": forgotten, "left": left}
