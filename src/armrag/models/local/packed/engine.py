"""Schedule jobs on the packed network, wasting as few token passes as possible.

Jobs join and leave the batch at every step. The instructions' keys and values are held once for
all, and a new prompt copies those of whatever else a recent sequence shares with it. Where a
reply is repeating earlier text, as it does when it follows a hint, that text's next tokens are
checked in the same pass; each is kept only if it is the very token that the model chooses.
"""

from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path

import torch
from torch import Tensor

from armrag.models.base import Ids
from armrag.models.local.jobs import Finished, Reader, ReplyJob
from armrag.models.local.packed import int8
from armrag.models.local.packed.attention import Span
from armrag.models.local.packed.network import PackedNetwork
from armrag.models.local.packed.reading import PackedReading
from armrag.models.local.sampling import choose

_STEP_TOKENS = 384
_CACHE_BYTES = 4 << 30
_SPARE_TOKENS, _BLOCK_TOKENS = 32, 64
_RECENT_SEQUENCES = 32
_KEPT_PREFIXES = 2
_WORTH_SHARING = 24
_MANY_SAMPLES, _LONG = 8, 256
"""So many samples of a prompt that long hold it once, as if it were all instructions."""
_GUESSES = ((8, 7), (5, 4), (3, 2), (2, 1))
"""After a repeat of so many tokens, guess so many more."""
_FEW_SEQUENCES, _SAFE_GUESSES = {int8.AVX2_PEAK: 4, int8.VNNI_PEAK: 16}, ((24, 3),)
"""A larger batch is bound by arithmetic. Right guesses then save only readings of the cache, so
they must be nearly sure."""


@dataclass(eq=False)
class _Sequence:
    tokens: str
    """One character for each token id, so that str's fast searches apply."""
    prefix: Tensor
    cache: Tensor
    cached: int
    """How many tokens are in the prefix and the cache together."""
    random: torch.Generator

    def shared_with(self, tokens: str) -> int:
        return len(commonprefix([self.tokens, tokens]))  # noqa: RUF071

    def guess(self, rules: tuple[tuple[int, int], ...]) -> str:
        for repeated, more in rules:
            at = self.tokens.rfind(self.tokens[-repeated:], 0, len(self.tokens) - 1)
            if at >= 0:
                return self.tokens[at + repeated : at + repeated + more]
        return ""


