"""The child process that runs DuckDB. It is a script, and imports nothing of armrag's.

It reads pickled requests, and answers each with a status and a value.
"""

import faulthandler
import os
import pickle
import sys
from contextlib import suppress
from typing import Any

import duckdb

_MOST_MEMORY = 4 * 2**30
_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "memory_limit": "2GB",
    "threads": min(8, os.cpu_count() or 1),
}
_OUTAGES = (duckdb.OperationalError, duckdb.InternalError, duckdb.FatalException)

_Reply = tuple[str, Any]


class _File:
    _connection: duckdb.DuckDBPyConnection

    def open(self, path: str) -> _Reply:
        self._connection = duckdb.connect(path, read_only=True, config=_SETTINGS)
        # With no external access, a query could still read the database's own files as bytes.
        self._connection.execute(
            "SET enable_progress_bar = false; SET disabled_filesystems = 'LocalFileSystem';"
            "SET lock_configuration = true; BEGIN"
        )
        return "done", None

    def close(self) -> _Reply:
        self._connection.close()
        return "done", None

    def read(self, query: str, most: int, most_bytes: int) -> _Reply:
        """The rows, and the positions of the columns that are in single precision."""
        statements = self._connection.extract_statements(query)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            return "refused", "only one query that reads, such as a SELECT, is allowed"
        try:
            result = self._connection.execute(statements[0])
            singles = {at for at, column in enumerate(result.description) if column[1] == "FLOAT"}
            rows: list[tuple[Any, ...]] = []
            size = 0
            while len(rows) < most and (row := result.fetchone()) is not None:
                if (size := size + _size(row)) > most_bytes:
                    return "stopped", f"the result is over {most_bytes // 10**6} MB"
                rows.append(row)
            return "done", (rows, singles)
        except duckdb.Error:
            self._connection.execute("ROLLBACK; BEGIN")
            raise


def _size(value: object) -> int:
    if isinstance(value, dict):
        value = [*value.items()]
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else 8


def _answer(file: _File, action: str, arguments: list[Any]) -> _Reply:
    try:
        reply: _Reply = getattr(file, action)(*arguments)
    except (MemoryError, duckdb.OutOfMemoryException):
        return "stopped", "the query ran out of memory"
    except (duckdb.Error, ValueError, OverflowError) as error:
        message = str(error).strip().partition("\n")[0]
        return "stopped" if isinstance(error, _OUTAGES) else "refused", message
    return reply


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever DuckDB prints is no reply
    with suppress(ImportError, OSError, ValueError):
        import resource

        # DuckDB's own limit leaves out the values that its functions make.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    file = _File()
    reply: _Reply = "done", None
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        seconds, action, *arguments = pickle.load(sys.stdin.buffer)
        # DuckDB cannot be interrupted within a function. This ends the process, whatever it does.
        faulthandler.dump_traceback_later(seconds, exit=True)
        reply = _answer(file, action, arguments)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    with suppress(EOFError):
        _serve()
