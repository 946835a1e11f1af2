"""A client's request as a query, and the prompt that the pipeline makes of it."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache

from armrag.core.answers import Filled, Hit
from armrag.core.entries import Passage
from armrag.core.messages import Attachment, Text, Turn
from armrag.core.query import Query
from armrag.core.records import Channel, Problem, Stage
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.dialects import Conversation, Json, ReplyReader, reply_cap
from armrag.learning.review import MOST_CHARACTERS
from armrag.models.base import estimate_tokens
from armrag.models.windows import USUAL_WINDOW
from armrag.pipeline.pipeline import Pipeline
from armrag.pipeline.prompts import Prompt
from armrag.pipeline.setup import Setup
from armrag.pipeline.trace import Trace

_log = logging.getLogger(__name__)

_REPLY_TOKENS = _IMAGE_TOKENS = 1024
_NO_DOCUMENT = "no document is near enough to answer from"


@dataclass(frozen=True)
class Hinted:
    """A request that the memory takes part in. The caller's owner is the reply's."""

    caller: Caller
    asked: Conversation
    body: Json
    arm: Channel
    prompt: Prompt
    has_failed: bool = False
    """Retrieval did, so the prompt holds only the operator's instructions."""
    stage: Stage = "model"
    confidence: float | None = None
    values: tuple[Filled, ...] = ()
    reason: str = ""
    nearest: tuple[Hit, ...] = ()
    """These two are for an abstention."""

    @property
    def channel(self) -> Channel:
        """What the reply is held under."""
        return self.arm if self.stage == "model" else self.stage

    def abstaining(self, reason: str, hints: Sequence[Hit] = ()) -> "Hinted":
        """With no answer, so that no verdict on it counts for or against an entry."""
        nearest = tuple(hit for hit in hints if not isinstance(hit.entry, Passage))
        prompt = replace(self.prompt, hints=())
        return replace(self, prompt=prompt, stage="abstain", reason=reason, nearest=nearest)

    def ending(self, trace: Trace) -> "Hinted":
        """As a cascade that reused an answer, or abstained, leaves it."""
        if not (reused := trace.accepted):
            return self.abstaining(trace.reason or _NO_DOCUMENT, trace.hints)
        hinted = replace(self, prompt=reused.prompt, stage=reused.stage)
        return replace(hinted, confidence=reused.confidence, values=reused.values)

    def tokens(self, reader: ReplyReader) -> tuple[int, int]:
        """Those read and written. Where the upstream gives no usage, they are estimated."""
        if self.stage in {"reuse", "abstain"}:
            return 0, 0
        return reader.tokens or (self.prompt.size, estimate_tokens(reader.text))

    def note(self, name: str) -> Json:
        """What the reply's `armrag` field holds."""
        note = {
            "id": name,
            "collection": self.caller.collection,
            "memory": "failed" if self.has_failed else "on" if self.arm == "memory" else self.arm,
            "stage": self.stage,
            "confidence": self.confidence,
            "entries": list(map(self._named, self.prompt.hints)),
            "dropped": self.prompt.dropped,
        }
        if self.stage == "reuse":
            may_read = all(self.caller.may_read(hit.entry) for hit in self.prompt.hints)
            return note | {"values": [*map(asdict, self.values)] if may_read else []}
        if self.stage == "abstain":
            return note | {"reason": self.reason, "nearest": [*map(self._named, self.nearest)]}
        return note

    def _named(self, hit: Hit) -> Json:
        entry = hit.entry
        named = {"id": entry.id, "kind": entry.kind, "score": hit.score}
        if not self.caller.may_read(entry):
            return named
        is_passage = isinstance(entry, Passage)
        label = {"title": hit.passage.title} if is_passage else {"question": hit.solution.question}
        return named | {"source": entry.source, "place": entry.place} | label


def query_of(caller: Caller, asked: Conversation, body: Json) -> Query:
    """It has no window yet."""
    own = [Turn("system", (Text(str(body["instructions"])),))] if body.get("instructions") else []
    definitions = [body[name] for name in ("tools", "response_format") if body.get(name)]
    pictures = sum(turn.has(Attachment) for turn in asked.turns if turn.role == "user")
    return Query(
        Problem(asked.question[: MOST_CHARACTERS + 1]),
        tuple(asked.context),
        (*own, *asked.turns),
        ignores_instructions=caller.ignores_instructions,
        other_tokens=estimate_tokens(json.dumps(definitions)) + _IMAGE_TOKENS * pictures,
    )


def with_window(query: Query, body: Json, window: int | None) -> Query:
    """`window` is the model's, if it is known."""
    cap = reply_cap(body) or min(_REPLY_TOKENS, (window or USUAL_WINDOW) // 4)
    return replace(query, window=window, max_tokens=cap)


def setup_for(setup: Setup, query: Query) -> Setup:
    """A collection's remembered instructions serve only where the application has none."""
    is_replaced = query.instructions and setup.instructions is None
    return replace(setup, instructions="") if is_replaced else setup


def bare_prompt(setup: Setup, query: Query) -> Prompt:
    """With only the operator's instructions, so that it needs nothing from the memory."""
    own = setup.instructions or ""
    return Prompt(query, (), setup.model, None, own, asked_under=query.asked_under(own))


def prompt_for(pipeline: Pipeline, query: Query, hits: Sequence[Hit]) -> Prompt:
    """One that fits the query's window, or else a guess at it."""
    is_guess = query.window is None
    if is_guess:
        # Ollama, which cuts prompts, always has a known window. Others answer with an error, so an
        # application whose own prompt overflows the guess has a larger one.
        used = Prompt(query, (), pipeline.model, None, "").size
        query = replace(query, window=USUAL_WINDOW + (used if used > USUAL_WINDOW else 0))
    prompt = pipeline.prompt(query, hits)
    if prompt.dropped and is_guess:
        _warn_of_window()
    return prompt


@cache
def _warn_of_window() -> None:
    message = "Hints are being dropped to fit %d tokens. If there is more room, give --window."
    _log.warning(message, USUAL_WINDOW)
