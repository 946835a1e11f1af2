"""Predict what a solution does with each number of its question.

A rationale shows this for every number, which teaches more than its shape alone. Percentages are
few, and words such as "off" decide their use, so they are learnt apart from the other numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armrag.core.records import Vectors
from armrag.memory.structure.cues import Cues, Vocabulary, number_cues
from armrag.memory.structure.ridge import Ridge, fit_ridge
from armrag.memory.structure.wording import Wording
from armrag.tasks.shapes import ROLES, Uses

_CUES = 2000
_FEWEST_NUMBERS, _MOST_NUMBERS = 30, 32_000
_MOST_USES = 3


@dataclass(frozen=True)
class Roles:
    """From a question to the sum and the peak, over its numbers, of each role's expected count."""

    of_rates: bool
    vocabulary: Vocabulary
    ridge: Ridge

    def __call__(self, text: Wording) -> Vectors:
        """One row."""
        found = [number_cues(text, at) for at in _places(text, self.of_rates)]
        return _pooled(self.ridge(self.vocabulary.rows(found)))


def fit_roles(
    texts: Sequence[Wording], uses: Sequence[Uses], *, of_rates: bool
) -> tuple[Roles, Vectors]:
    """The map, and its row for each question had that question been left out."""
    found: list[Cues] = []
    targets: list[Vectors] = []
    spans: dict[int, slice] = {}
    for at, text in reversed(list(enumerate(texts))):
        if uses[at] and (places := _places(text, of_rates)) and len(found) < _MOST_NUMBERS:
            spans[at] = slice(len(found), len(found) + len(places))
            found += [number_cues(text, place) for place in places]
            targets += [_used(text, place, uses[at]) for place in places]
    if len(found) < _FEWEST_NUMBERS:
        silent = Ridge.unstacked(np.zeros((1, len(ROLES)), np.float32))
        rows = np.zeros((len(texts), 2 * len(ROLES)), np.float32)
        return Roles(of_rates, Vocabulary([]), silent), rows
    vocabulary = Vocabulary.commonest(found, _CUES)
    ridge, unseen = fit_ridge(vocabulary.rows(found), np.stack(targets), [*spans.values()])
    roles = Roles(of_rates, vocabulary, ridge)
    pooled = {at: _pooled(unseen[span]) for at, span in spans.items()}
    return roles, np.stack([pooled[at] if at in spans else roles(t) for at, t in enumerate(texts)])


def _places(text: Wording, of_rates: bool) -> list[int]:
    return [at for at in text.numbers if (text.words[at] == "<percentage>") == of_rates]


def _used(text: Wording, at: int, uses: Uses) -> Vectors:
    """Numbers of one value share its uses. 20% may be used as 0.2, and a half as 0.5."""
    value = text.numbers[at]
    forms = {value, {"<percentage>": round(value / 100, 6), "half": 0.5}.get(text.words[at], value)}
    counts = [sum(uses.get(form, {}).get(role, 0) for form in forms) for role in ROLES]
    shares = np.array(counts, np.float32) / [*text.numbers.values()].count(value)
    return shares.clip(max=_MOST_USES)


def _pooled(numbers: Vectors) -> Vectors:
    return np.concatenate([numbers.clip(0).sum(0), numbers.max(0, initial=0)])
