"""List the replies that wait, judge them, and try out a reply or a correction."""

from collections.abc import Iterable
from typing import Annotated, Literal

from fastapi import APIRouter
from pydantic import Field, StrictBool

from armrag.core.errors import InputError
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.callers import Body, Name, Teacher, Text, is_reviewer
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.page_routes.showing import shown_reply, shown_rows, shown_steps
from armrag.integrations.proxy.page_routes.site import PAGE, Id, Served, Site
from armrag.learning.editing import fault_in
from armrag.learning.ranking import ranked

router = APIRouter()

Order = Literal["instructive", "newest", "judged"]
Version = Annotated[str, Field(max_length=100)]


class MoreBody(Body):
    """The page names those that it has, so it gets every other once, however the list changes."""

    order: Order
    but: Annotated[list[Name], Field(max_length=100_000)]


class ReasonBody(Body):
    """`version` is the reply's, as the page showed it."""

    version: Version
    reason: Annotated[str, Field(max_length=1000)] = ""


class VerdictBody(ReasonBody):
    """True or false, or the text of a correction."""

    verdict: StrictBool | Text
    share: StrictBool = False


class RunBody(Body):
    """A text, and perhaps the id of the reply whose request it must fit."""

    text: Text
    reply: Name | None = None


@router.get("/waiting")
def waiting(site: Served, caller: Teacher, order: Order = "newest") -> Json:
    """The first page."""
    return _listed(site, caller, order, [])


@router.post("/waiting")
def more(site: Served, caller: Teacher, body: MoreBody) -> Json:
    """A further page."""
    return _listed(site, caller, body.order, body.but)


@router.get("/waiting/count")
def count(site: Served, caller: Teacher) -> Json:
    """For the badge."""
    return {"waiting": site.memory(caller).replies.count_waiting()}


@router.get("/replies/{id}")
def reply(site: Served, caller: Teacher, id: Id) -> Json:
    """As it now stands."""
    review = site.collections.review(caller)
    return shown_reply(review.memory, review.pending(id), is_blind=bool(site.holdout))


@router.put("/replies/{id}/verdict")
def judge(site: Served, caller: Teacher, id: Id, body: VerdictBody) -> Json:
    """The reply, with a `note` if that says why nothing was stored."""
    outcome = site.collections.review(caller).judge(
        id, body.verdict, seen=body.version, reason=body.reason.strip(), share=body.share
    )
    site.metrics.feedback.labels(str(outcome.correct).lower()).inc()
    return reply(site, caller, id) | {"note": outcome.note}


@router.put("/replies/{id}/reason")
def explain(site: Served, caller: Teacher, id: Id, body: ReasonBody) -> Json:
    """The reply, whose verdict is otherwise as it was."""
    site.collections.review(caller).explain(id, body.reason.strip(), seen=body.version)
    return reply(site, caller, id)


@router.delete("/replies/{id}/verdict")
def undo(site: Served, caller: Teacher, id: Id, version: str) -> Json:
    """The reply, which waits again."""
    site.collections.review(caller).undo(id, seen=version)
    return reply(site, caller, id)


@router.post("/run")
def run(site: Served, caller: Teacher, body: RunBody) -> Json:
    """Its `fault`; or its `steps`, and for a reviewer the `result` of its query. No tool is run."""
    text, task = site.collections.review(caller).reading(body.text, body.reply)
    if task and task.is_runnable and is_reviewer(caller):
        try:
            return {"result": shown_rows(task.result(text))}
        except InputError as error:
            return {"fault": str(error)}
    if (fault := fault_in(task, text)) is not None:
        return {"fault": f"It cannot be stored, since {fault}."}
    return {"steps": shown_steps(text)}


def _listed(site: Site, caller: Caller, order: Order, but: list[str]) -> Json:
    memory, is_blind = site.memory(caller), bool(site.holdout)
    asked: dict[str, int] = {}
    names: Iterable[str] = asked
    if order == "instructive":
        asked |= ranked(memory, but, is_blind=is_blind)
    elif order == "newest":
        left_out, heads = {*but}, memory.replies.heads(len(but) + PAGE + 1)
        names = [name for name, *_ in heads if name not in left_out]
    else:
        names = memory.lists.judged(None, but, PAGE + 1)
    items = [
        shown_reply(memory, held, is_blind=is_blind) | {"asked": asked.get(held.id, 1)}
        for held in filter(None, map(memory.replies.get, [*names][:PAGE]))
    ]
    return {"items": items, "more": len([*names]) > PAGE} | count(site, caller)
