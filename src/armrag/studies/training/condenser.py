"""Fit a cross-encoder to pick a hop's supporting facts."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor

from armrag.core.answers import titled
from armrag.core.records import Progress
from armrag.core.terms import terms
from armrag.memory.retrieval.condensers import with_facts
from armrag.models import hub, weights
from armrag.models.encoders import DEFAULT_RERANKER
from armrag.models.encoders.recipe import tokenise
from armrag.models.encoders.reranker import cross_tokenizer, relevance
from armrag.models.encoders.runtime import forward
from armrag.readers.problems import ProblemFile
from armrag.readers.supporting_facts import Supported, read_supported
from armrag.studies.training.loop import Loop, Schedule, TrainReport

_NEGATIVES = 6


def train_condenser(
    file: str | PathLike[str] | ProblemFile,
    out: str | PathLike[str],
    *,
    condenser: str | None = None,
    epochs: int = 1,
    batch_size: int = 8,
    learning_rate: float = 2e-5,
    save_every: int = 200,
    seed: int = 0,
    on_progress: Callable[[Progress], None] | None = None,
) -> TrainReport | None:
    """Write a cross-encoder to `out`. Of several processes, only the first gets a report."""
    schedule = Schedule(
        out=Path(out), epochs=epochs, batch_size=batch_size, save_every=save_every, seed=seed
    )
    examples = read_supported(file if isinstance(file, ProblemFile) else ProblemFile(file))
    picker = _Picker(name := condenser or DEFAULT_RERANKER)
    identity = ("condenser", name, [(e.question, e.facts, e.others) for e in examples])
    loop = Loop(picker.train(), {picker: learning_rate}, schedule, identity)
    report = loop.run(examples, on_progress, one_by_one=True)
    if not loop.is_main:
        return None
    picker.network.save_pretrained(schedule.out)
    picker.tokenizer.save(str(schedule.out / "tokenizer.json"))
    loop.write_settings(condenser=name)
    return report


class _Picker(torch.nn.Module):
    """Half the time, one paragraph's facts are known already, as in a second hop."""

    def __init__(self, name: str) -> None:
        super().__init__()
        folder = hub.locate(name, ["*.safetensors"])
        self.tokenizer = cross_tokenizer(name, folder)
        self.network = weights.load_float("AutoModelForSequenceClassification", folder)

    def forward(self, batch: Sequence[Supported]) -> Tensor:
        return torch.stack([*map(self._loss, batch)]).mean()

    def _loss(self, example: Supported) -> Tensor:
        titles = [*dict.fromkeys(title for title, _ in example.facts)]
        drawn = int(torch.randint(2 * len(titles), ()))
        known = titles[drawn : drawn + 1] if len(titles) > 1 else []
        query = with_facts(example.question, [titled(*f) for f in example.facts if f[0] in known])
        right = [titled(*fact) for fact in example.facts if fact[0] not in known]
        others, words = [titled(*s) for s in example.others if s[0] not in known], {*terms(query)}
        hard = sorted(others, key=lambda text: -len(words.intersection(terms(text))))
        wrong = [hard[at] for at in torch.randperm(min(len(hard), 2 * _NEGATIVES))[:_NEGATIVES]]
        inputs = tokenise(self.tokenizer, [(query, text) for text in (*right, *wrong)])
        logits = relevance(forward(self.network, inputs))
        wanted = (torch.arange(len(logits), device=logits.device) < len(right)).to(logits.dtype)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted)
