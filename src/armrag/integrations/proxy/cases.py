"""The memory's part in a request: its arm and hints before, and keeping the reply after."""

import asyncio
import random
from collections import OrderedDict
from dataclasses import dataclass, replace

from armrag.core.records import Channel, Flaw, Hit, digest, owner_name, storable
from armrag.integrations.proxy import hinting
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.desks import Desks
from armrag.integrations.proxy.dialects import Asked, Json, ReplyReader
from armrag.integrations.proxy.hinting import Hints
from armrag.integrations.proxy.metrics import Metrics
from armrag.integrations.proxy.steps import Step
from armrag.learning.review import reply_id, unknown_reply
from armrag.memory.store import check_collection
from armrag.models.base import estimate_tokens

_RECENT_ARMS = 4096
_RECENT_CONVERSATIONS = 100_000


@dataclass(frozen=True)
class Case:
    """A request that the memory takes part in."""

    caller: Caller
    asked: Asked
    body: Json
    arm: Channel
    instructions: str = ""
    hints: Hints | None = None
    """None if retrieval failed."""
    owner: str = ""
    under: str = ""
    """The client's own instructions, which are part of what it asks."""

    @property
    def hits(self) -> list[Hit]:
        """Those in its prompt."""
        return list(self.hints.hits) if self.hints else []

    def note(self, name: str) -> Json:
        """What the reply's `armrag` field holds."""
        state = "failed" if self.hints is None else "on" if self.arm == "memory" else self.arm
        return {
            "id": name,
            "collection": self.caller.collection,
            "memory": state,
            "entries": [_named(hit, self.caller) for hit in self.hits],
            "dropped": self.hints.dropped if self.hints else 0,
        }


class Cases:
    """Opens a case for each request, and keeps its reply."""

    def __init__(self, desks: Desks, metrics: Metrics, holdout: float, seed: int | None) -> None:
        self._desks, self._metrics, self._holdout = desks, metrics, holdout
        self._with_results: OrderedDict[str, None] = OrderedDict()
        self._random = random.Random(seed)
        self._arms: OrderedDict[str, Channel] = OrderedDict()
        self._retrieval = Step("retrieval", metrics, seconds=10, backlog=10_000)
        self._keeping = Step("keeping", metrics, seconds=10, backlog=10_000)
        self._judging = Step("verifier", metrics, seconds=2, backlog=64)

    async def open(
        self, caller: Caller, asked: Asked, body: Json, window: int | None
    ) -> Case | None:
        """None if the request asks nothing. `window` is the model's, if it is known."""
        check_collection(caller.collection)
        if not caller.grant.can_teach:
            await asyncio.to_thread(self._desks.check_known, caller)
        earlier, ledger = None, self._desks.home.memory.store.ledger
        if asked.is_chained:
            name = reply_id(storable(str(body.get("previous_response_id"))))
            earlier = await self._retrieval.run(lambda: ledger.get(name))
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
        under = "" if caller.ignores_instructions else _instructions(asked, body)
        case = Case(caller, asked, body, arm, self._desks.instructions or "", None, owner, under)

        def prepare() -> Case:
            desk = self._desks.of(caller, owner if caller.grant.names_owners else None)
            instructions = case.instructions
            if not (instructions or asked.has_instructions or body.get("instructions")):
                instructions = desk.memory.store.settings().get("instructions", "")
            hints, scope = Hints(), None if caller.ignores_instructions else under
            if case.arm == "memory" and asked.question:
                with self._metrics.retrieval.time():
                    hints = hinting.choose(desk, asked, body, instructions, window, scope)
            return replace(case, instructions=instructions, hints=hints)

        return await self._retrieval.run(prepare) or case

    async def keep(self, case: Case, reader: ReplyReader) -> None:
        """Hold a whole reply for feedback. It goes on though the client hangs up."""
        asked, text, collection = case.asked, reader.text, case.caller.collection
        # It outranks other flaws, since later turns of the conversation inherit it.
        has_result = self._note_results(case.body, asked.has_tool_result or reader.has_tool_result)
        flaw: Flaw = "tool result" if has_result else asked.flaw or reader.flaw

        def hold() -> str:
            review, where = self._desks.of(case.caller, case.owner).review, self._desks.where
            said = (asked.question, text, case.hits, asked.context, reader.model)
            return review._hold(reader.name, case.arm, *said, flaw, case.under, where)

        def hold_or_remember() -> bool:
            self._desks.health.keep(reader.name, hold)
            return True

        def judge() -> None:
            self._desks[collection].review._check_unaided(reader.name)

        async def keep() -> None:
            verifier = self._desks.verifier
            is_judged = verifier and not verifier.needs_reference and case.caller.grant.can_teach
            if await self._keeping.run(hold_or_remember, is_wanted_late=True) and is_judged:
                await self._judging.run(judge, is_wanted_late=True)

        await asyncio.shield(keep())

    def count(self, case: Case, reader: ReplyReader) -> None:
        """Record what a whole reply cost."""
        self._keeping.start(lambda: self._spend(case, reader))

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

    def _arm(self, asked: Asked) -> Channel:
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

    def _spend(self, case: Case, reader: ReplyReader) -> None:
        """Where the upstream gives no usage, it is estimated."""
        desks, metrics = self._desks, self._metrics
        read, written = reader.tokens or (
            hinting.prompt_tokens(desks.model, case.asked, case.body)
            + sum(estimate_tokens(hit.entry.text) for hit in case.hits),
            estimate_tokens(reader.text),
        )
        metrics.replies.labels(case.arm).inc()
        metrics.hints.inc(len(case.hits))
        metrics.tokens.labels(case.arm, "prompt").inc(read)
        metrics.tokens.labels(case.arm, "output").inc(written)
        desks[case.caller.collection].memory.store.ledger.spend(case.arm, read, written)


def _end_user(body: Json) -> str:
    given = (body.get(name) for name in ("safety_identifier", "user"))
    return next(filter(None, (owner_name(str(name)) for name in given if name is not None)), "")


def _instructions(asked: Asked, body: Json) -> str:
    said = [turn.text for turn in asked.turns if turn.role in {"system", "developer"}]
    return "\n\n".join([str(body.get("instructions") or ""), *said])


def _named(hit: Hit, caller: Caller) -> Json:
    entry = hit.hint
    named = {"id": entry.id, "kind": entry.kind, "score": hit.score}
    if not caller.may_read(entry):
        return named
    label = {"question": entry.question} if entry.kind == "rationale" else {"title": entry.title}
    return named | {"source": entry.source, "place": entry.place} | label
