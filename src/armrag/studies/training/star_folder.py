"""What `train star` keeps in its folder, so that a rerun goes on.

The best model stands at the top, beside `armrag.json`, `accuracy.png` and `rounds.db`, a memory
with a collection for each round. `round-N/` has that round's checkpoint and loss.
"""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

from armrag.core.errors import InputError
from armrag.core.records import digest
from armrag.models import checkpoints, weights
from armrag.studies.plots import line_chart


@dataclass(frozen=True, kw_only=True)
class Round:
    """Round 0 is the original model, with hints. Later ones are tested without."""

    number: int
    accuracy: float
    interval: tuple[float, float]
    solved: int = 0
    rationalized: int = 0
    examples: int = 0
    """What it was trained on: those two, and the worked examples that all rounds start from."""
    cpu_seconds: float


class StarFolder:
    """`identity` is whatever must be the same for a run to go on."""

    def __init__(self, out: Path, identity: object, instructions: str) -> None:
        self._instructions = instructions
        self.out, self.memory, self._run = out, out / "rounds.db", digest(identity)
        self._settings = out / checkpoints.SETTINGS
        saved = weights.read_json(self._settings)
        is_used = out.exists() and any(file.suffix != ".partial" for file in out.iterdir())
        if is_used and saved.get("run") != self._run:
            raise InputError(f"{out} holds other work, or a run with other settings. Change --out.")
        self.rounds = [
            Round(**row | {"interval": tuple(row["interval"])}) for row in saved.get("rounds", ())
        ]
        out.mkdir(parents=True, exist_ok=True)
        self._write()

    @property
    def best(self) -> int:
        """The first of the best trained rounds, or 0 before any."""
        return max(self.rounds[1:], key=lambda r: r.accuracy).number if self.rounds[1:] else 0

    @property
    def is_rising(self) -> bool:
        """The first trained round always gets a successor, since round 0 had hints."""
        return self.best >= len(self.rounds) - 1

    def model(self, number: int) -> Path:
        """Where a round's model is written."""
        return self.out / f"model-{number}"

    def record(self, new: Round) -> None:
        """Keep a finished round, and its model if that is the best."""
        self.rounds.append(new)
        if new.number and self.best == new.number:
            for file in filter(Path.is_file, self.model(new.number).iterdir()):
                shutil.copyfile(file, draft := self.out / f"{file.name}.partial")
                draft.replace(self.out / file.name)
        self._write()
        if new.number:
            shutil.rmtree(self.model(new.number))
            lines: dict[str, dict[int, float] | float] = {
                "trained, without hints": {r.number: 100 * r.accuracy for r in self.rounds[1:]},
                "the original, with hints": 100 * self.rounds[0].accuracy,
            }
            line_chart(self.out / "accuracy.png", lines, "STaR", "round", "held-out accuracy (%)")

    def _write(self) -> None:
        version = digest(self._run, self.best)
        settings = {"run": self._run, "version": version, "rounds": [*map(asdict, self.rounds)]}
        settings["instructions"] = self._instructions
        draft = self._settings.with_suffix(".partial")
        draft.write_text(json.dumps(settings, indent=2), encoding="utf-8")
        draft.replace(self._settings)
