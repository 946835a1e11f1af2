"""`draft`: choose the source, and work through it until enough pairs wait."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any, Literal, Protocol

from armrag.core.errors import InputError, RequestRefusedError
from armrag.core.parallel import in_order
from armrag.core.records import Progress
from armrag.learning.drafting import sources
from armrag.learning.drafting.queue import FAILURES, Draft, Queue
from armrag.learning.exchange import remember_task
from armrag.models.base import NoModel
from armrag.pipeline.cascade import Cascade
from armrag.pipeline.saving import SavedReplies
from armrag.pipeline.setup import Setup
from armrag.readers.problems import ProblemFile
from armrag.readers.unpaired import Unpaired, read_unpaired
from armrag.tasks.sql.task import SqlTask

MOST_DRAFTS = 1000

Source = Literal["database", "questions", "history"]


class _Solver(Protocol):
    @property
    def setup(self) -> Setup: ...


@dataclass(frozen=True)
class DraftReport:
    """What was queued, and the count of the rest under each reason."""

    source: Source
    drafts: Sequence[Draft]
    skipped: dict[str, int]
    has_more: bool
    """It stopped before the end of its source."""

    def to_json(self) -> dict[str, Any]:
        """As JSON values."""
        drafts = [
            {"id": each.id, "question": each.question, "reply": each.reply, "model": each.model}
            | (asdict(each.result) if each.result else {})
            for each in self.drafts
        ]
        counts = {"queued": len(drafts), "skipped": self.skipped, "has_more": self.has_more}
        return {"source": self.source, **counts, "drafts": drafts}


def draft(
    solver: _Solver,
    file: str | PathLike[str] | ProblemFile | None = None,
    *,
    count: int = 50,
    on_progress: Callable[[Progress], None] | None = None,
) -> DraftReport:
    """Draft pairs until `count` wait for review. No entry is stored.

    `file` holds bare questions or a history of queries. With none, the database is the source.
    It can be interrupted at any moment: the same call goes on from there.
    """
    if not 1 <= count <= MOST_DRAFTS:
        raise InputError(f"The count is {count}. Give one from 1 to {MOST_DRAFTS:,}.")
    file = ProblemFile(file) if isinstance(file, str | PathLike) else file
    given, setup = read_unpaired(file) if file else Unpaired(), solver.setup
    cascade = setup.cascade(setup.pipeline(saved=SavedReplies(setup.memory, setup.model, "draft")))
    queue = Queue(cascade.pipeline, count)
    source, leads = _leads(queue, cascade, given)
    remember_task(setup.memory, setup.tasks, setup.instructions)
    show = on_progress or (lambda _: None)
    workers = 1 if source == "database" else setup.model.concurrency
    while batch := _batch(queue, leads):
        for outcome in in_order(_outcome, batch, workers):
            queue.add(outcome)
            show(Progress("Drafting", count - queue.room, count))
    queue.hold()
    has_more = any(callable(lead) or lead in FAILURES for lead in leads)
    return DraftReport(source, queue.drafts, dict(+queue.skipped), has_more)


def _leads(
    queue: Queue, cascade: Cascade, given: Unpaired
) -> tuple[Source, Iterator[sources.Lead]]:
    if given.questions:
        return "questions", sources.from_questions(queue, cascade, given.questions)
    if not isinstance(task := cascade.pipeline.task, SqlTask):
        other = "" if given.queries else ", or give a file of questions"
        raise InputError(f"Name the database with --verifier sql:FILE{other}.")
    if not (drafter := task.drafter()).schema.tables:
        raise InputError(f"{task.name} has no tables to read. Check --verifier.")
    if not given.queries:
        return "database", sources.from_database(queue, drafter)
    if isinstance(cascade.pipeline.model, NoModel) and not cascade.strong:
        raise InputError("A model must write each query's question. Name one with --model.")
    return "history", sources.from_history(queue, cascade, drafter, given.queries)


def _batch(queue: Queue, leads: Iterator[sources.Lead]) -> list[Callable[[], Draft | str]]:
    """No more work than there is room for, so that no model call is wasted."""
    batch: list[Callable[[], Draft | str]] = []
    while len(batch) < queue.room and not queue.is_futile and (lead := next(leads, None)):
        if isinstance(lead, str):
            queue.add(lead)
        else:
            batch.append(lead)
    return batch


def _outcome(work: Callable[[], Draft | str]) -> Draft | str:
    try:
        return work()
    except RequestRefusedError:
        return "refused"
