"""One request through the proxy: add hints, pass it on, and keep the reply for feedback."""

import asyncio
import logging
import random
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.types import Send

from armrag.endpoint import is_too_long
from armrag.errors import InputError
from armrag.models.base import estimate_tokens
from armrag.records import Arm, Hit, digest, storable
from armrag.review import new_id, reply_id, unknown_reply
from armrag.server import hinting
from armrag.server.access import Caller
from armrag.server.desks import Desks
from armrag.server.dialects import Asked, Dialect, Json, Tap, upstream_id
from armrag.server.hinting import Hints
from armrag.server.metrics import Metrics
from armrag.server.relay import Relay, read_whole, send_whole
from armrag.server.upstream import Sent, Upstream
from armrag.store import check_collection

_log = logging.getLogger(__name__)

T = TypeVar("T")

_SWITCH = {"": True, "on": True, "off": False}
_PATIENCE_SECONDS = {"retrieval": 10, "keeping": 10, "verifier": 2}
"""After this long the request goes on, and a step that has begun finishes by itself."""
_RECENT_ARMS = 4096
_THREADS = 4
_MOST_JUDGING = 64


@dataclass(frozen=True)
class _Case:
    """A request that the memory takes part in."""

    caller: Caller
    asked: Asked
    body: Json
    arm: Arm
    instructions: str = ""
    hints: Hints | None = None
    """None if retrieval failed."""

    @property
    def hits(self) -> list[Hit]:
        return list(self.hints.hits) if self.hints else []

    def note(self, name: str) -> Json:
        state = "failed" if self.hints is None else "on" if self.arm == "memory" else self.arm
        return {
            "id": name,
            "collection": self.caller.collection,
            "memory": state,
            "entries": list(map(_named, self.hits)),
            "dropped": self.hints.dropped if self.hints else 0,
        }