class PackedEngine(Reader):
    """The engine for Llama-style models on x86 CPUs."""

    def __init__(self, folder: Path, stop_ids: frozenset[int]) -> None:
        self._network = PackedNetwork(folder)
        self._stop_ids = stop_ids
        self._token_bytes = self._network.new_cache(1).nbytes
        self._live: dict[ReplyJob, _Sequence] = {}
        self._recent: list[_Sequence] = []
        self._prefixes: dict[str, Tensor] = {}
        self._no_prefix = self._network.new_cache(0)

    def read(self, prompts: list[list[int]], line_ends: set[int]) -> PackedReading:
        """Read some prompts, so that replies to them can be scored."""
        return PackedReading(self._network, prompts, self._stop_ids | line_ends)

    def loss(self, ids: list[int], count: int) -> float:
        """Summed negative log-likelihood of the last `count` tokens."""
        return -self.likelihoods([ids[:-count]], 0, tuple(ids[-count:]))[0]

    @torch.inference_mode()
    def likelihoods(self, prompts: list[list[int]], shared: int, reply: Ids) -> list[float]:
        """A reply's log-likelihood after each prompt. Their first `shared` tokens are the same."""
        start = shared if shared > _WORTH_SHARING else 0
        prefix = self._prefix("".join(map(chr, prompts[0][:start]))) if start else self._no_prefix
        unread = [[*prompt[start:], *reply[:-1]] for prompt in prompts]
        spans = [Span(x, prefix, 0, self._network.new_cache(len(x)), len(reply)) for x in unread]
        return [
            logits.log_softmax(1)[range(len(reply)), list(reply)].sum().item()
            for span in spans
            for logits in self._network.forward([span])
        ]

    @torch.inference_mode()
    def advance(self, jobs: list[ReplyJob]) -> list[ReplyJob]:
        """Run one pass of the network."""
        jobs = [job for job in jobs if not job.cancelled]
        self._live = {job: self._live[job] for job in jobs if job in self._live}
        spans = {job: self._next_span(job) for job in self._live}
        for job in jobs:
            if sum(len(span.ids) for span in spans.values()) >= _STEP_TOKENS:
                break
            if job not in self._live and self._admit(job, jobs):
                spans[job] = self._next_span(job)
        if not spans:
            return jobs
        all_logits = self._network.forward(list(spans.values()))
        for (job, span), logits in zip(spans.items(), all_logits, strict=True):
            if finished := self._take(job, span, logits):
                self._recent.append(self._live.pop(job))
                jobs.remove(job)
                job.out.put(finished)
        return jobs

    def _admit(self, job: ReplyJob, jobs: list[ReplyJob]) -> bool:
        tokens = "".join(map(chr, job.prompt))
        start = job.shared if job.shared > _WORTH_SHARING else 0
        copies = sum(other.prompt == job.prompt for other in jobs)
        if len(tokens) - start > _LONG and (
            copies >= _MANY_SAMPLES or tokens[:-1] in self._prefixes
        ):
            start = len(tokens) - 1
        room = _room(len(tokens) - start)
        free = _CACHE_BYTES - room * self._token_bytes
        free -= sum(live.cache.nbytes for live in self._live.values())
        if free < 0 and self._live:
            return False
        prefix = self._prefix(tokens[:start]) if start else self._no_prefix
        # The last token is always run, since its logits choose the reply's first.
        others = [
            other for other in (*self._live.values(), *self._recent) if other.prefix is prefix
        ]
        shared = {other: other.shared_with(tokens[:-1]) for other in others}
        ready = {other: min(count, other.cached) for other, count in shared.items()}
        reused = max(ready.values(), default=start)
        if max(shared.values(), default=0) - reused > _WORTH_SHARING:
            return False  # the next step can copy what another job is about to read
        cache = self._network.new_cache(room)
        if reused > start:
            source = max(ready, key=ready.__getitem__)
            cache[:, :, : reused - start] = source.cache[:, :, : reused - start]
        del self._recent[:-_RECENT_SEQUENCES]
        while self._recent and sum(old.cache.nbytes for old in self._recent) > free:
            del self._recent[0]
        random = torch.Generator().manual_seed(job.seed)
        self._live[job] = _Sequence(tokens, prefix, cache, reused, random)
        return True

    def _prefix(self, tokens: str) -> Tensor:
        prefix = self._prefixes.pop(tokens, None)
        if prefix is None:
            prefix = self._network.new_cache(len(tokens))
            for start in range(0, len(tokens), _STEP_TOKENS):
                ids = list(map(ord, tokens[start : start + _STEP_TOKENS]))
                self._network.forward([Span(ids, self._no_prefix, start, prefix, 0)])
        self._prefixes = dict([*self._prefixes.items(), (tokens, prefix)][-_KEPT_PREFIXES:])
        return prefix

    def _next_span(self, job: ReplyJob) -> Span:
        sequence = self._live[job]
        unread = sequence.tokens[sequence.cached :]
        if len(unread) > _STEP_TOKENS:
            unread, wanted = unread[:_STEP_TOKENS], 0
        else:
            pays = len(self._live) <= _FEW_SEQUENCES[int8.weight_peak()]
            rules = _GUESSES if pays else _SAFE_GUESSES
            guess = sequence.guess(rules) if len(sequence.tokens) > len(job.prompt) else ""
            unread, wanted = unread + guess, len(guess) + 1
        start = sequence.cached - sequence.prefix.shape[2]
        if start + len(unread) > sequence.cache.shape[2]:
            larger = self._network.new_cache(_room(start + len(unread)))
            larger[:, :, :start] = sequence.cache[:, :, :start]
            sequence.cache = larger
        return Span(list(map(ord, unread)), sequence.prefix, start, sequence.cache, wanted)

    def _take(self, job: ReplyJob, span: Span, logits: Tensor) -> Finished | None:
        """Choose tokens for as long as they bear out the span's guesses."""
        sequence = self._live[job]
        first = len(span.ids) - span.wanted
        sequence.cached += first
        for place, row in enumerate(logits, first + 1):
            sequence.cached += 1
            token = choose(row, job, sequence.random)
            if token in self._stop_ids:
                return Finished(cut_off=False)
            sequence.tokens += chr(token)
            job.out.put(token)
            if len(sequence.tokens) - len(job.prompt) >= job.max_tokens:
                return Finished(cut_off=True)
            if span.ids[place : place + 1] != [token]:
                break
        return None


def _room(tokens: int) -> int:
    """Caches have few sizes, since a kernel is compiled for each."""
    return ((tokens + _SPARE_TOKENS) // _BLOCK_TOKENS + 1) * _BLOCK_TOKENS
