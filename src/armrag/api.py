"""The Python API: `Memory`, `Solver`, `Review` and their forms for asyncio."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping
from copy import copy
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from armrag.core.errors import InputError
from armrag.core.records import Answer, Decoding, Entry, Progress, storable
from armrag.learning.attempts import Learner, LearnReport, Plan
from armrag.learning.review import Review
from armrag.memory.collection import DEFAULT_K, Memory
from armrag.memory.retrieval import find_retriever
from armrag.memory.retrieval.hops import check_hops
from armrag.models import ModelLike, open_model
from armrag.pipeline.answering import DEFAULT_SAMPLES, Answerer
from armrag.pipeline.asking import Asking
from armrag.pipeline.claims import check_claim
from armrag.pipeline.marginalising import DEFAULT_BEAMS
from armrag.tasks import (
    Task,
    Verifier,
    open_task,
    remembered_task,
    wording_task,
)
from armrag.tasks.problems import Problems, load_problems

T = TypeVar("T")


class Solver:
    """Whatever is left out comes from the collection, which remembers it from `learn`.

    `model` is `local:ID_OR_FOLDER`, `openai:NAME`, the result of `open_model`, or your own.
    `rerank` is True or a cross-encoder's name. `prior_temperature` is for marginalised decoding.
    With several `hops`, `condenser` is a cross-encoder's name, or "model" for the model itself.
    """

    def __init__(
        self,
        model: ModelLike,
        memory: Memory,
        *,
        base_url: str | None = None,
        instructions: str | None = None,
        verifier: Verifier | None = None,
        retriever: str | None = None,
        k: int | None = None,
        floor: float | None = None,
        where: Mapping[str, object] | None = None,
        rerank: bool | str = False,
        hops: int = 1,
        condenser: str | None = None,
        prior_temperature: float | None = None,
    ) -> None:
        check_hops(hops)
        if prior_temperature is not None and not prior_temperature > 0:
            raise InputError(f"The prior's temperature is {prior_temperature}. Give one above 0.")
        if retriever is not None:
            find_retriever(retriever)
        self.model = open_model(model, base_url=base_url)
        self.memory = memory
        self._instructions = instructions
        self._verifier = None if verifier is None else open_task(verifier)
        self._retriever, self._k, self._floor, self._where = retriever, k, floor, where or {}
        self._readers: dict[str, Task | None] = {}
        self._rerank, self._prior_temperature = rerank, prior_temperature
        self._hops, self._condenser = hops, condenser
        self._trained_view: Memory | None = None
        self._lock = threading.Lock()

    def learn(
        self,
        problems: Problems,
        verifier: Verifier | None = None,
        *,
        attempts: int = 3,
        rounds: int = 1,
        keep: int = 1,
        temperature: float = 1.0,
        rationalize: bool = False,
        keep_reference: bool = False,
        seed: int = 0,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> LearnReport:
        """Try each problem up to `attempts` times a round, until `keep` replies are right.

        It can be interrupted at any moment: the same call goes on from there.
        """
        plan = Plan(
            attempts=attempts,
            rounds=rounds,
            keep=keep,
            temperature=temperature,
            rationalize=rationalize,
            keep_reference=keep_reference,
            seed=seed,
        )
        task = self._verifier = self._judge(verifier)
        learner = Learner(self._answerer(task), task, plan, on_progress)
        return learner.run(load_problems(problems, task))

    def ask(
        self,
        question: str,
        *,
        claim: bool = False,
        decode: Decoding | None = None,
        samples: int = DEFAULT_SAMPLES,
        beams: int = DEFAULT_BEAMS,
        seed: int = 0,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """Answer with passages and rationales from the memory. Nothing is stored.

        `concat` puts them all in one prompt, and `vote` takes the commonest of `samples` replies
        to that. The others are RAG's: one prompt for each entry, with the entry summed out. The
        default is `concat`, or what a checkpoint was trained with. `on_text` receives the reply,
        piece by piece under `concat` and otherwise whole.

        With `claim`, the text is checked against the passages, and the answer is "supported",
        "refuted" or "not enough information".
        """
        if not (question := storable(question).strip()):
            raise InputError("The question is empty. Give its text.")
        if claim:
            if decode not in {None, "concat"}:
                raise InputError("A claim is checked in one prompt. Leave out --decode.")
            return check_claim(self._answerer(None), question, on_text)
        asking = self._asking(self._answerer(self._reader()), decode, samples, beams, seed)
        return asking.answer(question, on_text)

    def over(self, memory: Memory) -> "Solver":
        """The same solver with another view of its memory, such as one owner's."""
        view = copy(self)
        view.memory, view._trained_view = memory, None
        return view

    def _asking(
        self, answerer: Answerer, decode: str | None, samples: int, beams: int, seed: int
    ) -> Asking:
        decode = decode or ("concat" if answerer.hops > 1 else self.model.conventions.decode)
        return Asking(answerer=answerer, decode=decode, samples=samples, beams=beams, seed=seed)

    def _judge(self, verifier: Verifier | None) -> Task:
        """The verifier for checking replies."""
        if verifier is not None:
            return open_task(verifier)
        return self._verifier or remembered_task(self._setting("verifier", ""))

    def _reader(self) -> Task | None:
        """The verifier for wording prompts and reading answers, which runs no code."""
        name = self._setting("verifier", "")
        if self._verifier:
            return self._verifier
        if name not in self._readers:
            self._readers[name] = wording_task(name)
        return self._readers[name]

    def _answerer(self, verifier: Task | None, *, on_trial: bool = False) -> Answerer:
        """Hints that `tune` has turned off return `on_trial`, or with a k or a retriever."""
        if (instructions := self._instructions) is None:
            instructions = self._setting("instructions", "") or self.model.conventions.instructions
        is_wanted = on_trial or self._k is not None or self._retriever is not None
        return Answerer(
            model=self.model,
            memory=self._searched(),
            verifier=verifier,
            instructions=instructions,
            retriever=self._retriever,
            k=self._setting("k", DEFAULT_K) if self._k is None else self._k,
            floor="auto" if self._floor is None else self._floor,
            where=self._where,
            rerank=self._rerank,
            hops=self._hops,
            condenser=self._condenser,
            prior_temperature=self._prior_temperature,
            with_rationales=is_wanted or self._setting("hints", True),
            saves_calls=on_trial,
            asked_under=instructions or None,
            screen=None if verifier else self._screen(),
        )

    def _screen(self) -> Task | None:
        """The verifier, if it has a database on which an entry may have stopped running."""
        name = self._verifier.name if self._verifier else self._setting("verifier", "")
        return self._reader() if name.startswith("sql:") else None

    def _searched(self) -> Memory:
        """The memory, with the model's own query encoder if the two were trained together."""
        checkpoint = self.model.conventions.checkpoint
        if not (checkpoint and self.memory.store.has("passage")):
            return self.memory
        with self._lock:
            self._trained_view = self._trained_view or self.memory._with_queries_of(checkpoint)
            return self._trained_view

    def _setting(self, name: str, default: T) -> T:
        value: T = self.memory.store.settings().get(name, default)
        return value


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
