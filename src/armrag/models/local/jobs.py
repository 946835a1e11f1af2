"""What passes between callers and an engine, and the thread that batches it."""

import atexit
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from armrag.core.parallel import on_torch_thread
from armrag.models.base import Continuations, Ids

if TYPE_CHECKING:
    from armrag.models.local.guide import Guide

TOP_K = 40
"""Samples are drawn from this many of the likeliest tokens."""


@dataclass(eq=False)
class ReplyJob:
    """One reply to write. The engine puts token ids on `out`, then whether it was cut off."""

    prompt: list[int]
    shared: int
    """How many leading tokens (the instructions) other prompts are likely to share."""
    max_tokens: int
    temperature: float
    seed: int
    guide: "Guide | None" = None
    out: "queue.SimpleQueue[int | Finished | Exception]" = field(default_factory=queue.SimpleQueue)
    cancelled: bool = False


@dataclass(frozen=True)
class Finished:
    """The last item of a job's output."""

    cut_off: bool


class Engine(Protocol):
    """Runs a converted model. Only one thread calls it."""

    def advance(self, jobs: list[ReplyJob]) -> list[ReplyJob]:
        """Work a while on `jobs`, oldest first, and return those that are not finished."""


class DecoderEngine(Engine, Protocol):
    """One for a decoder-only model."""

    def loss(self, ids: list[int], count: int) -> float:
        """Summed negative log-likelihood of the last `count` tokens."""


class Reader(ABC):
    """Gives the probabilities of replies."""

    @abstractmethod
    def read(self, prompts: list[list[int]], line_ends: set[int]) -> Continuations:
        """Read some prompts. A reply ends at the model's own end, or at one of `line_ends`."""

    def likelihoods(self, prompts: list[list[int]], shared: int, reply: Ids) -> list[float]:
        """A reply's log-likelihood after each prompt. Their first `shared` tokens are the same."""
        reading = self.read(prompts, set())
        steps = [
            reading.next([(z, reply[:at]) for z in range(len(prompts))])[:, token].tolist()
            for at, token in enumerate(reply)
        ]
        return list(map(sum, zip(*steps, strict=True)))


class Batcher:
    """Gathers jobs from any number of threads and runs them together."""

    _GATHER_SECONDS = 0.03

    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine
        self._inbox: queue.SimpleQueue[ReplyJob | None] = queue.SimpleQueue()
        self._jobs: list[ReplyJob] = []
        self._thread = threading.Thread(target=self._run, name="armrag-engine", daemon=True)
        self._thread.start()
        atexit.register(self.close)  # native code must not be running when Python shuts down

    def submit(self, job: ReplyJob) -> None:
        """Start a job."""
        self._inbox.put(job)

    def close(self) -> None:
        """Stop the engine. Unfinished jobs get an error."""
        atexit.unregister(self.close)
        for job in self._jobs:
            job.cancelled = True
        self._inbox.put(None)
        self._thread.join()

    def _run(self) -> None:
        while self._gather():
            try:
                self._jobs = on_torch_thread(lambda: self._engine().advance(self._jobs))
            except Exception as error:
                self._fail(error)
        self._fail(RuntimeError("the model was closed"))

    def _gather(self) -> bool:
        wait = 0.0 if self._jobs else None
        try:
            while (job := self._inbox.get(timeout=wait)) is not None:
                self._jobs.append(job)
                wait = self._GATHER_SECONDS if wait is None else wait
        except queue.Empty:
            return True
        return False

    def _fail(self, error: Exception) -> None:
        for job in self._jobs:
            job.out.put(error)
        self._jobs = []
