"""How sure reuse must be to answer: as `tune` found, and stricter if later verdicts say so."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from math import exp, log
from typing import Any

from armrag.core.records import FEWEST_OWNERS, Judgement
from armrag.memory.collection import Memory

SETTING = "reuse"
_MOST_VERDICTS = 2000
_ALARM = log(20)
_CLIPPED = 1e-6


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """What `tune --max-error` saves in a collection."""

    max_error: float
    coverage: float
    thresholds: Sequence[float]
    """The least probability that is reused, and then stricter ones. With none, nothing is."""
    slope: float
    offset: float
    """These two take a probability's log-odds to those that the judged questions bore out."""
    created: float
    binder: str
    stamps: Sequence[str]
    encoder: str
    instructions: str
    """These four are what it was found under."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Calibration | None":
        """The one in a collection's settings."""
        saved = settings.get(SETTING)
        return cls(**{each.name: saved[each.name] for each in fields(cls)}) if saved else None

    def save(self, memory: Memory) -> None:
        """Make it the collection's."""
        memory.update_settings({SETTING: asdict(self)})

    def confidence(self, probability: float) -> float:
        """The chance that an answer with that probability is right."""
        return scaled(probability, self.slope, self.offset)


@dataclass(frozen=True)
class Bound:
    """A calibration, and the verdicts on reused answers since, oldest first."""

    calibration: Calibration
    verdicts: Sequence[Judgement]
    owner: str
    """The asker."""

    @classmethod
    def of(cls, memory: Memory, settings: Mapping[str, Any]) -> "Bound | None":
        """None if the collection has not been tuned, or has another encoder since."""
        calibration = Calibration.of(settings)
        encoder = calibration and memory.fingerprint()
        if not (calibration and encoder and encoder.name == calibration.encoder):
            return None
        given = memory.replies.on_reuse(calibration.created, _MOST_VERDICTS)
        return cls(calibration, _once_each(given), memory.owner)

    @property
    def alarms(self) -> int:
        """How often the verdicts have favoured twice the allowed errors by 20 to 1 (CUSUM)."""
        allowed = self.calibration.max_error
        feared, evidence, alarms = min(2 * allowed, (1 + allowed) / 2), 0.0, 0
        for verdict in self._heeded(self.verdicts):
            ratio = (1 - feared) / (1 - allowed) if verdict.correct else feared / allowed
            if (evidence := max(0, evidence + log(ratio))) >= _ALARM:
                evidence, alarms = _ALARM / 2, alarms + 1
        return alarms

    @property
    def threshold(self) -> float | None:
        """Each alarm brings in the next. After the last, nothing is reused."""
        return next(iter(self.calibration.thresholds[self.alarms :]), None)

    def refutes(self, entry: str) -> bool:
        """Whether the latest verdict on an answer that reused an entry was against it."""
        own = self._heeded([each for each in self.verdicts if each.lead == entry])
        return bool(own) and not own[-1].correct

    def _heeded(self, verdicts: Sequence[Judgement]) -> Sequence[Judgement]:
        """Other owners' verdicts count only once several of them have found fault."""
        if len({each.owner for each in verdicts if not each.correct}) >= FEWEST_OWNERS:
            return verdicts
        return [each for each in verdicts if each.owner in {"", self.owner}]


def _once_each(verdicts: Sequence[Judgement]) -> list[Judgement]:
    """One owner's verdicts on one question are not independent, so only the last is kept."""
    last = {(each.owner, each.problem): at for at, each in enumerate(verdicts)}
    return [verdicts[at] for at in sorted(last.values())]


def scaled(probability: float, slope: float, offset: float) -> float:
    """Platt's scaling."""
    return 1 / (1 + exp(-slope * log_odds(probability) - offset))


def log_odds(probability: float) -> float:
    """Finite, even for 0 and 1."""
    clipped = min(max(probability, _CLIPPED), 1 - _CLIPPED)
    return log(clipped / (1 - clipped))
