"""Answer a question, and say meanwhile what the answer is waiting for."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Request, Response
from pydantic import Field, StrictBool

from armrag.core.answers import UNSURE, Answer, Hit
from armrag.core.query import Query
from armrag.core.records import Channel, Decoding, Flaw, Problem
from armrag.core.waits import listener
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.callers import Asker, Body, Name, Text
from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.page_routes import streaming
from armrag.integrations.proxy.page_routes.showing import shown_reply, shown_steps
from armrag.integrations.proxy.page_routes.site import Served, Site
from armrag.learning.review import new_id
from armrag.memory.retrieval.hops import MOST_HOPS
from armrag.pipeline import asking
from armrag.pipeline.cascade import Cascade
from armrag.pipeline.citations import without_citations
from armrag.pipeline.pipeline import Sampling

router = APIRouter()

_PAGES_WORDS = {"hints": "entries", "Hints": "Entries"}


class AskBody(Body):
    """`model` counts only where the operator has named none."""

    question: Text
    decode: Decoding | None = None
    hops: Annotated[int, Field(ge=1, le=MOST_HOPS)] = 1
    claim: StrictBool = False
    model: Name | None = None
    stream: StrictBool = False


@router.post("/ask")
async def ask(site: Served, caller: Asker, body: AskBody, request: Request) -> Response:
    """With `stream`, a line of JSON for each `wait` and piece of `text`, and then the `result`."""
    work = partial(_answer, site, caller, body)
    return streaming.lines(work, request) if body.stream else await streaming.whole(work)


def _answer(site: Site, caller: Caller, body: AskBody, say: Callable[[Json], None]) -> Json:
    site.collections.check_known(caller)
    setup = site.collections.setup(caller)
    listener.set(lambda wait: say({"wait": wait._asdict()}))  # the thread is this question's own
    with site.using(body.model) as model:
        retrieval = replace(setup.retrieval, hops=body.hops)
        cascade = replace(setup, model=model, retrieval=retrieval).cascade()
        how = Sampling(decode=body.decode)
        answer = asking.ask(
            cascade, body.question, how, lambda piece: say({"text": piece}), claim=body.claim
        )
        shown = _shown(answer, cascade.pipeline.temperature, caller)
    name = None if body.claim else _kept(site, answer, cascade, caller)
    memory = site.memory(caller)
    held = memory.replies.get(name) if name and caller.grant.can_teach else None
    return shown | {"id": name, "reply": held and shown_reply(memory, held, is_blind=False)}


def _kept(site: Site, answer: Answer, cascade: Cascade, caller: Caller) -> str | None:
    is_unsure = answer.stage == "abstain" and answer.text == UNSURE
    if not (answer.prompt or answer.stage == "reuse" or is_unsure):  # no document was found
        return None
    name, review = new_id(), site.collections.review(caller)
    pipeline = (cascade.strong if answer.stage == "fallback" else None) or cascade.pipeline
    arm: Channel = "direct reuse" if answer.stage == "reuse" else "direct"
    flaw: Flaw = "empty" if is_unsure else "cut off" if answer.cut_off else ""
    sources = () if is_unsure else answer.sources
    text = without_citations(answer.text) if answer.citations else answer.text
    query, where = Query(Problem(answer.question)), site.collections.home.retrieval.where
    model, under = pipeline.model.name, pipeline.instructions
    review.hold(name, arm, query, text, sources, model, flaw, under, where)
    review.memory.replies.spend(arm, answer.prompt_tokens, answer.output_tokens)
    if caller.grant.can_teach:
        review.check_unaided(name)
    return name


def _shown(answer: Answer, temperature: float, caller: Caller) -> Json:
    shown: Json = answer.to_json(with_prompt=True) | {"steps": shown_steps(answer.text)}
    shown["notes"] = [re.sub("[Hh]ints", lambda m: _PAGES_WORDS[m[0]], n) for n in answer.notes]
    shares = _shares(answer.sources, temperature)
    for source, hit, share in zip(shown["sources"], answer.sources, shares, strict=True):
        source.setdefault("prior", share)
        source["steps"] = shown_steps(source.get("rationale", ""))
        source["context"] = [t for t in source.get("context", ()) if t["role"] == "user"]
        if not caller.may_read(hit.entry):
            shown["prompt"] = shown["values"] = []
            for name in source.keys() - {"id", "kind", "score", "prior", "posterior"}:
                del source[name]
    return shown


def _shares(hits: tuple[Hit, ...], temperature: float) -> list[float | None]:
    """The retriever's prior. The scores of two hops share no scale, so they give none."""
    if not hits or hits[0].hop:
        return [None] * len(hits)
    scores = np.array([hit.score for hit in hits])
    shares = np.exp((scores - scores.max()) / temperature)
    return [*(shares / shares.sum()).tolist()]
