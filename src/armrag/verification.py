"""Check replies that are already written: a file's, or a memory's own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from os import PathLike

from armrag.memory import Memory
from armrag.prompts import shown_reply
from armrag.readers.problems import ProblemFile
from armrag.records import Problem, Progress, Verdict
from armrag.verifiers import Verifier, VerifierLike, open_verifier, remembered_verifier
from armrag.verifiers.spans import marked_answers

_BY_TEXT = frozenset({"numeric", "exact", "choice", "math"})


@dataclass(frozen=True)
class VerifyReport:
    """The ids that changed status, and those that could not be checked, with the reasons."""

    checked: int
    retired: dict[str, str]
    restored: list[str]
    unchecked: dict[str, str]


def grade(
    file: str | PathLike[str] | ProblemFile, verifier: VerifierLike
) -> Iterator[tuple[Problem, Verdict]]:
    """Judge each row's `output` against its `answer`, in order."""
    file = file if isinstance(file, ProblemFile) else ProblemFile(file)
    judge = open_verifier(verifier)
    needs = ["output", "answer"] if judge.needs_reference else ["output"]
    rows = sorted(file.read(needs, judge.answer_fields), key=lambda row: row.line or 0)
    return ((row, judge.check(row.metadata["output"], row)) for row in rows)


def verify(
    memory: Memory,
    verifier: VerifierLike | None = None,
    *,
    restore: bool = False,
    dry_run: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> VerifyReport:
    """Check stored rationales again, and retire those that are now wrong.

    One that cannot be checked stays. With `restore`, retired ones that pass become active. Unless
    `verifier` is given, an entry that was judged by its text is judged in the same way again.
    """
    judge = open_verifier(verifier or remembered_verifier(memory.stats()["verifier"]))

    @cache
    def judges(recorded: str) -> Verifier:
        return open_verifier(recorded) if verifier is None and recorded in _BY_TEXT else judge

    entries = [
        entry
        for entry in memory.entries()
        if entry.kind == "rationale" and (restore or entry.status == "active")
    ]
    report = VerifyReport(len(entries), {}, [], {})
    for done, entry in enumerate(entries, 1):
        problem = Problem(entry.question, entry.answer, entry.rationale, entry.metadata)
        own = judges(entry.verifier)
        # An imported explanation may leave the answer unsaid, and is shown with it.
        is_whole = bool(marked_answers(entry.rationale))
        verdict = own.check(entry.rationale if is_whole else shown_reply(entry, own), problem)
        if verdict.correct is None:
            report.unchecked[entry.id] = verdict.reason
        elif verdict.correct and entry.status == "retired":
            report.restored.append(entry.id)
        elif not verdict.correct and entry.status == "active":
            report.retired[entry.id] = verdict.reason or f"it gives {verdict.extracted!r:.60}"
        if on_progress:
            on_progress(Progress("Verifying", done, len(entries)))
    if report.retired and not dry_run:
        memory.store.set_status(list(report.retired), "retired")
    if report.restored and not dry_run:
        memory.store.set_status(report.restored, "active")
    return report
