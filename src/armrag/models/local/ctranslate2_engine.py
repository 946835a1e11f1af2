"""Run jobs on CTranslate2: any architecture that it converts, on any CPU or a CUDA GPU."""

import json
import os
from pathlib import Path
from typing import Any

import ctranslate2

from armrag.models.local.jobs import TOP_K, Finished, ReplyJob

_CPU_BATCH_TOKENS = 8_000
_GPU_BATCH_TOKENS = 24_000
_CACHED_PREFIXES = 4


def has_gpu() -> bool:
    """Whether CTranslate2 sees a CUDA device."""
    return bool(ctranslate2.get_cuda_device_count())


class CTranslate2Engine:
    """Runs one batch to its end at a time."""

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
        written = dict.fromkeys(batch, 0)

        def on_token(step: Any) -> bool:
            job = batch[step.batch_id]
            if job not in written:
                return True
            ended = step.token_id in self._stop_ids
            if not ended:
                job.out.put(step.token_id)
                written[job] += 1
            if ended or job.cancelled or written[job] >= job.max_tokens:
                del written[job]
                job.out.put(Finished(cut_off=not ended))
            return job not in written

        # CTranslate2 never evicts a cached prefix, so only the first few are cached.
        if len(self._prefixes) < _CACHED_PREFIXES:
            self._prefixes.add(tuple(prefix))
        ctranslate2.set_random_seed(first.seed)  # read once, at the first draw
        self._generator.generate_batch(
            [self._tokens(job.prompt[job.shared :]) for job in batch],
            static_prompt=self._tokens(prefix) or None,
            cache_static_prompt=tuple(prefix) in self._prefixes,
            include_prompt_in_result=False,
            max_length=max(job.max_tokens for job in batch),
            end_token=sorted(self._stop_ids),
            sampling_topk=TOP_K if first.temperature > 0 else 1,
            sampling_temperature=first.temperature or 1.0,
            callback=on_token,
        )
        for job in written:
            job.out.put(Finished(cut_off=True))
        return [job for job in jobs if job not in batch]

    def _tokens(self, ids: list[int]) -> list[str]:
        return [self._vocabulary[i] for i in ids]
