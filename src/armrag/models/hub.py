"""Find a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import logging
from collections.abc import Sequence
from pathlib import Path

from armrag.core.errors import ArmragError, InputError

_log = logging.getLogger(__name__)

_SMALL_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.metadata")


def lasting_name(name: str) -> str:
    """A hub name as it is, or a folder's name whatever the working directory."""
    folder = Path(name).expanduser()
    return str(folder.resolve()) if name and folder.is_dir() else name


def locate(name: str, weights: Sequence[str]) -> Path:
    """The folder of model `name`, holding files that match one of the `weights` patterns.

    Only the first pattern that the model has is downloaded. A cached model needs no network.
    """
    if (folder := Path(name).expanduser()).is_dir():
        return folder.resolve()
    if name.startswith((".", "/", "~")) or not name:
        raise InputError(f"There is no folder {name!r}. Give a model's folder or its hub name.")

    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        if isinstance(config := hub.try_to_load_from_cache(name, "config.json"), str):
            folder = Path(config).parent
            if any(_is_whole(folder, pattern) for pattern in weights):
                return folder
        _log.info("Downloading %s", name)
        for pattern in weights:
            wanted = [*_SMALL_FILES, pattern, f"{pattern}_data"]
            folder = Path(hub.snapshot_download(name, allow_patterns=wanted))
            if any(folder.glob(pattern)):
                return folder
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise InputError(
            f"{name!r} is neither a folder nor a model that the Hugging Face hub offers you. "
            "Check the spelling; for a gated model, set HF_TOKEN."
        ) from error
    except Exception as error:  # the hub client raises its HTTP library's errors too
        raise ArmragError(
            f"Could not download {name} ({str(error).splitlines()[0][:160]}). Check the name and "
            "the network, or give a folder that holds the model."
        ) from error
    raise InputError(
        f"{name} has no {' or '.join(weights)}. Other weight formats are pickles, which armrag "
        "never loads. Choose another model."
    )


def _is_whole(folder: Path, pattern: str) -> bool:
    """False after an interrupted download."""
    found = sorted(folder.glob(pattern))
    _, sharded, count = found[0].stem.rpartition("-of-") if found else ("", "", "")
    shards = int(count) if sharded and count.isdigit() else 1
    return len(found) >= shards and any(folder.glob("tokenizer.*"))
