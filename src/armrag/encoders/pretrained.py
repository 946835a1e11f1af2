"""An encoder from the hub or a folder, on ONNX Runtime if it has an ONNX file, else on torch."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from armrag import hub
from armrag.encoders.base import normalised
from armrag.errors import InputError, require_extra
from armrag.records import Vectors

_Inputs = dict[str, NDArray[np.int64]]

_ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_BATCH = 32
# The default model's ONNX export, which lacks the file that states its length limit.
_EXPORTS = {"sentence-transformers/all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
_LENGTHS = {"Xenova/all-MiniLM-L6-v2": 256}
_E5_PREFIXES = {"query": "query: ", "passage": "passage: "}


class PretrainedEncoder:
    """Follows the model's sentence-transformers settings: length, pooling and prefixes."""

    def __init__(self, name: str) -> None:
        self.name = str(Path(name).resolve()) if name and Path(name).is_dir() else name
        source = _EXPORTS.get(name, name)
        folder = hub.locate(source, [*_ONNX_FILES, "*.safetensors"])
        pooling = _json(folder / "1_Pooling/config.json")
        self._first_token = pooling.get("pooling_mode_cls_token") or "cls" in pooling.values()
        unknown = ("pooling_mode_max_tokens", "pooling_mode_lasttoken")
        if any(map(pooling.get, unknown)) or any(folder.glob("*_Dense")):
            raise InputError(
                f"{name} needs more than mean or CLS pooling. Serve it and use --encoder "
                "openai:NAME, or in Python pass Memory a SentenceTransformer object."
            )
        prefixes = _json(folder / "config_sentence_transformers.json").get("prompts") or {}
        if re.search(r"\be5\b", Path(name).name.lower()) and not any(prefixes.values()):
            prefixes = _E5_PREFIXES
        self._query_prefix = prefixes.get("query") or ""
        self._passage_prefix = prefixes.get("passage") or prefixes.get("document") or ""
        positions = _json(folder / "config.json").get("max_position_embeddings", 512)
        length = _json(folder / "sentence_bert_config.json").get("max_seq_length")
        onnx = [folder / file for file in _ONNX_FILES if (folder / file).exists()]
        if not onnx:
            require_extra("local", f"The encoder {name}, with no ONNX file,", "transformers")
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._run = _on_onnx(onnx[0]) if onnx else _on_torch(folder)
        except Exception as error:  # these libraries raise bare Exception
            raise InputError(
                f"Cannot load the encoder {name} ({str(error).splitlines()[0][:200]}). It needs "
                "tokenizer.json, and model.onnx or safetensors weights."
            ) from error
        # A tokenizer.json may carry its own, shorter, truncation and fixed padding.
        self._tokenizer.enable_truncation(length or _LENGTHS.get(source) or min(positions, 512))
        self._tokenizer.enable_padding()

    def encode(self, texts: list[str]) -> Vectors:
        """Unit vectors for queries and stored questions."""
        return self._encode([self._query_prefix + text for text in texts])

    def encode_passages(self, texts: list[str]) -> Vectors:
        """Unit vectors for passages."""
        return self._encode([self._passage_prefix + text for text in texts])

    def _encode(self, texts: list[str]) -> Vectors:
        order = np.argsort([len(text) for text in texts])
        batches = [order[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]
        vectors = np.concatenate([self._pooled([texts[i] for i in batch]) for batch in batches])
        return normalised(vectors[np.argsort(order)])

    def _pooled(self, texts: list[str]) -> Vectors:
        encodings = self._tokenizer.encode_batch(texts)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        tokens = self._run({"input_ids": ids, "attention_mask": mask})
        if tokens.ndim == 2:
            return tokens
        # A sum serves for the mean, since the result is normalised.
        return tokens[:, 0] if self._first_token else (tokens * (mask[..., None] > 0)).sum(1)


def _json(file: Path) -> dict[str, Any]:
    return json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}


def _on_onnx(file: Path) -> Callable[[_Inputs], Vectors]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Idle threads would otherwise spin, and take the cores from a local model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    wanted = [item.name for item in session.get_inputs()]

    def run(inputs: _Inputs) -> Vectors:
        inputs["token_type_ids"] = np.zeros_like(inputs["input_ids"])
        return np.asarray(session.run(None, {name: inputs[name] for name in wanted})[0])

    return run


def _on_torch(folder: Path) -> Callable[[_Inputs], Vectors]:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model = transformers.AutoModel.from_pretrained(
        folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
    )

    def run(inputs: _Inputs) -> Vectors:
        with torch.inference_mode():
            tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
            return np.asarray(model(**tensors)[0].numpy())

    return run
