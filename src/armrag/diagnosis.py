"""Check a memory, its indexes, its encoders and a model, and say how to mend each."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import get_args

from armrag.errors import ArmragError
from armrag.memory import Memory
from armrag.models import ModelLike, open_model
from armrag.records import Finding, Kind, Message, Request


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
    if not (names := memory.store.collections()):
        state = f"{memory.store.name} is absent or empty."
        yield Finding("memory", "warning", state, "Check --memory, or run learn, import or add.")
        yield _of_encoder(memory)
        return
    yield from (found := memory.store.examine_database())
    if any(finding.level == "fault" for finding in found):
        return
    for name in names if all_collections else [memory.collection]:
        with closing(memory._beside(name)) as part:
            if mend:
                part.store.mend()
            for finding in (_of_entries(part, names), *part.store.examine(), _of_encoder(part)):
                yield replace(finding, subject=f"{name}: {finding.subject}")


def _of_entries(memory: Memory, names: list[str]) -> Finding:
    if memory.collection not in names:
        return Finding("entries", "warning", "There is no such collection.", f"Use {names[0]}.")
    active = [(kind, n) for kind, status, _, n in memory.store.counts() if status == "active"]
    rationales, passages = (sum(n for k, n in active if k == kind) for kind in get_args(Kind))
    return Finding("entries", "ok", f"{rationales:,} rationales and {passages:,} passages.")


def _of_encoder(memory: Memory) -> Finding:
    stored = memory.store.fingerprint()
    try:
        memory._encoder.load()
    except ArmragError as error:
        is_out_of_reach = (
            stored and stored.name.startswith("python:") and not memory._encoder.chosen
        )
        return Finding("encoder", "warning" if is_out_of_reach else "fault", str(error))
    state = "gives the vectors that it gave before" if stored else "loads"
    return Finding("encoder", "ok", f"{memory._encoder.query_name()} {state}.")


def _of_model(given: ModelLike) -> Finding:
    try:
        (model := open_model(given)).prepare()
        began = time.monotonic()
        model.generate(Request([Message(role="user", content="Say OK.")], max_tokens=16))
    except ArmragError as error:
        return Finding("model", "fault", str(error))
    state = f"{model.name} replied in {time.monotonic() - began:.1f} s."
    return Finding("model", "ok", f"{state} Prompts are kept within {model.window:,} tokens.")
