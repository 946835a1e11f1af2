"""Many prefixes as one sequence, in which each token attends only to its own ancestors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from armrag.models.base import Node


class TreeMask:
    """Gives each node a place, in order of arrival."""

    def __init__(self) -> None:
        self._ancestors: dict[Node, list[int]] = {}
        self.depths: list[int] = []

    def extend(self, nodes: Sequence[Node]) -> Tensor:
        """Which places each new node may see: (nodes, all places)."""
        visible = torch.zeros(len(nodes), len(self.depths) + len(nodes), dtype=torch.bool)
        for row, (z, ids) in zip(visible, nodes, strict=True):
            above = self._ancestors[z, ids[:-1]] if ids else []
            self._ancestors[z, ids] = [*above, len(self.depths)]
            self.depths.append(len(ids))
            row[self._ancestors[z, ids]] = True
        return visible
