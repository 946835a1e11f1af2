"""Search in several hops (Baleen, Khattab et al. 2021): retrieve, condense, and search again."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from armrag.core.answers import Hit, titled
from armrag.core.entries import Passage
from armrag.core.errors import InputError
from armrag.core.terms import terms
from armrag.memory.retrieval.condensers import Condenser, with_facts
from armrag.readers.chunking import sentences

MOST_HOPS = 8
_DEPTH, _FUSION_OFFSET = 30, 5
_SHORTEST_NAME = 3


def check_hops(hops: int) -> None:
    """Raise unless a search can make that many."""
    if not 1 <= hops <= MOST_HOPS:
        raise InputError(f"Give hops a number from 1 to {MOST_HOPS}, not {hops}.")


@dataclass(frozen=True, kw_only=True)
class Hopping:
    """Each search takes a text and a number of passages. Only `first` applies a floor."""

    first: Callable[[str, int], list[Hit]]
    by_retriever: Callable[[str, int], list[Hit]]
    by_keywords: Callable[[str, int], list[Hit]]
    condenser: Condenser

    def run(self, question: str, k: int, hops: int) -> list[Hit]:
        """Each hop's k. It stops early once the facts suffice, or a hop adds none."""
        hits: list[Hit] = []
        for hop in range(1, hops + 1):
            facts = [titled(hit.passage.title, fact) for hit in hits for fact in hit.facts]
            found = self._next(question, facts, hits, k) if hits else self.first(question, k)
            candidates = {
                text: (hit.entry.id, sentence)
                for hit in reversed(found)
                for part in sentences(hit.entry.text)
                if (sentence := " ".join(part.split()))
                and (text := titled(hit.passage.title, sentence)) not in facts
            }
            kept, is_enough = self.condenser(question, facts, [*candidates])
            for hit in found:
                own = (
                    s for text, (at, s) in candidates.items() if at == hit.entry.id and text in kept
                )
                hits.append(replace(hit, hop=hop, facts=tuple(own)))
            if is_enough or not kept:
                break
        return hits

    def _next(self, question: str, facts: list[str], seen: list[Hit], k: int) -> list[Hit]:
        """Three rankings, fused. A document that the question or a fact names comes first.

        Words that both the question and the facts hold have been followed already, so one ranking
        leaves them out.
        """
        query, depth = with_facts(question, facts), len(seen) + max(k, _DEPTH)
        followed = set(terms(question)) & set(terms(" ".join(facts)))
        leads = " ".join(word for word in terms(query) if word not in followed)
        rankings = (
            self.by_retriever(query, depth),
            self.by_keywords(leads, depth),
            self.by_keywords(question, depth),
        )
        texts, scores = {hit.entry.searched for hit in seen}, defaultdict[str, float](float)
        entries: dict[str, Passage] = {}
        for ranking in rankings:
            new = (hit.passage for hit in ranking if hit.entry.searched not in texts)
            for rank, entry in enumerate(new, 1):
                scores[entry.searched] += 1 / (_FUSION_OFFSET + rank)
                entries.setdefault(entry.searched, entry)
        said = _spaced(" ".join([question, *(fact for hit in seen for fact in hit.facts)]))
        reached = {(hit.passage.title, hit.passage.heading) for hit in seen}
        for text in sorted(scores, key=lambda text: -scores[text]):
            entry = entries[text]
            if (place := (entry.title, entry.heading)) not in reached and _is_named(entry, said):
                reached.add(place)  # only its best passage, or a long document would fill the hop
                scores[text] += 1
        best = sorted(scores, key=lambda text: -scores[text])[:k]
        return [Hit(entries[text], scores[text]) for text in best]


def _is_named(entry: Passage, said: str) -> bool:
    name = entry.heading.rpartition(" > ")[2] or entry.title
    name = _spaced(re.sub(r" \([^()]*\)\Z", "", name))
    return len(name.strip()) >= _SHORTEST_NAME and name in said


def _spaced(text: str) -> str:
    return f" {' '.join(terms(text))} "
