"""Lend child processes that run DuckDB, so that no query can stall or exhaust this one."""

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any, cast

from armrag.core.records import storable
from armrag.tasks.sql.database import (
    MAX_BYTES,
    BadQueryError,
    NoResultError,
    QueryError,
    Row,
    Single,
)

_MOST_THREADS, _MOST_IDLE = 4, 4
_OPENING_SECONDS = 60


class _Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self._requests = cast("IO[bytes]", self._process.stdin)
        self._replies = cast("IO[bytes]", self._process.stdout)
        try:
            pickle.load(self._replies)
        except EOFError:
            self.stop()
            raise NoResultError("DuckDB does not start; try: python -c 'import duckdb'") from None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, seconds: float, *request: object) -> Any:
        began = time.monotonic()
        try:
            pickle.dump((seconds, *request), self._requests)
            self._requests.flush()
            status, value = pickle.load(self._replies)
        except BaseException as error:
            self.stop()
            if not isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise
            if time.monotonic() - began >= seconds:
                raise NoResultError(f"the query ran for over {seconds:g} s") from None
            raise NoResultError("DuckDB stopped, and may have run out of memory") from None
        if status != "done":
            raise (BadQueryError if status == "refused" else NoResultError)(value)
        return value

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()


class _Pool:
    def __init__(self) -> None:
        self.empty()

    def empty(self) -> None:
        self._idle: list[_Worker] = []
        self._turns = threading.Semaphore(_MOST_THREADS)
        self._thread = threading.local()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """A thread that has its turn does not wait for another, which might never come."""
        has_turn = getattr(self._thread, "has_turn", False)
        with nullcontext() if has_turn else self._turns:
            self._thread.has_turn = True
            try:
                yield
            finally:
                self._thread.has_turn = has_turn

    def take(self) -> _Worker:
        with suppress(IndexError):
            while not (worker := self._idle.pop()).is_alive:
                worker.stop()
            return worker
        return _Worker()

    def put_back(self, worker: _Worker) -> None:
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(worker)
        else:
            worker.stop()

    def stop(self) -> None:
        while self._idle:
            self._idle.pop().stop()


_pool = _Pool()
atexit.register(_pool.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.empty)


class Session:
    """Opens the file at its first query, and again after one that ran for too long."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._worker: _Worker | None = None

    def read(self, query: str, most: int, seconds: float) -> list[Row]:
        """Up to `most` rows of one SELECT."""
        rows, singles = self._opened().ask(seconds, "read", storable(query), most, MAX_BYTES)
        return [_with_singles(row, singles) for row in rows] if singles else list(rows)

    def close(self) -> None:
        """Give up the file's lock."""
        if (worker := self._worker) and worker.is_alive:
            try:
                worker.ask(_OPENING_SECONDS, "close")
                _pool.put_back(worker)
            except QueryError:
                worker.stop()

    def _opened(self) -> _Worker:
        if self._worker and self._worker.is_alive:
            return self._worker
        self._worker, worker = None, _pool.take()
        try:
            worker.ask(_OPENING_SECONDS, "open", str(self._path))
        except QueryError as error:
            _pool.put_back(worker)
            raise NoResultError(str(error)) from None
        self._worker = worker
        return worker


@contextmanager
def session(path: Path) -> Iterator[Session]:
    """While it is open, no other process can write to the file."""
    with _pool.turn():
        try:
            yield (opened := Session(path))
        finally:
            opened.close()


def _with_singles(row: Row, singles: set[int]) -> Row:
    return tuple(Single(v) if at in singles and v is not None else v for at, v in enumerate(row))
