"""Joint training (Lewis et al. 2020): minimise -log p(y|x), with the passage summed out."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from armrag.api import Solver
from armrag.core.errors import InputError
from armrag.core.query import Query
from armrag.core.records import Fingerprint, Problem, Progress, alternatives
from armrag.models import checkpoints, encoders, weights
from armrag.models.base import Ids
from armrag.models.decoding.marginals import LIKELIHOODS, log_prior
from armrag.models.local.model import LocalModel
from armrag.pipeline.pipeline import Pipeline
from armrag.studies.training.hints import train_hints
from armrag.studies.training.loop import Loop, Schedule, TrainReport
from armrag.studies.training.towers import TrainableTower, open_tower
from armrag.tasks.problems import Problems, load_problems

_NEGLIGIBLE = 0.01


def train_rag(
    solver: Solver,
    problems: Problems,
    out: str | PathLike[str],
    *,
    decode: Literal["sequence", "token"] = "sequence",
    freeze: Literal["retriever", "generator"] | None = None,
    epochs: int | None = None,
    batch_size: int = 8,
    learning_rate: float | None = None,
    generator_rate: float = 1e-4,
    save_every: int = 200,
    seed: int = 0,
    on_progress: Callable[[Progress], None] | None = None,
) -> TrainReport | None:
    """Fit the solver's local model and its memory's query encoder, and write both to `out`.

    The passage encoder is frozen, so the memory stays as it is. Of several processes, only the
    first gets a report.

    Over a collection of rationales alone, the generator must be frozen, and the result is the
    memory's `likelihood` retriever.
    """
    memory = solver.memory
    over_hints = memory.stored.has("rationale") and not memory.stored.has("passage")
    usual_epochs, usual_rate = (10, 1e-4) if over_hints else (1, 1e-5)
    epochs = usual_epochs if epochs is None else epochs
    learning_rate = usual_rate if learning_rate is None else learning_rate
    schedule = Schedule(
        out=Path(out), epochs=epochs, batch_size=batch_size, save_every=save_every, seed=seed
    )
    if decode not in LIKELIHOODS or freeze not in {None, "retriever", "generator"}:
        raise InputError(
            "Train for sequence or token, and freeze the retriever, generator or none."
        )
    if not isinstance(model := solver.model, LocalModel):
        raise InputError(
            "Only a local: model can be trained. Try --model local:google/flan-t5-small."
        )
    if not ((stored := memory.fingerprint()) and (over_hints or memory.stored.has("passage"))):
        raise InputError("The collection is empty. Run armrag add, learn or import first.")
    pipeline = solver.setup.study()
    examples = load_problems(problems, pipeline.task)
    if over_hints and freeze != "generator":
        raise InputError("Over rationales only the retriever learns. Add --freeze generator.")
    if over_hints:
        return train_hints(pipeline, examples, schedule, learning_rate, on_progress)
    source = str(model.conventions.checkpoint or pipeline.memory.encoder.query_name())
    query, passage = open_tower(source, "rationale"), open_tower(stored.name, "passage")
    _check_same(passage, stored)
    joint = JointModel(query, weights.load_generator(model.folder), pipeline, model, decode)
    parts = {"retriever": (query, learning_rate), "generator": (joint.generator, generator_rate)}
    rates = dict(part for name, part in parts.items() if name != freeze)
    joint.generator.train(freeze != "generator")  # dropout in the retriever would change its hits
    settings = {
        "model": model.name,
        "decode": decode,
        "k": pipeline.recall.k,
        "prior_temperature": pipeline.temperature,
        "separators": list(model.conventions.separators),
    }
    pairs = [(problem.question, problem.answer) for problem in examples]
    loop = Loop(joint, rates, schedule, (settings, freeze, source, pipeline.instructions, pairs))
    report = loop.run(examples, on_progress, one_by_one=True)
    if not loop.is_main:
        return None
    joint.generator.save_pretrained(schedule.out / checkpoints.GENERATOR)
    weights.load("AutoTokenizer", model.folder).save_pretrained(
        schedule.out / checkpoints.GENERATOR
    )
    passage.save(schedule.out / checkpoints.PASSAGE)
    query.save(schedule.out / checkpoints.QUERY)
    loop.write_settings(**settings)
    return report


class JointModel(torch.nn.Module):
    """Retrieves with the query encoder as it now is. Stored vectors are constants."""

    def __init__(
        self,
        query: TrainableTower,
        generator: Any,
        pipeline: Pipeline,
        model: LocalModel,
        decode: str,
    ) -> None:
        super().__init__()
        self.query, self.generator = query, generator
        self._pipeline, self._model, self._likelihood = pipeline, model, LIKELIHOODS[decode]
        self._temperature = pipeline.temperature

    def forward(self, batch: Sequence[Problem]) -> Tensor:
        """The mean negative marginal log-likelihood of each problem's first answer."""
        return torch.stack(list(map(self._loss, batch))).mean()

    def _loss(self, problem: Problem) -> Tensor:
        pipeline, memory = self._pipeline, self._pipeline.memory
        (vector,) = self.query([problem.question]).float()
        scope: dict[str, Any] = {"kind": "passage", "where": pipeline.recall.retrieval.where}
        hits = memory.nearest(vector.detach().cpu().numpy(), pipeline.recall.k, **scope)
        target = self._model.target(alternatives(problem.answer)[0])[: self._model.max_tokens]
        if not (prompts := pipeline.prompts_by_entry(Query(problem), hits)):
            raise InputError(f"{problem.place}: no passage fits the window with it. Shorten it.")
        stored = memory.stored.vectors([hit.entry.id for hit in hits])
        passages = torch.from_numpy(np.stack([stored[hits[at].entry.id] for at in prompts]))
        scores = (passages.to(vector.device) * vector).sum(1)  # mixed precision would round a @
        prior = log_prior(scores, self._temperature)
        ids = [self._model.prompt_ids(prompt.messages) for prompt in prompts.values()]
        loss: Tensor = -self._likelihood(prior, self._token_scores(prior, ids, target))
        return loss

    def _token_scores(self, prior: Tensor, prompts: list[list[int]], target: Ids) -> Tensor:
        """On a CPU, a passage that explains next to none of the answer gets no backward pass.

        Its gradient is weighted by its posterior, and most posteriors are tiny. The loss is exact.
        """
        if self.generator.device.type != "cpu":
            return token_scores(self.generator, prompts, target)
        rows = [token_scores(self.generator, [ids], target)[0] for ids in prompts]
        known = torch.stack(rows).detach().requires_grad_()
        (posteriors,) = torch.autograd.grad(self._likelihood(prior.detach(), known), known)
        least = _NEGLIGIBLE * posteriors.max()
        pairs = zip(rows, posteriors.amax(1), strict=True)
        return torch.stack([row if share >= least else row.detach() for row, share in pairs])


