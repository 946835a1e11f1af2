"""How a pretrained encoder turns text into one vector, read from its folder's settings."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from armrag.core.errors import InputError
from armrag.core.records import Kind
from armrag.models import weights
from armrag.models.encoders import pooling

Inputs = dict[str, NDArray[np.int64]]

_E5_PREFIXES = {"query": "query: ", "passage": "passage: "}
_DPR_LENGTH = 256


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """sentence-transformers' length, pooling and prefixes; or DPR's raw first token."""

    tokenizer: Tokenizer
    length: int
    pooling_mode: str
    prefixes: dict[str, str]
    class_name: str
    """The class of transformers that loads it."""

    @classmethod
    def read(cls, name: str, folder: Path, length: int | None = None) -> "Recipe":
        """The recipe of the encoder `name`, whose files are in `folder`."""
        config = weights.read_json(folder / "config.json")
        settings = weights.read_json(folder / "config_sentence_transformers.json")
        prefixes = settings.get("prompts") or {}
        if re.search(r"\be5\b", Path(name).name.lower()) and not any(prefixes.values()):
            prefixes = _E5_PREFIXES
        class_name = "AutoModel"
        if config.get("model_type") == "dpr":
            is_context = config.get("architectures") == ["DPRContextEncoder"]
            class_name = "DPRContextEncoder" if is_context else "DPRQuestionEncoder"
            length = _DPR_LENGTH
        stated = weights.read_json(folder / "sentence_bert_config.json").get("max_seq_length")
        length = min(stated or length or 512, config.get("max_position_embeddings", 512))
        return cls(
            tokenizer=read_tokenizer(name, folder, length),
            length=length,
            pooling_mode=pooling.read_mode(name, folder, has_prefixes=any(prefixes.values())),
            prefixes=prefixes,
            class_name=class_name,
        )

    @property
    def is_dpr(self) -> bool:
        """DPR compares vectors as they are, and reads a passage as a pair: title, then text."""
        return self.class_name != "AutoModel"

    def prefix(self, kind: Kind) -> str:
        """What goes before each text."""
        roles = ("passage", "document") if kind == "passage" else ("query",)
        return next(filter(None, map(self.prefixes.get, roles)), "")

    def inputs(self, texts: list[str], kind: Kind) -> Inputs:
        """Padded token ids and their mask."""
        prefix, as_pairs = self.prefix(kind), self.is_dpr and kind == "passage"
        parts = [tuple(t.split("\n", 1)) if as_pairs and "\n" in t else prefix + t for t in texts]
        inputs = tokenise(self.tokenizer, parts)
        inputs["token_type_ids"][:] = 0  # as in DPR's own code
        return inputs

    def pool(self, tokens: Any, mask: Any) -> Any:
        """One vector for each text, from NumPy or torch arrays."""
        if self.is_dpr:
            return tokens
        if tokens.ndim == 3:
            tokens = pooling.pool(self.pooling_mode, tokens, mask)
        return tokens / ((tokens * tokens).sum(-1)[:, None] + 1e-24) ** 0.5

    def write(self, folder: Path) -> None:
        """Save these settings beside a network, in sentence-transformers' files."""
        self.tokenizer.save(str(folder / "tokenizer.json"))
        files: dict[str, object] = {
            "sentence_bert_config.json": {"max_seq_length": self.length},
            "config_sentence_transformers.json": {"prompts": self.prefixes},
            "1_Pooling/config.json": {"pooling_mode": self.pooling_mode},
        }
        for name, settings in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(settings), encoding="utf-8")


def read_tokenizer(name: str, folder: Path, length: int) -> Tokenizer:
    """A tokenizer that pads, and truncates at `length`, whatever its file says."""
    try:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # the library raises bare Exception
        raise InputError(
            f"Cannot load {name} ({str(error).splitlines()[0][:200]}). It needs tokenizer.json, "
            "and model.onnx or safetensors weights."
        ) from error
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding()
    return tokenizer


def tokenise(tokenizer: Tokenizer, texts: list[Any]) -> Inputs:
    """A network's inputs for texts, or pairs of texts."""
    encodings = tokenizer.encode_batch(texts)
    names = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(encoding, part) for encoding in encodings], np.int64)
        for name, part in names.items()
    }
