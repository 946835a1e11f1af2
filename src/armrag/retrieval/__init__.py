"""Retrievers turn a question into ranked entries."""

from collections.abc import Callable
from dataclasses import dataclass

from armrag.errors import InputError
from armrag.records import Hit, Vectors
from armrag.store import Scope, Store

__all__ = ["RETRIEVERS", "Query", "find_retriever"]

_FUSION_OFFSET = 60
_FUSION_DEPTH = 50


@dataclass(frozen=True)
class Query:
    """A search. `vector` is a function, so that a retriever which needs none loads no encoder."""

    text: str
    vector: Callable[[], Vectors]
    scope: Scope


Retriever = Callable[[Store, Query, int], list[Hit]]


def _dense(store: Store, query: Query, k: int) -> list[Hit]:
    return store.nearest(query.vector(), k, query.scope)


def _bm25(store: Store, query: Query, k: int) -> list[Hit]:
    return store.matching(query.text, k, query.scope)


def _hybrid(store: Store, query: Query, k: int) -> list[Hit]:
    """Reciprocal rank fusion (Cormack et al. 2009), since the two scores share no scale."""
    fused: dict[str, Hit] = {}
    for retriever in (_dense, _bm25):
        for rank, hit in enumerate(retriever(store, query, max(k, _FUSION_DEPTH)), 1):
            earlier = fused.get(hit.entry.problem, Hit(hit.entry, 0.0))
            score = earlier.score + 1 / (_FUSION_OFFSET + rank)
            fused[hit.entry.problem] = Hit(earlier.entry, score)
    return sorted(fused.values(), key=lambda hit: -hit.score)[:k]


RETRIEVERS: dict[str, Retriever] = {"dense": _dense, "bm25": _bm25, "hybrid": _hybrid}


def find_retriever(name: str) -> Retriever:
    """The retriever of that name."""
    if name not in RETRIEVERS:
        raise InputError(f"There is no retriever {name!r}. Use {', '.join(RETRIEVERS)}.")
    return RETRIEVERS[name]
