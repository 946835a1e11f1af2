"""The Python API for asyncio. Each call runs in a worker thread, so the event loop stays free."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from armrag.memory import Memory
from armrag.records import Entry
from armrag.review import Review
from armrag.solver import Solver

P = ParamSpec("P")
Inner = TypeVar("Inner")
Result = TypeVar("Result")


class _Wrapper(Generic[Inner]):
    def __init__(self, inner: Inner) -> None:
        self.sync = inner


class _CancelledError(Exception):
    """Raised in a worker whose caller has gone."""


async def stoppable(work: Callable[[Callable[[], None]], Result]) -> Result:
    """Run `work` in a thread. It is given a function that raises once the caller is cancelled."""
    gone = threading.Event()

    def check() -> None:
        if gone.is_set():
            raise _CancelledError

    try:
        return await asyncio.to_thread(work, check)
    finally:
        gone.set()


def _threaded(
    method: Callable[Concatenate[Inner, P], Result], callback: str | None = None
) -> Callable[Concatenate[_Wrapper[Inner], P], Coroutine[Any, Any, Result]]:
    """With the name of a callback, cancelling stops the work at that callback's next use."""

    async def run(wrapper: _Wrapper[Inner], /, *args: P.args, **named: P.kwargs) -> Result:
        def work(check: Callable[[], None]) -> Result:
            if callback:
                given: Any = named.get(callback)

                def checked(value: object) -> None:
                    check()
                    if given:
                        given(value)

                named[callback] = checked
            return method(wrapper.sync, *args, **named)

        return await stoppable(work)

    update_wrapper(run, method)
    return run


class AsyncMemory(_Wrapper[Memory]):
    """`AsyncMemory(Memory(…))` has the memory's methods, to be awaited."""

    add = _threaded(Memory.add, "on_progress")
    remember = _threaded(Memory.remember)
    search = _threaded(Memory.search)
    nearest = _threaded(Memory.nearest)
    forget = _threaded(Memory.forget)
    stats = _threaded(Memory.stats)
    train_structure = _threaded(Memory.train_structure)
    reencode = _threaded(Memory.reencode)
    close = _threaded(Memory.close)

    async def entries(self) -> list[Entry]:
        """Every active or retired entry, oldest first."""
        return await asyncio.to_thread(lambda: list(self.sync.entries()))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()


class AsyncSolver(_Wrapper[Solver]):
    """`AsyncSolver(Solver(…))`. Callbacks run in the worker thread."""

    ask = _threaded(Solver.ask, "on_text")
    learn = _threaded(Solver.learn, "on_progress")


class AsyncReview(_Wrapper[Review]):
    """`AsyncReview(Review(…))`."""

    submit = _threaded(Review.submit)
    waiting = _threaded(Review.waiting)
    feedback = _threaded(Review.feedback)
    restore = _threaded(Review.restore)
    edit = _threaded(Review.edit)
    share = _threaded(Review.share)
    doubted = _threaded(Review.doubted)
