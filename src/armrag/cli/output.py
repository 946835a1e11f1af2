"""Write results to standard output, and everything else to standard error."""

import io
import json
import logging
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO

from armrag.core.answers import Fact, Hit
from armrag.core.entries import Entry, Passage, Solution

# Stored text must not be able to move the cursor or retitle the terminal.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_reserved: list[TextIO] = []


def say(text: str = "", end: str = "\n") -> None:
    """A result."""
    print(_CONTROL.sub("", text), end=end, file=_results(), flush=True)


def note(text: str) -> None:
    """A message that is not a result."""
    print(_CONTROL.sub("", text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    """One line of JSON."""
    print(json.dumps(value), file=_results(), flush=True)


def summarise(args: SimpleNamespace, values: object, text: str) -> None:
    """A command's result, in the form that was asked for."""
    if args.json:
        say_json(values)
    else:
        say(text)


def say_table(rows: Sequence[Sequence[str]]) -> None:
    """Rows in columns, the first on the left and the rest on the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]))


def counted(count: int, noun: str) -> str:
    """As in "1 entry" and "2 entries"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count} {noun if count == 1 else plural}"


def say_chain(chain: Sequence[Fact]) -> None:
    """Each fact, with the number of its source."""
    say("Chain of facts:")
    for fact in chain:
        say(f"hop {fact.hop}: {fact.text} [{fact.number}: {fact.title or Path(fact.source).name}]")


def caption(entry: Entry) -> str:
    """A solution's question, or a passage's title or file."""
    own = entry.title if isinstance(entry, Passage) else ""
    return entry.question if isinstance(entry, Solution) else own or Path(entry.source).name


def say_hits(hits: Sequence[Hit]) -> None:
    """Numbered entries, each with its text."""
    for number, hit in enumerate(hits, 1):
        entry = hit.entry
        say(f"[{number}] {caption(entry)}".rstrip())
        say(textwrap.indent(entry.body, "    "))
        weights = (
            "" if hit.prior is None else f"prior {hit.prior:.2f}, posterior {hit.posterior:.2f}"
        )
        origin = f"{entry.origin}, {Path(entry.source).name}".rstrip(", ")
        origin = entry.place if isinstance(entry, Passage) else origin
        group = entry.group if isinstance(entry, Solution) else ""
        hop = f"hop {hit.hop}" if hit.hop else ""
        details = (hop, f"score {hit.score:.3g}", weights, group, origin, f"id {entry.id}")
        say(f"    ({', '.join(filter(None, details))})")


@contextmanager
def reserved_stdout() -> Iterator[None]:
    """Meanwhile, what others print goes to standard error: Ray, or a user's own verifier."""
    _reserved.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _reserved.pop()


def _results() -> TextIO:
    return _reserved[-1] if _reserved else sys.stdout


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())
        if record.exc_info:  # a fault of ours, in a server that goes on
            note(logging.Formatter().formatException(record.exc_info))


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show armrag's log, and survive a terminal that lacks some characters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it remarks on models' odd SQL
    logger, handler = logging.getLogger("armrag"), _StderrHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
