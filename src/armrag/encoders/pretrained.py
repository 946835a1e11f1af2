"""An encoder from the hub or a folder: one network, or one for queries and one for passages."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer

from armrag import checkpoints, hub
from armrag.encoders.recipe import Recipe
from armrag.encoders.runtime import WEIGHT_FILES, by_length, open_network
from armrag.records import Kind, Vectors

# The default model's ONNX export, which lacks the file that states its length limit.
_EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
_LENGTHS = {"Xenova/all-MiniLM-L6-v2": 256}
_RESERVED_TOKENS = 8
"""For a prefix and the control tokens."""


@dataclass(frozen=True)
class Tower:
    """One network's folder and recipe."""

    folder: Path
    recipe: Recipe


def find_towers(name: str, *, trainable: bool = False) -> tuple[Tower, Tower]:
    """The query and passage networks of `ID`, `QUERY_ID,PASSAGE_ID` or a checkpoint."""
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
    """Gives unit vectors, or a DPR checkpoint's vectors as they are."""

    def __init__(self, name: str) -> None:
        parts = [name] if Path(name).is_dir() else name.split(",", 1)
        self.name = ",".join(map(hub.lasting_name, parts))
        self._query, self._passage = find_towers(name)
        self.window = self._passage.recipe.length - _RESERVED_TOKENS
        folders = {tower.folder: tower.recipe.class_name for tower in (self._query, self._passage)}
        self._networks = {at: open_network(name, at, kind) for at, kind in folders.items()}

    def encode(self, texts: list[str]) -> Vectors:
        """Vectors for queries and stored questions."""
        return self._encode(self._query, texts, "rationale")

    def encode_passages(self, texts: list[str]) -> Vectors:
        """Vectors for passages."""
        return self._encode(self._passage, texts, "passage")

    def count_tokens(self, text: str) -> int:
        """How much of the window a part of a passage takes."""
        return len(self._counter.encode(text, add_special_tokens=False))

    @cached_property
    def _counter(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self._passage.recipe.tokenizer.to_str())
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    def _encode(self, tower: Tower, texts: list[str], kind: Kind) -> Vectors:
        def run(batch: list[str]) -> Vectors:
            inputs = tower.recipe.inputs(batch, kind)
            tokens = self._networks[tower.folder](inputs)
            pooled: Vectors = tower.recipe.pool(tokens, inputs["attention_mask"])
            return pooled

        return by_length(texts, run)
