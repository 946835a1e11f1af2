"""Bring worked examples into a memory, take entries out, and copy it whole."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from armrag.core.calls import steps_in
from armrag.core.entries import Solution, solutions_in
from armrag.core.errors import InputError, refuse_rows
from armrag.core.records import Message, Problem, Progress, Vectors, alternatives
from armrag.learning.logs import LogImport, LogReport
from armrag.memory import copying
from armrag.memory.collection import Memory
from armrag.models.codecs import chat_messages
from armrag.models.encoders.precomputed import Precomputed
from armrag.pipeline.prompts import example, shown_reply
from armrag.readers.exports import Exported, is_exported, read_exported
from armrag.readers.logs import LogFile, is_log, read_log
from armrag.readers.problems import ProblemFile
from armrag.readers.schemas import SchemaLike, Tools, read_form
from armrag.tasks import Task, Verifier
from armrag.tasks.choosing import TaskChoice
from armrag.tasks.structured import CallTask, StructuredTask, task_for

_log = logging.getLogger(__name__)

_NEEDS = ("question", "answer")


def export_entries(memory: Memory, *, all_collections: bool = False) -> Iterator[dict[str, Any]]:
    """Each entry as JSON values. A collection's first entry also carries its settings.

    A memory with an owner gives only that owner's.
    """
    for name in memory.collections() if all_collections else [memory.collection]:
        with Memory(memory.path, name) as part:
            first = {"settings": part.settings()}
            for entry in part.entries():
                if memory.owner in {"", entry.owner}:
                    yield {**entry.to_json(), "collection": name, **first}
                    first = {}


def export_chats(memory: Memory) -> Iterator[dict[str, Any]]:
    """Each active rationale as `messages` for a fine-tuning service, worded as `ask` words them."""
    settings = memory.settings()
    task, system = TaskChoice(None).to_word(settings), settings.get("instructions", "")
    system = task.system_prompt(system) if task else system
    first = [Message(role="system", content=system)] if system else []
    tools = {"tools": settings["tools"]} if settings.get("tools") else {}
    for entry in memory.stored.solutions():  # a model that is trained on them serves everyone
        own = task_for(reply := shown_reply(entry, task), task)
        if entry.status == "active" and not (own and any(own.faults([reply]))):
            asked, said = example(replace(entry, context=()), task)
            messages = chat_messages([*first, *entry.context, asked, said])
            end = max(at for at, each in enumerate(messages) if each["role"] == "user")
            for each in messages[:end]:  # nothing has verified the earlier replies
                each |= {"weight": 0} if each["role"] == "assistant" else {}
            while messages[-1]["role"] == "tool":  # a service wants the assistant to speak last
                messages.pop()
            yield {"messages": messages, **tools}


def import_entries(
    memory: Memory,
    file: str | PathLike[str] | ProblemFile,
    *,
    verifier: Verifier | None = None,
    tools: Tools | None = None,
    schema: SchemaLike | None = None,
    instructions: str | None = None,
    all_collections: bool = False,
    vectors: Any = None,
) -> int:
    """Store a file of trusted examples, an export or a log, and return how many entries were new.

    No answer is judged, but a row that could never be right, such as SQL that does not run, is
    refused. The collection remembers `verifier`, `tools`, `schema` and `instructions` for later.
    With `all_collections`, an export's entries return to the collections that they came from.
    `vectors`, an array or a .npy file, has a row for each example's question.
    """
    file = file if isinstance(file, ProblemFile) else ProblemFile(file)
    if is_log(file):
        if vectors is not None:
            raise InputError("A log takes no vectors. Leave them out.")
        return import_log(
            memory, file, verifier=verifier, tools=tools, schema=schema, instructions=instructions
        ).stored
    tasks = TaskChoice(verifier, read_form(tools, schema))
    rows = file.rows(_NEEDS)
    if rows and is_exported(rows[0][1]):
        if vectors is not None:
            raise InputError("An export takes no vectors. To keep a memory's own, use transfer.")
        groups = defaultdict(list)
        for line, row in rows:
            item = read_exported(row, f"{file.path}, line {line}")
            groups[(all_collections and item.collection) or memory.collection].append(item)
        stored = sum(_restore(memory, name, items) for name, items in groups.items())
    else:
        task = tasks.to_word(memory.settings())
        likely, as_json = (task.answer_fields, task.takes_json) if task else ((), False)
        problems = file.problems(rows, _NEEDS, likely, as_json=as_json)
        if not task and all(steps_in(str(problem.answer)) for problem in problems):
            task = tasks.given = CallTask()
        entries = memory.intake.named([_example(problem, task) for problem in problems])
        if task:
            _refuse_unsound(problems, entries, task)
        new = memory.intake.unstored(
            entries, None if vectors is None else _vetted(memory, entries, vectors)
        )
        with memory.together():  # an old answer never stands beside its correction
            stored = memory.stored.add(*new) if new else 0
            _retire_corrected(memory, entries)
    remember_task(memory, tasks, instructions)
    return stored


def import_log(
    memory: Memory,
    *files: LogFile,
    verifier: Verifier | None = None,
    tools: Tools | None = None,
    schema: SchemaLike | None = None,
    instructions: str | None = None,
    score: str | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> LogReport:
    """Learn from the files and folders of one log, all or nothing.

    A reply that is curated, or has a good score, is stored. One with no verdict is judged by a
    `verifier` that needs no reference, or else waits for feedback. `score` says which score is
    good, as `NAME`, `NAME>=4` or `NAME=LABEL`, where the log leaves that open.
    """
    tasks = TaskChoice(verifier, read_form(tools, schema))
    with read_log(files, score) as log:
        report = LogImport(memory, tasks, instructions, log.__iter__).run(on_progress)
    remember_task(memory, tasks, instructions)
    return report


def remember_task(memory: Memory, tasks: TaskChoice, instructions: str | None) -> None:
    """Save whichever is given, as the collection's own."""
    task = tasks.to_word(memory.settings()) if tasks.given or tasks.form else None
    given = {"verifier": task and task.name, "instructions": instructions}
    given |= tasks.form.settings() if tasks.form else {}
    if settings := {name: value for name, value in given.items() if value is not None}:
        memory.update_settings(settings)


