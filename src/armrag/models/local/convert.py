"""Convert a transformers checkpoint for an engine, and check it against its float self."""

import gc
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from ctranslate2.converters import TransformersConverter

from armrag.core.errors import InputError, ModelError
from armrag.models import weights
from armrag.models.local import checks, packed
from armrag.models.local.converted import Converted
from armrag.models.local.precondition import precondition

_USE_A_SERVER = "Serve it with an OpenAI-compatible server and use --model openai:NAME."

Scored = tuple[list[int], int]
"""Token ids, and how many of the last ones count toward the loss."""


class _LoadedModelConverter(TransformersConverter):  # type: ignore[misc]
    """Converts a model that is already in memory, rather than the one on disk."""

    def __init__(self, folder: Path, model: Any) -> None:
        super().__init__(str(folder))
        self._model = model

    def load_model(self, *_args: Any, **_kwargs: Any) -> Any:
        return self._model


def convert(source: Path, target: Path, *, may_pack: bool) -> Converted:
    """Write `source` to `target` in the fastest form that passes the check."""
    config, tokenizer = weights.load("AutoConfig", source), weights.load("AutoTokenizer", source)
    copies = []
    for prompt, reply in checks.COPIES:
        reply_ids = tokenizer.encode(reply, add_special_tokens=False)
        copies.append((tokenizer.encode(prompt) + reply_ids, len(reply_ids)))

    first = "packed" if may_pack and packed.fits(config) else "ctranslate2"
    for engine, precision in ((first, "int8"), ("ctranslate2", "float32")):
        folder = target / precision
        model = weights.load_generator(source)
        expected = float_loss(model, copies)
        converted = Converted(
            folder=folder,
            engine=engine,
            precision=precision,
            window=getattr(config.get_text_config(), "max_position_embeddings", 2048),
            stop_ids=_stop_ids(model, tokenizer),
        )
        if precision == "int8":
            precondition(model, tokenizer.encode(checks.calibration()))
        _write(model, source, converted)
        del model
        gc.collect()
        running = converted.start()
        if checks.passes(sum(running.loss(*copy) for copy in copies), expected, precision):
            tokenizer.save_pretrained(folder)
            return converted
    raise ModelError(f"The model in {source} does not survive conversion. {_USE_A_SERVER}")


def float_loss(model: Any, texts: Sequence[Scored]) -> float:
    """Summed negative log-likelihood under a transformers model."""
    total = 0.0
    with torch.no_grad():
        for ids, count in texts:
            logits = model(torch.tensor([ids]), use_cache=False).logits[0, -count - 1 : -1]
            wanted = torch.tensor(ids[-count:])
            total += torch.nn.functional.cross_entropy(logits, wanted, reduction="sum").item()
    return total


def _stop_ids(model: Any, tokenizer: Any) -> list[int]:
    ends = model.generation_config.eos_token_id
    return sorted({*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None})


def _write(model: Any, source: Path, converted: Converted) -> None:
    if converted.engine == "packed":
        converted.folder.mkdir()
        packed.save(model, converted.folder)
        return
    try:
        _LoadedModelConverter(source, model).convert(
            str(converted.folder), quantization=converted.precision
        )
    except (ValueError, NotImplementedError) as error:
        raise InputError(
            f"CTranslate2 cannot run the model in {source} ({str(error)[:120]}). {_USE_A_SERVER}"
        ) from error
