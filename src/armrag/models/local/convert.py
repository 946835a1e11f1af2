"""Convert a transformers checkpoint for an engine, and check it against its float self."""

import gc
import logging
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import transformers
from ctranslate2.converters import TransformersConverter

from armrag.errors import InputError, ModelError
from armrag.models.local import packed_network
from armrag.models.local.converted import Converted
from armrag.models.local.precondition import precondition

_log = logging.getLogger(__name__)

_ALLOWED_EXTRA_LOSS = 0.10
_USE_A_SERVER = "Serve it with an OpenAI-compatible server and use --model openai:NAME."

# A damaged model stays fluent but cannot copy from its prompt, so each check is a copy.
_CHECKS = (
    (
        "Q: stock of walnuts\nA: SELECT qty_on_hand FROM wh_bin WHERE item_lbl = 'walnuts';\n"
        "Q: stock of quinces\nA:",
        " SELECT qty_on_hand FROM wh_bin WHERE item_lbl = 'quinces';",
    ),
    (
        "The parcel for Orsolya Vantongeren has the code KD-58213 and waits at Pellworm Quay.\n"
        "Who is the parcel for, what is its code, and where is it?\n",
        "It is for Orsolya Vantongeren, its code is KD-58213, and it is at Pellworm Quay.",
    ),
    (
        "A crate holds 37 jars. How many jars are in 4 crates, less 19 that broke?\n",
        "Four crates hold 4 * 37 = 148 jars. After 19 break, 148 - 19 = 129 jars are left.",
    ),
    (
        "def area_of_plot(plot):\n    return plot.width_m * plot.depth_m\n\n"
        "def perimeter_of_plot(plot):\n",
        "    return 2 * (plot.width_m + plot.depth_m)",
    ),
)

Scored = tuple[list[int], int]
"""Token ids, and how many of the last ones count toward the loss."""


class _Converter(TransformersConverter):  # type: ignore[misc]
    """Converts a model that is already in memory, rather than the one on disk."""

    def __init__(self, folder: Path, model: Any) -> None:
        super().__init__(str(folder))
        self._model = model

    def load_model(self, *_args: Any, **_kwargs: Any) -> Any:
        return self._model


def convert(source: Path, target: Path, *, packed: bool) -> Converted:
    """Write `source` to `target` in the fastest form that passes the check."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    config = _load(transformers.AutoConfig, source)
    if config.is_encoder_decoder:
        raise InputError(f"{source} is not a decoder-only model. Choose another --model.")
    tokenizer = _load(transformers.AutoTokenizer, source)
    checks = []
    for prompt, reply in _CHECKS:
        reply_ids = tokenizer.encode(reply, add_special_tokens=False)
        checks.append((tokenizer.encode(prompt) + reply_ids, len(reply_ids)))
    calibration = files(__package__).joinpath("calibration.txt").read_text(encoding="utf-8")

    first = "packed" if packed and packed_network.fits(config) else "ctranslate2"
    for engine, precision in ((first, "int8"), ("ctranslate2", "float32")):
        folder = target / precision
        model = load_float(source)
        expected = float_loss(model, checks)
        converted = Converted(
            folder=folder,
            engine=engine,
            precision=precision,
            window=getattr(config.get_text_config(), "max_position_embeddings", 2048),
            stop_ids=_stop_ids(model, tokenizer),
        )
        if precision == "int8":
            precondition(model, tokenizer.encode(calibration))
        _write(model, source, converted)
        del model
        gc.collect()
        running = converted.start()
        measured = sum(running.loss(*check) for check in checks)
        if measured <= expected * (1 + _ALLOWED_EXTRA_LOSS):
            tokenizer.save_pretrained(folder)
            return converted
        _log.warning(
            "In %s this model's loss is %.1f against the original's %.1f, so that form is dropped.",
            precision,
            measured,
            expected,
        )
    raise ModelError(f"The model in {source} does not survive conversion. {_USE_A_SERVER}")


def load_float(source: Path) -> Any:
    """The checkpoint in float32. Only safetensors are read, since other formats are pickles."""
    loader = transformers.AutoModelForCausalLM
    return _load(loader, source, dtype=torch.float32, use_safetensors=True)


def float_loss(model: Any, texts: Sequence[Scored]) -> float:
    """Summed negative log-likelihood under a transformers model."""
    total = 0.0
    with torch.no_grad():
        for ids, count in texts:
            logits = model(torch.tensor([ids]), use_cache=False).logits[0, -count - 1 : -1]
            wanted = torch.tensor(ids[-count:])
            total += torch.nn.functional.cross_entropy(logits, wanted, reduction="sum").item()
    return total


def _load(loader: Any, source: Path, **options: Any) -> Any:
    try:
        return loader.from_pretrained(source, trust_remote_code=False, **options)
    except Exception as error:  # transformers, tokenizers and safetensors share no error class
        raise InputError(
            f"{source} is not a language model with safetensors weights "
            f"({str(error).strip().splitlines()[0][:200]}). Choose another --model."
        ) from error


def _stop_ids(model: Any, tokenizer: Any) -> list[int]:
    ends = model.generation_config.eos_token_id
    return sorted({*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None})


def _write(model: Any, source: Path, converted: Converted) -> None:
    if converted.engine == "packed":
        converted.folder.mkdir()
        packed_network.save(model, converted.folder)
        return
    try:
        _Converter(source, model).convert(str(converted.folder), quantization=converted.precision)
    except (ValueError, NotImplementedError) as error:
        raise InputError(
            f"CTranslate2 cannot run the model in {source} ({str(error)[:120]}). {_USE_A_SERVER}"
        ) from error
