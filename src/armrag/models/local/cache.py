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
    kernels = _packed_kernels()
    # The check holds only for the kernels that passed it.
    recipe = [_RECIPE, *(kernels or [0])]

    def make(scratch: Path) -> Path:
        from armrag.models.local.convert import convert

        converted = convert(source, scratch, may_pack=bool(kernels))
        converted.write()
        return converted.folder

    return Converted.read(checkpoints.derived(name, source, recipe, make))


def _packed_kernels() -> list[int | str]:
    """The packed engine's kernels on this CPU, or none where CTranslate2 is to be used."""
    choice = os.environ.get("ARMRAG_ENGINE") or "auto"
    if choice not in {"auto", "ctranslate2"}:
        raise InputError(f"ARMRAG_ENGINE is {choice!r}. Set it to auto or ctranslate2.")
    from armrag.models.local.ctranslate2_engine import has_gpu

    if choice == "ctranslate2" or has_gpu():
        return []
    from armrag.models.local import packed

    return packed.kernels()
