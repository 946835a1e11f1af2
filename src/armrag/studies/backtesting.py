"""Learn from the earlier part of a log, and see what reuse would have made of the later part."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from armrag.api import Solver
from armrag.core.errors import InputError
from armrag.core.forms import Form
from armrag.core.messages import Text, Turn
from armrag.core.prices import Price, Prices
from armrag.core.query import Query
from armrag.core.records import Problem, Progress, Usage
from armrag.learning.exchange import remember_task
from armrag.learning.logs import LogImport
from armrag.memory.collection import Memory
from armrag.models.base import estimate_tokens
from armrag.pipeline.pipeline import Sampling
from armrag.readers.logs import Log, LogFile, read_log
from armrag.readers.logs.records import Bill, Logged
from armrag.readers.schemas import SchemaLike, Tools, read_form
from armrag.studies.evaluation.calibrating import CalibrationReport, calibrate
from armrag.studies.evaluation.statistics import wilson_interval
from armrag.tasks import Task, Verifier
from armrag.tasks.choosing import TaskChoice

_MOST_REPLAYED = 2000
_OF_THE_TASK = ("verifier", "instructions", "tools", "schema")
_NEVER_REUSED = frozenset({"no question", "not text", "too long", "no context"})


@dataclass(frozen=True)
class Share:
    """So many `of` some requests, with a 95% interval. Of none, there is no share."""

    count: int
    of: int
    share: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True, kw_only=True)
class BacktestReport:
    """All but the first five are about the later requests that were replayed."""

    earlier: int
    later: int
    stored: int
    assumed: int
    """The earlier requests that had no verdict, and were taken to be right."""
    calibration: CalibrationReport
    answered: Share
    right: Share
    """Of the answers that a verdict decides."""
    agreed: Share
    """Of the answers to requests with no verdict: those that match the logged reply."""
    unchecked: int
    """Answers that differ from a reply that was judged wrong, or that cannot be compared."""
    tokens: int
    saved_tokens: int
    is_estimate: bool
    """Whether the log lacks some counts of tokens."""
    cost: float | None
    saved_cost: float | None


class _Replayed(NamedTuple):
    verdict: bool | None
    is_answered: bool
    is_right: bool | None
    bills: list[Bill]
    is_estimate: bool


def backtest(
    memory: Memory,
    *files: LogFile,
    verifier: Verifier | None = None,
    tools: Tools | None = None,
    schema: SchemaLike | None = None,
    score: str | None = None,
    max_error: float = 0.05,
    later: float = 0.25,
    judged_only: bool = False,
    price: Price | None = None,
    seed: int = 0,
    on_progress: Callable[[Progress], None] | None = None,
) -> BacktestReport:
    """Do `import` and `tune --max-error` in a scratch memory, and replay the `later` share.

    `memory` only lends its encoder, verifier and tools. Unless `judged_only`, an earlier reply
    with no verdict is learnt as if it had been approved. No model is called.
    """
    for name, share in (("--later", later), ("--max-error", max_error)):
        if not 0 < share < 1:
            raise InputError(f"{name} is {share:g}. Give a share between 0 and 1.")
    tasks, prices = TaskChoice(verifier, read_form(tools, schema)), Prices(price)
    with (
        read_log(files, score) as log,
        TemporaryDirectory() as folder,
        Memory(Path(folder, "armrag.db"), encoder=memory.encoder.load()[0]) as scratch,
    ):
        total = sum(1 for _ in _requests(log))
        if not 0 < (split := round(total * (1 - later))) < total:
            raise InputError(f"The log has {total} requests, which is too few to split. Give more.")
        scratch.update_settings({name: memory.settings().get(name) for name in _OF_THE_TASK})
        may_assume = not (judged_only or (tasks.given and not tasks.given.needs_reference))

        def is_assumed(row: Logged) -> bool:
            return may_assume and row.correct is None and not row.omission

        def earlier() -> Iterator[Logged]:
            return islice(_requests(log), split)

        learning = LogImport(scratch, tasks, None, earlier, trusts_unjudged=may_assume)
        if not (stored := learning.run(on_progress).stored):
            raise InputError(
                f"None of the earlier {split} requests can be learnt. To see why, import the log "
                "into a memory of its own."
            )
        remember_task(scratch, tasks, None)
        named = tasks.given or scratch.settings().get("verifier") or "exact"
        solver = Solver("none", scratch, verifier=named)
        tuned = calibrate(solver, max_error=max_error, seed=seed, on_progress=on_progress)
        places = range(split, total)
        drawn = {*random.Random(seed).sample(places, min(len(places), _MOST_REPLAYED))}
        replayed: list[_Replayed] = []
        for row in (row for at, row in enumerate(_requests(log)) if at in drawn):
            under = row.instructions if learning.key(row) else ""
            replayed.append(_replayed(solver, row, under))
            if on_progress:
                on_progress(Progress("Replaying", len(replayed), len(drawn)))
        assumed = sum(map(is_assumed, earlier()))
    answered = [each for each in replayed if each.is_answered]
    checked = [each for each in answered if each.is_right is not None]
    # Reuse stands in for a run's first call. The model still reads the tools' results.
    bills, saved = [b for each in replayed for b in each.bills], [e.bills[0] for e in answered]
    has_costs = price is not None or all(bill.cost is not None for bill in bills)
    return BacktestReport(
        earlier=split,
        later=total - split,
        stored=stored,
        assumed=assumed,
        calibration=tuned,
        answered=_share([each.is_answered for each in replayed]),
        right=_share([bool(each.is_right) for each in checked if each.verdict is not None]),
        agreed=_share([bool(each.is_right) for each in checked if each.verdict is None]),
        unchecked=len(answered) - len(checked),
        tokens=sum(bill.prompt_tokens + bill.output_tokens for bill in bills),
        saved_tokens=sum(bill.prompt_tokens + bill.output_tokens for bill in saved),
        is_estimate=any(each.is_estimate for each in replayed),
        cost=_cost(bills, prices) if has_costs else None,
        saved_cost=_cost(saved, prices) if has_costs else None,
    )


def _requests(log: Log) -> Iterator[Logged]:
    """A call that failed cost nothing, and was most likely made again."""
    return (row for row in log if row.omission != "failed")


def _replayed(solver: Solver, row: Logged, instructions: str) -> _Replayed:
    """As the proxy would serve it, which gives a model every request that follows other turns."""
    answer = None
    if row.is_first and row.omission not in _NEVER_REUSED:
        turns = (Turn("system", (Text(instructions),)),) if instructions else ()
        setup = replace(solver.setup, form=Form(row.tools) if row.tools else None)
        query = Query(Problem(row.question), turns=turns)
        answer = setup.cascade().run(query, Sampling()).accepted
    is_right = _is_right(answer.text, row, solver.setup.judge()) if answer else None
    bills = [*row.bills] or [Bill()]
    is_estimate = not any(bill.prompt_tokens or bill.output_tokens for bill in bills)
    if is_estimate:
        read = [row.instructions, *(turn["content"] for turn in row.context), row.question]
        read += [str(tool.to_json()) for tool in row.tools]
        counts = estimate_tokens("\n".join(read)), estimate_tokens(row.reply)
        bills = [Bill(*counts, bill.cost) for bill in bills]
    return _Replayed(row.correct, answer is not None, is_right, bills, is_estimate)


def _is_right(text: str, row: Logged, task: Task) -> bool | None:
    """To repeat a reply that was judged wrong is wrong, and to differ from it shows nothing."""
    if row.omission not in {"", "tool result"}:
        return None
    reference = task.extract(row.reply)
    if text == row.reply or not reference:
        is_same: bool | None = text == row.reply
    else:
        is_same = task.judge(text, Problem(row.question, reference)).correct
    if row.correct is False:
        return False if is_same else None
    return is_same


def _share(marks: list[bool]) -> Share:
    count, n = sum(marks), len(marks)
    return Share(count, n, count / n, wilson_interval(count, n)) if n else Share(0, 0, None, None)


def _cost(bills: list[Bill], prices: Prices) -> float:
    costs = (
        prices.cost("model", Usage(1, bill.prompt_tokens, bill.output_tokens))
        if prices.model
        else bill.cost
        for bill in bills
    )
    return sum(filter(None, costs), 0.0)
