"""How a network's token vectors become one, in each of sentence-transformers' modes."""

from pathlib import Path
from typing import Any, NoReturn

from armrag.core.errors import InputError
from armrag.models import weights

_OLD_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
}
_MODES = (*_OLD_FLAGS.values(), "lasttoken")
_KNOWN_LAYERS = {"Transformer", "Pooling", "Normalize"}
_FAR_BELOW = 1e9


def read_mode(name: str, folder: Path, *, has_prefixes: bool) -> str:
    """The mode that a folder states, in the present format or the old. With none, the mean."""
    layers = {path.name.partition("_")[2]: path for path in folder.glob("[0-9]*_*/")}
    if unknown := sorted(layers.keys() - _KNOWN_LAYERS):
        _refuse(name, f"a {unknown[0]} layer")
    settings = weights.read_json(layers.get("Pooling", folder / "1_Pooling") / "config.json")
    flags = [
        key.removeprefix("pooling_mode_")
        for key, is_set in settings.items()
        if is_set and key.startswith("pooling_mode_")
    ]
    stated = settings.get("pooling_mode") or [_OLD_FLAGS.get(flag, flag) for flag in flags]
    mode = " and ".join(map(str, stated)) if isinstance(stated, list) else str(stated)
    if mode and mode not in _MODES:
        _refuse(name, f"{mode} pooling")
    if has_prefixes and settings.get("include_prompt") is False and mode != "lasttoken":
        _refuse(name, "pooling that leaves out its prompt (include_prompt)")
    return mode or "mean"


def pool(mode: str, tokens: Any, mask: Any) -> Any:
    """A row for each text, of any length, from NumPy or torch arrays padded on the right."""
    if mode == "cls":
        return tokens[:, 0]
    if mode == "lasttoken":
        return tokens[list(range(len(tokens))), mask.sum(1) - 1]
    if mode == "max":
        lowered = tokens - _FAR_BELOW * (mask[..., None] == 0)
        return lowered.amax(1) if hasattr(lowered, "amax") else lowered.max(1)
    if mode == "weightedmean":
        tokens = tokens * mask.cumsum(1)[..., None]
    return (tokens * (mask[..., None] > 0)).sum(1)


def _refuse(name: str, what: str) -> NoReturn:
    raise InputError(
        f"{name} needs {what}, which armrag lacks. Serve it and use --encoder openai:NAME, or in "
        "Python pass Memory a SentenceTransformer object."
    )
