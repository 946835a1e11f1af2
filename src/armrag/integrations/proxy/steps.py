"""Work that a request can do without, so that no fault or delay in it fails the request."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from armrag.integrations.proxy.metrics import Metrics

_log = logging.getLogger(__name__)

T = TypeVar("T")

_THREADS = 4
_CLOSING_SECONDS = 10


class Step:
    """One kind of such work, with threads of its own. Past a `backlog`, more is skipped."""

    def __init__(self, name: str, metrics: Metrics, seconds: float, backlog: int) -> None:
        self._name, self._seconds, self._backlog = name, seconds, backlog
        self._faults = metrics.faults.labels(name)
        self._threads = ThreadPoolExecutor(_THREADS, f"armrag-{name}")
        self._jobs: set[Future[Any]] = set()

    def start(self, work: Callable[[], T]) -> Future[T | None] | None:
        """Begin, and do not wait."""
        if len(self._jobs) >= self._backlog:
            self._note("has too long a backlog")
            return None
        self._jobs.add(job := self._threads.submit(self._guarded, work))
        job.add_done_callback(self._jobs.discard)
        return job

    async def run(self, work: Callable[[], T], *, is_wanted_late: bool = False) -> T | None:
        """The result, or None if the work fails or is too slow."""
        if (job := self.start(work)) is None:
            return None
        try:
            await asyncio.wait([waiting := asyncio.wrap_future(job)], timeout=self._seconds)
        finally:
            if not is_wanted_late:
                job.cancel()
        if waiting.done() and not waiting.cancelled():
            return waiting.result()
        self._note(f"took over {self._seconds:g} s")
        return None

    async def close(self) -> None:
        """Give what has been started a little time to finish."""
        await asyncio.to_thread(wait, self._jobs.copy(), _CLOSING_SECONDS)
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _guarded(self, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except Exception as error:
            self._note(f"failed: {error}")
            return None

    def _note(self, what: str) -> None:
        self._faults.inc()
        _log.warning("A request went on, though %s %s", self._name, what)
