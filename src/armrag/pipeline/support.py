"""How sure an answer from documents is, and whether that is sure enough to give it.

A passage that holds the answer stands out from the others that are near the question. That, and
how probable the model finds its own reply, go into a logistic model. `benchmarks/abstaining.py`
fitted the weights and chose the usual thresholds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from math import exp
from typing import Any

from armrag.core.answers import Hit
from armrag.core.entries import Passage
from armrag.core.identifiers import identifiers
from armrag.core.parallel import on_torch_thread
from armrag.core.query import Query
from armrag.memory.finding import Standing
from armrag.models.base import Scorer
from armrag.pipeline import citations
from armrag.pipeline.bound import scaled
from armrag.pipeline.pipeline import Pipeline
from armrag.pipeline.trace import Attempt
from armrag.tasks.spans import visible

SETTING = "documents"


@dataclass(frozen=True)
class Weights:
    """The log-odds that each piece of evidence adds, and the least chance that is usually given."""

    nearness: float
    crowd: float
    likelihood: float
    offset: float
    least: float

    def chance(self, nearness: float, crowd: float, likelihood: float) -> float:
        """Before any tuning."""
        odds = self.nearness * nearness + self.crowd * crowd + self.likelihood * likelihood
        return 1 / (1 + exp(-odds - self.offset))


_OF_A_READER = Weights(5.43, -3.1, 3.68, -5.13, least=0.355)
"""For a sequence-to-sequence model, which never declines: the chance that its reply is right."""
_OF_A_CHAT = Weights(11.66, -6.64, 0, -3.7, least=0.05)
"""For a model that can decline by itself: the chance that the passage holds the answer.

Its threshold is half the fitted one, which turned away plain questions about armrag's own manual.
"""


@dataclass(frozen=True, kw_only=True)
class Threshold:
    """What `tune --max-error` saves for answers from documents."""

    max_error: float
    least: float
    slope: float
    offset: float
    """These two take a chance's log-odds to those that the judged questions bore out."""
    model: str
    encoder: str
    """These two are what it was found under."""

    @classmethod
    def of(cls, pipeline: Pipeline, settings: Mapping[str, Any]) -> "Threshold | None":
        """The collection's, unless it is for another model or encoder."""
        encoder = (saved := settings.get(SETTING)) and pipeline.memory.fingerprint()
        if (
            saved
            and encoder
            and (saved["model"], saved["encoder"]) == (pipeline.model.name, encoder.name)
        ):
            return cls(**saved)
        return None

    def settings(self) -> dict[str, Any]:
        """As a collection keeps it."""
        return {SETTING: asdict(self)}


@dataclass(frozen=True)
class Support:
    """What some passages offer to a query."""

    pipeline: Pipeline
    query: Query
    hints: Sequence[Hit]
    tuned: Threshold | None

    @classmethod
    def of(
        cls, pipeline: Pipeline, query: Query, hints: Sequence[Hit], tuned: Threshold | None
    ) -> "Support | None":
        """None unless it is a question of ours, to be answered from one search's passages alone."""
        is_plain = not query.turns and pipeline.recall.retrieval.hops == 1
        are_passages = bool(hints) and all(isinstance(hit.entry, Passage) for hit in hints)
        is_prose = pipeline.task is None or pipeline.task.is_prose
        return (
            cls(pipeline, query, hints, tuned) if is_plain and are_passages and is_prose else None
        )

    @property
    def waits_for_reply(self) -> bool:
        """Whether a reply may be withheld. If not, it can be shown as it is written."""
        return bool(self.tuned) or (bool(self._reader) and self._least > 0)

    def objection(self) -> str:
        """Why no reply could be sure enough, so that none need be paid for."""
        if self._least and (missing := self.missing()):
            return f"no passage that was found mentions {missing.upper()}"
        best = max(self._standing.nearness(hit.entry.id) for hit in self.hints)
        if self._weights.chance(best, self._standing.crowd, 1) < self._least:
            return f"no passage stands out as holding the answer. {self._remedy}"
        return ""

    def missing(self) -> str:
        """A code that is asked about, where the passages are about others of its kind.

        One other version proves little, since it may be the start of a range.
        """
        texts = [hit.entry.searched for hit in self.hints]
        codes = [name for name in identifiers(self.query.searched) if name.is_code]
        if any(code.is_in(text) for code in codes for text in texts):
            return ""
        for code in codes:
            if sum(map(code.has_lookalike_in, texts)) > code.written[0].isdigit():
                return code.written
        return ""

    def evidence(self, attempt: Attempt) -> tuple[float, float, float]:
        """What `Weights.chance` takes, for the passage that a reply draws on."""
        text, shown = visible(attempt.reply.text), attempt.prompt.passages
        own = citations.cited(text) if attempt.prompt.is_numbered else []
        numbers = [number for number in own if number <= len(shown)]
        numbers = numbers or citations.supporting(text, self.query.question, shown)
        drawn = [shown[number - 1] for number in numbers] or shown[:1]
        nearness = max((self._standing.nearness(hit.entry.id) for hit in drawn), default=0)
        return nearness, self._standing.crowd, self._likelihood(attempt)

    def chance(self, attempt: Attempt) -> float:
        """Before any tuning."""
        return self._weights.chance(*self.evidence(attempt))

    def weigh(self, attempt: Attempt) -> tuple[float, str]:
        """A reply's confidence, and why it is withheld, if it is."""
        chance = self.chance(attempt)
        confidence = self._confidence(chance)
        if chance >= self._least or not self.waits_for_reply:
            return confidence, ""
        return confidence, (
            f"the passages may not hold the answer: the reply's confidence is {confidence:.2f}, "
            f"and {self._confidence(self._least):.2f} is needed. {self._remedy}"
        )

    @property
    def _reader(self) -> Scorer | None:
        model = self.pipeline.model
        return (
            model
            if isinstance(model, Scorer) and not self.pipeline.model.conventions.is_chat
            else None
        )

    @property
    def _weights(self) -> Weights:
        return _OF_A_READER if self._reader else _OF_A_CHAT

    @property
    def _least(self) -> float:
        """A floor that the user gives takes the place of the usual threshold."""
        if self.tuned:
            return self.tuned.least
        return self._weights.least if self.pipeline.recall.retrieval.floor == "auto" else 0

    @property
    def _remedy(self) -> str:
        if self.tuned:
            return "A higher --max-error in tune lets more through"
        return "To get an answer anyway, give --floor 0"

    @cached_property
    def _standing(self) -> Standing:
        pipeline = self.pipeline
        return pipeline.memory.finder.standing(self.query.searched, pipeline.recall.retrieval.where)

    def _confidence(self, chance: float) -> float:
        return round(
            scaled(chance, self.tuned.slope, self.tuned.offset) if self.tuned else chance, 4
        )

    def _likelihood(self, attempt: Attempt) -> float:
        if not (reader := self._reader):
            return 0

        def score() -> float:
            from armrag.models.decoding.tree import Tree

            tree = Tree(reader.read([attempt.prompt.messages]))
            return exp(tree.score([reader.target(attempt.reply.text)], 1)[0].sum())

        return on_torch_thread(score)
