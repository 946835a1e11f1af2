"""Check replies that are already written: a file's, or a memory's own."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike

from armrag.core.entries import EDITS, NATIVE, PASSAGE_CHANGED, Solution
from armrag.core.forms import Form
from armrag.core.records import Problem, Progress, Status, Verdict
from armrag.memory.collection import Memory
from armrag.pipeline.prompts import shown_reply
from armrag.readers.problems import ProblemFile
from armrag.tasks import Task, Verifier, open_task, remembered_task
from armrag.tasks.structured import task_for, within

_BY_TEXT = frozenset({"numeric", "exact", "choice", "math", "json"})
_DID_NOT_RUN, _MENDED = "It does not run.", "It was mended for a new name."


@dataclass(frozen=True)
class VerifyReport:
    """The ids that changed status, and those that could not be checked, with the reasons."""

    checked: int
    retired: dict[str, str]
    restored: list[str]
    unchecked: dict[str, str]
    mended: dict[str, str] = field(default_factory=dict)
    """The id of each entry that a rename mended, and that of the entry in its place."""


def grade(
    file: str | PathLike[str] | ProblemFile, verifier: Verifier
) -> Iterator[tuple[Problem, Verdict]]:
    """Judge each row's `output` against its `answer`, in order."""
    file = file if isinstance(file, ProblemFile) else ProblemFile(file)
    task = open_task(verifier)
    needs = ["output", "answer"] if task.needs_reference else ["output"]
    rows = sorted(
        file.read(needs, task.answer_fields, as_json=task.takes_json), key=lambda row: row.line or 0
    )
    return ((row, task.judge(row.metadata["output"], row)) for row in rows)


def verify(
    memory: Memory,
    verifier: Verifier | None = None,
    *,
    restore: bool = False,
    rename: Mapping[str, str] | None = None,
    dry_run: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> VerifyReport:
    """Check stored rationales again, and retire those that are now wrong or no longer run.

    One that cannot be checked stays. With `restore`, retired ones that pass become active. Unless
    `verifier` is given, an entry that was judged by its text is judged in the same way again. A
    `sql:` verifier becomes the collection's own, in place of another database or of none.

    `rename` maps each old TABLE, TABLE.COLUMN or COLUMN to its new name. A query that uses one is
    replaced by a mended one, even if it was retired because it did not run.
    """
    remembered, form = memory.settings().get("verifier"), Form.of(memory.settings())
    task = within(open_task(verifier or remembered_task(remembered)), form)
    renaming = task.renaming(rename) if rename else None

    @cache
    def judges(recorded: str) -> Task:
        return open_task(recorded) if verifier is None and recorded in _BY_TEXT else task

    entries = [
        entry
        for entry in memory.entries()
        if isinstance(entry, Solution)
        and memory.owner in {"", entry.owner}
        and entry.doubt != PASSAGE_CHANGED
        and (restore or entry.status == "active" or (renaming and entry.doubt == _DID_NOT_RUN))
    ]
    changes = _Changes(VerifyReport(len(entries), {}, [], {}))
    for done, entry in enumerate(entries, 1):
        own = judges(entry.verifier)
        # Calls that a request taught were made to its own tools, and not the collection's.
        own = within(
            task_for(entry.rationale, own) or own, Form() if NATIVE in entry.metadata else form
        )
        mended = _mended(entry, renaming) if renaming and own is task else entry
        if mended is not entry:
            changes.mend(entry, mended, own)
        elif restore or entry.status == "active":
            changes.check(entry, own)
        if on_progress:
            on_progress(Progress("Verifying", done, len(entries)))
    changes.name(memory)
    if not dry_run:
        changes.save(memory)
        if task.name.startswith("sql:") and (remembered or "sql:").startswith("sql:"):
            memory.update_settings({"verifier": task.name})
    return changes.report


@dataclass
class _Changes:
    """What is to change, gathered first so that a dry run can report it."""

    report: VerifyReport
    new: dict[str, Solution] = field(default_factory=dict)
    """By the id of the entry that each replaces."""
    broken: set[str] = field(default_factory=set)
    """Those that are retired because they do not run."""

    def check(self, entry: Solution, task: Task) -> None:
        """Decide on an entry as it stands."""
        verdict, fault = _judged(entry, task)
        runs_again = entry.doubt == _DID_NOT_RUN and not fault and not entry.answer
        if entry.status == "retired" and (verdict.correct or runs_again):
            self.report.restored.append(entry.id)
        elif verdict.correct is None:
            self.report.unchecked[entry.id] = verdict.reason
        elif entry.status == "active" and not verdict.correct:
            self.report.retired[entry.id] = _reason(verdict)
            self.broken |= {entry.id} if fault else set()

    def mend(self, entry: Solution, mended: Solution, task: Task) -> None:
        """One that still does not run is kept, retired, for another rename to finish."""
        verdict, fault = _judged(mended, task)
        if verdict.correct is False and entry.status == "active":
            self.report.retired[entry.id] = _reason(verdict)
        if verdict.correct is not False or fault:
            status: Status = "retired" if fault else "active"
            self.new[entry.id] = replace(mended, status=status, doubt=_DID_NOT_RUN if fault else "")

    def name(self, memory: Memory) -> None:
        """Find the mended entries' ids, which depend on what the memory holds."""
        self.new = dict(zip(self.new, memory.intake.named([*self.new.values()]), strict=True))
        self.report.mended.update({old: e.id for old, e in self.new.items() if not e.doubt})

    def save(self, memory: Memory) -> None:
        """The mended entries come first, so that an interruption loses nothing."""
        report = self.report
        memory.remember(self.new.values())
        with memory.together():
            memory.stored.set_status([*self.broken], "retired", _DID_NOT_RUN)
            memory.stored.set_status([*report.retired], "retired")
            memory.stored.set_status([*self.new], "retired", _MENDED)
            memory.stored.set_status([*report.restored, *report.mended.values()], "active")


def _judged(entry: Solution, task: Task) -> tuple[Verdict, str]:
    """The verdict on an entry as it is shown, and why it cannot be run, if it cannot."""
    reply = shown_reply(entry, task)
    (fault,) = task.faults([reply])
    return Verdict(False, reason=fault) if fault else task.judge(reply, entry.solved), fault


def _reason(verdict: Verdict) -> str:
    return verdict.reason or f"it gives {verdict.extracted!r:.60}"


def _mended(entry: Solution, renaming: Callable[[str], str]) -> Solution:
    old = entry.answer
    answer = renaming(old) if isinstance(old, str) else tuple(map(renaming, old))
    if (rationale := renaming(entry.rationale)) == entry.rationale and answer == old:
        return entry
    metadata = {**entry.metadata, EDITS: entry.first_version}
    return replace(entry, rationale=rationale, answer=answer, metadata=metadata)
