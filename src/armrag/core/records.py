"""The values that pass between layers."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from armrag.core.conversation import Message as Message
from armrag.core.conversation import needed
from armrag.core.forms import Form
from armrag.core.serving import Served

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"
Kind = Literal["rationale", "passage"]
Status = Literal["pending", "active", "retired"]
Shelf = Literal["active", "retired", "doubted"]
"""The lists of entries that a person can look through."""
Origin = Literal["attempt", "rationalized", "reference", "imported", "feedback"]
Decoding = Literal["concat", "vote", "sequence", "sequence-fast", "token"]
Stage = Literal["reuse", "model", "repair", "fallback", "abstain"]
Channel = Literal[
    "memory", "reuse", "repair", "fallback", "abstain", "holdout", "direct", "direct reuse",
    "recall", "agent", "draft", "log",
]  # fmt: skip
"""How a reply came about: at one of five stages of the proxy's memory arm, or in its holdout arm;
asked directly; by an agent, which recalls entries for a reply that we never see, or offers one; as
a draft; or in an imported log.
"""
Flaw = Literal[
    "", "cut off", "tool call", "empty", "several",
    "tool result", "no context", "not text", "too long",
]  # fmt: skip
Reference = str | tuple[str, ...]
"""A problem's right answer: one text, or several (alternatives, or a program's tests)."""

FEWEST_OWNERS = 3
"""It takes so many owners' verdicts to take from everyone what is shared."""
_LONGEST_OWNER = 200


def digest(*parts: object) -> str:
    """A stable name for some JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def canonical(metadata: Mapping[str, object]) -> str:
    """Equal for metadata that is the same once it is stored."""
    return json.dumps(json.loads(json.dumps(dict(metadata), default=str)), sort_keys=True)


def storable(text: str) -> str:
    """Without half of any surrogate pair, which JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def owner_name(given: str) -> str:
    """An owner as the store knows it. An application's id for a user may be of any length."""
    name = storable(given).strip()
    return name if len(name) <= _LONGEST_OWNER else digest(name)


def file_key(source: str, owner: str) -> str:
    """Names a document in `QUOTED_FILES`. Two owners' uploads may have one name."""
    return digest(source, owner)


def problem_key(question: str, context: Sequence[Message] = ()) -> str:
    """What two statements of one problem share, whatever their case and spacing."""
    texts = [question, *(turn["content"] for turn in context if turn["role"] == "user")]
    latest, *earlier = (" ".join(text.casefold().split()) for text in texts)
    return digest(latest, earlier)


def alternatives(reference: Reference) -> tuple[str, ...]:
    """A reference as a tuple, whether it holds one text or several."""
    return (reference,) if isinstance(reference, str) else tuple(reference)


@dataclass(frozen=True)
class Problem:
    """A question, with its right answer and perhaps a worked solution."""

    question: str
    answer: Reference = ""
    rationale: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    source: str = ""
    line: int | None = None

    @property
    def place(self) -> str:
        """Where to find this problem, for messages."""
        return (
            f"{self.source}, line {self.line}"
            if self.source and self.line
            else repr(self.question[:60])
        )


@dataclass(frozen=True)
class Request:
    """What a model is asked. `on_text`, if given, receives the reply piece by piece."""

    messages: Sequence[Message]
    temperature: float = 0.0
    seed: int = 0
    on_text: Callable[[str], None] | None = None
    max_tokens: int | None = None
    """A cap below the model's own."""
    particular: str = ""
    """The end of the system message, if that is for this request alone and not worth caching."""
    form: Form = field(default_factory=Form)
    """With tools, a reply that calls them is its calls as text, and so is an earlier turn."""


@dataclass(frozen=True)
class Reply:
    """What a model wrote. `cut_off` means that it was stopped before it had finished."""

    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class Usage:
    """What some model calls took."""

    calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Rows:
    """What running an answer gave."""

    columns: tuple[str, ...]
    rows: tuple[tuple[object, ...], ...]
    has_more: bool = False


