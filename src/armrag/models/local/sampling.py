"""Choose a reply's next token."""

import torch
from torch import Tensor

from armrag.models.local.jobs import TOP_K


def choose(logits: Tensor, temperature: float, random: torch.Generator) -> int:
    """The likeliest token, or above temperature 0, a sample."""
    if temperature <= 0:
        return int(logits.argmax())
    best, ids = logits.topk(min(TOP_K, len(logits)))
    return int(ids[torch.multinomial((best / temperature).softmax(0), 1, generator=random)])
