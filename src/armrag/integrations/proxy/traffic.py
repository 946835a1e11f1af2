"""The memory's part in a request: its arm and hints before, and keeping the reply after."""

import asyncio
import random
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from armrag.core.answers import Hit
from armrag.core.calls import calls_text
from armrag.core.instructions import instructions_key
from armrag.core.query import Query
from armrag.core.records import Channel, Flaw, PendingReply, digest, storable
from armrag.core.serving import Served, Shown
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.asking import Conversation
from armrag.integrations.proxy.collections import Collections
from armrag.integrations.proxy.dialects import RESPONSES, Json
from armrag.integrations.proxy.hinted import (
    Hinted,
    bare_prompt,
    prompt_for,
    query_of,
    setup_for,
    with_window,
)
from armrag.integrations.proxy.metrics import Metrics
from armrag.integrations.proxy.offers import offered
from armrag.integrations.proxy.plain import is_checked_by
from armrag.integrations.proxy.reading import ReplyReader
from armrag.integrations.proxy.replay import key_for, replayed
from armrag.integrations.proxy.staged import Walk
from armrag.integrations.proxy.steps import Step
from armrag.learning.review import reply_id, unknown_reply
from armrag.memory.collection import check_collection
from armrag.models.base import NoModel
from armrag.pipeline.cascade import Call
from armrag.pipeline.prompts import Prompt
from armrag.pipeline.trace import Attempt, Trace

_RECENT_ARMS = 4096
_RECENT_CONVERSATIONS = 100_000
_NO_MODEL = "only a model could answer that request, and the server has none"


