"""Learn which hints help: RAG's loss with the rationale as z, and the language model frozen.

Each problem's candidate hints are scored once. What learns is a linear map on the query's vector,
so the result is small, is kept in the memory, and needs no torch to search with.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from armrag.core.errors import InputError
from armrag.core.parallel import on_torch_thread
from armrag.core.records import Hit, Problem, Progress, Reply, digest, problem_key
from armrag.memory.retrieval import likelihood
from armrag.memory.store import saved_call
from armrag.models.decoding.marginals import log_prior, sequence_likelihood
from armrag.models.local.model import LocalModel
from armrag.pipeline.answering import Answerer
from armrag.pipeline.marginalising import prompts_by_entry
from armrag.studies.training.loop import Loop, Schedule, TrainReport


@dataclass(frozen=True)
class _Example:
    query: Tensor
    hints: Tensor
    """(k, width)."""
    scores: Tensor
    """The verified reply's log-likelihood after each hint: (k, 1)."""


def train_hints(
    answerer: Answerer,
    problems: Sequence[Problem],
    schedule: Schedule,
    rate: float,
    on_progress: Callable[[Progress], None] | None,
) -> TrainReport | None:
    """Fit the `likelihood` retriever, and store it in the memory."""
    cases: list[_Example] = []
    for done, problem in enumerate(problems, 1):
        cases += filter(None, [_case(answerer, problem)])
        if on_progress:
            on_progress(Progress("Scoring hints", done, len(problems)))
    if not cases:
        raise InputError(
            "No problem has both a verified reply and two other rationales to choose between. "
            "Run learn or import first, and give -k 2 or more."
        )
    temperature = replace(answerer, retriever="dense", rerank=False).temperature()
    adapter = _Adapter(len(cases[0].query), temperature)
    identity = ("hints", [case.scores.tolist() for case in cases], temperature)
    loop = Loop(adapter, {adapter: rate}, schedule, identity)
    report = loop.run(cases, on_progress)
    if not loop.is_main:
        return None
    likelihood.save(answerer.memory.store, adapter.change.detach().cpu().numpy())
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


def _case(answerer: Answerer, problem: Problem) -> _Example | None:
    if not (reply := _verified_reply(answerer, problem)):
        return None
    memory = answerer.memory._without([problem_key(problem.question)])
    hits = memory.search(problem.question, answerer.k, retriever="dense", kind="rationale")
    if len(scores := _scores(answerer, problem, hits, reply)) < 2:
        return None
    vectors = memory.store.vectors([*scores])
    query = memory._encoder.query(problem.question, "rationale")
    hints = torch.tensor(np.stack([vectors[name] for name in scores]))
    return _Example(torch.tensor(query), hints, torch.tensor([*scores.values()])[:, None])


def _verified_reply(answerer: Answerer, problem: Problem) -> str:
    """The problem's own stored rationale, or else its reference."""
    for entry in answerer.memory.store.entries(problem=problem_key(problem.question)):
        if entry.status == "active" and entry.answer == problem.answer:
            return entry.rationale
    return problem.rationale or (answerer.verifier.bare_reply(problem) if answerer.verifier else "")


def _scores(
    answerer: Answerer, problem: Problem, hits: Sequence[Hit], reply: str
) -> dict[str, float]:
    """By the hint's id. They are saved as a call, so that a rerun goes on."""
    model, store = answerer.model, answerer.memory.store
    assert isinstance(model, LocalModel)
    prompts, target = prompts_by_entry(answerer, problem, hits), model.target(reply)
    if len(prompts) < 2:
        return {}
    chats, ids = [p.messages for p in prompts.values()], tuple(hits[at].entry.id for at in prompts)
    key = digest("scores", model.name, model.conventions.version, model.max_tokens, chats, reply)

    def score() -> Reply:
        sums = on_torch_thread(lambda: model.likelihoods(chats, target[: model.max_tokens]))
        return Reply(" ".join(map(str, sums)))

    saved = saved_call(store, key, problem.question, score, ids)
    return dict(zip(ids, map(float, saved.text.split()), strict=True))
