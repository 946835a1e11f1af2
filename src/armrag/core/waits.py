"""Tell whoever asked a question what its answer is waiting for."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal, NamedTuple

from armrag.core.records import Stage


class Wait(NamedTuple):
    """For a stage's model, for its reply to a request, or for the time to send one."""

    on: Stage | Literal["reply", "turn"]
    detail: str = ""
    """The model's name, or the fault that holds the request back."""
    seconds: float = 0.0


listener: ContextVar[Callable[[Wait], None]] = ContextVar("listener", default=lambda _: None)
"""It is called in the thread that does the work, and stops that work by raising."""


def tell(wait: Wait) -> None:
    """Say that a wait begins."""
    listener.get()(wait)
