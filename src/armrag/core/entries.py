"""The two things that a memory holds: solutions and passages."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self, TypeVar

from armrag.core.conversation import SEARCHED_OF_A_TURN, Message, in_context
from armrag.core.grids import without_bars
from armrag.core.records import (
    Kind,
    Origin,
    Problem,
    Reference,
    Status,
    alternatives,
    digest,
    problem_key,
)

QUOTES, QUOTED_FILES = "quotes", "quoted_files"
"""In a rationale's metadata, the ids of the passages that it drew on, and their files.

It is retired when one of those passages changes, and erased when one is forgotten."""
EDITS = "edits"
"""In an edit's metadata, the id of the entry's first version."""
NATIVE = "native_calls"
"""In a rationale's metadata, that it was taught as calls to tools which a request offered."""
LINKS = (QUOTES, QUOTED_FILES, EDITS, NATIVE)
PASSAGE_CHANGED = "A passage that it drew on has changed, or is retired."

E = TypeVar("E", bound="Entry")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What the two have in common. `Entry(kind=…, …)` makes whichever `kind` names.

    The id comes from the content, which is why adding twice stores once.
    """

    id: str = ""
    kind: Kind = "rationale"
    text: str = ""
    source: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin = "imported"
    model: str = ""
    verifier: str = ""
    created: str = ""
    status: Status = "active"
    helped: int = 0
    hurt: int = 0
    owner: str = ""
    """Who alone is shown it. An entry with no owner is shared."""
    doubt: str = ""
    """Why a person should look at it."""

    def __new__(cls, **fields: Any) -> Any:
        """A `Solution`, unless `kind` is "passage"."""
        return object.__new__(KINDS[fields.get("kind", "rationale")] if cls is Entry else cls)

    def amended(self, **changes: Any) -> Self:
        """With changes that are no part of its content, so that its id stays."""
        vars(entry := object.__new__(type(self))).update(vars(self), **changes)
        return entry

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
        """Shared by all solutions to one problem. A passage stands alone."""
        return self.id

    @property
    def place(self) -> str:
        """Where a person finds it."""
        return self.source

    @property
    def searched(self) -> str:
        """The text that a query is compared with."""
        return self.text

    @property
    def body(self) -> str:
        """What it has to say: a solution's rationale, or a passage's text."""
        return self.text

    def gives(self, reply: str) -> bool:
        """Whether a reply only repeats it, as none does a passage."""
        return False

    def to_json(self) -> dict[str, Any]:
        """Its fields, but for what is only derived for searching."""
        return {name: value for name, value in asdict(self).items() if name != "focus"}


@dataclass(frozen=True, kw_only=True)
class Solution(Entry):
    """A solved problem. Its `text` is its question and its rationale."""

    question: str = ""
    rationale: str = ""
    answer: Reference = ""
    context: tuple[Message, ...] = ()
    group: str = ""
    """Its place in the taxonomy of solution shapes."""
    instructions: str = ""
    """A digest of the instructions that it was asked under. With none, it serves under any."""
    focus: str = ""
    """Where its question is set in a template, the part that varies."""

    def __post_init__(self) -> None:
        name = digest(self.problem, self.rationale.strip(), self.answer)
        if self.owner or self.instructions:
            name = digest(name, self.owner, self.instructions)
        vars(self).update(id=name, text=f"{self.question}\n\n{self.rationale}")

    def gives(self, reply: str) -> bool:
        """Whether a reply is this rationale, or this imported one with its answer after it."""
        own, answer = self.rationale.strip(), next(iter(alternatives(self.answer)), "").strip()
        rest = reply.removeprefix(own).strip().removeprefix("Answer: ")
        return bool(own) and reply.startswith(own) and rest in {"", answer}

    @property
    def problem(self) -> str:
        """Shared by all solutions to one problem."""
        return problem_key(self.question, self.context)

    @property
    def body(self) -> str:
        """Its rationale."""
        return self.rationale

    @property
    def solved(self) -> Problem:
        """Its problem, with its answer and this solution."""
        return Problem(self.question, self.answer, self.rationale, self.metadata)

    @property
    def asked(self) -> str:
        """Its question, after the earlier requests that it refers back to."""
        return in_context(self.question, self.context)

    @property
    def searched(self) -> str:
        """Its question, or the part of that which varies."""
        return in_context(self.focus or self.question, self.context, SEARCHED_OF_A_TURN)


@dataclass(frozen=True, kw_only=True)
class Passage(Entry):
    """Part of a document."""

    kind: Kind = "passage"
    title: str = ""
    page: int | None = None
    heading: str = ""

    def __post_init__(self) -> None:
        name = digest(self.source, self.title, self.page, self.heading, self.text)
        vars(self).update(id=digest(name, self.owner, "") if self.owner else name)

    @property
    def place(self) -> str:
        """The file, and the page, heading or line."""
        line = self.metadata.get("line")
        parts = (self.page and f"page {self.page}", self.heading, line and f"line {line}")
        return ", ".join(str(part) for part in (self.source, *parts) if part)

    @property
    def searched(self) -> str:
        """Its text, after its title and heading."""
        return "\n".join(filter(None, (self.title, self.heading, without_bars(self.text))))


KINDS: dict[Kind, type[Entry]] = {"rationale": Solution, "passage": Passage}


def solutions_in(entries: Iterable[Entry]) -> list[Solution]:
    """In their order."""
    return [entry for entry in entries if isinstance(entry, Solution)]


def passages_in(entries: Iterable[Entry]) -> list[Passage]:
    """In their order."""
    return [entry for entry in entries if isinstance(entry, Passage)]
