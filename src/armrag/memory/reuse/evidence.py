"""What speaks for and against a filled template, as numbers that a logistic model weighs."""

from functools import lru_cache
from math import log1p

import numpy as np

from armrag.core.records import Vectors
from armrag.memory.reuse.filling import Filling
from armrag.memory.reuse.forecast import Forecast
from armrag.memory.reuse.library import Shelf
from armrag.memory.reuse.reading import Asked
from armrag.memory.reuse.recombining import Candidate
from armrag.memory.reuse.wording import FILLERS
from armrag.tasks.binding.words import stems

_WIDEST_GAP, _KIN = 1.5, 60
_A_SURE_CALL, _A_FAIR_SHARE = 0.5, 0.2
_A_FIRM_CALL, _A_CLEAR_LEAD, _NEARLY_ALL = 0.75, 0.2, 0.8


class Evidence:
    """For one reading of one question."""

    def __init__(self, asked: Asked, forecast: Forecast, shelf: Shelf) -> None:
        self._asked, self._forecast, self._shelf = asked, forecast, shelf
        self._words = [*dict.fromkeys(asked.question.words)]
        has = [[word in e.question.vocabulary for e in forecast.examples] for word in self._words]
        self._met = np.array(has, np.float32) @ forecast.membership
        """How many examples of each template have each of the question's words."""
        present, sizes = forecast.counts.clip(max=1), forecast.membership.sum(0)
        together, alone, totals = self._met @ present, self._met.sum(1)[:, None], sizes @ present
        usual = totals / sizes.sum()
        self._calls = ((together / (alone + 0.5) - usual) / (1.001 - usual)).clip(0)
        """How surely each word calls for each part."""
        self._ties = together / (alone + totals - together + 0.5)
        """How far each word and each part go together."""
        self._rarities = np.array([*map(shelf.rarity, self._words)])
        self._unknown = sum(not shelf.count(word) for word in self._words)
        self._pairs = [cue for cue in asked.question.cues if " " in cue]
        self._columns = {key: at for at, key in enumerate(forecast.holders)}
        spelt = frozenset[str]().union(*map(_spelt, forecast.holders))
        self._naming = [at for at, word in enumerate(self._words) if word in spelt]
        """Its words that are also in solutions, as the names of tables and columns are."""

    def of(self, candidate: Candidate, filling: Filling, least: float) -> dict[str, float]:
        """`least` is the distance of the nearest candidate."""
        forecast, mentions, template = self._forecast, self._asked.mentions, candidate.template
        (counts,), own = forecast.counted([template]), forecast.holders.get(template.key, [])
        gaps, is_unmet = forecast.expected - counts, self._unmet(candidate)
        calls, ties = (self._calls * (counts == 0)).max(1), (self._ties * (counts > 0)).max(1)
        first = template.head
        unspelt = [at for at in self._naming if self._words[at] not in _spelt(template.key)]
        names = (mentions[at] for at in filling.fills if not mentions[at].number)
        kin = [forecast.examples[at] for at in forecast.kin.get(first.key, own)[:_KIN]]
        kin += candidate.sources
        strange = [pair for pair in self._pairs if not any(pair in e.question.cues for e in kin)]
        foreign = [all(w not in e.question.vocabulary for e in kin) for w in self._words]
        return {
            "distance": log1p(candidate.distance),
            "strange common pair": max(
                (1 - self._shelf.rarity(pair) for pair in strange), default=0
            ),
            "foreign common word": float(((1 - self._rarities) * foreign).max()),
            "worst gap squared": float(np.abs(gaps).max().clip(max=1)) ** 2,
            "any": 1,
            "behind the nearest": log1p(max(0, candidate.distance - least)),
            "worst missing part": min(_WIDEST_GAP, float(gaps.max())),
            "share as a whole": forecast.shares.get(template.key, 0),
            "not stored": not own,
            "changes": len(candidate.sources) - 1,
            "examples": log1p(len(own)),
            "same meaning": float(forecast.meant[own].max(initial=0)),
            "likest neighbour": float(forecast.likeness[0]),
            "names not used": log1p(float(self._rarities[unspelt].sum())),
            "first name shown": any(
                self._words[at] in _spelt(first.key) for at in self._naming[:1]
            ),
            "unmet word's call": float((calls * is_unmet).max()),
            "any word's call": float(calls.max()),
            "words with no part": float(np.mean(self._rarities * (1 - ties))),
            "unknown words": log1p(self._unknown),
            "unused values": min(2, len(mentions.keys() - {*filling.fills})),
            "fit of values": filling.fit,
            "rival filling": filling.doubt,
            "respelt": not all(each.is_exact for each in names),
        }

    def unmet(self, candidate: Candidate) -> list[str]:
        """The words that its sources' templates never met."""
        return [self._words[at] for at in np.flatnonzero(self._unmet(candidate))]

    def wants_more(self, word: str, candidate: Candidate) -> bool:
        """Whether a word of the question goes with a part that it lacks, and names no answer."""
        if word in _spelt(candidate.template.head.key):
            return False
        (counts,), (calls, shares) = self._forecast.counted([candidate.template]), self._bonds(word)
        calls = np.minimum(calls, self._calls[self._words.index(word)])
        return bool(((counts == 0) & (calls >= _A_SURE_CALL) & (shares >= _A_FAIR_SHARE)).any())

    def rests_on(self, word: str, candidate: Candidate, *, is_replaced: bool) -> bool:
        """Whether one of its parts seems to need a word that the question lacks.

        Where the question has another word for it, only a part that is never without it does.
        """
        (counts,), (calls, shares) = self._forecast.counted([candidate.template]), self._bonds(word)
        is_needed = (calls >= _A_FIRM_CALL) & (shares >= 1)
        if not is_replaced:
            is_needed |= (calls - self._calls.max(0) >= _A_CLEAR_LEAD) & (shares >= _NEARLY_ALL)
        return bool((is_needed & (counts > 0)).any())

    def _bonds(self, word: str) -> list[Vectors]:
        parts = self._forecast.parts
        return [np.append(each[parts], np.float32(0)) for each in self._shelf.bonds(word)]

    def _unmet(self, candidate: Candidate) -> "np.typing.NDArray[np.bool_]":
        keys = {each.template.key for each in candidate.sources} & self._columns.keys()
        met = self._met[:, [self._columns[key] for key in keys]].sum(1)
        said = frozenset[str]().union(*(each.question.vocabulary for each in candidate.sources))
        return np.asarray((met == 0) & [word not in said for word in self._words])


@lru_cache(50_000)
def _spelt(key: str) -> frozenset[str]:
    return frozenset(word for word in stems(key) if len(word) > 2) - FILLERS
