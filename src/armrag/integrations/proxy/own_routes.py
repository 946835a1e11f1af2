"""Feedback, and the routes behind the web page."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import fastapi
import numpy as np
from fastapi import APIRouter, Depends, Path, Request
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from armrag.api import stoppable
from armrag.core.answers import UNSURE, Answer
from armrag.core.errors import ArmragError, NotFoundError
from armrag.core.query import Query
from armrag.core.records import Channel, Decoding, Flaw, Kind, Problem
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.collections import Collections
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.faults import RefusalError
from armrag.integrations.proxy.metrics import Metrics
from armrag.learning.review import MOST_CHARACTERS, new_id, reply_id, unknown_reply
from armrag.memory.retrieval.hops import MOST_HOPS
from armrag.models import Model
from armrag.pipeline import asking
from armrag.pipeline.cascade import Cascade
from armrag.pipeline.citations import without_citations
from armrag.pipeline.pipeline import Sampling
from armrag.studies.evaluation.traffic import traffic

_PAGE = 25
_NOT_KEPT: Json = {"id": None, "correct": None}
_BYTES = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string"}}}}}

Text = Annotated[str, Field(max_length=MOST_CHARACTERS)]
Said = Text | dict[str, Any] | Annotated[list[Any], Field(max_length=1000)]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
Id = Annotated[str, Path(max_length=1000)]
Offset = Annotated[int, fastapi.Query(ge=0, le=10**9)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class FeedbackBody(_Body):
    """One of `correct`, `correction` and `expected`."""

    id: Name
    correct: StrictBool | None = None
    correction: Said | None = None
    expected: Said | None = None
    share: StrictBool = False


class AskBody(_Body):
    """`model` counts only where the operator has named none."""

    question: Text
    decode: Decoding | None = None
    hops: Annotated[int, Field(ge=1, le=MOST_HOPS)] = 1
    claim: StrictBool = False
    model: Name | None = None


class EditBody(_Body):
    """A rationale's reply or a passage's text, and perhaps a rationale's question and answer."""

    text: Text
    question: Text | None = None
    answer: Text | None = None


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _teacher(request: Request) -> Caller:
    if not (caller := await _caller(request)).grant.can_teach:
        raise RefusalError(403, "This token may only ask. Use one without ask-only.")
    return caller


Asker = Annotated[Caller, Depends(_caller)]
Teacher = Annotated[Caller, Depends(_teacher)]


def asking_routes(
    collections: Collections,
    model: str | None,
    using: Callable[[str | None], AbstractContextManager[Model]],
) -> APIRouter:
    """For any token. `using` gives the model for a question."""
    router = APIRouter(prefix="/api")

    @router.get("/session")
    def session(caller: Asker) -> Json:
        names = [] if caller.grant.collection else collections.home.memory.collections()
        return {
            "collection": caller.collection,
            "collections": sorted({*names, caller.collection}),
            "can_teach": caller.grant.can_teach,
            "model": model,
            "keep_days": collections.keep_days,
        }

    @router.post("/ask")
    async def ask(caller: Asker, body: AskBody) -> Json:
        def work(check: Callable[[], None]) -> Json:
            collections.check_known(caller)
            setup = collections.setup(caller)
            with using(body.model) as chosen:
                retrieval = replace(setup.retrieval, hops=body.hops)
                cascade = replace(setup, model=chosen, retrieval=retrieval).cascade()
                how = Sampling(decode=body.decode)
                answer = asking.ask(
                    cascade, body.question, how, lambda _: check(), claim=body.claim
                )
                temperature = cascade.pipeline.temperature
            kept = _NOT_KEPT if body.claim else _kept(collections, answer, cascade, caller)
            return _shown(answer, temperature, caller) | kept

        return await stoppable(work)

    return router


