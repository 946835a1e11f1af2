"""Check a memory, its indexes, its encoders, its queries and a model, and say how to mend each."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, get_args

from armrag.core.calls import steps_in
from armrag.core.entries import solutions_in
from armrag.core.errors import ArmragError
from armrag.core.records import Finding, Kind, Message, Request
from armrag.memory.collection import Memory
from armrag.models import ModelLike, open_model
from armrag.pipeline.bound import Bound, Calibration
from armrag.pipeline.prompts import shown_reply
from armrag.tasks import remembered_task

_TUNE = "Run armrag tune --max-error {:g} again."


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


def reuse_state(memory: Memory) -> dict[str, Any]:
    """As JSON values. `state` is off, on, tightened or stopped, and `reason` says why."""
    if not (calibration := Calibration.of(settings := memory.settings())):
        return {"state": "off", "reason": "it has not been tuned"}
    bound, state, reason = Bound.of(memory, settings), "on", ""
    if not bound:
        state, reason = "stopped", "the encoder has changed"
    elif not calibration.thresholds:
        state, reason = "off", "tune had too little evidence"
    elif bound.alarms:
        state = "stopped" if bound.threshold is None else "tightened"
        reason = "too many of its answers were judged wrong"
    verdicts = bound.verdicts if bound else ()
    return {
        "state": state,
        "reason": reason,
        "max_error": calibration.max_error,
        "coverage": calibration.coverage,
        "verdicts": len(verdicts),
        "wrong": sum(not verdict.correct for verdict in verdicts),
    }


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
            for finding in (*found, *_of_queries(part), *_of_reuse(part)):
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
    replies = (shown_reply(entry, task) for entry in active)
    faults = task.faults([reply for reply in replies if not steps_in(reply)])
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


def _of_reuse(memory: Memory) -> Iterator[Finding]:
    if not (calibration := Calibration.of(settings := memory.settings())):
        return
    found, remedy = reuse_state(memory), _TUNE.format(calibration.max_error)
    if found["state"] == "on":
        state = f"It is on. {found['wrong']:,} of {found['verdicts']:,} judged answers were wrong."
        yield Finding("reuse", "ok", state)
    else:
        verb = "is" if found["state"] == "off" else "has"
        state = f"It {verb} {found['state']}, since {found['reason']}."
        yield Finding("reuse", "warning", state, remedy)
    try:
        binder = remembered_task(settings.get("verifier")).binder()
        changed = {*calibration.stamps} - {*(binder.stamps() if binder else ())}
    except ArmragError:
        return  # the finding on the queries says why
    if not binder or binder.name != calibration.binder:
        state = "It has stopped, since the verifier has changed."
        yield Finding("reuse", "warning", state, remedy)
    elif changed:
        state = (
            f"{len(changed):,} of its {len(calibration.stamps):,} tables changed after it was "
            "tuned. No answer that reads one of those is reused."
        )
        yield Finding("reuse", "warning", state, remedy)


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
