"""What a log's rows say, whichever program wrote them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from armrag.core.conversation import Message
from armrag.core.forms import Tool
from armrag.core.messages import Turn

Omission = Literal[
    "", "failed", "cut off", "several choices", "no reply", "no question", "not text", "too long",
    "tool result", "no context", "broken call", "weight 0", "does not run",
]  # fmt: skip
"""Why a request teaches nothing."""

MODEL, AGENT, TRACE = range(3)
"""A trace is read from its models' calls, or with none, from the next level that it has."""


class Bill(NamedTuple):
    """What one call to a model took, as far as the log says."""

    prompt_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None


@dataclass(frozen=True, kw_only=True)
class Generation:
    """One call to a model, as it was logged."""

    asked: Sequence[Turn]
    said: Sequence[Turn]
    tools: tuple[Tool, ...] = ()
    id: str = ""
    alias: str = ""
    """The provider's id for the reply."""
    trace: str = ""
    session: str = ""
    level: int = MODEL
    time: float = 0
    model: str = ""
    bill: Bill = Bill()  # noqa: RUF009
    omission: Omission = ""


@dataclass(frozen=True)
class Curated:
    """A chat that its owner vouches for, but for the turns at the `unvouched` places."""

    turns: Sequence[Turn]
    tools: tuple[Tool, ...]
    unvouched: frozenset[int]


class Span(NamedTuple):
    """Any part of a trace."""

    id: str
    parent: str


class Score(NamedTuple):
    """A judgement of a span, a trace or a reply, or with no such `subject`, of `otherwise`."""

    subject: str
    name: str
    number: float | None = None
    label: str = ""
    id: str | None = None
    otherwise: str = ""
    is_human: bool = False
    correction: str = ""


class Half(NamedTuple):
    """A batch's request, or its response."""

    custom_id: str
    is_response: bool
    body: Any


Record = Generation | Curated | Span | Score | Half


@dataclass(frozen=True, kw_only=True)
class Logged:
    """A user's request and its reply, which for a run of several steps is their calls."""

    question: str = ""
    reply: str = ""
    context: tuple[Message, ...] = ()
    """The earlier turns that it leans on."""
    is_first: bool = True
    """Whether no turn came before it."""
    instructions: str = ""
    tools: tuple[Tool, ...] = ()
    omission: Omission = ""
    correct: bool | None = None
    is_curated: bool = False
    model: str = ""
    time: float = 0
    bills: tuple[Bill, ...] = ()
    """One for each step."""
    source: str = ""
    """The file or folder that was named."""
    place: str = ""
