"""The memory's part in a request: its arm and hints before, and keeping the reply after."""

import asyncio
import random
from collections import OrderedDict
from dataclasses import replace

from armrag.core.records import Channel, Flaw, digest, owner_name, storable
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.collections import Collections
from armrag.integrations.proxy.dialects import Conversation, Json, ReplyReader
from armrag.integrations.proxy.hinted import Hinted, prompt_for, query_of
from armrag.integrations.proxy.metrics import Metrics
from armrag.integrations.proxy.steps import Step
from armrag.learning.review import reply_id, unknown_reply
from armrag.memory.collection import check_collection
from armrag.models.base import estimate_tokens
from armrag.pipeline.prompts import Prompt

_RECENT_ARMS = 4096
_RECENT_CONVERSATIONS = 100_000


class Traffic:
    """Gives each request its prompt, and keeps its reply for feedback."""

    def __init__(
        self, collections: Collections, metrics: Metrics, holdout: float, seed: int | None
    ) -> None:
        self._collections, self._metrics, self._holdout = collections, metrics, holdout
        self._with_results: OrderedDict[str, None] = OrderedDict()
        self._random = random.Random(seed)
        self._arms: OrderedDict[str, Channel] = OrderedDict()
        self._retrieval = Step("retrieval", metrics, seconds=10, backlog=10_000)
        self._keeping = Step("keeping", metrics, seconds=10, backlog=10_000)
        self._judging = Step("verifier", metrics, seconds=2, backlog=64)

    async def open(
        self, caller: Caller, asked: Conversation, body: Json, window: int | None
    ) -> Hinted | None:
        """None if the request asks nothing. `window` is the model's, if it is known."""
        check_collection(caller.collection)
        if not caller.grant.can_teach:
            await asyncio.to_thread(self._collections.check_known, caller)
        earlier, replies = None, self._collections.home.memory.replies
        if asked.is_chained:
            name = reply_id(storable(str(body.get("previous_response_id"))))
            earlier = await self._retrieval.run(lambda: replies.get(name))
        owner = caller.owner or _end_user(body)
        if earlier and earlier.owner:
            if owner not in {"", earlier.owner}:
                raise unknown_reply(name)
            owner = earlier.owner
        if earlier and earlier.collection == caller.collection:
            asked.follow(earlier)
        elif earlier and caller.grant.collection:
            raise unknown_reply(name)
        asked.has_tool_result = self._note_results(body, asked.has_tool_result)
        if asked.is_all_text and not asked.question:
            return None
        arm = earlier.arm if earlier and asked.goes_on else self._arm(asked)
        query, owned = query_of(caller, asked, body, window), replace(caller, owner=owner)

        def prepare() -> Prompt:
            setup = self._collections.setup(owned if caller.grant.names_owners else caller)
            with self._metrics.retrieval.time():
                return prompt_for(setup, query, with_hints=arm == "memory" and bool(asked.question))

        if prompt := await self._retrieval.run(prepare):
            return Hinted(owned, asked, body, arm, prompt)
        home = self._collections.home
        own = home.instructions or ""
        prompt = Prompt(query, (), home.model, None, own, asked_under=query.asked_under(own))
        return Hinted(owned, asked, body, arm, prompt, has_failed=True)

    async def keep(self, hinted: Hinted, reader: ReplyReader) -> None:
        """Hold a whole reply for feedback. It goes on though the client hangs up."""
        asked, prompt, collections = hinted.asked, hinted.prompt, self._collections
        # It outranks other flaws, since later turns of the conversation inherit it.
        has_result = asked.has_tool_result or reader.has_tool_result
        has_result = self._note_results(hinted.body, has_result)
        flaw: Flaw = "tool result" if has_result else asked.flaw or reader.flaw
        said = (prompt.query, reader.text, prompt.hints, reader.model, flaw, prompt.asked_under)
        name, where, task = (
            reader.name,
            collections.home.retrieval.where,
            collections.home.tasks.given,
        )

        def hold() -> str:
            review = collections.review(hinted.caller)
            collections.health.keep(name, lambda: review.hold(name, hinted.arm, *said, where))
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

    async def close(self) -> None:
        """Finish keeping and judging the replies that were given."""
        for step in (self._retrieval, self._keeping, self._judging):
            await step.close()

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
        """Where the upstream gives no usage, it is estimated."""
        arm, metrics = hinted.arm, self._metrics
        read, written = reader.tokens or (hinted.prompt.size, estimate_tokens(reader.text))
        metrics.replies.labels(arm).inc()
        metrics.hints.inc(len(hinted.prompt.hints))
        metrics.tokens.labels(arm, "prompt").inc(read)
        metrics.tokens.labels(arm, "output").inc(written)
        self._collections.review(hinted.caller).memory.replies.spend(arm, read, written)


def _end_user(body: Json) -> str:
    given = (body.get(name) for name in ("safety_identifier", "user"))
    return next(filter(None, (owner_name(str(name)) for name in given if name is not None)), "")
