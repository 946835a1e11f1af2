"""Check replies that are already written: a file's, or a memory's own."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from os import PathLike
from typing import Any

from armrag.memory import Memory
from armrag.prompts import shown_reply
from armrag.readers.problems import ProblemFile
from armrag.records import Entry, Problem, Progress, Status, Verdict
from armrag.verifiers import Verifier, VerifierLike, open_verifier, remembered_verifier

_BY_TEXT = frozenset({"numeric", "exact", "choice", "math"})
_DID_NOT_RUN = "did_not_run"
"""In the metadata of an entry that was retired for that alone, so a rename may bring it back."""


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
    remembered = memory.store.settings().get("verifier")
    judge = open_verifier(verifier or remembered_verifier(remembered))
    renaming = judge.renaming(rename) if rename else None

    @cache
    def judges(recorded: str) -> Verifier:
        return open_verifier(recorded) if verifier is None and recorded in _BY_TEXT else judge

    entries = [
        entry
        for entry in memory.store.entries()
        if entry.kind == "rationale"
        and entry.status != "pending"
        and (restore or entry.status == "active" or (renaming and _DID_NOT_RUN in entry.metadata))
    ]
    changes = _Changes(VerifyReport(len(entries), {}, [], {}))
    for done, entry in enumerate(entries, 1):
        own = judges(entry.verifier)
        mended = _mended(entry, renaming) if renaming and own is judge else entry
        if mended.id != entry.id:
            changes.mend(entry, mended, own)
        elif restore or entry.status == "active":
            changes.check(entry, own)
        if on_progress:
            on_progress(Progress("Verifying", done, len(entries)))
    if not dry_run:
        changes.save(memory)
        if judge.name.startswith("sql:") and (remembered or "sql:").startswith("sql:"):
            memory.store.update_settings({"verifier": judge.name})
    return changes.report


@dataclass
class _Changes:
    """What is to change, gathered first so that a dry run can report it."""

    report: VerifyReport
    new: list[Entry] = field(default_factory=list)
    metadata: dict[str, Mapping[str, Any]] = field(default_factory=dict)

    def check(self, entry: Entry, judge: Verifier) -> None:
        """Decide on an entry as it stands."""
        verdict, fault = _judged(entry, judge)
        runs_again = _DID_NOT_RUN in entry.metadata and not fault and not entry.answer
        if entry.status == "retired" and (verdict.correct or runs_again):
            self.report.restored.append(entry.id)
            self._mark(entry, "")
        elif verdict.correct is None:
            self.report.unchecked[entry.id] = verdict.reason
        elif entry.status == "active":
            self._mark(entry, fault)
            if not verdict.correct:
                self.report.retired[entry.id] = _reason(verdict)

    def mend(self, entry: Entry, mended: Entry, judge: Verifier) -> None:
        """One that still does not run is kept, retired, for another rename to finish."""
        verdict, fault = _judged(mended, judge)
        if verdict.correct is not False:
            self.report.mended[entry.id] = mended.id
        elif entry.status == "active":
            self.report.retired[entry.id] = _reason(verdict)
        if verdict.correct is not False or fault:
            status: Status = "retired" if fault else "active"
            self.new.append(replace(mended, status=status, metadata=_marked(entry, fault)))
        self._mark(entry, "")

    def save(self, memory: Memory) -> None:
        """The mended entries come first, so that an interruption loses nothing."""
        report, store = self.report, memory.store
        memory.remember(self.new)
        with store.together():
            if self.metadata:
                store.set_metadata(self.metadata)
            if retired := [*report.retired, *report.mended]:
                store.set_status(retired, "retired")
            if active := [*report.restored, *report.mended.values()]:
                store.set_status(active, "active")

    def _mark(self, entry: Entry, fault: str) -> None:
        if (metadata := _marked(entry, fault)) != entry.metadata:
            self.metadata[entry.id] = metadata


def _judged(entry: Entry, judge: Verifier) -> tuple[Verdict, str]:
    """The verdict on an entry as it is shown, and why it cannot be run, if it cannot."""
    reply = shown_reply(entry, judge)
    (fault,) = judge.faults([reply])
    return Verdict(False, reason=fault) if fault else judge.check(reply, entry.solved), fault


def _reason(verdict: Verdict) -> str:
    return verdict.reason or f"it gives {verdict.extracted!r:.60}"


def _marked(entry: Entry, fault: str) -> dict[str, Any]:
    others = {name: value for name, value in entry.metadata.items() if name != _DID_NOT_RUN}
    return others | ({_DID_NOT_RUN: True} if fault else {})


def _mended(entry: Entry, renaming: Callable[[str], str]) -> Entry:
    old = entry.answer
    answer = renaming(old) if isinstance(old, str) else tuple(map(renaming, old))
    return replace(entry, rationale=renaming(entry.rationale), answer=answer)
