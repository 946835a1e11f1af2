"""Retrievers turn a question into ranked entries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from armrag.core.answers import Hit
from armrag.core.entries import Solution, passages_in
from armrag.core.errors import InputError
from armrag.core.identifiers import identifiers
from armrag.core.records import Kind, Vectors
from armrag.memory.retrieval import hybrid, likelihood
from armrag.memory.store import Scope, Store
from armrag.models.encoders import DEFAULT_RERANKER, Encoder, normalised, open_reranker

if TYPE_CHECKING:
    from armrag.memory.structure.index import StructureIndex

__all__ = [
    "BY_COSINE",
    "COSINE_TEMPERATURE",
    "OFF_TOPIC",
    "RETRIEVERS",
    "Lookup",
    "find_retriever",
    "prior_temperature",
    "relevant",
    "reranked",
]

_LATE_DEPTH = 20
COSINE_TEMPERATURE = 0.05
_TEMPERATURES = {"bm25": 4.0}
_RERANKED_TEMPERATURE = 2.0


@dataclass(frozen=True)
class Lookup:
    """A search. `vector` is a function, so that a retriever which needs none loads no encoder."""

    text: str
    vector: Callable[[], Vectors]
    scope: Scope
    disguised: Callable[[], Vectors]
    """The vector of the text with its nouns and names replaced."""
    structure: "Callable[[], StructureIndex]"
    encoder: Callable[[], Encoder]


Retriever = Callable[[Store, Lookup, int], list[Hit]]


def _dense(store: Store, query: Lookup, k: int) -> list[Hit]:
    return store.search.nearest(query.vector(), k, query.scope)


def _bm25(store: Store, query: Lookup, k: int) -> list[Hit]:
    return store.search.matching(query.text, k, query.scope)


def _hybrid(store: Store, query: Lookup, k: int) -> list[Hit]:
    return hybrid.search(store, query.text, query.vector(), k, query.scope)


def _late(store: Store, query: Lookup, k: int, checkpoint: str | None = None) -> list[Hit]:
    from armrag.memory.retrieval.late import rescored
    from armrag.models.encoders.tokens import TokenEncoder, open_colbert

    encoder = query.encoder() if checkpoint is None else open_colbert(checkpoint)
    if not isinstance(encoder, TokenEncoder):
        raise InputError(
            "This encoder gives no token vectors. Name a ColBERT model, as in late:ID."
        )
    return rescored(encoder, query.text, _hybrid(store, query, max(k, _LATE_DEPTH)))[:k]


def _obfuscated(store: Store, query: Lookup, k: int) -> list[Hit]:
    return store.search.nearest(query.disguised(), k, query.scope)


def _likelihood(store: Store, query: Lookup, k: int) -> list[Hit]:
    return store.search.nearest(
        likelihood.adapted(query.vector(), likelihood.load(store)), k, query.scope
    )


def _structure(store: Store, query: Lookup, k: int) -> list[Hit]:
    ids, scores = query.structure().scores(store, query.text, query.vector(), query.scope, k)
    order = np.argsort(-scores, kind="stable")
    hits: dict[str, Hit] = {}
    for start in range(0, len(ids), 2 * k):
        page = {ids[at]: float(scores[at]) for at in order[start : start + 2 * k]}
        found = (Hit(entry, page[entry.id]) for entry in store.entries.get([*page]))
        for hit in sorted(found, key=lambda hit: -hit.score):
            hits.setdefault(hit.entry.problem, hit)
        if len(hits) >= k:
            break
    return [*hits.values()][:k]


def _of_rationales(retriever: Retriever) -> Retriever:
    """Passages have no solution, and what they are about is what matters."""

    def retrieve(store: Store, query: Lookup, k: int) -> list[Hit]:
        ways: dict[Kind, Retriever] = {"passage": _hybrid, "rationale": retriever}
        hits = [
            hit
            for kind, way in ways.items()
            if query.scope.kind in {None, kind} and store.entries.has(kind)
            for hit in way(store, replace(query, scope=replace(query.scope, kind=kind)), k)
        ]
        return sorted(hits, key=lambda hit: -hit.score)[:k]

    return retrieve


OFF_TOPIC: dict[str, Retriever] = {
    "obfuscated": _of_rationales(_obfuscated),
    "obfuscated-model": _of_rationales(_obfuscated),
    "structure": _of_rationales(_structure),
    "likelihood": _of_rationales(_likelihood),
}
"""Those whose best rationales may share no topic with the query."""
BY_COSINE = frozenset({"auto", "dense"})
"""Those that score a rationale by its cosine alone."""
RETRIEVERS: dict[str, Retriever] = {
    "auto": _of_rationales(_dense),  # a pipeline knows the task, and may choose better
    "dense": _dense,
    "bm25": _bm25,
    "hybrid": _hybrid,
    "late": _late,
    **OFF_TOPIC,
}


def find_retriever(name: str) -> Retriever:
    """The retriever of that name, or for `late:ID`, with that ColBERT model."""
    if name.startswith("late:"):
        return partial(_late, checkpoint=name.removeprefix("late:"))
    if name not in RETRIEVERS:
        raise InputError(f"There is no retriever {name!r}. Use {', '.join(RETRIEVERS)}.")
    return RETRIEVERS[name]


def relevant(
    store: Store, query: Lookup, name: str, hits: Sequence[Hit], floor: float, *, keeps_named: bool
) -> list[Hit]:
    """The hits whose cosine with the query reaches a floor.

    Where a retriever looks past the topic, its rationales all stay if any in the scope reaches it.
    With `keeps_named`, so does a passage that holds one of the query's identifiers.
    """
    unit = normalised(query.vector())

    def near(candidates: Sequence[Hit]) -> set[str]:
        stored = store.entries.vectors([hit.entry.id for hit in candidates])
        return {key for key, row in stored.items() if normalised(row) @ unit >= floor}

    kept, scope = near(hits), replace(query.scope, kind="rationale")
    if name in BY_COSINE:  # these have been scored by what varies, and their vectors hold more
        kept -= {hit.entry.id for hit in hits if hit.question and hit.score < floor}
    if name in OFF_TOPIC and near(store.search.nearest(query.vector(), 1, scope)):
        kept |= {hit.entry.id for hit in hits if isinstance(hit.entry, Solution)}
    for named in identifiers(query.text) if keeps_named else ():
        passages = passages_in(hit.entry for hit in hits)
        kept |= {entry.id for entry in passages if named.is_in(entry.searched)}
    return [hit for hit in hits if hit.entry.id in kept]


def reranked(text: str, hits: Sequence[Hit], reranker: bool | str) -> list[Hit]:
    """Hits with a cross-encoder's scores, best first."""
    model = open_reranker(reranker if isinstance(reranker, str) else DEFAULT_RERANKER)
    scores = model.score(text, [hit.entry.searched for hit in hits])
    scored = [replace(hit, score=float(score)) for hit, score in zip(hits, scores, strict=True)]
    return sorted(scored, key=lambda hit: -hit.score)


def prior_temperature(store: Store, retriever: str | None, *, is_reranked: bool = False) -> float:
    """What a retriever's scores are divided by to make a prior. Cosines alone give a flat one.

    `benchmarks/prior.py` chose these.
    """
    if is_reranked:
        return _RERANKED_TEMPERATURE
    name, encoder = retriever or store.settings().get("retriever", "auto"), store.fingerprint()
    is_unit = encoder is None or abs(encoder.passage_probe @ encoder.passage_probe - 1) < 0.01
    return _TEMPERATURES.get(name, COSINE_TEMPERATURE if is_unit else 1.0)  # DPR gives logits
