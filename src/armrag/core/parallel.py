"""Run calls side by side."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import cache
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_TORCH_THREAD = "armrag-torch"
_starting = threading.Lock()


def as_finished(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, *, start: int | None = None
) -> Iterator[Result]:
    """Each item's result, as soon as it is ready.

    With `start`, only that many run at first, and one more for each that finishes. After an
    error no item starts, but those under way are awaited, so that their calls are not wasted.
    """
    waiting, allowed = iter(items), min(start or workers, workers)
    running: set[Future[Result]] = set()
    pool = ThreadPoolExecutor(workers)
    try:
        while True:
            running |= {pool.submit(work, item) for item in islice(waiting, allowed - len(running))}
            if not running:
                return
            done, running = wait(running, return_when=FIRST_COMPLETED)
            if any(future.exception() for future in done):
                wait(running)
            for future in done:
                allowed = min(workers, allowed + 1)
                yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """Each item's result, in the items' order."""
    ready: dict[int, Result] = {}
    due = 0
    for at, result in as_finished(lambda pair: (pair[0], work(pair[1])), enumerate(items), workers):
        ready[at] = result
        while due in ready:
            yield ready.pop(due)
            due += 1


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """As `in_order`, but a thread draws the items, only a few ahead of the caller."""
    pool, stopping = ThreadPoolExecutor(workers), threading.Event()
    drawn: queue.SimpleQueue[Future[Result] | BaseException | None] = queue.SimpleQueue()
    room = threading.Semaphore(workers + 2)

    def draw() -> None:
        try:
            for item in items:
                if room.acquire() and stopping.is_set():
                    return
                drawn.put(pool.submit(work, item))
            drawn.put(None)
        except BaseException as error:
            drawn.put(error)

    (drawer := threading.Thread(target=draw, daemon=True)).start()
    try:
        while (future := drawn.get()) is not None:
            if isinstance(future, BaseException):
                raise future
            yield future.result()
            room.release()
    finally:
        stopping.set()
        room.release()
        pool.shutdown(wait=False, cancel_futures=True)
        drawer.join(1)


@cache
def _torch_thread() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, _TORCH_THREAD)


def on_torch_thread(work: Callable[[], Result]) -> Result:
    """Run `work` on the one thread that does all inference in torch.

    Each thread that uses OpenMP keeps a pool of its own, and once the pools outnumber the cores,
    they all sleep between operations, at half the speed.
    """
    if threading.current_thread().name.startswith(_TORCH_THREAD):
        return work()
    with _starting:
        thread = _torch_thread()
    return thread.submit(work).result()
