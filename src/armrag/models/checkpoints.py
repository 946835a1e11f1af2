"""The folders that `train` writes, and checkpoints of transformers' RAG classes in that layout.

    query_encoder/    passage_encoder/    generator/    armrag.json

`train dpr` writes no generator, and transformers' checkpoints hold no passage encoder.
"""

import json
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from armrag.core.errors import InputError, require_extra
from armrag.core.records import digest
from armrag.models import hub, weights

_log = logging.getLogger(__name__)

QUERY, PASSAGE, GENERATOR, SETTINGS = "query_encoder", "passage_encoder", "generator", "armrag.json"


def is_checkpoint(folder: Path) -> bool:
    """Whether a folder has this layout."""
    return (folder / QUERY).is_dir()


def locate(name: str, patterns: list[str]) -> Path:
    """The folder of a hub model, a folder or a checkpoint."""
    folder = hub.locate(name, patterns)
    if weights.read_json(folder / "config.json").get("model_type") != "rag":
        return folder
    require_extra("local", f"The RAG checkpoint {name}", "torch", "transformers", "filelock")
    return derived(name, folder, "unpacked", lambda target: _unpack(folder, target))


def derived(name: str, source: Path, recipe: object, make: Callable[[Path], Path]) -> Path:
    """A folder made once from a model's files. `make` fills a scratch folder, and names it."""
    from filelock import FileLock

    files = [
        (file.name, file.stat().st_size, file.stat().st_mtime_ns)
        for file in sorted(source.iterdir())
        if file.suffix in {".safetensors", ".json", ".jinja"}
    ]
    folder = cache_folder() / f"{Path(name).name}-{digest(recipe, str(source), files)}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                _log.info("Converting %s. This happens once.", name)
                scratch = Path(f"{folder}.partial")
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir()
                try:
                    make(scratch).rename(folder)
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
    return folder


def cache_folder() -> Path:
    """Where whatever can be made again is kept."""
    if chosen := os.environ.get("ARMRAG_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "armrag"


def _unpack(source: Path, target: Path) -> Path:
    # RagModel names its weights without the "rag." of the two classes that wrap it.
    bare = weights.read_json(source / "config.json").get("architectures") == ["RagModel"]
    whole = weights.load_float("RagModel" if bare else "RagSequenceForGeneration", source)
    for theirs, ours in (("question_encoder", QUERY), ("generator", GENERATOR)):
        if not (tokenizer := source / f"{theirs}_tokenizer").is_dir():
            raise InputError(f"{source} lacks {tokenizer.name}/. Save its RagTokenizer there.")
        network = getattr(whole, theirs)
        network.save_pretrained(target / ours)
        weights.load("AutoTokenizer", tokenizer, config=network.config).save_pretrained(
            target / ours
        )
    separators = [whole.config.title_sep, whole.config.doc_sep]
    (target / SETTINGS).write_text(json.dumps({"separators": separators}), encoding="utf-8")
    return target
