"""A client's request as a query, and the prompt that the pipeline makes of it."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache

from armrag.core.answers import Filled, Hit
from armrag.core.calls import steps_in
from armrag.core.entries import NATIVE, Passage
from armrag.core.forms import Form
from armrag.core.messages import Attachment, Text, Turn
from armrag.core.query import Query
from armrag.core.records import Channel, Problem, Stage
from armrag.core.serving import Shown
from armrag.integrations.proxy.access import Caller
from armrag.integrations.proxy.asking import Conversation
from armrag.integrations.proxy.dialects import Dialect, Json, reply_cap
from armrag.integrations.proxy.offers import allowed, completed, formats
from armrag.integrations.proxy.placing import placed
from armrag.integrations.proxy.reading import ReplyReader
from armrag.learning.review import MOST_CHARACTERS
from armrag.models.base import estimate_tokens
from armrag.models.windows import USUAL_WINDOW
from armrag.pipeline.citations.quoting import located
from armrag.pipeline.pipeline import Pipeline
from armrag.pipeline.prompts import Prompt
from armrag.pipeline.setup import Setup
from armrag.pipeline.trace import Trace
from armrag.tasks.custom import FunctionTask
from armrag.tasks.structured import StructuredTask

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
    replayed: Mapping[int, Shown] = field(default_factory=dict)
    """What was added before, by where each request begins. That may include the latest."""
    scope: object = None
    """All that chooses its hints, but for the conversation."""

    @property
    def has_tools(self) -> bool:
        """Whether calls are to be in the API's own form."""
        return bool(self.body.get("tools"))

    @property
    def resumed(self) -> Shown | None:
        """What its question was shown at an earlier step."""
        return self.replayed.get(self.asked.latest.start)

    @property
    def shown(self) -> Shown:
        """What goes beside its question."""
        prompt = self.prompt
        return self.resumed or Shown(
            turns=(*prompt.examples, *prompt.offer),
            remarks=prompt.remarks,
            retry=tuple(prompt.retry),
            hints=tuple((hit.entry.id, float(hit.score)) for hit in prompt.hints),
            has_tools=self.has_tools,
            is_holdout=self.arm == "holdout",
            steps=len(self.asked.steps),
        )

    def fields(self, dialect: Dialect) -> Json:
        """Those of the request that change."""
        system = self.prompt.system.removesuffix(self.prompt.remarks).strip()
        added = {**self.replayed, self.asked.latest.start: self.shown}
        return placed(dialect, self.asked, self.body, system, added)

    def shrinking(self, window: int | None) -> Iterator["Hinted"]:
        """Itself, then without the earlier turns' hints, and then with one hint fewer each time."""
        before = (shown for shown in self.replayed.values() if shown is not self.resumed)
        said = "".join(turn["content"] for shown in before for turn in shown.turns)
        query = self.prompt.query
        larger = replace(
            query, window=window, other_tokens=query.other_tokens + estimate_tokens(said)
        )
        if self.replayed and (not (window and said) or replace(self.prompt, query=larger).fits()):
            yield self
        for prompt in self.prompt.shrinking():
            yield replace(self, prompt=prompt, replayed={})

    @property
    def can_shrink(self) -> bool:
        """Whether it shows any hint."""
        return bool(self.prompt.hints) or any(shown.turns for shown in self.replayed.values())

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

    def note(self, name: str, reply: str) -> Json:
        """What the `armrag` field holds, given as much of the reply as is known."""
        note = {
            "id": name,
            "collection": self.caller.collection,
            "memory": "failed" if self.has_failed else "on" if self.arm == "memory" else self.arm,
            "stage": self.stage,
            "confidence": self.confidence,
            "entries": [self._named(hit, reply) for hit in self.prompt.hints],
            "dropped": self.prompt.dropped,
        }
        if self.stage == "reuse":
            may_read = all(self.caller.may_read(hit.entry) for hit in self.prompt.hints)
            return note | {"values": [*map(asdict, self.values)] if may_read else []}
        if self.stage == "abstain":
            return note | {"reason": self.reason, "nearest": [*map(self._named, self.nearest)]}
        return note

    def _named(self, hit: Hit, reply: str = "") -> Json:
        entry = hit.entry
        named = {"id": entry.id, "kind": entry.kind, "score": hit.score}
        if not self.caller.may_read(entry):
            return named
        named |= {"source": entry.source, "place": entry.place}
        if isinstance(entry, Passage):
            return (
                named | {"title": entry.title} | located(entry, self.prompt.query.question, reply)
            )
        return named | {"question": hit.solution.question}


def query_of(caller: Caller, asked: Conversation, body: Json) -> Query:
    """It has no window yet."""
    own = [Turn("system", (Text(asked.instructions),))] if asked.instructions else []
    definitions = [*filter(None, [body.get("tools")]), *formats(body)]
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


def setup_for(setup: Setup, query: Query, body: Json) -> Setup:
    """A collection's remembered instructions serve only where the application has none."""
    if query.instructions and setup.instructions is None:
        setup = replace(setup, instructions="")
    settings = setup.memory.settings()
    ours = settings.get("instructions", "") if setup.instructions is None else setup.instructions
    form = completed(allowed(body), setup.tasks.form_in(settings), f"{ours}\n{_prompted(query)}")
    task = setup.tasks.to_word(settings)
    # A query or a sum shows the way to an answer, whatever JSON that is then put in.
    has_words = task and not isinstance(task, StructuredTask | FunctionTask)
    is_loose = has_words or not (form.schema or isinstance(task, StructuredTask))
    return replace(setup, form=replace(form, schema=None) if is_loose else form)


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
    prompt = pipeline.prompt(query, [h for h in hits if _may_show(h, pipeline.recall.form, query)])
    if prompt.dropped and is_guess:
        _warn_of_window()
    return prompt


def _may_show(hit: Hit, form: Form, query: Query) -> bool:
    """Words are no example where a call is required, nor a tool's call where none is named."""
    if form.must_call and not isinstance(hit.entry, Passage):
        return bool(steps_in(hit.solution.rationale))
    if form.tools is not None or NATIVE not in hit.entry.metadata:
        return True
    prompted = _prompted(query)
    return all(call.name in prompted for step in steps_in(hit.entry.body) for call in step)


def _prompted(query: Query) -> str:
    """All in which an application may describe tools."""
    return "\n".join(turn.text for turn in query.turns)


@cache
def _warn_of_window() -> None:
    message = "Hints are being dropped to fit %d tokens. If there is more room, give --window."
    _log.warning(message, USUAL_WINDOW)