def back_up(
    memory: Memory,
    file: str | PathLike[str],
    *,
    on_progress: Callable[[Progress], None] | None = None,
) -> Path:
    """Write every collection, as it stands at one moment, to a new file that is itself a memory."""
    return copying.back_up(memory.path, file, on_progress or (lambda _: None))


def transfer(
    memory: Memory,
    target: str | PathLike[str],
    *,
    all_collections: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> dict[str, int]:
    """Copy a collection, with its vectors and all else, to a memory that lacks it.

    Returns the number of entries in each collection copied.
    """
    collection = None if all_collections else memory.collection
    return copying.transfer(memory.path, target, collection, on_progress or (lambda _: None))


def _vetted(memory: Memory, entries: Sequence[Solution], vectors: Any) -> Vectors:
    encoder, fingerprint = memory.encoder.load()
    (given := Precomputed(vectors, fingerprint)).check_count(len(entries))
    given.check_texts(encoder, [entries[at].searched for at in given.sampled()], "rationale")
    return given.rows(range(len(entries)))


def _example(problem: Problem, task: Task | None) -> Solution:
    if isinstance(task, StructuredTask) and (reply := task.bare_reply(problem)):
        problem = replace(problem, answer=reply, rationale=reply)
    return Solution(
        question=problem.question,
        rationale=problem.rationale or alternatives(problem.answer)[0],
        answer=problem.answer,
        source=problem.source,
        metadata=problem.metadata,
    )


def _refuse_unsound(problems: Sequence[Problem], entries: Sequence[Solution], task: Task) -> None:
    admit, faults = cache(task.run), []
    for problem, entry in zip(problems, entries, strict=True):
        verdicts = [*map(admit, (shown_reply(entry, task), *alternatives(entry.answer)))]
        verdicts += [task.audit(problem)] if isinstance(task, StructuredTask) else []
        faults += [f"{problem.place}: {v.reason}" for v in verdicts if v.correct is False][:1]
    refuse_rows(faults)


def _retire_corrected(memory: Memory, entries: Sequence[Solution]) -> None:
    """Where the file has changed an answer or a rationale, the old one must stop being shown."""
    answers, ids = {(entry.problem, entry.answer) for entry in entries}, {e.id for e in entries}
    problems = {problem for problem, _ in answers}
    outdated = [
        old
        for old in solutions_in(memory.stored.all(source=entries[0].source) if entries else ())
        if old.status == "active" and old.problem in problems
        if old.first_version not in ids and old.id not in ids
        if old.origin == "imported" or (old.problem, old.answer) not in answers
    ]
    if changed := {old.problem for old in outdated}:
        memory.stored.set_status([old.id for old in outdated], "retired")
        memory.stored.set_status([e.id for e in entries if e.problem in changed], "active")
        _log.warning("Retired %d entries that this file has changed.", len(outdated))


def _restore(memory: Memory, collection: str, items: Sequence[Exported]) -> int:
    with memory.sibling(collection) as target:
        stored = target.remember(item.entry for item in items)
        # What the collection already remembers stands.
        exported = {name: value for item in items for name, value in item.settings.items()}
        target.update_settings(exported | target.settings())
    return stored
