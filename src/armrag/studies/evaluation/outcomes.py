"""What became of one question in one arm."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from armrag.core.records import Stage, Usage


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One question in one arm."""

    text: str = ""
    extracted: str | None = None
    correct: bool | None
    reason: str = ""
    hints: tuple[str, ...] = ()
    cut_off: bool = False
    samples: int = 0
    """The model calls that it took."""
    prompt_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    stage: Stage = "abstain"
    answered: bool = False
    """False where it abstained, and where the reply holds no answer."""
    confidence: float | None = None
    objection: str = ""
    """What bars the `reuse` arm's guess from being given, however probable it is."""
    seen: bool | None = None
    """Whether the memory holds the reference's shape, if that can be told."""
    usage: Mapping[Stage, Usage] = field(default_factory=dict)
    """By the stage that made the calls."""
