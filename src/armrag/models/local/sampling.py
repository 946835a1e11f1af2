"""Choose a reply's next token."""

import torch
from torch import Tensor

from armrag.models.local.jobs import TOP_K, ReplyJob


def choose(logits: Tensor, job: ReplyJob, random: torch.Generator) -> int:
    """The likeliest token that the job allows, or above temperature 0, a sample."""
    if not job.guide:
        return _drawn(logits, job.temperature, random)
    job.guide.take(token := _drawn(job.guide.masked(logits), job.temperature, random))
    return token


def _drawn(logits: Tensor, temperature: float, random: torch.Generator) -> int:
    if temperature <= 0:
        return int(logits.argmax())
    best, ids = logits.topk(min(TOP_K, len(logits)))
    return int(ids[torch.multinomial((best / temperature).softmax(0), 1, generator=random)])
