"""A client's request as a query, and the prompt that the pipeline makes of it."""

import json
import logging
from dataclasses import dataclass, replace
from functools import cache

from armrag.core.answers import Hit
from armrag.core.entries import Passage
from armrag.core.messages import Attachment, Text, Turn
from armrag.core.query import Query
from armrag.core.records import Channel, Problem
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.dialects import Conversation, Json, reply_cap
from armrag.learning.review import MOST_CHARACTERS
from armrag.models.base import estimate_tokens
from armrag.models.windows import USUAL_WINDOW
from armrag.pipeline.prompts import Prompt
from armrag.pipeline.setup import Setup

_log = logging.getLogger(__name__)

_REPLY_TOKENS = _IMAGE_TOKENS = 1024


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

    def note(self, name: str) -> Json:
        """What the reply's `armrag` field holds."""
        return {
            "id": name,
            "collection": self.caller.collection,
            "memory": "failed" if self.has_failed else "on" if self.arm == "memory" else self.arm,
            "entries": list(map(self._named, self.prompt.hints)),
            "dropped": self.prompt.dropped,
        }

    def _named(self, hit: Hit) -> Json:
        entry = hit.entry
        named = {"id": entry.id, "kind": entry.kind, "score": hit.score}
        if not self.caller.may_read(entry):
            return named
        is_passage = isinstance(entry, Passage)
        label = {"title": hit.passage.title} if is_passage else {"question": hit.solution.question}
        return named | {"source": entry.source, "place": entry.place} | label


def query_of(caller: Caller, asked: Conversation, body: Json, window: int | None) -> Query:
    """`window` is the model's, if it is known."""
    own = [Turn("system", (Text(str(body["instructions"])),))] if body.get("instructions") else []
    definitions = [body[name] for name in ("tools", "response_format") if body.get(name)]
    pictures = sum(turn.has(Attachment) for turn in asked.turns if turn.role == "user")
    return Query(
        Problem(asked.question[: MOST_CHARACTERS + 1]),
        tuple(asked.context),
        (*own, *asked.turns),
        ignores_instructions=caller.ignores_instructions,
        window=window,
        max_tokens=reply_cap(body) or min(_REPLY_TOKENS, (window or USUAL_WINDOW) // 4),
        other_tokens=estimate_tokens(json.dumps(definitions)) + _IMAGE_TOKENS * pictures,
    )


def prompt_for(setup: Setup, query: Query, *, with_hints: bool) -> Prompt:
    """A collection's remembered instructions serve only where the application has none."""
    if query.instructions and setup.instructions is None:
        setup = replace(setup, instructions="")
    pipeline, is_guess = setup.pipeline(), query.window is None
    hits = pipeline.hints(query) if with_hints else []
    if is_guess:
        # Ollama, which cuts prompts, always has a known window. Others answer with an error, so an
        # application whose own prompt overflows the guess has a larger one.
        used = Prompt(query, (), setup.model, None, "").size
        query = replace(query, window=USUAL_WINDOW + (used if used > USUAL_WINDOW else 0))
    prompt = pipeline.prompt(query, hits)
    if prompt.dropped and is_guess:
        _warn_of_window()
    return prompt


@cache
def _warn_of_window() -> None:
    message = "Hints are being dropped to fit %d tokens. If there is more room, give --window."
    _log.warning(message, USUAL_WINDOW)
