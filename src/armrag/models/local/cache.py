"""Convert each model once, and keep the result."""

import os
from pathlib import Path

from armrag.core.errors import InputError
from armrag.models import checkpoints
from armrag.models.local.converted import Converted

_RECIPE = 1
"""Raised whenever conversion changes, so that older results are not reused."""


def prepare(name: str, source: Path) -> Converted:
    """The converted form of the decoder-only model in `source`."""
    peak = _packed_peak()
    # The check holds only for the kernels that passed it.
    recipe = [_RECIPE, peak, "avx2"] if peak and _has_own_kernels() else [_RECIPE, peak]

    def make(scratch: Path) -> Path:
        from armrag.models.local.convert import convert

        converted = convert(source, scratch, packed=bool(peak))
        converted.write()
        return converted.folder

    return Converted.read(checkpoints.derived(name, source, recipe, make))


def _has_own_kernels() -> bool:
    from armrag.models.local import int8

    return int8.has_own_kernels()


def _packed_peak() -> int:
    """The packed engine's largest weight on this CPU, or 0 where CTranslate2 is to be used."""
    choice = os.environ.get("ARMRAG_ENGINE") or "auto"
    if choice not in {"auto", "ctranslate2"}:
        raise InputError(f"ARMRAG_ENGINE is {choice!r}. Set it to auto or ctranslate2.")
    from armrag.models.local.ctranslate2_engine import has_gpu

    if choice == "ctranslate2" or has_gpu():
        return 0
    from armrag.models.local import int8, packed_network

    return int8.weight_peak() if packed_network.runs_here() else 0
