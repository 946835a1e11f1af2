"""From a text and the retrieval options to hits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

from armrag.core.answers import Hit
from armrag.core.errors import InputError
from armrag.core.instructions import instructions_key
from armrag.core.records import Kind
from armrag.memory.encoder import CollectionEncoder
from armrag.memory.focusing import Focusing
from armrag.memory.retrieval import (
    BY_COSINE,
    Lookup,
    find_retriever,
    hybrid,
    prior_temperature,
    relevant,
    reranked,
)
from armrag.memory.retrieval.condensers import open_condenser
from armrag.memory.retrieval.hops import Hopping
from armrag.memory.retrieval.obfuscation import obfuscated
from armrag.memory.retrieval.options import Retrieval
from armrag.memory.store import Scope, Store

if TYPE_CHECKING:
    from armrag.memory.structure.index import StructureIndex

DEFAULT_K = 3
_RERANK_DEPTH = 20
_SEARCHED_CHARACTERS = 8000
_CROWD = range(3, 10)
"""The ranks, from 0, of passages that are near a question only by chance."""
_UNRELATED = -1 / 3
"""The nearness of unrelated texts, from which the floor is a quarter of the way to 1."""


@dataclass(frozen=True)
class Standing:
    """How near the best passages are to a text, in order. The floor is 0, and a full match 1."""

    _by_id: Mapping[str, float]

    def nearness(self, entry: str) -> float:
        """One that is not among the best is no nearer than the last of them."""
        return self._by_id.get(entry, min(self._by_id.values(), default=_UNRELATED))

    @property
    def crowd(self) -> float:
        """The nearness that a passage must beat to stand out. It grows with a collection."""
        found = [*self._by_id.values(), *[_UNRELATED] * _CROWD.stop]
        return fmean(found[rank] for rank in _CROWD)


@dataclass(frozen=True)
class Finder:
    """It finds what the store's owner may be shown, but for some hidden problems."""

    _store: Store
    _encoder: CollectionEncoder
    _focusing: Focusing
    _structure: "Callable[[], StructureIndex]"
    _hidden: frozenset[str]

    def find(
        self,
        text: str,
        options: Retrieval,
        kind: Kind | None = None,
        rewritten: str | None = None,
        instructions: str | None = None,
    ) -> list[Hit]:
        """`Memory.search`, with its options as one value."""
        settings, floor, rerank = self._store.settings(), options.floor, options.rerank
        name = options.retriever or settings.get("retriever", "auto")
        retrieve = find_retriever(name)
        if name == "obfuscated-model" and rewritten is None:
            raise InputError("obfuscated-model needs a model. Give one, or use obfuscated.")
        k = settings.get("k", DEFAULT_K) if options.k is None else options.k
        if not k or not (fingerprint := self._store.fingerprint()):
            return []
        if options.hops > 1:
            if kind == "rationale" or not self._store.entries.has("passage"):
                raise InputError(
                    "Hops lead from passage to passage. Add some, or leave out --hops."
                )

            def search(asked: str, depth: int, **changes: Any) -> list[Hit]:
                plain = Retrieval(retriever=name, k=depth, floor=None, where=options.where)
                return self.find(asked, replace(plain, **changes), "passage", text)

            return Hopping(
                first=partial(search, floor=floor, rerank=rerank),
                by_retriever=search,
                by_keywords=partial(search, retriever="bm25"),
                condenser=open_condenser(options.condenser),
            ).run(text, k, options.hops)

        key = None if instructions is None else instructions_key(instructions)
        scope, encoder = Scope(kind, options.where, self._hidden, key), self._encoder
        depth = max(k, _RERANK_DEPTH) if rerank else k

        def retrieved() -> tuple[Lookup, list[Hit]]:
            focus = (self._focusing.focus(text) or text)[:_SEARCHED_CHARACTERS]
            query = Lookup(
                focus,
                cache(partial(encoder.query, focus, kind)),
                scope,
                lambda: encoder.query(rewritten or obfuscated(focus), "rationale"),
                self._structure,
                lambda: encoder.load()[0],
            )
            return query, retrieve(self._store, query, depth)

        query, hits = retrieved()
        if self._focusing.caught_up(text, hits):
            query, hits = retrieved()
        hits = self._focusing.shown(text, hits, are_cosines=name in BY_COSINE)
        if floor is not None and hits:
            tuned = {} if kind == "passage" else settings
            least = tuned.get("floor", fingerprint.floor) if floor == "auto" else floor
            keeps_named = floor == "auto" and name != "dense"
            hits = relevant(self._store, query, name, hits, least, keeps_named=keeps_named)
        return reranked(query.text, hits, rerank)[:k] if rerank and hits else hits

    def standing(self, text: str, where: Mapping[str, object]) -> Standing:
        """By meaning and identifiers, whatever the retriever, so that a paraphrase loses little."""
        fingerprint, text = self._store.fingerprint(), text[:_SEARCHED_CHARACTERS]
        assert fingerprint
        vector, scope = self._encoder.query(text, "passage"), Scope("passage", where, self._hidden)
        full, floor = hybrid.full_score(fingerprint, vector), fingerprint.floor
        hits = hybrid.search(self._store, text, vector, _CROWD.stop, scope, by_words=False)
        return Standing({h.entry.id: min(1, (h.score / full - floor) / (1 - floor)) for h in hits})

    def size(self) -> int:
        """How many solutions are active, whoever's they are."""
        return self._store.search.size("rationale")

    def sample(self, seed: int, kind: Kind, where: Mapping[str, object], k: int) -> list[Hit]:
        """Entries drawn at random."""
        return self._store.search.sample(seed, k, Scope(kind, where))

    def temperature(self, options: Retrieval) -> float:
        """What suits the scores that those options give, to make a prior of them."""
        return prior_temperature(self._store, options.retriever, is_reranked=bool(options.rerank))
