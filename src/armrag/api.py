"""The Python API: `Memory`, `Solver`, `Review` and their forms for asyncio."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from functools import update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from armrag.core.answers import Answer
from armrag.core.entries import Entry
from armrag.core.query import Query
from armrag.core.records import Decoding, Problem, Progress
from armrag.learning.attempts import Learner, LearnReport, Plan
from armrag.learning.review import Review, new_id
from armrag.memory.collection import Memory
from armrag.memory.retrieval.options import Retrieval
from armrag.models import ModelLike, open_fallback, open_model
from armrag.pipeline.asking import ask
from armrag.pipeline.citations import without_citations
from armrag.pipeline.pipeline import DEFAULT_BEAMS, DEFAULT_SAMPLES, Sampling
from armrag.pipeline.setup import Setup
from armrag.readers.schemas import SchemaLike, Tools, read_form
from armrag.tasks import Verifier, open_task
from armrag.tasks.choosing import TaskChoice
from armrag.tasks.problems import Problems, load_problems


class Solver:
    """Whatever is left out comes from the collection, which remembers it from `learn`.

    `model` is `local:ID_OR_FOLDER`, `openai:NAME`, the result of `open_model`, or your own.
    `fallback` is a stronger one, which gets the questions that the rest are unsure of.
    `tools` are those that it may call, and `schema` is what its JSON must fit. Each may be a file.
    `rerank` is True or a cross-encoder's name. `prior_temperature` is for marginalised decoding.
    With several `hops`, `condenser` is a cross-encoder's name, or "model" for the model itself.
    """

    def __init__(
        self,
        model: ModelLike,
        memory: Memory,
        *,
        base_url: str | None = None,
        fallback: ModelLike | None = None,
        fallback_base_url: str | None = None,
        instructions: str | None = None,
        verifier: Verifier | None = None,
        tools: Tools | None = None,
        schema: SchemaLike | None = None,
        retriever: str | None = None,
        k: int | None = None,
        floor: float | None = None,
        where: Mapping[str, object] | None = None,
        rerank: bool | str = False,
        hops: int = 1,
        condenser: str | None = None,
        prior_temperature: float | None = None,
    ) -> None:
        retrieval = Retrieval(
            retriever=retriever,
            k=k,
            floor="auto" if floor is None else floor,
            where=where or {},
            rerank=rerank,
            hops=hops,
            condenser=condenser,
            prior_temperature=prior_temperature,
        )
        self.model, self.memory = open_model(model, base_url=base_url), memory
        self.fallback = None if fallback is None else open_fallback(fallback, fallback_base_url)
        tasks = TaskChoice(verifier, read_form(tools, schema))
        self.setup = Setup(self.model, memory, tasks, retrieval, instructions, self.fallback)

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
        self.setup.tasks.given = open_task(verifier or self.setup.judge())
        task = self.setup.judge()
        learner = Learner(self.setup.pipeline(task), task, plan, on_progress, self.fallback)
        return learner.run(load_problems(problems, task))

    def ask(
        self,
        question: str,
        *,
        run: bool = False,
        claim: bool = False,
        decode: Decoding | None = None,
        samples: int = DEFAULT_SAMPLES,
        beams: int = DEFAULT_BEAMS,
        seed: int = 0,
        on_text: Callable[[str], None] | None = None,
    ) -> Answer:
        """Reuse a verified solution, or else ask the model, then the fallback, or else abstain.

        No entry is stored, but a fallback's reply waits for feedback under the answer's `id`.
        `run` also gives a query's columns and rows.

        A model is shown passages and rationales. `concat` puts them all in one prompt, and `vote`
        takes the commonest of `samples` replies to that. The others are RAG's: one prompt for each
        entry, with the entry summed out. The default is `concat`, or what a checkpoint was trained
        with. `on_text` receives the reply: piece by piece under `concat` if no later stage could
        replace it, and otherwise whole.

        With `claim`, the text is checked against the passages, and the answer is "supported",
        "refuted" or "not enough information".
        """
        sampling = Sampling(decode=decode, samples=samples, beams=beams, seed=seed)
        cascade = self.setup.cascade()
        answer = ask(cascade, question, sampling, on_text, claim=claim, run=run)
        if not (self.fallback and answer.stage == "fallback") or answer.answer is None:
            return answer
        review, under = Review(self.memory, self.setup.tasks), cascade.pipeline.instructions
        text = without_citations(answer.text) if answer.citations else answer.text
        said = (Query(Problem(answer.question)), text, answer.sources, self.fallback.name)
        name = review.hold(new_id(), "direct", *said, "", under, self.setup.retrieval.where)
        review.check_unaided(name)
        return replace(answer, id=name)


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