@dataclass(frozen=True)
class SavedReply:
    """A finished model call, kept so that an interrupted run need not repeat it."""

    key: str
    problem: str
    prompt: str
    """A digest of the prompt."""
    hints: tuple[str, ...]
    reply: Reply
    seconds: float
    settled: bool = False
    """The reply has been judged and its text dropped."""


@dataclass(frozen=True, kw_only=True)
class PendingReply:
    """A reply that feedback may turn into an entry. Its text is kept only until it expires."""

    id: str
    collection: str
    arm: Channel
    created: float
    expires: float
    question: str
    context: tuple[Message, ...] = ()
    reply: str
    model: str = ""
    hints: tuple[str, ...] = ()
    flaw: Flaw = ""
    """Why it cannot be stored as it is. With the last four, nor can a correction."""
    correct: bool | None = None
    feedback: str = ""
    """A digest of the latest."""
    entry: str = ""
    """The id of what that stored."""
    counted: tuple[str, ...] = ()
    """The hints that it counted as having helped or hurt."""
    owner: str = ""
    instructions: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The filter that it was asked under, and the files that its hints came from."""
    served: Served = field(default_factory=Served)

    @property
    def problem(self) -> str:
        """That of any entry which it teaches."""
        return problem_key(self.question, needed(self.question, self.context))

    def to_json(self) -> dict[str, Any]:
        """What a reviewer needs."""
        shown = ("id", "arm", "owner", "question", "context", "reply", "model", "hints", "flaw")
        created = datetime.fromtimestamp(self.created, UTC).isoformat(timespec="seconds")
        return {name: getattr(self, name) for name in shown} | {"created": created}


class Judgement(NamedTuple):
    """What outlives a judged reply. `lead` is the hint that it most likely followed."""

    correct: bool
    repeats: bool
    """The reply was that hint's own, to that hint's question."""
    lead: str
    problem: str
    owner: str


class Spent(NamedTuple):
    """Some requests, and the tokens of the replies that they were given.

    With an `unused` stage, they are instead those requests' other calls at that stage.
    """

    day: str
    arm: Channel
    unused: Stage | Literal[""]
    number: int
    prompt_tokens: int
    output_tokens: int


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """An encoder, known by the vectors that it gives one fixed text as a query and a passage."""

    name: str
    floor: float
    """The cosine below which this encoder's texts are unrelated."""
    query_probe: Vectors
    passage_probe: Vectors

    def matches(self, other: "Fingerprint") -> bool:
        """True for one model under two names or runtimes. Hosted models must share a name too."""
        return self.shares_passages(other) and _alike(self.query_probe, other.query_probe)

    def shares_passages(self, other: "Fingerprint") -> bool:
        """True too if only the query encoders differ, as after joint training."""
        hosted = self.name.startswith("openai:") and other.name.startswith("openai:")
        is_renamed = hosted and self.name != other.name
        return not is_renamed and _alike(self.passage_probe, other.passage_probe)


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a retriever has learnt from a collection."""

    settings: Mapping[str, Any]
    parameters: bytes
    version: int = 0


def _alike(a: Vectors, b: Vectors) -> bool:
    return a.shape == b.shape and bool((a - b) @ (a - b) <= 1e-3 * (a @ a))


@dataclass(frozen=True)
class Verdict:
    """Right (True), wrong (False) or could not check (None), with the answer that was read."""

    correct: bool | None
    extracted: str | None = None
    reason: str = ""


@dataclass(frozen=True)
class Finding:
    """One result of `doctor`. A warning is of something slow or unfinished; a fault, broken."""

    subject: str
    level: Literal["ok", "warning", "fault"]
    state: str
    remedy: str = ""


@dataclass(frozen=True)
class Progress:
    """How far a long job has come."""

    stage: str
    done: int
    total: int
    solved: int = 0
    tokens: int = 0
    loss: float | None = None
    in_bytes: bool = False
