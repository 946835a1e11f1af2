"""A SQLite file, opened so that a query can only read it."""

import re
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from armrag.errors import InputError
from armrag.verifiers.sql.database import BadQueryError, NoResultError, Row, Table, bounded

_READING = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
)
_OUTAGES = ("BUSY", "LOCKED", "CANTOPEN", "IOERR", "CORRUPT", "NOTADB", "FULL", "TOOBIG")
_MAX_VALUE_BYTES = 2_000_000


def _authorise(action: int, table: str | None, *_details: str | None) -> int:
    # SQLite asks to update its schema table when it sets up json_each; read-only mode holds.
    internal = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or internal else sqlite3.SQLITE_DENY


class SqliteDatabase:
    """Each query gets a fresh connection."""

    product = "SQLite"
    dialect = "sqlite"

    def __init__(self, path: str, seconds: float) -> None:
        self._path = Path(path).expanduser().resolve()
        self._seconds = seconds
        self.name = str(self._path)
        try:
            self.rows("SELECT count(*) FROM sqlite_master", 1)
        except (BadQueryError, NoResultError) as error:
            fault = f"is no SQLite database ({error})" if self._path.exists() else "does not exist"
            raise InputError(
                f"{self._path} {fault}. Use --verifier sql:FILE or sql:postgresql://HOST/DATABASE."
            ) from error

    def rows(self, query: str, most: int) -> list[Row]:
        """Up to `most` rows of one read-only query."""
        deadline = time.monotonic() + self._seconds
        try:
            with closing(self._connect()) as connection:
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
                connection.set_authorizer(_authorise)
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
                return bounded(connection.execute(query), most)
        except (sqlite3.Error, ValueError) as error:
            code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            if code == "INTERRUPT":
                raise NoResultError(f"the query ran for over {self._seconds:g} s") from error
            kind = NoResultError if code.startswith(_OUTAGES) else BadQueryError
            raise kind(str(error)) from error
        except MemoryError as error:
            raise NoResultError("the query ran out of memory") from error

    def tables(self) -> list[Table]:
        """The schema, without views that no longer run."""
        found = []
        with closing(self._connect()) as connection:
            names = connection.execute(
                "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
                r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
            ).fetchall()
            for name in names:
                try:
                    columns = connection.execute(
                        "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden != 1", name
                    ).fetchall()
                except sqlite3.OperationalError:
                    continue
                links = connection.execute(
                    'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)', name
                )
                keys = [
                    f"FOREIGN KEY ({_quote(own)}) REFERENCES {_quote(table)}"
                    + (f"({_quote(other)})" if other else "")
                    for own, table, other in links
                ]
                found.append(Table(_quote(*name), [(_quote(n), t) for n, t in columns], keys))
        return found

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(f"file:{quote(bytes(self._path))}?mode=ro", uri=True)
        connection.text_factory = lambda data: data.decode(errors="surrogateescape")
        return connection


def _quote(name: str) -> str:
    """Quote a name only if SQLite needs it, since a model copies what it sees."""
    if re.fullmatch(r"[^\W\d]\w*", name):
        with closing(sqlite3.connect(":memory:")) as scratch, suppress(sqlite3.Error):
            scratch.execute(f"SELECT 1 AS {name}")
            return name
    return '"' + name.replace('"', '""') + '"'
