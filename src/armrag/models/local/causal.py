"""Continuations by decoder-only models. A node's token ends its prefix, or else the prompt."""

import inspect
from collections.abc import Sequence
from itertools import groupby
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor

from armrag.models.base import Node
from armrag.models.local.attention import Span
from armrag.models.local.lineage import Lineage
from armrag.models.local.packed_network import Network


class PackedReading:
    """On the packed int8 network. Each prompt is a prefix that its hypotheses read together."""

    @torch.inference_mode()
    def __init__(
        self, network: Network, prompts: Sequence[list[int]], stop_ids: frozenset[int]
    ) -> None:
        self.stop_ids, self._network, self._prompts = stop_ids, network, prompts
        self._prefixes = [network.new_cache(len(prompt) - 1) for prompt in prompts]
        self._tokens: dict[Node, Tensor] = {}
        shared = len(commonprefix([prompt[:-1] for prompt in prompts]))  # noqa: RUF071
        for z, (prompt, prefix) in enumerate(zip(prompts, self._prefixes, strict=True)):
            start = shared if z else 0
            prefix[:, :, :start] = self._prefixes[0][:, :, :start]
            if unread := prompt[start:-1]:
                network.forward([Span(unread, network.new_cache(0), start, prefix, 0)])

    @torch.inference_mode()
    def next(self, nodes: Sequence[Node]) -> Tensor:
        """Log-probabilities of the token after each node."""
        logits: dict[Node, Tensor] = {}
        for depth, level in groupby(sorted(nodes, key=_depth), _depth):
            spans = {}
            for z, ids in level:
                above = [self._tokens[z, ids[:at]] for at in range(depth)]
                cache = torch.cat([*above, self._network.new_cache(1)], 2)
                last = (ids or self._prompts[z])[-1]
                spans[z, ids] = Span([last], self._prefixes[z], depth, cache, 1)
            logits.update(zip(spans, self._network.forward([*spans.values()]), strict=True))
            self._tokens |= {node: span.cache[:, :, -1:].clone() for node, span in spans.items()}
        return torch.cat([logits[node] for node in nodes]).log_softmax(1)


class FloatReading:
    """On any transformers model: prompts and hypotheses are one sequence, parted by its mask."""

    @torch.inference_mode()
    def __init__(self, model: Any, prompts: Sequence[list[int]], stop_ids: frozenset[int]) -> None:
        from transformers import DynamicCache

        self.stop_ids, self._model, self._prompts = stop_ids, model, prompts
        taken = inspect.signature(model.forward).parameters
        self._cache = {"cache" if "cache" in taken else "past_key_values": DynamicCache()}
        self._lineage = Lineage()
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
            torch.cat([own_prompt, self._lineage.extend(nodes)], 1),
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


def _depth(node: Node) -> int:
    return len(node[1])
