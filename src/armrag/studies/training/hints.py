"""Learn which hints help: RAG's loss with the rationale as z, and the language model frozen.

Each problem's candidate hints are scored once. What learns is a linear map on the query's vector,
so the result is small, is kept in the memory, and needs no torch to search with.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from armrag.core.answers import Hit
from armrag.core.errors import InputError
from armrag.core.parallel import on_torch_thread
from armrag.core.query import Query
from armrag.core.records import Problem, Progress, Reply, problem_key
from armrag.memory.retrieval import likelihood
from armrag.models.decoding.marginals import log_prior, sequence_likelihood
from armrag.models.local.model import LocalModel
from armrag.pipeline.pipeline import Pipeline
from armrag.pipeline.saving import SavedReplies, Written
from armrag.studies.training.loop import Loop, Schedule, TrainReport


@dataclass(frozen=True)
class _Example:
    query: Tensor
    hints: Tensor
    """(k, width)."""
    scores: Tensor
    """The verified reply's log-likelihood after each hint: (k, 1)."""


def train_hints(
    pipeline: Pipeline,
    problems: Sequence[Problem],
    schedule: Schedule,
    rate: float,
    on_progress: Callable[[Progress], None] | None,
) -> TrainReport | None:
    """Fit the `likelihood` retriever, and store it in the memory."""
    cases: list[_Example] = []
    for done, problem in enumerate(problems, 1):
        cases += filter(None, [_case(pipeline, problem)])
        if on_progress:
            on_progress(Progress("Scoring hints", done, len(problems)))
    if not cases:
        raise InputError(
            "No problem has both a verified reply and two other rationales to choose between. "
            "Run learn or import first, and give -k 2 or more."
        )
    temperature = pipeline.retrieving(retriever="dense", rerank=False).temperature
    adapter = _Adapter(len(cases[0].query), temperature)
    identity = ("hints", [case.scores.tolist() for case in cases], temperature)
    loop = Loop(adapter, {adapter: rate}, schedule, identity)
    report = loop.run(cases, on_progress)
    if not loop.is_main:
        return None
    likelihood.save(pipeline.memory.notes, adapter.change.detach().cpu().numpy())
    return report


class _Adapter(torch.nn.Module):
    def __init__(self, width: int, temperature: float) -> None:
        super().__init__()
        self.change, self._temperature = torch.nn.Parameter(torch.zeros(width, width)), temperature

    def forward(self, batch: Sequence[_Example]) -> Tensor:
        losses = []
        for case in batch:
            query, hints, scores = (part.to(self.change.device) for part in vars(case).values())
            prior = log_prior(hints @ likelihood.adapted(query, self.change), self._temperature)
            losses.append(-sequence_likelihood(prior, scores))
        return torch.stack(losses).mean()


def _case(pipeline: Pipeline, problem: Problem) -> _Example | None:
    if not (reply := _verified_reply(pipeline, problem)):
        return None
    memory = pipeline.memory.without([problem_key(problem.question)])
    hits = memory.search(problem.question, pipeline.recall.k, retriever="dense", kind="rationale")
    if len(scores := _scores(pipeline, problem, hits, reply)) < 2:
        return None
    vectors = memory.stored.vectors([*scores])
    query = memory.encoder.query(problem.question, "rationale")
    hints = torch.tensor(np.stack([vectors[name] for name in scores]))
    return _Example(torch.tensor(query), hints, torch.tensor([*scores.values()])[:, None])


def _verified_reply(pipeline: Pipeline, problem: Problem) -> str:
    """The problem's own stored rationale, or else its reference."""
    for entry in pipeline.memory.stored.solutions(problem_key(problem.question)):
        if entry.status == "active" and entry.answer == problem.answer:
            return entry.rationale
    return problem.rationale or (pipeline.task.bare_reply(problem) if pipeline.task else "")


def _scores(
    pipeline: Pipeline, problem: Problem, hits: Sequence[Hit], reply: str
) -> dict[str, float]:
    """By the hint's id. They are saved as a call, so that a rerun goes on."""
    model, saved = pipeline.model, SavedReplies(pipeline.memory, pipeline.model, "scores")
    assert isinstance(model, LocalModel)
    prompts, target = pipeline.prompts_by_entry(Query(problem), hits), model.target(reply)
    if len(prompts) < 2:
        return {}
    chats, shown = [p.messages for p in prompts.values()], [hits[at] for at in prompts]

    def score() -> Written:
        sums = on_torch_thread(lambda: model.likelihoods(chats, target[: model.max_tokens]))
        return Reply(" ".join(map(str, sums))), shown, ""

    scores = saved.reply(saved.key(chats, reply), problem.question, score).reply.text.split()
    return {hit.entry.id: float(each) for hit, each in zip(shown, scores, strict=True)}
