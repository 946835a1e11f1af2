"""Load transformers checkpoints: from safetensors only, and never with their own code."""

import json
from pathlib import Path
from typing import Any

from armrag.core.errors import InputError


def read_json(file: Path) -> dict[str, Any]:
    """A model's settings file, or nothing if it has none."""
    try:
        return dict(json.loads(file.read_text(encoding="utf-8"))) if file.exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} is damaged. Download or save the model again.") from error


def load(class_name: str, folder: Path, **options: Any) -> Any:
    """What that class of transformers makes of a folder."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        loader = getattr(transformers, class_name)
        return loader.from_pretrained(folder, trust_remote_code=False, **options)
    except Exception as error:  # transformers, tokenizers and safetensors share no error class
        raise InputError(
            f"{folder} is not a model of the right kind, with safetensors weights "
            f"({(str(error).strip() or repr(error)).splitlines()[0][:200]}). Choose another."
        ) from error


def load_float(class_name: str, folder: Path) -> Any:
    """A network in float32. Other formats than safetensors are pickles."""
    return load(class_name, folder, dtype="float32", use_safetensors=True)


def load_generator(folder: Path) -> Any:
    """A language model in float32, sequence-to-sequence or decoder-only."""
    is_seq2seq = load("AutoConfig", folder).is_encoder_decoder
    return load_float("AutoModelForSeq2SeqLM" if is_seq2seq else "AutoModelForCausalLM", folder)


def device() -> str:
    """Where torch is to run."""
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
