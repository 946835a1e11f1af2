"""Fine-tune a language model on replies, through LoRA, and save it as an ordinary model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from os.path import commonprefix
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor

from armrag.core.records import Progress
from armrag.models import weights
from armrag.studies.training.loop import Loop, Schedule, TrainReport
from armrag.studies.training.rag import token_scores

Pair = tuple[Sequence[int], Sequence[int]]
"""A prompt's ids, and its reply's."""

_FEWEST_STEPS = 40
"""As in STaR's first round, which may have little to learn from."""
_PACKED_TOKENS = 2048
_PACKS = frozenset({"llama", "qwen2", "qwen3", "gpt2"})
"""These take any attention mask and any positions."""


def fine_tune(
    source: Path,
    pairs: Sequence[Pair],
    target: Path,
    schedule: Schedule,
    rank: int,
    learning_rate: float,
    on_progress: Callable[[Progress], None] | None,
) -> TrainReport:
    """Write the model in `source`, with the adapter merged into it, to `target`."""
    torch.manual_seed(schedule.seed)
    generator = weights.load_generator(source)
    is_transposed = generator.config.model_type == "gpt2"
    config = LoraConfig(
        r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=is_transposed
    )
    adapted = get_peft_model(generator, config)
    parts = (part for name, part in adapted.named_modules() if name.endswith(("lora_A", "lora_B")))
    steps = math.ceil(len(pairs) / schedule.batch_size)
    schedule = replace(schedule, epochs=max(schedule.epochs, math.ceil(_FEWEST_STEPS / steps)))
    rates: dict[torch.nn.Module, float] = {torch.nn.ModuleList(parts): learning_rate}
    loop = Loop(_Imitator(adapted).train(), rates, schedule, (str(source), pairs, rank))
    longest = max(len(prompt) + len(reply) for prompt, reply in pairs) - _shared(pairs)
    fits = generator.config.model_type in _PACKS and longest * schedule.batch_size <= _PACKED_TOKENS
    report = loop.run(pairs, on_progress, one_by_one=not fits)
    adapted.merge_and_unload().save_pretrained(target)
    weights.load("AutoTokenizer", source).save_pretrained(target)
    return report


class _Imitator(torch.nn.Module):
    def __init__(self, generator: Any) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, batch: Sequence[Pair]) -> Tensor:
        if len(batch) == 1:
            return -token_scores(self.generator, [batch[0][0]], batch[0][1]).mean()
        return packed_loss(self.generator, batch)


def packed_loss(generator: Any, batch: Sequence[Pair]) -> Tensor:
    """The mean of each reply's mean loss, from one sequence that holds the instructions once.

    Each token sees the instructions and its own example, so the result is that of separate rows.
    """
    shared = _shared(batch)
    ids, owners, positions = [*batch[0][0][:shared]], [-1] * shared, [*range(shared)]
    scored, wanted, shares = list[int](), list[int](), list[float]()
    for number, (prompt, reply) in enumerate(batch):
        ids += (own := [*prompt[shared:], *reply[:-1]])
        owners += [number] * len(own)
        positions += range(shared, shared + len(own))
        scored += range(len(ids) - len(reply), len(ids))
        wanted += reply
        shares += [1 / len(reply) / len(batch)] * len(reply)

    def tensor(values: object) -> Tensor:
        return torch.tensor(values, device=generator.device)

    owner = tensor(owners)
    is_seen = ((owner[:, None] == owner) | (owner == -1)).tril()
    logits = generator(
        input_ids=tensor([ids]),
        attention_mask=torch.where(is_seen, 0.0, -1e30)[None, None],
        position_ids=tensor([positions]),
        logits_to_keep=tensor(scored),
        use_cache=False,
    ).logits[0]
    losses = torch.nn.functional.cross_entropy(logits.float(), tensor(wanted), reduction="none")
    return losses @ tensor(shares)


def _shared(pairs: Sequence[Pair]) -> int:
    return len(commonprefix([[*prompt[:-1]] for prompt, _ in pairs]))  # noqa: RUF071
