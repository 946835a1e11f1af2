"""An encoder that can learn."""

from pathlib import Path

import torch
from torch import Tensor

from armrag.core.errors import InputError
from armrag.core.records import Kind, Vectors
from armrag.models import weights
from armrag.models.encoders.pretrained import Tower, find_towers
from armrag.models.encoders.runtime import by_length, forward


class TrainableTower(torch.nn.Module):
    """Gives the vectors that `PretrainedEncoder` gives, with gradients."""

    def __init__(self, tower: Tower, kind: Kind) -> None:
        super().__init__()
        self.recipe, self._kind = tower.recipe, kind
        self.network = weights.load_float(tower.recipe.class_name, tower.folder)

    def forward(self, texts: list[str]) -> Tensor:
        """(texts, width)."""
        inputs = self.recipe.inputs(texts, self._kind)
        mask = torch.from_numpy(inputs["attention_mask"]).to(self.network.device)
        vectors: Tensor = self.recipe.pool(forward(self.network, inputs), mask)
        return vectors

    @torch.no_grad()
    def vectors(self, texts: list[str]) -> Vectors:
        """The same for any number of texts, without dropout or gradients."""
        was_training = self.training
        self.eval()
        found = by_length(texts, lambda batch: self(batch).float().cpu().numpy())
        self.train(was_training)
        return found

    def save(self, folder: Path) -> None:
        """Write it so that it opens as an encoder."""
        self.network.save_pretrained(folder)
        self.recipe.write(folder)


def open_tower(name: str, kind: Kind) -> TrainableTower:
    """An encoder's network for passages, or else for queries, as a copy of its own."""
    if name.startswith(("openai:", "python:")):
        raise InputError(f"The encoder {name} cannot be trained. Use a hub model or a folder.")
    query, passage = find_towers(name, trainable=True)
    return TrainableTower(passage if kind == "passage" else query, kind)
