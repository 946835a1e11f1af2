"""Search by meaning and by words at once.

A score is the dense one plus a bonus, so the floor, the priors and a trained query encoder mean
what they do in a dense search. `benchmarks/passages.py` chose the bonuses.
"""

from collections import defaultdict
from math import sqrt

import numpy as np

from armrag.core.answers import Hit
from armrag.core.identifiers import Identifier, identifiers
from armrag.core.records import Fingerprint, Vectors
from armrag.memory.store import Scope, Store

WORDS_BONUS, IDENTIFIER_BONUS = 0.25, 2.0
"""As shares of the way from the encoder's floor to a perfect match."""
_SHORT, _SHORT_SHARE = 3, 0.25
"""One of so few characters, such as 100 or WW2, is often an ordinary word."""
_MOST_HOLDERS = 200
"""A word that more entries hold identifies none of them."""


def search(
    store: Store, text: str, vector: Vectors, k: int, scope: Scope, *, by_words: bool = True
) -> list[Hit]:
    """The best by their vectors, the text's rarer words and its identifiers."""
    encoder = store.fingerprint()
    assert encoder
    span = (1 - encoder.floor) * full_score(encoder, vector)
    bonuses = defaultdict[int, float](float)
    for position, share in store.search.word_shares(text).items() if by_words else ():
        bonuses[position] = span * WORDS_BONUS * share
    for name in identifiers(text):
        found = store.search.holding(name.spellings, scope, _MOST_HOLDERS)
        holders = {at: entry for at, entry in found.items() if name.is_in(entry.searched)}
        count = len({entry.problem for entry in holders.values()})
        for position in holders:
            bonuses[position] += span * _bonus(name, count)
    return store.search.favouring(bonuses, vector, k, scope)


def full_score(encoder: Fingerprint, vector: Vectors) -> float:
    """About what a cosine of 1 would score. It is 1 unless the encoder's vectors are longer."""
    return float(np.linalg.norm(vector) * np.linalg.norm(encoder.passage_probe)) or 1.0


def _bonus(name: Identifier, holders: int) -> float:
    """The holders of what may be a mere amount share it, so that they cannot fill the hits."""
    is_short = len(name.written) <= _SHORT and name.written.isalnum()
    whole = IDENTIFIER_BONUS * (_SHORT_SHARE if is_short else 1)
    return whole / (sqrt(sqrt(holders)) if name.is_code else holders)
