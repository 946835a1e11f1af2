"""A vector for each token, for late interaction: from a ColBERT checkpoint, or any encoder."""

import string
from functools import lru_cache
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from armrag.core.errors import InputError, require_extra
from armrag.core.records import Kind, Vectors
from armrag.models import hub, weights
from armrag.models.encoders.base import normalised
from armrag.models.encoders.recipe import read_tokenizer
from armrag.models.encoders.runtime import on_torch

_LONGEST = 512
_METADATA, _PROJECTION = "artifact.metadata", "linear.weight"


@runtime_checkable
class TokenEncoder(Protocol):
    """What `late` needs."""

    def __hash__(self) -> int: ...

    def token_vectors(self, text: str, kind: Kind) -> Vectors:
        """Unit rows for a passage, or else for a query."""


class ColBert:
    """A checkpoint in Stanford's layout: a network, `linear.weight`, and `artifact.metadata`.

    A query is padded with mask tokens, as in training, but a longer one is not cut.
    """

    def __init__(self, name: str) -> None:
        require_extra("local", f"The ColBERT model {name}", "torch", "transformers", "safetensors")
        folder = hub.locate(name, ["*.safetensors"])
        self._projection = _projection(name, folder)
        self._network = on_torch(folder, "AutoModel")
        self._tokenizer = tokenizer = read_tokenizer(name, folder, _LONGEST - 1)
        stated = weights.read_json(folder / _METADATA)
        self._query_length = int(stated.get("query_maxlen", 32))
        self._sees_masks = bool(stated.get("attend_to_mask_tokens"))
        mask = weights.read_json(folder / "tokenizer_config.json").get("mask_token")
        tokens = (
            stated.get("query_token_id", "[unused0]"),
            stated.get("doc_token_id", "[unused1]"),
            mask if isinstance(mask, str) else "[MASK]",
        )
        self._query, self._passage, self._mask = (tokenizer.token_to_id(t) or 0 for t in tokens)
        if None in map(tokenizer.token_to_id, tokens):
            raise InputError(
                f"The tokenizer of {name} lacks one of {tokens}. Choose another model."
            )
        marks = string.punctuation if stated.get("mask_punctuation", True) else ""
        self._skipped = [tokenizer.token_to_id(mark) or -1 for mark in marks]

    def token_vectors(self, text: str, kind: Kind) -> Vectors:
        """Unit rows for a passage, without its punctuation, or else for a query."""
        first, *rest = self._tokenizer.encode(text).ids
        ids = [first, self._passage if kind == "passage" else self._query, *rest]
        padding = 0 if kind == "passage" else max(0, self._query_length - len(ids))
        inputs = {
            "input_ids": np.array([ids + [self._mask] * padding]),
            "attention_mask": np.array([[1] * len(ids) + [int(self._sees_masks)] * padding]),
        }
        rows = self._network(inputs)[0] @ self._projection.T
        return normalised(rows[~np.isin(ids, self._skipped)] if kind == "passage" else rows)


@lru_cache(2)
def open_colbert(name: str) -> ColBert:
    """A hub model or a folder."""
    return ColBert(name)


def _projection(name: str, folder: Path) -> Vectors:
    from safetensors import SafetensorError, safe_open

    try:
        for path in sorted(folder.glob("*.safetensors")):
            with safe_open(path, framework="pt") as file:
                if _PROJECTION in {*file.keys()}:
                    return np.asarray(file.get_tensor(_PROJECTION).float().numpy())
    except SafetensorError as error:
        raise InputError(f"{path} is damaged. Download or save the model again.") from error
    raise InputError(
        f"{name} is not a ColBERT checkpoint, since it has no {_PROJECTION}. Try "
        "late:colbert-ir/colbertv2.0, or late alone."
    )
