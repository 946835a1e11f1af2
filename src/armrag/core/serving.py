"""What is kept of an application's request, beside its question and its reply."""

from dataclasses import dataclass, field

from armrag.core.conversation import Message
from armrag.core.forms import Form


@dataclass(frozen=True, kw_only=True)
class Served:
    """How a reply came to be written. No tool's result is part of it."""

    form: Form = field(default_factory=Form)
    """What a correction must fit."""
    has_tools: bool = False
    """The request offered them through its API, and not in the words of its prompt."""
    is_run: bool = False
    """What is held as the reply is all the calls so far that its question has led to."""
    call_ids: tuple[str, ...] = ()
    """Those of the reply's own calls. The reply that ends a run has none."""
    words: str = ""
    """What ended a run. It may quote results, so it is kept only for a verifier that reads it."""
    saw_result: bool = False
    follows: str = ""
    """The id of the run's step before, which no longer waits for feedback."""
    replayed: tuple[str, ...] = ()
    """The hints of earlier turns. The reply may quote them, and no verdict on it counts for one."""


@dataclass(frozen=True, kw_only=True)
class Shown:
    """What was added beside one question of a conversation, and is added again on later turns."""

    turns: tuple[Message, ...] = ()
    remarks: str = ""
    retry: tuple[Message, ...] = ()
    """These follow the question, and the others come before it."""
    hints: tuple[tuple[str, float], ...] = ()
    """The id and the score of each."""
    has_tools: bool = False
    """Its calls are in the API's own form, and not text."""
    is_holdout: bool = False
    steps: int = 0
    """How many steps of the question's run had been taken when the hints were chosen."""
    reply: str = ""
    """The id of the latest."""
