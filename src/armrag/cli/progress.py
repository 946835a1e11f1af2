"""A progress bar on a terminal, and occasional plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Never

from armrag.cli.output import note
from armrag.core.records import Progress

_LINE_EVERY_SECONDS = 30
_BAR = "{desc}: {n_fmt}/{total_fmt} |{bar}| {elapsed}, {remaining} left{postfix}"


@contextmanager
def progress(counted: str | None = None) -> Iterator[Callable[[Progress], None]]:
    """A callback that shows progress. `counted` is the word for what goes well."""
    from tqdm import tqdm

    bar: tqdm[Never] | None = None
    stage, began, shown, first = "", 0.0, 0.0, 0

    def show(state: Progress) -> None:
        nonlocal bar, stage, began, shown, first
        now = time.monotonic()
        tokens = f", {state.tokens:,} tokens" if state.tokens else ""
        has_counts = counted and (state.solved or tokens)
        figures = f"{state.solved} {counted}{tokens}" if has_counts else ""
        figures = figures if state.loss is None else f"loss {state.loss:.3f}"
        if state.stage != stage:
            stage, began, shown, first = state.stage, now, now, state.done
            if bar is not None:
                bar.close()
            if sys.stderr.isatty():
                bar = tqdm(
                    desc=stage,
                    total=state.total,
                    initial=state.done,
                    bar_format=_BAR,
                    smoothing=0.02,
                    unit_scale=state.in_bytes,
                )
        if bar is not None:
            bar.set_postfix_str(figures, refresh=False)
            bar.update(state.done - bar.n)
        elif state.done == state.total or (state.done and now - shown > _LINE_EVERY_SECONDS):
            shown = now
            left = (now - began) * (state.total - state.done) / max(1, state.done - first)
            time_left = f"{tqdm.format_interval(left)} left" if left else ""
            share = f"{state.done}/{state.total}"
            share = f"{state.done / state.total:.0%}" if state.in_bytes else share
            parts = (f"{stage}: {share}", figures, time_left)
            note(", ".join(filter(None, parts)))

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()
