"""The values that pass between layers."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from armrag.core.conversation import SEARCHED_OF_A_TURN, in_context, needed
from armrag.core.conversation import Message as Message

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[np.float32]"
Kind = Literal["rationale", "passage"]
Status = Literal["pending", "active", "retired"]
Origin = Literal["attempt", "rationalized", "reference", "imported", "feedback"]
Decoding = Literal["concat", "vote", "sequence", "sequence-fast", "token"]
Channel = Literal["memory", "holdout", "direct", "recall", "agent"]
"""How a reply came about: in either of the proxy's arms, asked directly, or by an agent,
which recalls entries for a reply that we never see, or offers one."""
Flaw = Literal[
    "", "cut off", "tool call", "empty", "several",
    "tool result", "no context", "not text", "too long",
]  # fmt: skip
Reference = str | tuple[str, ...]
"""A problem's right answer: one text, or several (alternatives, or a program's tests)."""

QUOTES, QUOTED_FILES = "quotes", "quoted_files"
"""In a rationale's metadata, the ids of the passages that it drew on, and their files.

It is retired when one of those passages changes, and erased when one is forgotten."""
EDITS = "edits"
"""In an edit's metadata, the id of the entry's first version."""
LINKS = (QUOTES, QUOTED_FILES, EDITS)
PASSAGE_CHANGED = "A passage that it drew on has changed, or is retired."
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


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One thing remembered: a solved problem (a rationale) or part of a document (a passage)."""

    id: str = ""
    kind: Kind = "rationale"
    text: str = ""
    source: str = ""
    question: str = ""
    rationale: str = ""
    answer: Reference = ""
    context: tuple[Message, ...] = ()
    title: str = ""
    page: int | None = None
    heading: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin = "imported"
    model: str = ""
    verifier: str = ""
    created: str = ""
    status: Status = "active"
    group: str = ""
    """A rationale's place in the taxonomy of solution shapes."""
    helped: int = 0
    hurt: int = 0
    owner: str = ""
    """Who alone is shown it. An entry with no owner is shared."""
    instructions: str = ""
    """A digest of the instructions that it was asked under. With none, it serves under any."""
    doubt: str = ""
    """Why a person should look at it."""
    focus: str = ""
    """Where its question is set in a template, the part that varies."""

    def __post_init__(self) -> None:
        # The id comes from the content, which is why adding twice stores once.
        if self.kind == "rationale":
            object.__setattr__(self, "text", f"{self.question}\n\n{self.rationale}")
            name = digest(self.problem, self.rationale.strip(), self.answer)
        else:
            name = digest(self.source, self.title, self.page, self.heading, self.text)
        if self.owner or self.instructions:
            name = digest(name, self.owner, self.instructions)
        object.__setattr__(self, "id", name)

    def amended(self, **changes: Any) -> "Entry":
        """With changes that are no part of its content, so that its id stays."""
        vars(entry := object.__new__(Entry)).update(vars(self), **changes)
        return entry

    def gives(self, reply: str) -> bool:
        """Whether a reply is this rationale, or this imported one with its answer after it."""
        own, answer = self.rationale.strip(), next(iter(alternatives(self.answer)), "").strip()
        rest = reply.removeprefix(own).strip().removeprefix("Answer: ")
        return bool(own) and reply.startswith(own) and rest in {"", answer}

    @property
    def labels(self) -> dict[str, Any]:
        """Its metadata, without the links to other entries."""
        return {key: value for key, value in self.metadata.items() if key not in LINKS}

    @property
    def first_version(self) -> str:
        """The id that all its edits share."""
        return str(self.metadata.get(EDITS, self.id))

    @property
    def problem(self) -> str:
        """Shared by all rationales for one problem. A passage stands alone."""
        return problem_key(self.question, self.context) if self.kind == "rationale" else self.id

    @property
    def solved(self) -> Problem:
        """A rationale's problem, with its answer and this solution."""
        return Problem(self.question, self.answer, self.rationale, self.metadata)

    @property
    def place(self) -> str:
        """Where a person finds it: the file, and the page, heading or line."""
        line = self.metadata.get("line") if self.kind == "passage" else None
        parts = (self.page and f"page {self.page}", self.heading, line and f"line {line}")
        return ", ".join(str(part) for part in (self.source, *parts) if part)

    @property
    def asked(self) -> str:
        """A rationale's question, after the earlier requests that it leans on."""
        return in_context(self.question, self.context)

    @property
    def searched(self) -> str:
        """The text that a query is compared with."""
        if self.kind == "rationale":
            return in_context(self.focus or self.question, self.context, SEARCHED_OF_A_TURN)
        return "\n".join(filter(None, (self.title, self.heading, self.text)))

    def to_json(self) -> dict[str, Any]:
        """The fields that apply to this kind of entry."""
        unused = {
            "rationale": ("title", "page", "heading"),
            "passage": ("question", "rationale", "answer", "context", "group", "instructions"),
        }[self.kind] + ("focus",)
        return {name: value for name, value in asdict(self).items() if name not in unused}


