"""A progress bar on a terminal, and occasional plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Never

from tqdm import tqdm

from armrag.cli.output import note
from armrag.records import Progress

_LINE_EVERY_SECONDS = 30
_BAR = "{desc}: {n_fmt}/{total_fmt} |{bar}| {elapsed}, {remaining} left{postfix}"


@contextmanager
def progress(counted: str | None = None) -> Iterator[Callable[[Progress], None]]:
    """A callback that shows progress. `counted` is the word for what goes well."""
    bar: tqdm[Never] | None = None
    stage, began, shown = "", 0.0, 0.0

    def show(state: Progress) -> None:
        nonlocal bar, stage, began, shown
        now = time.monotonic()
        figures = f"{state.solved} {counted}, {state.tokens:,} tokens" if counted else ""
        if state.stage != stage:
            stage, began, shown = state.stage, now, now
            if bar is not None:
                bar.close()
            if sys.stderr.isatty():
                bar = tqdm(desc=stage, total=state.total, bar_format=_BAR, smoothing=0.02)
        if bar is not None:
            bar.set_postfix_str(figures, refresh=False)
            bar.update(state.done - bar.n)
        elif state.done == state.total or (state.done and now - shown > _LINE_EVERY_SECONDS):
            shown, left = now, (now - began) * (state.total - state.done) / state.done
            time_left = f"{tqdm.format_interval(left)} left" if left else ""
            parts = (f"{stage}: {state.done}/{state.total}", figures, time_left)
            note(", ".join(filter(None, parts)))

    try:
        yield show
    finally:
        if bar is not None:
            bar.close()