class Traffic:
    """Gives each request its prompt, and keeps its reply for feedback."""

    def __init__(
        self, collections: Collections, metrics: Metrics, holdout: float, seed: int | None
    ) -> None:
        self._collections, self._metrics, self._holdout = collections, metrics, holdout
        self._with_results: OrderedDict[str, None] = OrderedDict()
        self._random = random.Random(seed)
        self._arms: OrderedDict[str, Channel] = OrderedDict()
        self._untuned: set[str] = set()
        """The collections whose last plain request was only relayed."""
        self._has_model = not isinstance(collections.home.model, NoModel)
        self._checking = Step("checking", metrics, seconds=60, backlog=10_000)
        self._retrieval = Step("retrieval", metrics, seconds=10, backlog=10_000)
        self._keeping = Step("keeping", metrics, seconds=10, backlog=10_000)
        self._judging = Step("verifier", metrics, seconds=2, backlog=64)

    async def open(
        self,
        caller: Caller,
        asked: Conversation,
        body: Json,
        window: Callable[[], Awaitable[int | None]],
        may_stage: bool,
        earlier: PendingReply | None,
    ) -> tuple[Hinted | None, Walk | None]:
        """Nothing if the request asks nothing, and a walk if it goes through the cascade.

        `window` asks the upstream, so it is left until reuse is known to have no answer.
        `earlier` is a reply whose turns have been put into the request.
        """
        check_collection(caller.collection)
        if not caller.grant.can_teach:
            await asyncio.to_thread(self._collections.check_known, caller)
        earlier = await self._earlier(caller, body) if asked.is_chained else earlier
        if asked.is_chained and earlier and earlier.collection == caller.collection:
            asked.follow(earlier)
        asked.has_tool_result = self._note_results(body, asked.has_tool_result)
        if asked.is_all_text and not asked.question:
            return None, None
        owner = (earlier and earlier.owner) or caller.owner or asked.user
        query, owned = query_of(caller, asked, body), replace(caller, owner=owner)
        asker, home = owned if caller.grant.names_owners else caller, self._collections.home
        scope = (caller.collection, owner, asker.owner, home.retrieval.where)
        hinted = Hinted(owned, asked, body, "memory", bare_prompt(home, query), scope=scope)
        hinted = await self._recalling(hinted, earlier)
        arm = hinted.arm
        may_stage &= arm == "memory"
        found: Walk | Prompt | None = hinted.prompt
        if may_stage and caller.collection not in self._untuned:
            found = await self._retrieval.run(lambda: self._prepare(asker, hinted, True, None))
        if isinstance(found, Prompt) and self._has_model:
            sized = with_window(query, body, await window())
            found = await self._retrieval.run(
                lambda: self._prepare(asker, hinted, may_stage, sized)
            )
        if isinstance(found, Walk):
            return hinted, found
        ready = replace(hinted, prompt=found or hinted.prompt, has_failed=not found)
        reason = _NO_MODEL if found else "the search failed"
        return ready if self._has_model else ready.abstaining(reason), None

    async def earlier(self, caller: Caller, body: Json) -> PendingReply:
        """The reply that a request is chained to, which must still be kept."""
        if not (found := await self._earlier(caller, body)):
            raise unknown_reply(storable(str(body.get("previous_response_id"))))
        return found

    async def prompt(self, hinted: Hinted, walk: Walk, call: Call, window: int | None) -> Hinted:
        """The request as one call of its walk needs it."""
        prompt = await self._retrieval.run(lambda: walk.prompt(call, window))
        bare = replace(hinted.prompt, query=call.query)
        return replace(hinted, prompt=prompt or bare, stage=call.stage, has_failed=not prompt)

    async def advance(self, walk: Walk, attempt: Attempt) -> Call | Trace | None:
        """What follows an attempt, or None if it could not be checked."""
        return await self._checking.run(lambda: walk.advance(attempt))

    async def keep(self, hinted: Hinted, reader: ReplyReader) -> None:
        """Hold a whole reply for feedback. It goes on though the client hangs up."""
        collections, name, prompt = self._collections, reader.name, hinted.prompt
        has_result = hinted.asked.has_tool_result or reader.has_tool_result
        text, flaw, served = _outcome(hinted, reader, self._note_results(hinted.body, has_result))
        query = replace(prompt.query, context=()) if hinted.asked.follows_template else prompt.query
        said = (query, text, prompt.hints, reader.model, flaw, prompt.asked_under)
        where, task = collections.home.retrieval.where, collections.home.tasks.given

        def hold() -> str:
            review, shown = collections.review(hinted.caller), _to_replay(hinted, reader)
            held = (name, hinted.channel, *said, where, served, shown)
            collections.health.keep(name, lambda: review.hold(*held))
            return name

        def judge() -> None:
            collections.review(hinted.caller).check_unaided(name)

        async def keep() -> None:
            is_judged = task and not task.needs_reference and hinted.caller.grant.can_teach
            if await self._keeping.run(hold, is_wanted_late=True) and is_judged:
                await self._judging.run(judge, is_wanted_late=True)

        await asyncio.shield(keep())

    def count(self, hinted: Hinted, reader: ReplyReader) -> None:
        """Record what a whole reply cost."""
        self._keeping.start(lambda: self._spend(hinted, reader))

    def count_unused(self, hinted: Hinted, attempts: Sequence[Attempt]) -> None:
        """Record what a request's other calls cost, whose replies the client was not given."""

        def spend() -> None:
            replies = self._collections.review(hinted.caller).memory.replies
            for each in attempts:
                tokens = each.reply.prompt_tokens, each.reply.output_tokens
                self._metrics.count_call(hinted.arm, each.stage, *tokens)
                replies.spend(hinted.channel, *tokens, unused=each.stage)

        if attempts:
            self._keeping.start(spend)

    async def close(self) -> None:
        """Finish keeping and judging the replies that were given."""
        for step in (self._retrieval, self._checking, self._keeping, self._judging):
            await step.close()

    async def _earlier(self, caller: Caller, body: Json) -> PendingReply | None:
        """It raises if that reply is not the caller's."""
        name = reply_id(storable(str(body.get("previous_response_id"))))
        replies = self._collections.home.memory.replies
        if not (earlier := await self._retrieval.run(lambda: replies.get(name))):
            return None
        is_anothers = earlier.owner and (caller.owner or RESPONSES.end_user(body)) not in {
            "",
            earlier.owner,
        }
        if is_anothers or (caller.grant.collection and earlier.collection != caller.collection):
            raise unknown_reply(name)
        return earlier

    async def _recalling(self, hinted: Hinted, earlier: PendingReply | None) -> Hinted:
        """With what its conversation was shown before, and in the arm that that was in."""
        asked = hinted.asked
        found: dict[int, Shown] | None = None
        if asked.is_chained and asked.goes_on and earlier:  # the upstream has the hints
            hints = tuple((name, 0.0) for name in earlier.hints)
            found = {asked.latest.start: Shown(hints=hints, reply=earlier.id)}
        elif not asked.is_chained and (asked.requests[1:] or asked.steps):
            found = await self._retrieval.run(
                lambda: replayed(
                    self._collections.setup(hinted.caller).memory,
                    asked,
                    _scope(hinted),
                    offered(hinted.body),
                )
            )
        before = (
            [earlier.arm == "holdout"]
            if earlier
            else [s.is_holdout for s in (found or {}).values()]
        )
        arm = self._arm(asked) if not before else "holdout" if before[-1] else "memory"
        return replace(hinted, replayed=found or {}, arm=arm)

    def _prepare(
        self, asker: Caller, hinted: Hinted, may_stage: bool, sized: Query | None
    ) -> Walk | Prompt:
        """A walk if any stage but the model's is set up. Hints need the query with its window."""
        query = hinted.prompt.query
        setup = setup_for(self._collections.setup(asker), query, hinted.body)
        cascade = setup.cascade() if may_stage else None
        cascade = cascade if cascade and is_checked_by(cascade.pipeline.task, hinted.body) else None
        if cascade and (cascade.bound or cascade.strong or not self._has_model):
            self._untuned.discard(asker.collection)
            with self._metrics.retrieval.time():
                return Walk(cascade, query, hinted.body)
        if cascade:
            self._untuned.add(asker.collection)
        if not sized:
            return hinted.prompt
        with self._metrics.retrieval.time():
            pipeline = cascade.pipeline if cascade else setup.pipeline()
            if shown := hinted.resumed:
                scores = dict(shown.hints)
                entries = {entry.id: entry for entry in setup.memory.stored.get([*scores])}
                hints = tuple(Hit(entries[id], own) for id, own in scores.items() if id in entries)
                return replace(prompt_for(pipeline, sized, []), hints=hints)
            hits = pipeline.hints(sized) if hinted.arm == "memory" and query.question else []
            return prompt_for(pipeline, sized, hits)

    def _note_results(self, body: Json, has_result: bool) -> bool:
        """Whether a request, or the conversation that the upstream keeps for it, has a result."""
        if not (given := body.get("conversation")):
            return has_result
        key = digest(given.get("id") if isinstance(given, dict) else given)
        if has_result:
            self._with_results[key] = None
        if len(self._with_results) > _RECENT_CONVERSATIONS:
            self._with_results.popitem(last=False)
        return key in self._with_results

    def _arm(self, asked: Conversation) -> Channel:
        """Drawn at random, but the same for every step of a tool's loop."""
        if not self._holdout:
            return "memory"
        key = digest(asked.question, asked.context)
        if (arm := self._arms.pop(key, None)) is None or not asked.goes_on:
            arm = "holdout" if self._random.random() < self._holdout else "memory"
        self._arms[key] = arm
        if len(self._arms) > _RECENT_ARMS:
            self._arms.popitem(last=False)
        return arm

    def _spend(self, hinted: Hinted, reader: ReplyReader) -> None:
        metrics, tokens = self._metrics, hinted.tokens(reader)
        metrics.replies.labels(hinted.arm).inc()
        if hinted.arm == "memory":
            metrics.stage_replies.labels(hinted.stage).inc()
        if hinted.stage not in {"reuse", "abstain"}:
            metrics.hints.inc(len(hinted.prompt.hints))
            metrics.count_call(hinted.arm, hinted.stage, *tokens)
        self._collections.review(hinted.caller).memory.replies.spend(hinted.channel, *tokens)


