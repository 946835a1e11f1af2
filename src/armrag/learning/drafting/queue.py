"""Run drafts, and keep them for review. None is stored as an entry: running is not being right."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from armrag.core.answers import Hit
from armrag.core.errors import InputError
from armrag.core.query import Query
from armrag.core.records import Channel, Problem, Rows, problem_key
from armrag.learning.review import Review, new_id
from armrag.pipeline.pipeline import Pipeline
from armrag.pipeline.prompts import shown_reply

KEEP_DAYS = 90
FAILURES = ("failed", "empty", "unanswered", "unnamed", "refused")
"""The reasons for a skip that it takes a query or a call to find."""
_DRAFT: Channel = "draft"
"""Verdicts in this channel are in no figure of traffic, and in no bound on reuse."""
_MOST_RECALLED = 100_000
_ROWS_KEPT, _FAILURES_FOR_A_DRAFT = 3, 20


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A pair that waits for feedback. Its `result` is its first rows, and is never saved."""

    id: str
    question: str = ""
    reply: str = ""
    model: str = ""
    result: Rows | None = None
    sources: Sequence[Hit] = ()
    instructions: str = ""
    """Those that the reply was written under."""


class Queue:
    """One run's drafts. Those that wait already count towards `count`, so a rerun adds none."""

    def __init__(self, pipeline: Pipeline, count: int) -> None:
        self._pipeline, self._count, memory = pipeline, count, pipeline.memory
        self.drafts: list[Draft] = []
        self.skipped = Counter[str]()
        memory.replies.expire()
        self._stored = [e for who in {"", memory.owner} for e in memory.of(who).stored.solutions()]
        judged = memory.replies.judgements(_DRAFT, _MOST_RECALLED)
        waiting = memory.replies.waiting(0, _MOST_RECALLED)
        self._questions = (
            {e.problem: "waiting" for e in waiting if (e.arm, e.owner) == (_DRAFT, memory.owner)}
            | {e.problem: "rejected" for e in judged if not e.correct and e.owner == memory.owner}
            | {e.problem: "rejected" for e in self._stored if e.status != "active"}
            | {e.problem: "stored" for e in self._stored if e.status == "active"}
        )

    @property
    def room(self) -> int:
        """How many more drafts are wanted."""
        return self._count - len(self.drafts) - self.skipped["waiting"]

    @property
    def is_futile(self) -> bool:
        """Whether so much has failed that the run should stop."""
        return sum(map(self.skipped.__getitem__, FAILURES)) >= _FAILURES_FOR_A_DRAFT * self._count

    def id_of(self, content: str) -> str:
        """The id for a question, or for a query whose question is yet to be written."""
        memory = self._pipeline.memory
        return new_id("draft", memory.collection, memory.owner, content)

    def stored_answers(self, tidied: Callable[[str], str]) -> dict[str, str]:
        """For each entry's answer, the reason not to draft it again."""
        task = self._pipeline.task
        assert task
        reasons: dict[str, str] = {}
        for entry in sorted(self._stored, key=lambda entry: entry.status == "active"):
            answer = tidied(task.extract(shown_reply(entry, task)) or "")
            reasons[answer] = "stored" if entry.status == "active" else "rejected"
        return reasons

    def known(self, draft: Draft) -> str:
        """Why it is not new, if it is not."""
        reason = self._questions.get(problem_key(draft.question), "") if draft.question else ""
        if reason or not (held := self._pipeline.memory.replies.get(draft.id)):
            return reason
        return "waiting" if not held.feedback else "stored" if held.entry else "rejected"

    def tried(self, draft: Draft) -> Draft | str:
        """With its first rows, if it gives rows. Or else why it is skipped."""
        task = self._pipeline.task
        if not (task and task.is_runnable):
            return draft if not task or task.run(draft.reply).correct else "failed"
        try:
            result = task.result(draft.reply)
        except InputError:
            return "failed"
        rows = result.rows
        if rows == ((0,),) or all(value is None for row in rows for value in row):
            return "empty"
        return replace(
            draft, result=Rows(result.columns, rows[:_ROWS_KEPT], len(rows) > _ROWS_KEPT)
        )

    def add(self, outcome: Draft | str) -> None:
        """Take a draft, or count a reason for having none."""
        if isinstance(outcome, str):
            self.skipped[outcome] += 1
        elif reason := self.known(outcome):
            self.skipped["repeated" if reason == "waiting" else reason] += 1
        else:
            self._questions[problem_key(outcome.question)] = "repeated"
            self.drafts.append(outcome)

    def hold(self) -> None:
        """The last goes in first, since a reviewer is shown the newest first."""
        review = Review(self._pipeline.memory, keep_days=KEEP_DAYS)
        for each in reversed(self.drafts):
            review.hold(
                each.id,
                _DRAFT,
                Query(Problem(each.question)),
                each.reply,
                each.sources,
                each.model,
                instructions=each.instructions,
                where=self._pipeline.recall.retrieval.where,
            )