@dataclass(frozen=True)
class Hit:
    """An entry that a retriever found. Scores compare only within one retriever."""

    entry: Entry
    score: float
    prior: float | None = None
    """Where an answer marginalises: this entry's weight before it, p(z|x)."""
    posterior: float | None = None
    """And its share of the answer's probability, p(z|x,y)."""
    hop: int | None = None
    """In a search of several hops, the one that found it, from 1."""
    facts: tuple[str, ...] = ()
    """And those of its sentences that the condenser kept."""
    question: str = ""
    """Its entry's question without the template that the query has too, if there is one."""

    @property
    def hint(self) -> Entry:
        """The entry as a prompt shows it."""
        return self.entry.amended(question=self.question) if self.question else self.entry

    def to_json(self) -> dict[str, Any]:
        """The entry, with its score."""
        weights = {} if self.prior is None else {"prior": self.prior, "posterior": self.posterior}
        hop = {} if self.hop is None else {"hop": self.hop, "facts": self.facts}
        return {**self.entry.to_json(), "score": self.score, **weights, **hop}


@dataclass(frozen=True)
class Fact:
    """A sentence that a hop kept. It is from hit number `number`, whose id is `id`."""

    text: str
    hop: int
    number: int
    id: str
    title: str
    source: str


def titled(title: str, sentence: str) -> str:
    """A sentence that can be read alone. Its "he" or "it" is mostly the title."""
    return f"{title}: {sentence}" if title else sentence


def chain_of(hits: Sequence[Hit]) -> tuple[Fact, ...]:
    """The facts among some hits, in the order of their hops."""
    facts = (
        Fact(text, hit.hop or 1, number, hit.entry.id, hit.entry.title, hit.entry.source)
        for number, hit in enumerate(hits, 1)
        for text in hit.facts
    )
    return tuple(sorted(facts, key=lambda fact: fact.hop))


@dataclass(frozen=True)
class Token:
    """One token of a RAG-Token answer, with each source's share of its probability."""

    text: str
    posterior: tuple[float, ...]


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


@dataclass(frozen=True)
class Reply:
    """What a model wrote. `cut_off` means that it was stopped before it had finished."""

    text: str
    cut_off: bool = False
    prompt_tokens: int = 0
    output_tokens: int = 0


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
class Answer:
    """A reply, its short answer, and what it drew on."""

    question: str
    text: str
    answer: str | None
    sources: tuple[Hit, ...]
    prompt: tuple[Message, ...]
    citations: tuple[int, ...] = ()
    """The passages that support it. Number n is `sources[n - 1]`."""
    tokens: tuple[Token, ...] = ()
    found: bool = True
    """False if the documents do not hold the answer."""
    notes: tuple[str, ...] = ()
    cut_off: bool = False
    prompt_tokens: int = 0
    output_tokens: int = 0

    @property
    def chain(self) -> tuple[Fact, ...]:
        """After several hops, the facts that led to it."""
        return chain_of(self.sources)

    def to_json(self, *, with_prompt: bool = False) -> dict[str, Any]:
        """The answer as JSON values."""
        values = vars(self) | {
            "sources": [hit.to_json() for hit in self.sources],
            "tokens": list(map(asdict, self.tokens)),
            "chain": list(map(asdict, self.chain)),
        }
        return {name: value for name, value in values.items() if with_prompt or name != "prompt"}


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
