"""Logs of a model's calls, and files for fine-tuning, read as requests with their verdicts.

A new format is a module that turns its rows into `records`, and a line in `_FORMATS`.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from armrag.core.errors import ArmragError, InputError, refuse_rows
from armrag.readers.logs import langfuse, openai, otel
from armrag.readers.logs.files import files_in, head_of, rows_in
from armrag.readers.logs.joining import Joiner
from armrag.readers.logs.records import Half, Logged, Record
from armrag.readers.problems import ProblemFile

LogFile = str | PathLike[str] | ProblemFile

_FORMATS = (
    (otel.is_otlp, otel.read_otlp),
    (openai.is_batch, openai.read_batch),
    (langfuse.is_langfuse, langfuse.read_langfuse),
    (openai.is_tuning, openai.read_tuning),
)
_TELLTALE = re.compile(
    rb"(?i)messages|custom_id|resource(?:spans|logs|metrics)|(?:trace|project|session)[ _-]?id"
)
_UNKNOWN = "this is no row of an OpenAI fine-tuning or batch file, of OTLP's JSON, or of Langfuse"


def is_log(file: ProblemFile) -> bool:
    """By its first row. A file whose fields the user names is one of problems."""
    path = Path(file.path).expanduser()
    if path.is_dir():
        return True
    if file.fields or not (path.is_file() or str(path) == "-"):  # a pipe can be read only once
        return False
    head = head_of(path)
    if head.startswith(b"PK\x03\x04") or not _TELLTALE.search(head.replace(b"\0", b"")):
        return False
    try:
        return bool(_reader(next(rows_in(path, file.encoding), (0, None))[1]))
    except InputError:
        return False  # the reader of problems says what is wrong


class Log:
    """Its requests, oldest first, as often as they are wanted. They are kept on disk."""

    def __init__(self, db: sqlite3.Connection, files: Sequence[ProblemFile], score: str | None):
        self._db, self._joiner, self._faults = db, Joiner(db), list[str]()
        db.execute("CREATE TABLE halves (name, is_response, body, source, place)")
        for file in files:
            source = file.source
            for path in files_in(Path(file.path).expanduser()):
                for line, row in rows_in(path, file.encoding):
                    self._add(partial(_records, row), source, f"{path}, line {line}")
        self._join_batches()
        refuse_rows(self._faults)
        if not (count := self._joiner.finish(score)):
            raise InputError(
                f"{files[0].path} holds no request to a model. Name its observations beside its "
                "scores, and check that prompts and replies were recorded."
            )
        self._chosen = {at for at, _ in files[0].chosen([(at, None) for at in range(count)])}

    def __len__(self) -> int:
        return len(self._chosen)

    def __iter__(self) -> Iterator[Logged]:
        return (each for at, each in enumerate(self._joiner) if at in self._chosen)

    def _add(self, read: Callable[[], Iterable[Record]], source: str, place: str) -> None:
        try:
            for record in read():
                if isinstance(record, Half):
                    values = (*record[:2], json.dumps(record.body), source, place)
                    self._db.execute("INSERT INTO halves VALUES (?, ?, ?, ?, ?)", values)
                else:
                    self._joiner.add(record, source, place)
        except ValueError as error:
            self._faults.append(f"{place}: {error}")
        except (AttributeError, LookupError, TypeError, OverflowError):
            self._faults.append(f"{place}: a field is missing, or holds the wrong kind of value")

    def _join_batches(self) -> None:
        self._db.execute("CREATE INDEX halves_by_name ON halves (name, is_response)")
        query = "SELECT * FROM halves ORDER BY is_response, rowid"
        others = "SELECT body FROM halves WHERE name = ? AND is_response = ?"
        sides = self._db.execute("SELECT DISTINCT is_response FROM halves").fetchall()
        for name, is_response, body, source, place in self._db.execute(query):
            if len(sides) == 1:
                raise InputError(
                    f"{place}: this is one half of a batch. Name its file of requests and its file "
                    "of responses together."
                )
            requests = {text for (text,) in self._db.execute(others, [name, False])}
            if is_response and not requests:
                self._faults.append(f"{place}: no request has the custom_id {name[:60]!r}")
            elif not is_response and requests != {body}:
                fault = f"another request has the custom_id {name[:60]!r} too, so import each batch"
                self._faults.append(f"{place}: {fault} alone")
            elif not is_response:
                responses = [text for (text,) in self._db.execute(others, [name, True])]
                self._add(partial(_batched, body, responses), source, place)


@contextmanager
def read_log(files: Sequence[LogFile], score: str | None = None) -> Iterator[Log]:
    """Files and folders as one log. It raises, naming the lines, unless every row can be read."""
    if not files:
        raise InputError("Name at least one file of the log.")
    named = [each if isinstance(each, ProblemFile) else ProblemFile(each) for each in files]
    with closing(sqlite3.connect("")) as db:  # a private file, which is gone once it is closed
        try:
            log = Log(db, named, score)
        except sqlite3.OperationalError as error:
            raise ArmragError(
                f"Cannot sort the log: {error}. Set TMPDIR to a larger disk."
            ) from error
        yield log


def _reader(row: Any) -> Callable[[Any], Iterable[Record]] | None:
    return next((read for fits, read in _FORMATS if isinstance(row, dict) and fits(row)), None)


def _records(row: Any) -> Iterable[Record]:
    if not (read := _reader(row)):
        raise ValueError(_UNKNOWN)
    return read(row)


def _batched(request: str, responses: Sequence[str]) -> Iterable[Record]:
    """A request that failed may have been sent again."""
    response = next(filter(None, map(json.loads, responses)), None)
    return [openai.joined(json.loads(request), response)]
