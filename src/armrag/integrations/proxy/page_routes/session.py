"""What the caller may do, and the collections."""

from fastapi import APIRouter

from armrag.core.errors import ConflictError
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.callers import Asker, Reviewer, is_reviewer
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.faults import RefusalError
from armrag.integrations.proxy.page_routes.site import Served
from armrag.readers.documents import SUFFIXES

router = APIRouter()


@router.get("/session")
def session(site: Served, caller: Asker) -> Json:
    """The page asks this again from time to time."""
    collections, can_teach = site.collections, caller.grant.can_teach
    home = collections.home.memory
    names = [] if caller.grant.collection else [home.collection, *home.collections()]
    task = site.task(caller) if is_reviewer(caller) else None
    return {
        "collection": caller.collection,
        "collections": sorted({*names, caller.collection}),
        "owner": caller.owner,
        "can_teach": can_teach,
        "is_reviewer": is_reviewer(caller),
        "can_manage": is_reviewer(caller) and not caller.grant.collection,
        "can_run": bool(task and task.is_runnable),
        "is_empty": can_teach and site.memory(caller).lists.is_empty(),
        "model": site.model,
        "keep_days": collections.keep_days,
        "suffixes": [*SUFFIXES],
    }


@router.post("/collection")
def create(site: Served, caller: Reviewer) -> Json:
    """Make the collection that the header names."""
    _check_unconfined(caller)
    with (memory := site.memory(caller)).together():
        if caller.collection in memory.collections():
            raise ConflictError("A collection has that name already. Choose another.")
        memory.update_settings({})
    return {"collection": caller.collection}


@router.delete("/collection")
def erase(site: Served, caller: Reviewer, name: str) -> Json:
    """Erase the collection that both the header and `name` give."""
    _check_unconfined(caller)
    if name != caller.collection:
        raise RefusalError(400, f"To erase {caller.collection!r}, give its name exactly.")
    with site.adding:
        return {"forgotten": site.memory(caller).forget(everything=True)}


def _check_unconfined(caller: Caller) -> None:
    if caller.grant.collection:
        raise RefusalError(403, "A token for one collection cannot create or erase any.")
