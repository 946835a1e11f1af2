"""Score replies with transformers, since CTranslate2 cannot keep a prompt's keys and values."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from armrag.models import weights
from armrag.models.base import Node
from armrag.models.local.jobs import Reader
from armrag.models.local.tree_mask import TreeMask


class FloatReader(Reader):
    """Holds a decoder-only model in float."""

    def __init__(self, folder: Path, stop_ids: frozenset[int]) -> None:
        self._model, self._stop_ids = weights.load_generator(folder).to(weights.device()), stop_ids

    def read(self, prompts: list[list[int]], line_ends: set[int]) -> "FloatReading":
        """Read some prompts, so that replies to them can be scored."""
        return FloatReading(self._model, prompts, self._stop_ids | line_ends)


class FloatReading:
    """On any transformers model: prompts and hypotheses are one sequence, parted by its mask."""

    @torch.inference_mode()
    def __init__(self, model: Any, prompts: Sequence[list[int]], stop_ids: frozenset[int]) -> None:
        from transformers import DynamicCache

        self.stop_ids, self._model, self._prompts = stop_ids, model, prompts
        taken = inspect.signature(model.forward).parameters
        self._cache = {"cache" if "cache" in taken else "past_key_values": DynamicCache()}
        self._mask = TreeMask()
        self._owners = torch.tensor([z for z, prompt in enumerate(prompts) for _ in prompt[:-1]])
        start = 0
        for prompt in prompts:
            places = torch.arange(len(prompt) - 1)
            own = torch.arange(start + len(places)) - start
            self._run(prompt[:-1], places, (own >= 0) & (own <= places[:, None]), 1)
            start += len(places)

    @torch.inference_mode()
    def next(self, nodes: Sequence[Node]) -> Tensor:
        """Log-probabilities of the token after each node."""
        own_prompt = self._owners == torch.tensor([z for z, _ in nodes])[:, None]
        logits = self._run(
            [(ids or self._prompts[z])[-1] for z, ids in nodes],
            torch.tensor([len(self._prompts[z]) - 1 + len(ids) for z, ids in nodes]),
            torch.cat([own_prompt, self._mask.extend(nodes)], 1),
            len(nodes),
        )
        return logits.float().log_softmax(1)

    def _run(self, ids: list[int], positions: Tensor, visible: Tensor, wanted: int) -> Tensor:
        inputs = {
            "input_ids": torch.tensor([ids]),
            "position_ids": positions[None],
            "attention_mask": torch.where(visible, 0.0, torch.finfo().min)[None, None],
        }
        inputs = {name: tensor.to(self._model.device) for name, tensor in inputs.items()}
        output = self._model(**inputs, **self._cache, use_cache=True, logits_to_keep=wanted)
        logits: Tensor = output.logits[0]
        return logits
