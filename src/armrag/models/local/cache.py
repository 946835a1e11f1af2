"""Convert each model once, and keep the result."""

import logging
import os
import shutil
from pathlib import Path

from filelock import FileLock

from armrag import hub
from armrag.errors import InputError
from armrag.models.local.converted import Converted
from armrag.records import digest

_log = logging.getLogger(__name__)

_RECIPE = 1
"""Raised whenever conversion changes, so that older results are not reused."""


def prepare(name: str) -> Converted:
    """The converted form of a hub model or a folder."""
    source = hub.locate(name, ["*.safetensors"])
    packed = _packed_peak()
    files = [
        (file.name, file.stat().st_size, file.stat().st_mtime_ns)
        for file in sorted(source.iterdir())
        if file.suffix in {".safetensors", ".json", ".jinja"}
    ]
    folder = _home() / f"{Path(name).name}-{digest(_RECIPE, str(source), files, packed)}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                _log.info("Converting %s and checking it. This happens once.", name)
                _convert(source, folder, bool(packed))
    return Converted.read(folder)


def _convert(source: Path, folder: Path, packed: bool) -> None:
    from armrag.models.local.convert import convert

    scratch = Path(f"{folder}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        converted = convert(source, scratch, packed=packed)
        converted.write()
        converted.folder.rename(folder)
    finally:
        shutil.rmtree(scratch)


def _home() -> Path:
    if chosen := os.environ.get("ARMRAG_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "armrag"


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
