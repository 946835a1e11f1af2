"""Predict what a solution does with each number of its question.

A rationale shows this for every number, which teaches more than its shape alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armrag.records import Vectors
from armrag.shapes import ROLES, Uses
from armrag.structure.cues import Cues, Vocabulary, number_cues
from armrag.structure.ridge import Ridge, fit_ridge
from armrag.structure.wording import Wording

_CUES = 2000
_FEWEST_NUMBERS, _MOST_NUMBERS = 60, 32_000
_MOST_USES = 3


@dataclass(frozen=True)
class Roles:
    """From a question to the sum and the peak, over its numbers, of each role's expected count."""

    vocabulary: Vocabulary
    ridge: Ridge

    def __call__(self, texts: Sequence[Wording]) -> Vectors:
        """A row for each question."""
        return np.stack([_pooled(self.ridge(self.vocabulary.rows(_cues(t)))) for t in texts])


def fit_roles(texts: Sequence[Wording], uses: Sequence[Uses]) -> tuple[Roles, Vectors]:
    """The map, and its row for each question had that question been left out."""
    found: list[Cues] = []
    targets: list[Vectors] = []
    spans: dict[int, slice] = {}
    for at in reversed(range(len(texts))):
        if uses[at] and texts[at].numbers and len(found) < _MOST_NUMBERS:
            spans[at] = slice(len(found), len(found) + len(texts[at].numbers))
            found += _cues(texts[at])
            targets += [_used(texts[at], place, uses[at]) for place in texts[at].numbers]
    if len(found) < _FEWEST_NUMBERS:
        silent = Ridge(np.zeros((0, len(ROLES)), np.float32), np.zeros(len(ROLES), np.float32))
        return Roles(Vocabulary([]), silent), np.zeros((len(texts), 2 * len(ROLES)), np.float32)
    vocabulary = Vocabulary.commonest(found, _CUES)
    ridge, unseen = fit_ridge(vocabulary.rows(found), np.stack(targets), [*spans.values()])
    roles = Roles(vocabulary, ridge)
    rows = [
        _pooled(unseen[spans[at]]) if at in spans else roles([t])[0] for at, t in enumerate(texts)
    ]
    return roles, np.stack(rows)


def _cues(text: Wording) -> list[Cues]:
    return [number_cues(text, at) for at in text.numbers]


def _used(text: Wording, at: int, uses: Uses) -> Vectors:
    """Numbers of one value share its uses. 20% may be used as 0.2, and a half as 0.5."""
    value = text.numbers[at]
    forms = {value, {"<percentage>": round(value / 100, 6), "half": 0.5}.get(text.words[at], value)}
    counts = [sum(uses.get(form, {}).get(role, 0) for form in forms) for role in ROLES]
    shares = np.array(counts, np.float32) / [*text.numbers.values()].count(value)
    return shares.clip(max=_MOST_USES)


def _pooled(numbers: Vectors) -> Vectors:
    return np.concatenate([numbers.clip(0).sum(0), numbers.max(0, initial=0)])
