"""What a search finds, and an answer with what it drew on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from armrag.core.conversation import Message
from armrag.core.entries import Entry, Passage, Solution
from armrag.core.records import Stage, Usage

UNSURE = "I don't know."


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
    rationale: str = ""
    """If it is given, this and `question` are the entry's, with the query's values put in."""
    is_reused: bool = False
    """The answer was made from it with no model."""

    @property
    def solution(self) -> Solution:
        """Its entry, which must be one, as a prompt shows it."""
        entry = self.entry
        assert isinstance(entry, Solution)
        if self.rationale:
            entry = entry.amended(rationale=self.rationale, answer="")
        return entry.amended(question=self.question) if self.question else entry

    @property
    def passage(self) -> Passage:
        """Its entry, which must be one."""
        assert isinstance(self.entry, Passage)
        return self.entry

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
        Fact(text, hit.hop or 1, number, hit.entry.id, hit.passage.title, hit.entry.source)
        for number, hit in enumerate(hits, 1)
        for text in hit.facts
    )
    return tuple(sorted(facts, key=lambda fact: fact.hop))


@dataclass(frozen=True)
class Quote:
    """A sentence that a citation leads to. It is from source `number`, whose id is `id`."""

    number: int
    id: str
    text: str
    start: int
    end: int
    """These two are its place in the passage's text, in characters."""
    source: str
    page: int | None
    place: str
    """The file, and the page, heading or line."""


@dataclass(frozen=True)
class Token:
    """One token of a RAG-Token answer, with each source's share of its probability."""

    text: str
    posterior: tuple[float, ...]


@dataclass(frozen=True)
class Filled:
    """Some words of a question, and the value that a reused solution took them for."""

    said: str
    value: str


@dataclass(frozen=True)
class Answer:
    """A reply, its short answer, and what it drew on."""

    question: str
    text: str
    answer: Any
    """Text, or under `call` and `json` the value itself. None where there is no answer."""
    sources: tuple[Hit, ...]
    prompt: tuple[Message, ...]
    citations: tuple[int, ...] = ()
    """The passages that support it. Number n is `sources[n - 1]`."""
    tokens: tuple[Token, ...] = ()
    found: bool = True
    """False where it abstains, as when the documents do not hold the answer."""
    notes: tuple[str, ...] = ()
    cut_off: bool = False
    prompt_tokens: int = 0
    output_tokens: int = 0
    stage: Stage = "model"
    confidence: float | None = None
    """The chance that it is right, if it is reused, or is the model's from documents."""
    values: tuple[Filled, ...] = ()
    usage: Usage = field(default_factory=Usage)
    """Of every stage that was tried."""
    columns: tuple[str, ...] | None = None
    rows: tuple[tuple[object, ...], ...] | None = None
    """These two are its result, if it was run."""
    id: str | None = None
    """Where a fallback's reply waits for feedback."""
    quotes: tuple[Quote, ...] = ()
    """For each of `citations`, the sentences of that passage which the reply rests on."""

    @property
    def chain(self) -> tuple[Fact, ...]:
        """After several hops, the facts that led to it."""
        return chain_of(self.sources)

    def to_json(self, *, with_prompt: bool = False) -> dict[str, Any]:
        """The answer as JSON values."""
        values = vars(self) | {
            "sources": [hit.to_json() for hit in self.sources],
            "quotes": list(map(asdict, self.quotes)),
            "tokens": list(map(asdict, self.tokens)),
            "values": list(map(asdict, self.values)),
            "usage": asdict(self.usage),
            "chain": list(map(asdict, self.chain)),
        }
        return {name: value for name, value in values.items() if with_prompt or name != "prompt"}
