"""STaR (Zelikman et al. 2022): generate, verify, rationalise, and fine-tune the original model."""

import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from armrag.api import Solver
from armrag.core.entries import Solution
from armrag.core.errors import ArmragError, InputError
from armrag.core.query import Query
from armrag.core.records import Problem, Progress, problem_key
from armrag.memory.collection import Memory
from armrag.models.local.model import LocalModel
from armrag.pipeline.prompts import shown_reply
from armrag.studies.evaluation.experiment import evaluate, hold_out
from armrag.studies.evaluation.statistics import wilson_interval
from armrag.studies.training.loop import Schedule
from armrag.studies.training.lora import Pair, fine_tune
from armrag.studies.training.star_folder import Round, StarFolder
from armrag.tasks import Task
from armrag.tasks.problems import Problems

_log = logging.getLogger(__name__)

_GIVEN = {"star": "given"}
"""Marks the worked examples, so that they alone are hints."""


@dataclass(frozen=True)
class StarReport:
    """The model of round `best` is in `out`. Accuracies are on `held_out` problems."""

    out: str
    best: int
    held_out: int
    rounds: tuple[Round, ...]


def train_star(
    solver: Solver,
    problems: Problems,
    out: str | PathLike[str],
    *,
    rounds: int = 5,
    attempts: int = 1,
    rationalize: bool = True,
    examples: int = 3,
    split: float = 0.2,
    rank: int = 16,
    epochs: int = 2,
    batch_size: int = 8,
    learning_rate: float = 5e-4,
    save_every: int = 200,
    seed: int = 0,
    on_progress: Callable[[Progress], None] | None = None,
) -> StarReport:
    """Train until accuracy on a held-out `split` stops rising, and leave the best model in `out`.

    It starts from the rationales in the solver's memory, which it does not change, or if there
    are none, from the solutions of a few of the problems (`examples`).
    """
    schedule = Schedule(
        out=Path(out), epochs=epochs, batch_size=batch_size, save_every=save_every, seed=seed
    )
    if not isinstance(model := solver.model, LocalModel):
        raise InputError(
            "Only a local: model can be trained. For a hosted one, run learn, and then give its "
            "service the file from export --format chat."
        )
    if min(rounds, attempts, rank) < 1 or examples < 0:
        raise InputError("Give rounds, attempts and rank 1 or more, and examples 0 or more.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("train star runs in one process. Start it without accelerate launch.")
    held, taught = hold_out(solver, problems, split, seed)
    task = solver.setup.judge()
    given = _worked_examples(solver.memory, held, taught, examples, task)
    pipeline = solver.setup.pipeline(task)
    setup = (model.name, model.max_tokens, task.name, pipeline.instructions, pipeline.recall.k)
    data = (
        [[(p.question, p.answer) for p in part] for part in (held, taught)],
        [e.id for e in given],
    )
    plan = (attempts, rationalize, rank, epochs, batch_size, learning_rate, seed)
    folder = StarFolder(
        schedule.out, (setup, data, plan), pipeline.prompt(Query(held[0]), ()).system
    )
    run = _Run(solver, model, task, folder, given, held, on_progress)
    if not folder.rounds:
        began = time.process_time()
        folder.record(run.tested(0, began))
    while len(folder.rounds) <= rounds and folder.is_rising:
        number, began = len(folder.rounds), time.process_time()
        with run.solver(number, trained=folder.out if number > 1 else None) as teacher:
            learnt = teacher.learn(
                taught,
                attempts=attempts,
                rationalize=rationalize,
                seed=seed + number,
                on_progress=run.shown(number),
            )
            pairs = run.pairs(teacher.memory)
        if not pairs:
            raise ArmragError(
                f"In round {number} the model solved nothing. Give it worked examples, more "
                "--attempts or --max-tokens, or a stronger --model, in another --out."
            )
        if not learnt.solved + learnt.rationalized:
            _log.warning("Round %d solved nothing, so it trains on the examples alone.", number)
        own = replace(schedule, out=folder.out / f"round-{number}")
        fine_tune(
            model.folder, pairs, folder.model(number), own, rank, learning_rate, run.shown(number)
        )
        tested = replace(run.tested(number, began), examples=len(pairs))
        folder.record(replace(tested, solved=learnt.solved, rationalized=learnt.rationalized))
    return StarReport(str(folder.out), folder.best, len(held), tuple(folder.rounds))


def _worked_examples(
    memory: Memory, held: Sequence[Problem], taught: Sequence[Problem], count: int, task: Task
) -> list[Solution]:
    hidden = {problem_key(problem.question) for problem in held}
    active = (e for e in memory.stored.solutions() if e.status == "active")
    entries = [entry for entry in active if entry.problem not in hidden]
    if not entries:
        solved = (p for p in taught if p.rationale)
        entries = [
            Solution(question=p.question, rationale=p.rationale, answer=p.answer) for p in solved
        ]
        entries = entries[:count]
    return [
        replace(e, rationale=shown_reply(e, task), origin="imported", metadata=_GIVEN)
        for e in entries
    ]


@dataclass(frozen=True)
class _Run:
    original: Solver
    model: LocalModel
    task: Task
    folder: StarFolder
    given: list[Solution]
    held: list[Problem]
    on_progress: Callable[[Progress], None] | None

    @contextmanager
    def solver(self, number: int, trained: Path | None) -> Iterator[Solver]:
        """On a round's own collection. A trained model gets no hints, as in its training."""
        pipeline, model = self.original.setup.pipeline(self.task), self.model
        if trained:
            limits = {"max_tokens": model.max_tokens, "concurrency": model.concurrency}
            model = LocalModel(str(trained), window=model.window, **limits)
        own = self.original.memory.encoder
        memory = Memory(self.folder.memory, f"round-{number}", encoder=own.load()[0])
        with memory, closing(model):
            memory.remember(self.given)
            yield Solver(
                model,
                memory,
                instructions=pipeline.instructions,
                verifier=self.task,
                k=0 if trained else pipeline.recall.k,
                floor=-1,
                where=_GIVEN,
            )
        if trained and (converted := model.converted_folder):  # each round would leave one behind
            shutil.rmtree(converted, ignore_errors=True)

    def pairs(self, memory: Memory) -> list[Pair]:
        """A round's rationales, in a fixed order, without any that the window cannot hold."""
        pipeline, pairs = self.original.setup.pipeline(self.task), list[Pair]()
        for entry in sorted(memory.stored.solutions(), key=lambda entry: entry.id):
            messages = pipeline.prompt(Query(Problem(entry.asked, entry.answer)), ()).messages
            reply = self.model.target(entry.rationale)
            fits = self.model.count_tokens(messages) + len(reply) <= self.model.window
            if entry.status == "active" and fits:
                pairs.append((self.model.prompt_ids(messages), reply))
        return pairs

    def tested(self, number: int, began: float) -> Round:
        """A round's accuracy on the held-out problems."""
        arm = "dense" if self.given and not number else "none"
        with self.solver(number, self.folder.model(number) if number else None) as solver:
            found = evaluate(solver, self.held, [arm], on_progress=self.shown(number, "held out"))
        marks = [bool(outcome.correct) for outcome in found.outcomes[arm]]
        return Round(
            number=number,
            accuracy=sum(marks) / len(marks),
            interval=wilson_interval(sum(marks), len(marks)),
            cpu_seconds=round(time.process_time() - began, 1),
        )

    def shown(self, number: int, stage: str = "") -> Callable[[Progress], None]:
        """Progress, under the round's number."""

        def show(state: Progress) -> None:
            name = stage or ("attempts" if state.stage == "Round 1" else state.stage.lower())
            if self.on_progress:
                self.on_progress(replace(state, stage=f"Round {number}, {name}"))

        return show
