"""Run jobs on CTranslate2: any architecture that it converts, on any CPU or a CUDA GPU."""

import json
import os
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from armrag.models.local.jobs import TOP_K, Finished, ReplyJob

_CPU_BATCH_TOKENS = 8_000
_GPU_BATCH_TOKENS = 24_000
_CACHED_PREFIXES = 4


def has_gpu() -> bool:
    """Whether CTranslate2 sees a CUDA device."""
    return bool(ctranslate2.get_cuda_device_count())


class CTranslate2Engine:
    """Runs one batch to its end at a time.

    CTranslate2 takes no mask. Where it draws a token that a job's guide bars, the job leaves the
    batch. That one token is then chosen apart, and the job goes on in a later batch.
    """

    def __init__(self, folder: Path, stop_ids: frozenset[int]) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
        device = "cuda" if has_gpu() else "cpu"
        self._generator = ctranslate2.Generator(str(folder), device=device, intra_threads=cores)
        self._batch_tokens = _GPU_BATCH_TOKENS if has_gpu() else _CPU_BATCH_TOKENS
        self._vocabulary = json.loads((folder / "vocabulary.json").read_text(encoding="utf-8"))
        self._stop_ids = stop_ids
        self._prefixes: set[tuple[int, ...]] = set()

    def loss(self, ids: list[int], count: int) -> float:
        """Summed negative log-likelihood of the last `count` tokens."""
        (result,) = self._generator.score_batch([self._tokens(ids)], max_input_length=0)
        return -float(sum(result.log_probs[-count:]))

    def advance(self, jobs: list[ReplyJob]) -> list[ReplyJob]:
        """Finish the oldest job, along with those that batch well with it."""
        first = jobs[0]
        prefix = first.prompt[: first.shared]
        alike = [
            job
            for job in jobs
            if job.temperature == first.temperature and job.prompt[: job.shared] == prefix
        ]
        # Only the shortest prompt's length is read in one pass; the rest goes token by token.
        alike.sort(key=lambda job: abs(len(job.prompt) - len(first.prompt)))
        batch = alike[: max(1, self._batch_tokens // (len(first.prompt) + 128))]
        writing, stop_ids = set(batch), self._stop_ids
        barred: list[ReplyJob] = []

        def on_token(step: Any) -> bool:
            """It must not hold `self`. CTranslate2's thread may let go of it last, and aborts the
            process if that ends the generator.
            """
            job = batch[step.batch_id]
            if job not in writing:
                return True
            if job.guide and not job.guide.allows(step.token_id):
                barred.append(job)
            else:
                if job.guide:
                    job.guide.take(step.token_id)
                if _goes_on(job, step.token_id, stop_ids):
                    return False
            writing.remove(job)
            return True

        # CTranslate2 never evicts a cached prefix, so only the first few are cached.
        if len(self._prefixes) < _CACHED_PREFIXES:
            self._prefixes.add(tuple(prefix))
        ctranslate2.set_random_seed(first.seed)  # read once, at the first draw
        self._run(
            batch,
            max_length=max(job.max_tokens for job in batch),
            sampling_topk=TOP_K if first.temperature > 0 else 1,
            sampling_temperature=first.temperature or 1.0,
            callback=on_token,
        )
        for job in writing:
            job.out.put(Finished(cut_off=True))
        steered = [job for job in barred if _goes_on(job, self._allowed(job), stop_ids)]
        return [job for job in jobs if job not in batch or job in steered]

    def _run(self, batch: list[ReplyJob], **options: Any) -> Any:
        prefix = batch[0].prompt[: batch[0].shared]
        return self._generator.generate_batch(
            [self._tokens(job.prompt[job.shared :]) for job in batch],
            static_prompt=self._tokens(prefix) or None,
            cache_static_prompt=tuple(prefix) in self._prefixes,
            include_prompt_in_result=False,
            end_token=sorted(self._stop_ids),
            **options,
        )

    def _allowed(self, job: ReplyJob) -> int:
        """Logits are asked for only here, since a batch would keep those of every step."""
        import torch

        from armrag.models.local.sampling import choose

        (result,) = self._run([job], max_length=1, return_end_token=True, return_logits_vocab=True)
        logits = result.logits[0][-1].to(ctranslate2.DataType.float32)
        row = torch.tensor(np.asarray(logits.to_device(ctranslate2.Device.cpu)))
        return choose(row, job, torch.Generator().manual_seed(job.seed + len(job.prompt)))

    def _tokens(self, ids: list[int]) -> list[str]:
        return [self._vocabulary[i] for i in ids]


def _goes_on(job: ReplyJob, token: int, stop_ids: frozenset[int]) -> bool:
    """Give a job its next token, which becomes part of its prompt."""
    ended = token in stop_ids
    if not ended:
        job.out.put(token)
        job.prompt.append(token)
        job.max_tokens -= 1
    if is_over := ended or job.cancelled or job.max_tokens <= 0:
        job.out.put(Finished(cut_off=not ended))
    return not is_over