def _scope(hinted: Hinted) -> object:
    """A date in the instructions may change from one step to the next, and the hints need not."""
    query = hinted.prompt.query
    return hinted.scope, None if query.ignores_instructions else instructions_key(
        query.instructions
    )


def _to_replay(hinted: Hinted, reader: ReplyReader) -> tuple[str, Shown] | None:
    """Nothing where the upstream keeps the turns itself, or never saw them."""
    asked = hinted.asked
    if asked.is_chained or not asked.requests or hinted.stage in {"reuse", "abstain"}:
        return None
    return key_for(asked, _scope(hinted), reader.turn), replace(hinted.shown, reply=reader.name)


def _outcome(hinted: Hinted, reader: ReplyReader, saw_result: bool) -> tuple[str, Flaw, Served]:
    """What is held of a reply. Within a run that is all the calls so far, and no words."""
    asked, turn, resumed = hinted.asked, reader.turn, hinted.resumed
    is_run = bool(asked.steps or turn.calls)
    own = reader.text if turn.calls or not is_run else ""
    flaw: Flaw = asked.flaw or ("tool result" if saw_result and not is_run else reader.flaw)
    earlier = (
        name for each in hinted.replayed.values() if each is not resumed for name, _ in each.hints
    )
    served = Served(
        form=offered(hinted.body),
        has_tools=hinted.has_tools or is_run,
        is_run=is_run,
        call_ids=tuple(storable(call.id) for call in turn.calls),
        words=turn.text if is_run and not turn.calls else "",
        saw_result=saw_result,
        follows=resumed.reply if resumed else "",
        replayed=tuple(dict.fromkeys(earlier)),
    )
    text = "\n".join(filter(None, (calls_text(asked.steps), own)))
    return text, flaw or ("empty" if hinted.stage == "abstain" else ""), served
