"""Every next-token distribution that a model has given for one question."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from armrag.models.base import Continuations, Ids, Node

Logs = NDArray[np.float64]


class Tree:
    """No prefix is run twice under one entry, so beams, rescoring and decoders share their work."""

    def __init__(self, reading: Continuations) -> None:
        self.stop_ids = reading.stop_ids
        self._reading = reading
        self._rows: dict[Node, NDArray[np.float32]] = {}

    @property
    def size(self) -> int:
        """How many tokens the model has run."""
        return len(self._rows)

    def next(self, nodes: Sequence[Node]) -> Tensor:
        """Log-probabilities of the token after each node: (nodes, vocabulary)."""
        self._grow(nodes)
        return torch.from_numpy(np.stack([self._rows[node] for node in nodes]))

    def score(self, answers: Sequence[Ids], k: int) -> list[Logs]:
        """For each answer, every token's log-probability under each entry: (k, length)."""
        self._grow((z, ids[:-1]) for ids in answers for z in range(k))
        return [np.array([self._known(z, ids) for z in range(k)], float) for ids in answers]

    def bound(self, ids: Ids, k: int) -> Logs:
        """Under each entry, the most that any answer which starts with `ids` can score: (k).

        Tokens not yet scored count as certain, so nothing is run.
        """
        return np.array([sum(self._known(z, ids)) for z in range(k)], float)

    def _known(self, z: int, ids: Ids) -> list[float]:
        found = []
        for at, token in enumerate(ids):
            if (row := self._rows.get((z, ids[:at]))) is None:
                break
            found.append(row.item(token))
        return found

    def _grow(self, nodes: Iterable[Node]) -> None:
        wanted: set[Node] = set()
        for z, ids in nodes:
            while (z, ids) not in self._rows and (z, ids) not in wanted:
                wanted.add((z, ids))
                ids = ids[:-1]
        if new := sorted(wanted):
            self._rows.update(zip(new, self._reading.next(new).cpu().numpy(), strict=True))
