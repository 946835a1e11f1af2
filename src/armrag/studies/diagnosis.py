"""Check a memory, its indexes, its encoders, its queries and a model, and say how to mend each."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import get_args

from armrag.core.entries import solutions_in
from armrag.core.errors import ArmragError
from armrag.core.records import Finding, Kind, Message, Request
from armrag.memory.collection import Memory
from armrag.models import ModelLike, open_model
from armrag.pipeline.prompts import shown_reply
from armrag.tasks import remembered_task


def diagnose(
    memory: Memory,
    model: ModelLike | None = None,
    *,
    all_collections: bool = False,
    mend: bool = False,
) -> list[Finding]:
    """`mend` first rebuilds any index that needs it. The model is asked for a few tokens."""
    found: list[Finding] = []
    try:
        found += _of_memory(memory, all_collections, mend)
    except (ArmragError, OSError) as error:
        found.append(Finding("memory", "fault", str(error)))
    return found + ([] if model is None else [_of_model(model)])


def _of_memory(memory: Memory, all_collections: bool, mend: bool) -> Iterator[Finding]:
    if not (names := memory.collections()):
        state = f"{memory.name} is absent or empty."
        yield Finding("memory", "warning", state, "Check --memory, or run learn, import or add.")
        yield _of_encoder(memory)
        return
    yield from (found := memory.checks.examine_database())
    if any(finding.level == "fault" for finding in found):
        return
    for name in names if all_collections else [memory.collection]:
        with closing(memory.beside(name)) as part:
            if mend:
                part.checks.mend()
            found = [_of_entries(part, names), *part.checks.examine(), _of_encoder(part)]
            for finding in (*found, *_of_queries(part)):
                yield replace(finding, subject=f"{name}: {finding.subject}")


def _of_entries(memory: Memory, names: list[str]) -> Finding:
    if memory.collection not in names:
        return Finding("entries", "warning", "There is no such collection.", f"Use {names[0]}.")
    active = [(kind, n) for kind, status, _, n in memory.stored.counts() if status == "active"]
    rationales, passages = (sum(n for k, n in active if k == kind) for kind in get_args(Kind))
    return Finding("entries", "ok", f"{rationales:,} rationales and {passages:,} passages.")


def _of_queries(memory: Memory) -> Iterator[Finding]:
    name = memory.settings().get("verifier", "")
    if not name.startswith("sql:"):
        return
    try:
        task = remembered_task(name)
    except ArmragError as error:
        remedy = "If the database has moved, run: armrag verify --verifier sql:NEW"
        yield Finding("queries", "warning", f"They cannot be tried. {error}", remedy)
        return
    active = (entry for entry in solutions_in(memory.entries()) if entry.status == "active")
    faults = task.faults([shown_reply(entry, task) for entry in active])
    where, reasons = name.removeprefix("sql:"), Counter(filter(None, faults))
    if not reasons:
        yield Finding("queries", "ok", f"All {len(faults):,} run on {where}.")
        return
    commonest = "; ".join(f"{reason} ({n:,})" for reason, n in reasons.most_common(3))
    yield Finding(
        "queries",
        "fault",
        f"{reasons.total():,} of {len(faults):,} no longer run on {where}, and are not shown as "
        f"hints: {commonest}.",
        "If a table or column was renamed, mend them with armrag verify --rename OLD=NEW. "
        "Otherwise armrag verify retires them.",
    )


def _of_encoder(memory: Memory) -> Finding:
    stored = memory.fingerprint()
    try:
        memory.encoder.load()
    except ArmragError as error:
        is_out_of_reach = stored and stored.name.startswith("python:") and not memory.encoder.chosen
        return Finding("encoder", "warning" if is_out_of_reach else "fault", str(error))
    state = "gives the vectors that it gave before" if stored else "loads"
    return Finding("encoder", "ok", f"{memory.encoder.query_name()} {state}.")


def _of_model(given: ModelLike) -> Finding:
    try:
        (model := open_model(given)).prepare()
        began = time.monotonic()
        model.generate(Request([Message(role="user", content="Say OK.")], max_tokens=16))
    except ArmragError as error:
        return Finding("model", "fault", str(error))
    state = f"{model.name} replied in {time.monotonic() - began:.1f} s."
    return Finding("model", "ok", f"{state} Prompts are kept within {model.window:,} tokens.")
