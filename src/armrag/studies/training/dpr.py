"""Dense passage retrieval (Karpukhin et al. 2020): fit a query and a passage encoder."""

import logging
import random
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from armrag.core.entries import Entry
from armrag.core.errors import InputError
from armrag.core.records import Progress, Vectors
from armrag.memory.collection import Memory
from armrag.memory.retrieval import COSINE_TEMPERATURE
from armrag.models import checkpoints
from armrag.models.encoders import DEFAULT_ENCODER
from armrag.readers.datasets import Example, read_examples
from armrag.readers.problems import ProblemFile
from armrag.studies.training.loop import Loop, Schedule, TrainReport
from armrag.studies.training.towers import TrainableTower, open_tower
from armrag.tasks.exact import holds_answer

_log = logging.getLogger(__name__)

_SEARCH_DEPTH = 30
_RECALL_AT = 5


def train_dpr(
    file: str | PathLike[str] | ProblemFile,
    out: str | PathLike[str],
    *,
    encoder: str = DEFAULT_ENCODER,
    memory: Memory | None = None,
    hard_negatives: int = 1,
    split: float | None = None,
    epochs: int = 1,
    batch_size: int = 16,
    learning_rate: float = 2e-5,
    prior_temperature: float | None = None,
    save_every: int = 200,
    seed: int = 0,
    on_progress: Callable[[Progress], None] | None = None,
) -> TrainReport | None:
    """Write a pair of encoders to `out`. Of several processes, only the first gets a report.

    A question with no passage of its own takes the best BM25 match in `memory` that holds its
    answer. `split` holds out that share of the passages' titles.
    """
    schedule = Schedule(
        out=Path(out), epochs=epochs, batch_size=batch_size, save_every=save_every, seed=seed
    )
    given = read_examples(file if isinstance(file, ProblemFile) else ProblemFile(file))
    examples = _with_positives(given, memory)
    corpus = list({p.searched: p for e in examples for p in (*e.positives, *e.negatives)}.values())
    taught, held = _hold_out(examples, split, seed)
    taught = _with_negatives(taught, hard_negatives)
    query, passage = open_tower(encoder, "rationale"), open_tower(encoder, "passage")
    usual = 1.0 if query.recipe.is_dpr else COSINE_TEMPERATURE
    model = BiEncoder(query, passage, prior_temperature or usual)
    before = model.recall(held, corpus)
    texts = [(e.question, e.positives[0].id, [n.id for n in e.negatives]) for e in taught]
    rates: dict[torch.nn.Module, float] = {query: learning_rate, passage: learning_rate}
    loop = Loop(model.train(), rates, schedule, ("dpr", encoder, texts, model.temperature))
    report = loop.run(taught, on_progress)
    if not loop.is_main:
        return None
    passage.save(schedule.out / checkpoints.PASSAGE)
    query.save(schedule.out / checkpoints.QUERY)
    loop.write_settings(encoder=encoder)
    after = model.recall(held, corpus)
    return replace(report, recall_before=before, recall_after=after, held_out=len(held))


class BiEncoder(torch.nn.Module):
    """Each question must pick its passage from all the batch's, hard negatives included."""

    def __init__(self, query: TrainableTower, passage: TrainableTower, temperature: float) -> None:
        super().__init__()
        self.query, self.passage, self.temperature = query, passage, temperature

    def forward(self, batch: Sequence[Example]) -> Tensor:
        """The mean negative log-likelihood of the right passages."""
        chosen = (p.searched for e in batch for p in (e.positives[0], *e.negatives))
        texts = sorted(set(chosen), key=lambda text: (len(text), text))
        halves = filter(None, (texts[: len(texts) // 2], texts[len(texts) // 2 :]))  # less padding
        vectors = torch.cat([self.passage(half) for half in halves])
        scores = self.query([e.question for e in batch]) @ vectors.T / self.temperature
        # A question's other right passages are no negatives.
        spare = [{p.searched for p in e.positives} - {e.positives[0].searched} for e in batch]
        masked = torch.tensor([[text in own for text in texts] for own in spare])
        wanted = torch.tensor([texts.index(e.positives[0].searched) for e in batch])
        scores = scores.masked_fill(masked.to(scores.device), -torch.inf)
        return torch.nn.functional.cross_entropy(scores, wanted.to(scores.device))

    def recall(self, examples: Sequence[Example], corpus: Sequence[Entry]) -> float | None:
        """The share of questions with a right passage among their best five."""
        if not examples:
            return None
        texts = [entry.searched for entry in corpus]
        passages, found = self.passage.vectors(texts), 0
        for e, vector in zip(
            examples, self.query.vectors([e.question for e in examples]), strict=True
        ):
            best = {texts[at] for at in np.argsort(-(passages @ vector))[:_RECALL_AT]}
            found += any(p.searched in best for p in e.positives)
        return found / len(examples)


def _with_positives(examples: Sequence[Example], memory: Memory | None) -> list[Example]:
    def supervised(e: Example) -> Example:
        if e.positives or memory is None:
            return e
        hits = memory.search(e.question, _SEARCH_DEPTH, retriever="bm25", kind="passage")
        right = tuple(hit.passage for hit in hits if holds_answer(hit.entry.text, e.answers))
        wrong = tuple(hit.passage for hit in hits if hit.entry not in right)
        return replace(e, positives=right, negatives=e.negatives or wrong)

    if not (usable := [e for e in map(supervised, examples) if e.positives]):
        raise InputError(
            "No question has a passage. Give the file a passage or positive_ctxs field, or add "
            "documents that hold its answers to the memory."
        )
    if missing := len(examples) - len(usable):
        _log.warning("Leaving out %d questions for which there is no right passage.", missing)
    return usable


def _hold_out(
    examples: list[Example], share: float | None, seed: int
) -> tuple[list[Example], list[Example]]:
    if share is None:
        return examples, []

    def group(e: Example) -> str:
        return e.positives[0].title or e.positives[0].text

    groups = sorted(set(map(group, examples)))
    held = set(random.Random(seed).sample(groups, round(share * len(groups))))
    if not 0 < len(held) < len(groups):
        raise InputError(f"A split of {share:g} on {len(groups)} titles leaves one side empty.")
    return [e for e in examples if group(e) not in held], [e for e in examples if group(e) in held]


class _NoEncoder:
    def encode(self, texts: list[str]) -> Vectors:
        return np.ones((len(texts), 1), np.float32)


def _with_negatives(examples: Sequence[Example], count: int) -> list[Example]:
    """Where a question has too few, its best BM25 matches among the others' passages."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Memory(Path(folder, "bm25.db"), encoder=_NoEncoder()) as index,
    ):
        if any(len(e.negatives) < count for e in examples):
            index.remember(p for e in examples for p in e.positives)

        def filled(e: Example) -> Example:
            found = list(e.negatives)
            if len(found) < count:
                hits = index.search(e.question, count + _SEARCH_DEPTH, retriever="bm25")
                found += [
                    hit.passage for hit in hits if not holds_answer(hit.entry.text, e.answers)
                ]
            right = {p.searched for p in e.positives}
            return replace(e, negatives=tuple(p for p in found if p.searched not in right)[:count])

        return list(map(filled, examples))
