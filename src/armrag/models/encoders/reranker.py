"""A cross-encoder, which reads the query and a text together."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from armrag.core.errors import InputError
from armrag.core.records import Vectors
from armrag.models import hub, weights
from armrag.models.encoders.recipe import read_tokenizer, tokenise
from armrag.models.encoders.runtime import WEIGHT_FILES, by_length, open_network

_LENGTH = 512


class Reranker:
    """A hub model or folder that is trained for sequence classification."""

    def __init__(self, name: str) -> None:
        folder = hub.locate(name, WEIGHT_FILES)
        self._tokenizer = cross_tokenizer(name, folder)
        self._network = open_network(name, folder, "AutoModelForSequenceClassification")

    def score(self, query: str, texts: list[str]) -> Vectors:
        """Each text's logit of relevance."""

        def run(batch: list[str]) -> Any:
            return relevance(self._network(tokenise(self._tokenizer, [(query, t) for t in batch])))

        return by_length(texts, run)


def cross_tokenizer(name: str, folder: Path) -> Tokenizer:
    """Raises unless the folder holds a cross-encoder."""
    config = weights.read_json(folder / "config.json")
    if "SequenceClassification" not in str(config.get("architectures")):
        raise InputError(f"{name} is not a cross-encoder. Name one, or use the default.")
    return read_tokenizer(
        name, folder, min(_LENGTH, config.get("max_position_embeddings", _LENGTH))
    )


def relevance(logits: Any) -> Any:
    """One logit for each row of a NumPy or torch array, of one class or more."""
    return logits[:, -1] - logits[:, 0] if logits.shape[1] > 1 else logits[:, 0]
