"""Examples as bytes, so that a new process need not parse every solution again."""

import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from typing import Any

from armrag.memory.reuse.examples import Example
from armrag.memory.reuse.masking import Masked
from armrag.memory.reuse.numbering import Habits
from armrag.tasks.binding.pieces import Piece, Slot, Value


def packed(examples: Iterable[Example], habits: Habits) -> bytes:
    """A piece that several have is written once."""
    nodes: dict[str, int] = {}
    known: dict[int, int] = {}

    def number(node: Piece | Value) -> int:
        if id(node) not in known:
            fields = (
                astuple(node) if isinstance(node, Value) else _branch(node, map(number, node.inner))
            )
            known[id(node)] = nodes.setdefault(json.dumps(fields), len(nodes))
        return known[id(node)]

    rows = [
        (e.id, " ".join(own.words), own.said, number(e.template), e.fills, e.spans, e.text)
        for e in examples
        for own in [e.question]
    ]
    whole = f"[[{','.join(nodes)}],{json.dumps(rows)},{json.dumps(habits)}]"
    return zlib.compress(whole.encode())


def unpacked(data: bytes) -> tuple[list[Example], Habits]:
    """The inverse of `packed`."""
    written, rows, habits = json.loads(zlib.decompress(data))
    nodes: list[Any] = []
    for first, texts, *rest in written:
        if isinstance(rest[0], list):
            inner = tuple(nodes[at] for at in rest[0])
            nodes.append(Piece(first, tuple(texts), inner, members=rest[1]))
        else:
            is_text, kind, slots = rest
            nodes.append(Value(first, tuple(texts), is_text, kind, tuple(Slot(*s) for s in slots)))
    examples = [
        Example(
            name, Masked((*words.split(),), _pairs(said)), nodes[at], (*fills,), _pairs(spans), text
        )
        for name, words, said, at, fills, spans, text in rows
    ]
    return examples, Habits(habits)


def _branch(piece: Piece, inner: Iterable[int]) -> tuple[object, ...]:
    return piece.role, piece.texts, [*inner], piece.members


def _pairs(lists: Sequence[Sequence[Any]]) -> tuple[tuple[Any, Any], ...]:
    return tuple((first, second) for first, second in lists)
