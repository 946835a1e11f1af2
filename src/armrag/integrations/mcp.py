"""The memory as tools for an agent, on the official MCP SDK."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import wraps
from typing import Annotated, Any, ParamSpec

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

import armrag
from armrag.core.answers import Hit
from armrag.core.entries import Passage
from armrag.core.errors import ArmragError, InputError
from armrag.core.query import Query
from armrag.core.records import Kind, Problem
from armrag.learning.review import MOST_CHARACTERS, Review, new_id
from armrag.pipeline.citations.quoting import located
from armrag.pipeline.prompts import shown_reply
from armrag.pipeline.setup import Setup
from armrag.pipeline.trace import Attempt
from armrag.tasks import Task

P = ParamSpec("P")
Json = dict[str, Any]
Text = Annotated[str, Field(min_length=1, max_length=MOST_CHARACTERS)]

_ADVICE = (
    "A memory of solutions that worked before, and of documents. Call recall before you start on a "
    "task. When you know how it went, call feedback with recall's id. Call remember with a "
    "solution that is worth reusing."
)
_NOTES = {
    "waiting": "It is not used until a person approves it, on the page or with armrag feedback.",
    "rejected": "This solution was judged wrong, or was withdrawn.",
    "proposed": "It stays until a person decides. armrag feedback --doubted lists it.",
    "stored": "",
}


class _Tools:
    def __init__(self, setup: Setup, review: Review, is_trusted: bool) -> None:
        self._setup, self._review, self._is_trusted = setup, review, is_trusted

    def recall(
        self,
        question: Text,
        k: Annotated[int, Field(ge=1, le=50)] | None = None,
        kind: Kind | None = None,
    ) -> Json:
        """Find verified solutions to similar tasks, and relevant passages of documents.

        Give the task in full. Up to k entries of each kind come back, or none if nothing is close.
        To cite a passage, give its place. Its sentence is the one nearest to the question.
        If the result has an answer, that is a verified solution with your question's values put in,
        and is ready to use: confidence is the chance that it is right, values are what it took from
        the question, and it came from the rationales in entries. Say with feedback if it was right.
        """
        cascade, query = self._setup.cascade(), Query(Problem(question), ignores_instructions=True)
        pipeline = cascade.pipeline.retrieving(k=k or cascade.pipeline.recall.k)
        found = pipeline.candidates(query) if cascade.bound and kind != "passage" else None
        if found and not cascade.refusal(found[0], query):
            hits, reused = [*found[0].hits], cascade.reused(found[0], query)
        else:
            hits, reused = pipeline.hints(query, found), None
        hits = [hit for hit in hits if kind in {None, hit.entry.kind}]
        name, where = new_id(), self._setup.retrieval.where
        if reused and self._is_trusted:  # only such a verdict may count toward the bound
            self._review.hold(name, "direct reuse", query, reused.text, hits, where=where)
        else:
            self._review.hold(name, "recall", query, "", hits, flaw="empty", where=where)
        if reused and kind is None:
            passages = replace(pipeline.recall, with_solutions=False)
            hits += replace(pipeline, recall=passages).hints(query)
        entries = [_shown(hit, pipeline.task, question) for hit in hits]
        return {"id": name, **(_ready(reused) if reused else {}), "entries": entries}

    def remember(self, question: Text, solution: Text) -> Json:
        """Offer a task, and a solution to it that worked, for later reuse."""
        review, memory = self._review, self._review.memory
        memory.replies.expire()
        name = new_id(
            memory.collection, memory.owner, question, solution
        )  # so that offering twice counts once
        review.check_unaided(review.hold(name, "agent", Query(Problem(question)), solution))
        note = ""
        if self._is_trusted and not review.pending(name).feedback:
            note = review.feedback(name, correct=True).note
        held = review.pending(name)
        status = "stored" if held.entry else "rejected" if held.feedback else "waiting"
        return {
            "id": name,
            "status": status,
            "entry": held.entry or None,
            "note": note or _NOTES[status],
        }

    def feedback(
        self, id: Text, correct: bool | None = None, correction: Text | None = None
    ) -> Json:
        """Say whether a recall led to a right result, or whether what you remembered was right.

        id is from recall or remember. Give correct, or else the right solution as correction.
        """
        review = self._review
        if (correct is None and not correction) or (correct and correction):
            raise InputError("Give either correct or correction.")
        if review.memory.stored.get([id]):
            raise InputError("That is an entry's id. Give the id of the recall that returned it.")
        held = review.pending(id)
        is_withdrawal = held.arm == "agent" and not (correct or held.feedback)
        if not (self._is_trusted or is_withdrawal or (held.arm == "recall" and not held.entry)):
            raise InputError("Only a person or a verifier can judge that reply, without --trust.")
        if not self._is_trusted:
            outcome = review.propose(id, correct=bool(correct))
            return asdict(outcome) | self._offered(held.question, correction)
        offered = self._offered(held.question, correction)
        is_vouched = bool(offered) and offered["correction"]["status"] == "stored"
        vouched = correction if is_vouched else None
        return asdict(review.feedback(id, correct=bool(correct), correction=vouched)) | offered

    def forget(self, id: Text) -> Json:
        """Erase something that you remembered and that is still waiting, or ask that an entry go.

        Unless you are trusted, an entry stays until a person has looked at your request.
        """
        memory, held = self._review.memory, self._review.memory.replies.get(id)
        held = held if held and held.owner == memory.owner else None
        name = held.entry if held and held.entry else id
        entries = [
            entry for entry in memory.stored.get([name]) if entry.owner in {"", memory.owner}
        ]
        is_own_offer = held and held.arm == "agent" and not held.feedback
        if not (entries or is_own_offer or (held and self._is_trusted)):
            raise InputError(f"There is no entry {id[:100]!r}. Give an id from recall or remember.")
        if entries and not (self._is_trusted and memory.owner in {"", entries[0].owner}):
            memory.stored.set_doubt([name], "An agent asks that it be forgotten.")
            return {"forgotten": 0, "status": "proposed", "note": _NOTES["proposed"]}
        return {"forgotten": memory.forget(name)}

    def _offered(self, question: str, correction: str | None) -> Json:
        return {"correction": self.remember(question, correction)} if correction else {}


def build_server(setup: Setup, review: Review, *, is_trusted: bool) -> MCPServer:
    """`setup` only chooses entries. An agent that is not trusted can only propose."""
    server = MCPServer(
        "armrag", instructions=_ADVICE, version=armrag.__version__, log_level="WARNING"
    )
    tools = _Tools(setup, review, is_trusted)
    methods: list[Callable[..., Json]] = [
        tools.recall,
        tools.remember,
        tools.feedback,
        tools.forget,
    ]
    for method in methods:
        hints = ToolAnnotations(
            read_only_hint=method == tools.recall,
            destructive_hint=method == tools.forget,
            open_world_hint=False,
        )
        server.tool(annotations=hints)(_explained(method))
    return server


def _explained(method: Callable[P, Json]) -> Callable[P, Json]:
    """The SDK withholds the text of any other error."""

    @wraps(method)
    def run(*args: P.args, **named: P.kwargs) -> Json:
        try:
            return method(*args, **named)
        except ArmragError as error:
            raise ToolError(str(error)) from None

    return run


def _ready(reused: Attempt) -> Json:
    said = {"answer": reused.answer, "text": reused.text, "values": [*map(asdict, reused.values)]}
    return said | {"stage": reused.stage, "confidence": reused.confidence}


def _shown(hit: Hit, task: Task | None, question: str) -> Json:
    if isinstance(entry := hit.entry, Passage):
        own = {"title": entry.title, "text": entry.text, **located(entry, question)}
    else:
        own = {"question": hit.solution.asked, "rationale": shown_reply(hit.solution, task)}
    counts = {"helped": entry.helped, "hurt": entry.hurt, "score": hit.score}
    where = {"source": entry.source, "place": entry.place}
    return {"id": entry.id, "kind": entry.kind, **own, **where, **counts}
