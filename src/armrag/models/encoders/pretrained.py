"""An encoder from the hub or a folder: one network, or one for queries and one for passages."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from armrag.core.errors import InputError
from armrag.core.records import Fingerprint, Kind, Vectors
from armrag.models import checkpoints, hub
from armrag.models.encoders.base import fingerprint, normalised
from armrag.models.encoders.recipe import Recipe
from armrag.models.encoders.runtime import (
    WEIGHT_FILES,
    Network,
    by_length,
    has_gpu,
    on_onnx,
    on_torch,
    one_by_one,
    open_network,
)

# The default model's ONNX export, which lacks the file that states its length limit.
_EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
_LENGTHS = {"Xenova/all-MiniLM-L6-v2": 256}
_INT8, _INT8_FILE = ":int8", "onnx/model_quantized.onnx"
_WORTH_A_GPU = 200
_RESERVED_TOKENS = 8
"""For a prefix and the control tokens."""


@dataclass(frozen=True)
class Tower:
    """One network's folder and recipe."""

    folder: Path
    recipe: Recipe


def find_towers(name: str, *, trainable: bool = False) -> tuple[Tower, Tower]:
    """The query and passage networks of `ID`, `QUERY_ID,PASSAGE_ID` or a checkpoint."""
    name = name.removesuffix(_INT8)
    names = [name] if Path(name).is_dir() else name.split(",", 1)
    if len(names) == 1 and name.startswith("facebook/dpr-"):
        names = [name.replace("ctx_", "question_"), name.replace("question_", "ctx_")]
    towers: list[Tower] = []
    for each, part in ((names[0], checkpoints.QUERY), (names[-1], checkpoints.PASSAGE)):
        source = each if trainable else _EXPORTS.get(each, each)
        folder = checkpoints.locate(source, ["*.safetensors"] if trainable else WEIGHT_FILES)
        if checkpoints.is_checkpoint(folder):
            folder /= part if (folder / part).is_dir() else checkpoints.QUERY
        is_shared = towers and towers[0].folder == folder
        towers.append(
            towers[0]
            if is_shared
            else Tower(folder, Recipe.read(each, folder, _LENGTHS.get(source)))
        )
    return towers[0], towers[1]


class PretrainedEncoder:
    """Gives unit vectors, or a DPR checkpoint's vectors as they are.

    If the name ends in `:int8`, passages go through the model's quantised export. Queries and
    questions do not, so the vectors can stand beside those of the plain model.
    """

    def __init__(self, name: str) -> None:
        self._is_int8, name = name.endswith(_INT8), name.removesuffix(_INT8)
        parts = [name] if Path(name).is_dir() else name.split(",", 1)
        self.name = ",".join(map(hub.lasting_name, parts)) + _INT8 * self._is_int8
        self._passage_name = parts[-1]
        self._query, self._passage = find_towers(name)
        self.window = self._passage.recipe.length - _RESERVED_TOKENS
        folders = {tower.folder: tower.recipe.class_name for tower in (self._query, self._passage)}
        self._networks = {at: open_network(name, at, kind) for at, kind in folders.items()}

    def encode(self, texts: list[str]) -> Vectors:
        """Vectors for queries and stored questions."""
        network = self._networks[self._query.folder]
        return by_length(texts, partial(_encode, self._query, network, "rationale"))

    def encode_passages(self, texts: list[str]) -> Vectors:
        """Vectors for passages."""
        run = partial(_encode, self._passage)
        if len(texts) >= _WORTH_A_GPU and self._on_gpu:
            return by_length(texts, partial(run, self._on_gpu, "passage"))
        if self._is_int8:
            return one_by_one(texts, partial(run, self._quantised, "passage"))
        return by_length(texts, partial(run, self._networks[self._passage.folder], "passage"))

    def token_vectors(self, text: str, kind: Kind) -> Vectors:
        """A unit row for each token of a passage, or else of a query."""
        tower = self._passage if kind == "passage" else self._query
        is_int8 = self._is_int8 and kind == "passage"
        network = self._quantised if is_int8 else self._networks[tower.folder]
        if (rows := network(tower.recipe.inputs([text], kind))[0]).ndim != 2:
            raise InputError(f"{self.name} gives no token vectors. Name a model, as in late:ID.")
        return normalised(rows)

    def tokens(self, texts: list[str]) -> list[tuple[NDArray[np.intp], Vectors]]:
        """For each query, its tokens' characters and rows. Some networks give no such rows."""
        recipe, network = self._query.recipe, self._networks[self._query.folder]
        rows, prefix = network(recipe.inputs(texts, "rationale")), recipe.prefix("rationale")
        rows = rows if rows.ndim == 3 else np.empty((len(texts), recipe.length, 0), np.float32)
        encodings = recipe.tokenizer.encode_batch([prefix + text for text in texts])
        return [
            (np.array(each.offsets) - len(prefix), own[: len(each.offsets)])
            for each, own in zip(encodings, rows, strict=True)
        ]

    @property
    def unquantised(self) -> "PretrainedEncoder":
        """The same model, all in floats."""
        vars(plain := copy(self)).update(_is_int8=False)
        return plain

    @cached_property
    def own_fingerprint(self) -> Fingerprint:
        """Its weights never change, so the collections that share it find this once."""
        return fingerprint(self)

    def count_tokens(self, text: str) -> int:
        """How much of the window a part of a passage takes."""
        return len(self._counter.encode(text, add_special_tokens=False))

    @cached_property
    def _counter(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self._passage.recipe.tokenizer.to_str())
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    @cached_property
    def _quantised(self) -> Network:
        folder = self._passage.folder
        if not (folder / _INT8_FILE).exists():
            with suppress(InputError):
                source = _EXPORTS.get(self._passage_name, self._passage_name)
                folder = hub.locate(source, [_INT8_FILE])
        if not (folder / _INT8_FILE).exists():
            raise InputError(f"{self._passage_name} has no {_INT8_FILE}. Leave out {_INT8}.")
        return on_onnx(folder / _INT8_FILE, threads=1)

    @cached_property
    def _on_gpu(self) -> Network | None:
        """The plain ONNX Runtime has no GPU code, so torch runs the model's own weights."""
        if not has_gpu():
            return None
        if self._passage_name not in _EXPORTS:
            return self._networks[self._passage.folder]
        return on_torch(hub.locate(self._passage_name, ["*.safetensors"]), "AutoModel")


def _encode(tower: Tower, network: Network, kind: Kind, texts: list[str]) -> Vectors:
    inputs = tower.recipe.inputs(texts, kind)
    pooled: Vectors = tower.recipe.pool(network(inputs), inputs["attention_mask"])
    return pooled.astype("float32", copy=False)
