"""The route by which an application judges a reply."""

from dataclasses import asdict, replace
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field, StrictBool

from armrag.core.errors import ArmragError
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.callers import Body, Name, Teacher, Text
from armrag.integrations.proxy.collections import Collections
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.metrics import Metrics
from armrag.learning.review import reply_id, unknown_reply

Said = Text | dict[str, Any] | Annotated[list[Any], Field(max_length=1000)]


class FeedbackBody(Body):
    """One of `correct`, `correction` and `expected`."""

    id: Name
    correct: StrictBool | None = None
    correction: Said | None = None
    expected: Said | None = None
    share: StrictBool = False


def feedback_route(collections: Collections, metrics: Metrics) -> APIRouter:
    """For tokens that may teach. The reply may be in any collection that the token reaches."""
    router = APIRouter()

    @router.post("/v1/feedback")
    def feedback(caller: Teacher, body: FeedbackBody) -> Json:
        try:
            return judged(caller, body)
        except ArmragError:
            collections.health.doubt()
            raise

    def judged(caller: Caller, body: FeedbackBody) -> Json:
        collections.health.catch_up(name := reply_id(body.id))
        held = collections.home.memory.of(caller.owner).replies.get(name)
        if held is None or caller.grant.collection not in {None, held.collection}:
            collections.health.check()  # with no room to keep replies, that is why
            raise unknown_reply(body.id)
        outcome = collections.review(replace(caller, collection=held.collection)).feedback(
            held.id,
            correct=body.correct,
            correction=body.correction,
            expected=body.expected,
            share=body.share,
        )
        metrics.feedback.labels(str(outcome.correct).lower()).inc()
        return asdict(outcome) | {"id": body.id, "collection": held.collection}

    return router