def teaching_routes(collections: Collections, metrics: Metrics) -> APIRouter:
    """For tokens that may teach."""
    router, adding = APIRouter(), threading.Lock()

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

    @router.get("/api/waiting")
    def waiting(caller: Teacher, offset: Offset = 0) -> Json:
        found = collections.review(caller).waiting(_PAGE + 1, offset)
        return {"items": [each.to_json() for each in found[:_PAGE]], "more": len(found) > _PAGE}

    @router.get("/api/entries")
    def entries(
        caller: Teacher,
        q: Annotated[str, fastapi.Query(max_length=10_000)] = "",
        kind: Kind | None = None,
        status: Literal["active", "retired", "doubted"] = "active",
        offset: Offset = 0,
    ) -> Json:
        """With `q`, the best active entries. Without, the newest."""
        memory = collections.review(caller).memory
        if status == "doubted":
            found = memory.stored.doubted(offset, _PAGE + 1)
        elif q.strip() and status == "active":
            hits = memory.search(q, _PAGE, retriever="hybrid", kind=kind)
            found = [*memory.stored.get([q.strip()]), *(hit.entry for hit in hits)][:_PAGE]
        else:
            found = memory.stored.newest(kind, status, offset, _PAGE + 1)
        return {"items": [each.to_json() for each in found[:_PAGE]], "more": len(found) > _PAGE}

    @router.put("/api/entries/{id}")
    def edit(caller: Teacher, id: Id, body: EditBody) -> Json:
        return collections.review(caller).edit(id, body.text, body.question, body.answer).to_json()

    @router.post("/api/entries/{id}/restore")
    def restore(caller: Teacher, id: Id) -> Json:
        return {"restored": collections.review(caller).restore(id)}

    @router.post("/api/entries/{id}/share")
    def share(caller: Teacher, id: Id) -> Json:
        return collections.review(caller).share(id)[0].to_json()

    @router.delete("/api/entries/{id}")
    def forget(caller: Teacher, id: Id) -> Json:
        """An entry, or a reply that is waiting."""
        memory = collections.review(caller).memory
        was_cut_short = memory.checks.is_unscrubbed()
        if not (memory.stored.get([id]) or memory.replies.get(reply_id(id)) or was_cut_short):
            raise NotFoundError(f"There is no entry or reply {id[:100]!r}. It may be gone already.")
        if not ((forgotten := memory.forget(reply_id(id))) or was_cut_short):
            raise RefusalError(403, "That is not this owner's, or is in another collection.")
        return {"forgotten": forgotten}

    @router.post("/api/documents", openapi_extra=_BYTES)
    async def add(
        caller: Teacher, request: Request, name: Annotated[str, fastapi.Query(max_length=1000)]
    ) -> Json:
        """The body is the file. One of the same name is replaced."""

        def work() -> Json:
            with adding:
                ingestion = collections.review(caller).memory.ingestion(None, None)
                return asdict(ingestion.add_upload(name, request.state.body))

        return await asyncio.to_thread(work)

    @router.get("/api/report")
    def report(caller: Teacher) -> Json:
        memory = collections.review(caller).memory
        shown = ("rationales", "passages", "retired", "groups")
        return {k: v for k, v in memory.stats().items() if k in shown} | traffic(memory)

    return router


def _kept(collections: Collections, answer: Answer, cascade: Cascade, caller: Caller) -> Json:
    is_unsure = answer.stage == "abstain" and answer.text == UNSURE
    if not (answer.prompt or answer.stage == "reuse" or is_unsure):  # no document was found
        return _NOT_KEPT
    name, review = new_id(), collections.review(caller)
    pipeline = (cascade.strong if answer.stage == "fallback" else None) or cascade.pipeline
    arm: Channel = "direct reuse" if answer.stage == "reuse" else "direct"
    flaw: Flaw = "empty" if is_unsure else "cut off" if answer.cut_off else ""
    sources = () if is_unsure else answer.sources
    text = without_citations(answer.text) if answer.citations else answer.text
    query, where = Query(Problem(answer.question)), collections.home.retrieval.where
    model, under = pipeline.model.name, pipeline.instructions
    review.hold(name, arm, query, text, sources, model, flaw, under, where)
    review.memory.replies.spend(arm, answer.prompt_tokens, answer.output_tokens)
    outcome = review.check_unaided(name) if caller.grant.can_teach else None
    return {"id": name, "correct": outcome and outcome.correct}


def _shown(answer: Answer, temperature: float, caller: Caller) -> Json:
    """Where the decoding gives no weights, they are the retriever's prior."""
    shown = answer.to_json(with_prompt=True)
    if answer.sources:
        scores = np.array([hit.score for hit in answer.sources])
        shares = np.exp((scores - scores.max()) / temperature)
        for source, share in zip(shown["sources"], shares / shares.sum(), strict=True):
            if not answer.sources[0].hop:  # two hops' scores share no scale
                source.setdefault("prior", float(share))
            source["context"] = [t for t in source.get("context", ()) if t["role"] == "user"]
    for source, hit in zip(shown["sources"], answer.sources, strict=True):
        if not caller.may_read(hit.entry):
            shown["prompt"] = shown["values"] = []
            for name in source.keys() - {"id", "kind", "score", "prior", "posterior"}:
                del source[name]
    return shown
