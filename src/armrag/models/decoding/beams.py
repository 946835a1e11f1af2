"""Beam search, with no length penalty."""

from dataclasses import dataclass

import torch
from torch import Tensor

from armrag.models.base import Ids
from armrag.models.decoding.tree import Logs


@dataclass(frozen=True)
class Decoded:
    """The best answer that a decoder found."""

    ids: Ids
    """They end with a stop token, unless the answer was cut off."""
    log_probability: float
    posterior: Logs
    """Log p(z|x,y): (k). For RAG-Token, one column for each token: (k, length)."""


class Beam:
    """It narrows by one for each hypothesis that ends, so exactly `width` end and none is lost.

    None may be empty, since saying nothing is often likelier than any one long answer.
    """

    def __init__(self, width: int, max_tokens: int, stop_ids: frozenset[int]) -> None:
        self.live: dict[Ids, float] = {(): 0.0}
        self.ended: dict[Ids, float] = {}
        self._width, self._max_tokens, self._stop_ids = width, max_tokens, stop_ids

    def advance(self, next_tokens: Tensor) -> None:
        """Take the log-probabilities (live, vocabulary) that follow the live hypotheses."""
        room, prefixes = self._width - len(self.ended), list(self.live)
        if () in self.live:
            next_tokens = next_tokens.index_fill(1, torch.tensor([*self._stop_ids]), -torch.inf)
        best, tokens = next_tokens.topk(min(room, next_tokens.shape[1]))
        totals = best.double() + torch.tensor([*self.live.values()], dtype=torch.double)[:, None]
        totals, places = totals.flatten().topk(min(room, totals.numel()))
        self.live = {}
        for total, place in zip(totals.tolist(), places.tolist(), strict=True):
            if total == -torch.inf:
                break
            row, column = divmod(place, best.shape[1])
            ids = (*prefixes[row], int(tokens[row, column]))
            has_ended = ids[-1] in self._stop_ids or len(ids) >= self._max_tokens
            (self.ended if has_ended else self.live)[ids] = total