class Proxy:
    """`model` replaces the one that a request names. `window` is the model's, if it is known."""

    def __init__(
        self,
        upstream: Upstream,
        desks: Desks,
        metrics: Metrics,
        *,
        model: str | None,
        window: int | None,
        holdout: float,
        seed: int | None,
    ) -> None:
        self._upstream, self._desks, self._metrics = upstream, desks, metrics
        self._model, self._window, self._holdout = model, window, holdout
        self._random = random.Random(seed)
        self._arms: OrderedDict[str, Arm] = OrderedDict()
        self._judging: set[Future[Any]] = set()
        self._threads = {step: ThreadPoolExecutor(_THREADS, step) for step in _PATIENCE_SECONDS}

    async def forward(self, request: Request, path: str, send: Send) -> None:
        """A request that the memory has no part in."""
        async with self._upstream.send(_sent(request, path)) as got:
            await send_whole(send, got.status, got.headers, await read_whole(got))

    async def complete(self, request: Request, dialect: Dialect, send: Send) -> None:
        """A chat completion, or a response."""
        sent = _sent(request, dialect.path)
        if (switch := request.headers.get("armrag-memory", "").lower()) not in _SWITCH:
            raise InputError("Set the Armrag-Memory header to on or off.")
        body = sent.body or {}
        if isinstance(earlier := body.get("previous_response_id"), str):
            sent = _changed(sent, previous_response_id=upstream_id(earlier))
        if self._model and body.get("model") != self._model:
            sent = _changed(sent, model=self._model)
        asked, case = dialect.asked(body), None
        if _SWITCH[switch] and (asked.question or asked.is_chained or not asked.is_all_text):
            case = await self._case(request.state.caller, asked, body)
        if not await self._attempt(sent, dialect, case, send) and case and case.hints:
            bare = replace(case, hints=Hints((), len(case.hits) + case.hints.dropped))
            await self._attempt(sent, dialect, bare, send)

    async def close(self) -> None:
        """Finish keeping and judging the replies that were given."""
        await self._upstream.close()
        await asyncio.to_thread(self._threads["keeping"].shutdown)
        await asyncio.to_thread(wait, set(self._judging), _PATIENCE_SECONDS["keeping"])
        for threads in self._threads.values():
            threads.shutdown(wait=False, cancel_futures=True)

    async def _case(self, caller: Caller, asked: Asked, body: Json) -> _Case | None:
        check_collection(caller.collection)
        if not caller.grant.can_teach:
            await asyncio.to_thread(self._desks.check_known, caller)
        earlier, ledger = None, self._desks.home.memory.store.ledger
        if asked.is_chained:
            name = reply_id(storable(str(body.get("previous_response_id"))))
            earlier = await self._spare("retrieval", lambda: ledger.get(name))
        if earlier and earlier.collection == caller.collection:
            asked.follow(earlier)
        elif earlier and caller.grant.collection:
            raise unknown_reply(name)
        if asked.is_all_text and not asked.question:
            return None
        arm = earlier.arm if earlier and asked.goes_on else self._arm(asked)
        case = _Case(caller, asked, body, arm, self._desks.instructions or "")

        def prepare() -> _Case:
            desk, instructions = self._desks[caller.collection], case.instructions
            if not (instructions or asked.has_instructions or body.get("instructions")):
                instructions = desk.memory.store.settings().get("instructions", "")
            hints = Hints()
            if case.arm == "memory" and asked.question:
                with self._metrics.retrieval.time():
                    hints = hinting.choose(desk, asked, body, instructions, self._window)
            return replace(case, instructions=instructions, hints=hints)

        return await self._spare("retrieval", prepare) or case

    def _arm(self, asked: Asked) -> Arm:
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

    async def _attempt(self, sent: Sent, dialect: Dialect, case: _Case | None, send: Send) -> bool:
        """False, with nothing sent to the client, if the hints made the prompt too long."""
        tap = dialect.tap(new_id())
        if case and (case.hits or case.instructions):
            hints = case.hints or Hints()
            fields = hints.fields(case.asked, case.body, dialect.field, case.instructions)
            sent = _changed(sent, **fields)

        async def keep() -> None:
            assert case
            await self._keep(case, tap)

        relay = Relay(send, tap, case.note(tap.name) if case else None, keep)
        try:
            async with self._upstream.send(sent) as got:
                if got.is_stream:
                    await relay.stream(got)
                    return True
                data = await read_whole(got)
            is_refused = got.status >= 400 and is_too_long(got.status, data.decode("latin-1"))
            if is_refused and case and case.hits:
                _log.warning(
                    "A prompt was too long with its hints. Give --window the model's size."
                )
                return False
            await relay.whole(got, data)
            return True
        finally:
            if case and relay.is_kept:
                self._threads["keeping"].submit(
                    self._logged, "keeping", lambda: self._spend(case, tap)
                )

    async def _keep(self, case: _Case, tap: Tap) -> None:
        asked, text, collection = case.asked, tap.text, case.caller.collection
        flaw = asked.flaw or tap.flaw

        def hold() -> str:
            review = self._desks[collection].review
            return review._hold(
                tap.name, case.arm, asked.question, text, case.hits, asked.context, tap.model, flaw
            )

        async def keep() -> None:
            verifier = self._desks.verifier
            is_judged = verifier and not verifier.needs_reference and case.caller.grant.can_teach
            if await self._spare("keeping", hold) and is_judged:
                await self._spare(
                    "verifier", lambda: self._desks[collection].review._check_unaided(tap.name)
                )

        await asyncio.shield(keep())

    def _spend(self, case: _Case, tap: Tap) -> None:
        """Where the upstream gives no usage, it is estimated."""
        desks, metrics = self._desks, self._metrics
        read, written = tap.tokens or (
            hinting.prompt_tokens(desks.model, case.asked, case.body)
            + sum(estimate_tokens(hit.entry.text) for hit in case.hits),
            estimate_tokens(tap.text),
        )
        metrics.replies.labels(case.arm).inc()
        metrics.hints.inc(len(case.hits))
        metrics.tokens.labels(case.arm, "prompt").inc(read)
        metrics.tokens.labels(case.arm, "output").inc(written)
        desks[case.caller.collection].memory.store.ledger.spend(case.arm, read, written)

    async def _spare(self, step: str, work: Callable[[], T]) -> T | None:
        """A step that the request can do without. None if it fails, or takes too long."""
        if step == "verifier" and len(self._judging) >= _MOST_JUDGING:
            self._metrics.faults.labels(step).inc()
            _log.warning("The verifier is behind, so a reply waits for a person.")
            return None
        job = self._threads[step].submit(self._logged, step, work)
        if step == "verifier":
            self._judging.add(job)
            job.add_done_callback(self._judging.discard)
        try:
            await asyncio.wait(
                [waiting := asyncio.wrap_future(job)], timeout=_PATIENCE_SECONDS[step]
            )
        finally:
            if step == "retrieval":
                job.cancel()
        if waiting.done():
            return waiting.result()
        self._metrics.faults.labels(step).inc()
        _log.warning("A request went on without waiting for %s, which is slow.", step)
        return None

    def _logged(self, step: str, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except Exception as error:
            self._metrics.faults.labels(step).inc()
            _log.warning("A request went on though %s failed: %s", step, error)
            return None


def _sent(request: Request, path: str) -> Sent:
    state = request.state
    if state.body and not isinstance(state.json, dict):
        raise InputError("The body must be a JSON object.")
    query, headers = request.scope["query_string"].decode("latin-1"), request.scope["headers"]
    return Sent(request.method, path, query, state.json, state.body, headers, state.caller.keys)


def _changed(sent: Sent, **fields: object) -> Sent:
    return replace(sent, body={**(sent.body or {}), **fields}, raw=None)


def _named(hit: Hit) -> Json:
    entry = hit.entry
    label = {"question": entry.question} if entry.kind == "rationale" else {"title": entry.title}
    return {"id": entry.id, "kind": entry.kind, "score": hit.score, "source": entry.place, **label}
