"""Entries, replies and rows as the page shows them.

Values go as text, since JavaScript would round a long number.
"""

import json

from armrag.core.calls import steps_in
from armrag.core.entries import Entry, Solution
from armrag.core.records import PendingReply, Rows
from armrag.integrations.proxy.dialects import Json
from armrag.learning import editing
from armrag.learning.ranking import RANDOMISED
from armrag.learning.review import UNFIT
from armrag.memory.collection import Memory

_MOST_ROWS, _LONGEST_CELL, _MOST_SOLVED = 100, 500, 3


def shown_entry(memory: Memory, entry: Entry) -> Json:
    """All the versions of one entry have the same `family`."""
    return entry.to_json() | {
        "version": editing.version_of(memory, entry),
        "family": entry.first_version,
        "steps": shown_steps(entry.body) if isinstance(entry, Solution) else [],
        "may_change": memory.owner in {"", entry.owner},
    }


def shown_reply(memory: Memory, held: PendingReply, *, is_blind: bool) -> Json:
    """While `is_blind`, nothing tells a reply that was held out from one that was not."""
    shown = held.to_json() | {
        "version": held.feedback,
        "steps": shown_steps(held.reply),
        "is_unfit": held.flaw in UNFIT,
        "is_superseded": bool(held.feedback) and held.correct is None,
        "verdict": _verdict(memory, held),
        "solved": [shown_entry(memory, entry) for entry in _solved_otherwise(memory, held)],
    }
    if held.arm in RANDOMISED and (is_blind or held.arm == "holdout"):
        shown |= {"arm": "application", "model": "", "hints": []}
    return shown


def shown_steps(text: str) -> list[list[Json]]:
    """The calls in each step of a run. Any other text has none."""
    return [
        [
            {"name": name, "arguments": [[key, _text(value)] for key, value in arguments.items()]}
            for name, arguments in step
        ]
        for step in steps_in(text)
    ]


def shown_rows(result: Rows) -> Json:
    """The first of them."""
    rows = result.rows[:_MOST_ROWS]
    return {
        "columns": result.columns,
        "are_numbers": [
            all(isinstance(cell, int | float | None) for cell in column)
            for column in zip(*rows, strict=True)
        ],
        "rows": [[None if cell is None else _cell(cell) for cell in row] for row in rows],
        "count": len(result.rows),
        "has_more": result.has_more,
    }


def _verdict(memory: Memory, held: PendingReply) -> Json | None:
    if held.correct is None:
        return None
    stored = [shown_entry(memory, entry) for entry in memory.stored.get([held.entry])]
    reason = memory.replies.record(held.id).get("reason", "")
    return {"correct": held.correct, "entry": next(iter(stored), None), "reason": reason}


def _solved_otherwise(memory: Memory, held: PendingReply) -> list[Solution]:
    """What the memory holds for the same question, where the reply does not say that."""
    found = (e for who in {"", held.owner} for e in memory.of(who).stored.solutions(held.problem))
    active = [
        e for e in found if e.status == "active" and e.instructions in {"", held.instructions}
    ]
    return [e for e in active if e.id != held.entry and not e.gives(held.reply)][-_MOST_SOLVED:]


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cell(value: object) -> str:
    text = _text(value)
    return f"{text[:_LONGEST_CELL]}…" if text[_LONGEST_CELL:] else text
