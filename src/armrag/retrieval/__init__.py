"""Retrievers turn a question into ranked entries."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from armrag.encoders import DEFAULT_RERANKER
from armrag.errors import InputError
from armrag.records import Hit, Vectors
from armrag.store import Scope, Store

if TYPE_CHECKING:
    from armrag.encoders.reranker import Reranker

__all__ = [
    "COSINE_TEMPERATURE",
    "RETRIEVERS",
    "Query",
    "find_retriever",
    "prior_temperature",
    "reranked",
]

_FUSION_OFFSET = 60
_FUSION_DEPTH = 50
COSINE_TEMPERATURE = 0.05
_TEMPERATURES = {"dense": COSINE_TEMPERATURE, "bm25": 2.0, "hybrid": 0.0005}
_loading = threading.Lock()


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


def reranked(text: str, hits: Sequence[Hit], reranker: bool | str) -> list[Hit]:
    """Hits with a cross-encoder's scores, best first."""
    with _loading:
        model = _open_reranker(reranker if isinstance(reranker, str) else DEFAULT_RERANKER)
    scores = model.score(text, [hit.entry.searched for hit in hits])
    scored = [Hit(hit.entry, float(score)) for hit, score in zip(hits, scores, strict=True)]
    return sorted(scored, key=lambda hit: -hit.score)


def prior_temperature(store: Store, retriever: str | None, *, is_reranked: bool = False) -> float:
    """What a retriever's scores are divided by to make a prior. Cosines alone give a flat one."""
    name, encoder = retriever or store.settings().get("retriever", "dense"), store.fingerprint()
    is_unit = encoder is None or abs(encoder.passage_probe @ encoder.passage_probe - 1) < 0.01
    are_logits = is_reranked or (name == "dense" and not is_unit)  # DPR's dot products are
    return 1.0 if are_logits else _TEMPERATURES[name]


@cache
def _open_reranker(name: str) -> "Reranker":
    from armrag.encoders.reranker import Reranker

    return Reranker(name)