def token_scores(generator: Any, prompts: Sequence[Sequence[int]], target: Sequence[int]) -> Tensor:
    """Log p(y_i|x,z,y_<i) for each prompt and target token: (k, length)."""
    is_seq2seq, device = generator.config.is_encoder_decoder, generator.device
    rows = [torch.tensor([*ids, *(() if is_seq2seq else target[:-1])]) for ids in prompts]
    side = "right" if is_seq2seq else "left"
    ids, mask = (
        pad_sequence(parts, batch_first=True, padding_side=side).to(device)
        for parts in (rows, list(map(torch.ones_like, rows)))
    )
    if is_seq2seq:
        shifted = torch.tensor([generator.config.decoder_start_token_id, *target[:-1]])
        more = {"decoder_input_ids": shifted.repeat(len(rows), 1).to(device)}
    else:
        more = {"position_ids": (mask.cumsum(1) - 1).clamp(min=0)}
    kept = {} if is_seq2seq else {"logits_to_keep": len(target)}
    logits = generator(input_ids=ids, attention_mask=mask, use_cache=False, **more, **kept).logits
    scores: Tensor = logits.float().log_softmax(2)[:, range(len(target)), list(target)]
    return scores


def _check_same(passage: TrainableTower, stored: Fingerprint) -> None:
    """The collection may have been encoded by an ONNX export of other weights."""

    class Encoder:
        encode = staticmethod(passage.vectors)

    own = encoders.fingerprint(Encoder()).passage_probe
    if not stored.shares_passages(Fingerprint(stored.name, stored.floor, own, own)):
        raise InputError(
            f"The safetensors weights of {stored.name} do not give the collection's vectors. "
            "Re-encode it with armrag reencode."
        )
