"""Late interaction, with Baleen's focused score. Token vectors are made as needed, never stored."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from armrag.core.answers import Hit
from armrag.core.parallel import in_order
from armrag.core.records import Vectors
from armrag.models.encoders.tokens import TokenEncoder

_FOCUS = 0.5
_MOST_KEPT = 2000


def focused_score(query: Vectors, passage: Vectors) -> float:
    """Each query token's best cosine in the passage, averaged over the better half of them.

    So a passage that answers one part of a long query loses nothing for the rest (FLIPR).
    """
    best = np.sort((query @ passage.T).max(1))
    return float(best[-math.ceil(_FOCUS * len(best)) :].mean())


def rescored(encoder: TokenEncoder, text: str, hits: Sequence[Hit]) -> list[Hit]:
    """Best first."""
    query = encoder.token_vectors(text, "rationale")

    def scored(hit: Hit) -> Hit:
        rows = _vectors(encoder, hit.entry.searched).astype(np.float32)
        return Hit(hit.entry, focused_score(query, rows))

    return sorted(in_order(scored, hits, 2), key=lambda hit: -hit.score)


@lru_cache(_MOST_KEPT)
def _vectors(encoder: TokenEncoder, text: str) -> "np.typing.NDArray[np.float16]":
    return encoder.token_vectors(text, "passage").astype(np.float16)
