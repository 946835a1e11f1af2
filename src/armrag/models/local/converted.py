"""A model that is ready for an engine."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from armrag.models.local.jobs import DecoderEngine

_MANIFEST = "armrag.json"


@dataclass(frozen=True, kw_only=True)
class Converted:
    """A converted model's folder, and what is needed to run it."""

    folder: Path
    engine: str
    precision: str
    window: int
    stop_ids: list[int]

    @classmethod
    def read(cls, folder: Path) -> "Converted":
        """The model that `write` described in `folder`."""
        return cls(folder=folder, **json.loads((folder / _MANIFEST).read_text(encoding="utf-8")))

    def write(self) -> None:
        """Describe this model in its folder."""
        facts = {name: value for name, value in asdict(self).items() if name != "folder"}
        (self.folder / _MANIFEST).write_text(json.dumps(facts), encoding="utf-8")

    def start(self) -> DecoderEngine:
        """Load the weights."""
        if self.engine == "packed":
            from armrag.models.local.packed import PackedEngine

            return PackedEngine(self.folder, frozenset(self.stop_ids))
        from armrag.models.local.ctranslate2_engine import CTranslate2Engine

        return CTranslate2Engine(self.folder, frozenset(self.stop_ids))
