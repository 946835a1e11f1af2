"""Continuations on the packed network. A node's token ends its prefix, or else the prompt."""

from collections.abc import Sequence
from itertools import groupby
from os.path import commonprefix

import torch
from torch import Tensor

from armrag.models.base import Node
from armrag.models.local.packed.attention import Span
from armrag.models.local.packed.network import PackedNetwork


class PackedReading:
    """Each prompt is a prefix that its hypotheses read together."""

    @torch.inference_mode()
    def __init__(
        self, network: PackedNetwork, prompts: Sequence[list[int]], stop_ids: frozenset[int]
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


def _depth(node: Node) -> int:
    return len(node[1])
