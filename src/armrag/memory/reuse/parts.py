"""A template's parts: the small things about it that a question's words can foretell."""

import re
import threading
from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from armrag.tasks.binding.pieces import Piece, Value, interleaved

if TYPE_CHECKING:
    from numpy.typing import NDArray

Numbers: TypeAlias = "NDArray[np.intp]"

_TOKEN = re.compile(r"'[^']*'|[\w.]+|[^\w\s(),]+")
_MOST_KEPT = 200_000


class Numbering(dict[str, int]):
    """Gives each new name the next number."""

    def __missing__(self, name: str) -> int:
        self[name] = number = len(self)
        return number


class Parts:
    """Keeps each piece's parts, as numbers. A piece has all those of the pieces inside it."""

    def __init__(self) -> None:
        self.numbering, self._lock = Numbering(), threading.Lock()
        self._known: dict[tuple[str, str], Numbers] = {}

    def __call__(self, piece: Piece) -> Numbers:
        """A part is there as often as the piece has it."""
        if (found := self._known.get(name := (piece.role, piece.key))) is None:
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            with self._lock:
                own = np.array([self.numbering[part] for part in _own_parts(piece)], np.intp)
            inner = (self(each) for each in piece.inner if isinstance(each, Piece))
            self._known[name] = found = np.concatenate([own, *inner])
        return found


def slot_part(kind: str) -> str:
    """The part that a slot of some kind gives."""
    return f"<slot> {kind}"


def _own_parts(piece: Piece) -> list[str]:
    if piece.members or not (text := interleaved(piece.texts, map(_shown, piece.inner))):
        return []
    tokens, sort = _TOKEN.findall(text), piece.role.partition(":")[0]
    slots = (slot for each in piece.inner if isinstance(each, Value) for slot in each.slots)
    small = (
        f"{sort} {each}" for each in dict.fromkeys([*tokens, *map(" ".join, pairwise(tokens))])
    )
    return [f"{piece.role} = {text}", *small, *(slot_part(slot.kind) for slot in slots)]


def _shown(inner: Piece | Value) -> str:
    if isinstance(inner, Piece):
        return " "
    return f"'{inner.text}'" if inner.is_text else inner.text
