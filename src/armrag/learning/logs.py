"""Learn from a log: store what was judged right, and hold for review what was not judged."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import IO, Any

import numpy as np

from armrag.core.batches import batches
from armrag.core.calls import steps_in
from armrag.core.conversation import Message, needed
from armrag.core.entries import NATIVE, QUOTED_FILES, Solution
from armrag.core.errors import refuse_rows
from armrag.core.forms import Form, Tool
from armrag.core.instructions import instructions_key
from armrag.core.json_values import json_values
from armrag.core.records import PendingReply, Problem, Progress, digest, file_key, problem_key
from armrag.core.serving import Served
from armrag.learning.drafting.queue import KEEP_DAYS
from armrag.learning.review import new_id
from armrag.memory.collection import Memory
from armrag.pipeline.prompts import shown_reply
from armrag.pipeline.setup import LOGGED_UNDER
from armrag.readers.logs.records import Logged, Omission
from armrag.tasks import Task
from armrag.tasks.choosing import TaskChoice
from armrag.tasks.spans import after_thinking
from armrag.tasks.structured import CallTask, JsonTask, task_for, within

Rows = Callable[[], Iterable[Logged]]

_AT_ONCE, _MOST_TOOLS = 1000, 128
_JUDGED_WRONG = "A log says that this reply was wrong."
_key_of = lru_cache(256)(instructions_key)


@dataclass(kw_only=True)
class LogReport:
    """Each of the `requests` is in one of the other counts."""

    requests: int = 0
    stored: int = 0
    waiting: int = 0
    rejected: int = 0
    known: int = 0
    """Those that were stored, waiting or reviewed already, or that repeat an earlier one."""
    skipped: dict[Omission, int] = field(default_factory=dict)


class LogImport:
    """Nothing is written until every row has been checked and encoded, and then all at once.

    It reads `rows` twice. `instructions` are the user's, if any were given. Only a study
    `trusts_unjudged` replies.
    """

    def __init__(
        self,
        memory: Memory,
        tasks: TaskChoice,
        instructions: str | None,
        rows: Rows,
        *,
        trusts_unjudged: bool = False,
    ) -> None:
        self._unjudged = trusts_unjudged or None
        self._memory, self._tasks = memory, tasks
        self._rows: Rows = lambda: map(_without_thinking, rows())
        self._report, self._faults = LogReport(), list[str]()
        self._votes, self._seen = dict[str, int](), set[str]()
        self._settled, self._doubted = list[str](), list[str]()
        self._retired, self._restored = list[str](), list[str]()
        self._fault = lru_cache(4096)(self._fault_of)
        settings = memory.settings()
        keys, self._settings = self._survey(settings)
        self._task = task = tasks.to_word(settings | self._settings)
        usual = settings.get("instructions", "") if instructions is None else instructions
        ours = {"", *map(_key_of, (usual, task.system_prompt(usual) if task else ""))}
        if len(keys - ours) == 1 and not (memory.owner or LOGGED_UNDER in settings):
            (self._settings[LOGGED_UNDER],) = keys - ours
        self._usual = ours | {(settings | self._settings).get(LOGGED_UNDER)}

    def key(self, row: Logged) -> str:
        """That of the instructions which it serves under. It is empty for the collection's own."""
        return "" if (key := _key_of(row.instructions)) in self._usual else key

    def run(self, on_progress: Callable[[Progress], None] | None = None) -> LogReport:
        """Store, hold or leave out each row."""
        memory, report = self._memory, self._report
        with tempfile.TemporaryFile() as entries, tempfile.TemporaryFile() as replies:
            new = self._new_entries(replies, on_progress or (lambda _: None))
            fingerprint = None
            for batch in batches(new, _AT_ONCE):
                ready, vectors, fingerprint = memory.intake.encoded(memory.intake.named(batch))
                entries.write(json.dumps([*map(vars, ready)]).encode() + b"\n")
                np.save(entries, vectors)
            refuse_rows(self._faults)
            entries.seek(0)
            replies.seek(0)
            memory.replies.expire()
            with memory.together():
                while fingerprint and (line := entries.readline()):
                    batch = [_solution(each) for each in json.loads(line)]
                    report.stored += memory.stored.add(batch, np.load(entries), fingerprint)
                for line in replies:
                    memory.replies.add(self._pending(**json.loads(line)))
                self._amend()
        skipped = sum(report.skipped.values())
        report.known = report.requests - report.stored - report.waiting - report.rejected - skipped
        return report

    def _survey(self, settings: dict[str, Any]) -> tuple[set[str], dict[str, Any]]:
        """Add up the verdicts. Returns the instructions' keys, and what to remember of the task."""
        keys, kinds, tools, has_all = set[str](), Counter[str](), dict[str, Tool](), True
        for row in self._rows():
            self._report.requests += 1
            if row.omission:
                continue
            keys.add(_key_of(row.instructions))
            if row.correct is not None:
                name = self._name(row)
                self._votes[name] = self._votes.get(name, 0) + (1 if row.correct else -1)
            kinds[kind := _kind(row.reply)] += 1
            has_all &= bool(row.tools) or kind != CallTask.name
            tools |= {tool.name: tool for tool in row.tools if len(tools) <= _MOST_TOOLS}
        found: dict[str, Any] = {}
        if not (self._tasks.given or self._tasks.form or settings.get("verifier")):
            usual = next((kind for kind, n in kinds.items() if 2 * n > kinds.total()), "")
            found |= {"verifier": usual} if usual else {}
        task = self._tasks.to_word(settings | found)
        if isinstance(task, CallTask) and has_all and 0 < len(tools) <= _MOST_TOOLS:
            known = Form.of(settings).tools
            if known or not self._memory.stored.has("rationale"):  # no entry may stop fitting
                tools |= {tool.name: tool for tool in known or ()}
                found["tools"] = [tool.to_json() for tool in tools.values()]
        return keys, found

    def _name(self, row: Logged, reply: str | None = None) -> str:
        """Equal for one reply to one request."""
        problem = problem_key(row.question, row.context)
        return digest(problem, _key_of(row.instructions), reply or row.reply)

    def _new_entries(
        self, replies: IO[bytes], show: Callable[[Progress], None]
    ) -> Iterator[Solution]:
        """Meanwhile, the rows that are to wait are written to `replies`."""
        total = self._report.requests
        for done, row in enumerate(self._rows(), 1):
            if done % 100 == 0:
                show(Progress("Importing", done, total))
            if row.omission:
                self._skip(row.omission)
            elif entry := self._take(row, replies):
                yield entry

    def _take(self, row: Logged, replies: IO[bytes]) -> Solution | None:
        memory, name = self._memory, self._name(row)
        correct = self._votes[name] > 0 if name in self._votes else self._unjudged
        if name in self._seen or (correct and not row.correct and name in self._votes):
            self._report.rejected += False in (correct, row.correct)
            return None
        self._seen.add(name)
        others = memory.stored.solutions(problem_key(row.question, row.context))
        others = [entry for entry in others if entry.instructions in {"", self.key(row)}]
        same = [e for e in others if row.reply in (e.rationale, shown_reply(e, self._task))]
        held = memory.replies.get(
            waiting_id := new_id("log", memory.collection, memory.owner, name)
        )
        if row.is_curated:
            self._replace_outdated(row, others, same)
        if held and held.feedback:  # a reviewer outranks the log
            return None
        verifier = ""
        if correct is None and not same and (judge := self._unaided(others)):
            correct, verifier = judge.judge(row.reply, Problem(row.question)).correct, judge.name
        if held and correct is not None:
            self._settled.append(waiting_id)
        if correct is False:
            self._report.rejected += 1
            self._doubted += [entry.id for entry in same]
        elif correct and not same:
            return self._entry(row, verifier)
        elif not (same or held):
            self._hold(row, waiting_id, replies)
        return None

    def _unaided(self, others: list[Solution]) -> Task | None:
        """The verifier, if it needs no reference, and no person has spoken on the question."""
        task = self._tasks.given
        is_judged = any(each.origin == "feedback" or each.status == "retired" for each in others)
        return task if task and not (task.needs_reference or is_judged) else None

    def _replace_outdated(self, row: Logged, others: list[Solution], same: list[Solution]) -> None:
        """Where a curated file has changed a reply, the old one must stop being shown."""
        outdated = [
            old.id
            for old in others
            if (old.source, old.origin, old.status) == (row.source, "imported", "active")
            if old not in same and self._name(row, old.rationale) not in self._votes
        ]
        self._retired += outdated
        self._restored += [entry.id for entry in same if outdated]

    def _entry(self, row: Logged, verifier: str) -> Solution | None:
        form = self._tasks.form or Form(row.tools or None)
        if fault := self._fault(row.reply, json.dumps(form.settings())):
            self._faults += [f"{row.place}: {fault}"] * row.is_curated
            self._skip("does not run")
            return None
        is_call = bool(steps_in(row.reply))
        task = self._task
        is_bare = task and task.takes_reference and task.extract(row.reply) == row.reply
        return Solution(
            question=row.question,
            context=row.context,
            rationale=row.reply,
            answer=row.reply if is_call or (is_bare and row.is_curated) else "",
            origin="imported" if row.is_curated else "attempt" if verifier else "feedback",
            model="" if row.is_curated else row.model or "unknown",
            verifier=verifier,
            instructions=self.key(row),
            source=row.source,
            metadata={NATIVE: True} if is_call and row.tools else {},
        )

    def _fault_of(self, reply: str, form: str) -> str:
        """Why a reply could never be right."""
        task = task_for(reply, self._task)
        if isinstance(task, CallTask):
            task = within(task, Form.of(json.loads(form)))
        verdict = task and task.run(reply)
        return verdict.reason if verdict and verdict.correct is False else ""

    def _hold(self, row: Logged, name: str, replies: IO[bytes]) -> None:
        if needed(row.question, row.context) != row.context:  # feedback would store it alone
            self._skip("no context")
            return
        self._report.waiting += 1
        kept = {
            key: getattr(row, key) for key in ("question", "context", "reply", "model", "source")
        }
        created = row.time if 0 < row.time < time.time() else time.time()
        kept |= {"id": name, "instructions": self.key(row), "created": created}
        replies.write(json.dumps(kept | {"tools": [*map(asdict, row.tools)]}).encode() + b"\n")

    def _pending(self, source: str, tools: list[dict[str, Any]], **kept: Any) -> PendingReply:
        """Its link to the log lets `forget` find it, and whatever it teaches."""
        memory, offered = self._memory, tuple(Tool(**each) for each in tools)
        return PendingReply(
            **kept,
            collection=memory.collection,
            arm="log",
            expires=time.time() + 86_400 * KEEP_DAYS,
            owner=memory.owner,
            metadata={QUOTED_FILES: [file_key(source, memory.owner)]},
            served=Served(form=Form(offered or None), has_tools=bool(offered)),
        )

    def _amend(self) -> None:
        memory = self._memory
        for ids in batches(self._settled, _AT_ONCE):
            memory.replies.delete(ids)
        for ids in batches(self._doubted, _AT_ONCE):
            memory.stored.set_doubt(ids, _JUDGED_WRONG)
        for ids in batches(self._retired, _AT_ONCE):
            memory.stored.set_status(ids, "retired")
        for ids in batches(self._restored, _AT_ONCE):
            memory.stored.set_status(ids, "active")
        if self._settings:
            memory.update_settings(self._settings)

    def _skip(self, reason: Omission) -> None:
        self._report.skipped[reason] = self._report.skipped.get(reason, 0) + 1


def _without_thinking(row: Logged) -> Logged:
    reply = after_thinking(row.reply).strip()
    context = tuple(
        Message(role="assistant", content=after_thinking(turn["content"]).strip())
        if turn["role"] == "assistant"
        else turn
        for turn in row.context
    )
    omission = row.omission or ("" if reply else "no reply")
    return replace(row, reply=reply, context=context, omission=omission)


def _kind(reply: str) -> str:
    """The name of the task that a reply in data is for."""
    if steps_in(reply):
        return CallTask.name
    return JsonTask.name if reply.startswith(("{", "[")) and len(json_values(reply)) == 1 else ""


def _solution(fields: dict[str, Any]) -> Solution:
    return Solution(**fields).amended(id=fields["id"], context=(*fields["context"],))
