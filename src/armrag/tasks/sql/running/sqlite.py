"""A SQLite file, opened so that a query can only read it."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path

from armrag.core.errors import InputError
from armrag.tasks.sql.addresses import FORMS
from armrag.tasks.sql.database import (
    MAX_ROWS,
    BadQueryError,
    Contents,
    NoResultError,
    QueryError,
    Reader,
    Row,
    Snapshot,
    SqlData,
    Table,
    bounded,
)

_READING = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
)
_WRITING = frozenset({sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE})
_OUTAGES = ("BUSY", "LOCKED", "CANTOPEN", "IOERR", "CORRUPT", "NOTADB", "FULL", "TOOBIG")
_MAX_VALUE_BYTES = 2_000_000
_VIEW_HEAD = re.compile(r"\A.*?\bAS\s*(?=[(\s]*(?:SELECT|WITH|VALUES|--|/\*))", re.I | re.S)


def _authorise(action: int, name: str | None, *_details: str | None) -> int:
    # json_each, FTS and R*Tree prepare writes and ask these pragmas even when they are only read.
    # The connection is read-only, so a write that is run still fails.
    is_harmless = action == sqlite3.SQLITE_PRAGMA and name in {"data_version", "page_size"}
    is_allowed = action in _READING or action in _WRITING or is_harmless
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


@contextmanager
def _reported(seconds: float) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, ValueError, OverflowError) as error:
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if code == "INTERRUPT":
            raise NoResultError(f"the query ran for over {seconds:g} s") from error
        if code == "READONLY":
            raise BadQueryError("it would change the database") from error
        kind = NoResultError if code.startswith(_OUTAGES) else BadQueryError
        raise kind(str(error)) from error
    except MemoryError as error:
        raise NoResultError("the query ran out of memory") from error


def _read(connection: sqlite3.Connection, seconds: float, query: str, most: int) -> list[Row]:
    deadline = time.monotonic() + seconds
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
    connection.set_authorizer(_authorise)
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
    with _reported(seconds), closing(connection.execute(query)) as cursor:
        return bounded(cursor, most)


class _SqliteSnapshot:
    def __init__(self, connection: sqlite3.Connection, seconds: float) -> None:
        self._connection = connection
        self._seconds = seconds
        self._definitions: dict[str, str] = {}

    def rows(self, query: str, most: int) -> list[Row]:
        return _read(self._connection, self._seconds, query, most)

    def sample(self, table: Table, condition: str, most: int) -> list[Row]:
        columns = ", ".join(name for name, _ in table.columns)
        return self.rows(f"SELECT {columns} FROM {table.name} WHERE {condition}", most)

    @property
    def views(self) -> dict[str, str]:
        return {_quote(name): _VIEW_HEAD.sub("", sql) for name, sql in self._view_statements}

    @contextmanager
    def copy(self, contents: Contents, seconds: float) -> Iterator[Reader]:
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
            with _reported(seconds):
                for table, rows in contents:
                    copy.execute(self._definition(table))
                    marks = ", ".join("?" * len(table.columns))
                    copy.executemany(f"INSERT INTO {table.name} VALUES ({marks})", rows)
                for _, statement in self._view_statements:
                    copy.execute(statement)
                copy.execute("PRAGMA query_only = ON")
            yield partial(_read, copy, seconds)

    @cached_property
    def _view_statements(self) -> list[Row]:
        return self.rows("SELECT name, sql FROM sqlite_master WHERE type = 'view'", MAX_ROWS)

    def _definition(self, table: Table) -> str:
        """The table's types and collations, without the constraints that changed rows may break."""
        if table.name not in self._definitions:
            parts = (f"{n} {kind} COLLATE {self._collation(table, n)}" for n, kind in table.columns)
            self._definitions[table.name] = f"CREATE TABLE {table.name} ({', '.join(parts)})"
        return self._definitions[table.name]

    def _collation(self, table: Table, column: str) -> str:
        # No pragma tells it, but a union compares as its first part does.
        probe = f"SELECT {column} FROM {table.name} WHERE 0 UNION SELECT 'a' UNION SELECT 'A'"
        return "NOCASE" if len(self.rows(probe, 2)) == 1 else "BINARY"


class SqliteData(SqlData):
    """Each query gets a fresh connection."""

    product = "SQLite"
    dialect = "sqlite"
    stamp_query = "SELECT sql FROM sqlite_master"

    def __init__(self, path: str, seconds: float) -> None:
        self._path = Path(path).expanduser().resolve()
        self._seconds = seconds
        self.name = str(self._path)
        try:
            self.rows("SELECT count(*) FROM sqlite_master", 1)
        except QueryError as error:
            fault = f"is no SQLite database ({error}), nor a DuckDB one"
            fault = fault if self._path.exists() else "does not exist"
            raise InputError(f"{self._path} {fault}. Use --verifier {FORMS}.") from error

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """One connection for several queries.

        It holds no transaction between them, since that would keep the application from writing.
        """
        with _reported(self._seconds):
            connection = self._connect()
        with closing(connection):
            yield _SqliteSnapshot(connection, self._seconds)

    def tables(self) -> list[Table]:
        """The schema, without views that no longer run, or the tables in which an index is kept."""
        found = []
        with _reported(self._seconds), closing(self._connect()) as connection:
            names = connection.execute(
                "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
                r"AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
            ).fetchall()
            shadows = _shadow_tables(connection)
            for name in (name for name in names if name not in shadows):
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
        address = f"{self._path.as_uri()}?mode=ro"
        connection = sqlite3.connect(address, uri=True, isolation_level=None)
        connection.text_factory = lambda data: data.decode(errors="surrogateescape")
        return connection


def _shadow_tables(connection: sqlite3.Connection) -> set[Row]:
    # A SQLite older than 3.37 ignores this pragma.
    listed = connection.execute("PRAGMA table_list")
    return {(name,) for _, name, kind, *_ in listed if kind == "shadow"}


@lru_cache(maxsize=10_000)
def _quote(name: str) -> str:
    """Quote a name only if SQLite needs it, since a model copies what it sees."""
    if re.fullmatch(r"[^\W\d]\w*", name):
        with closing(sqlite3.connect(":memory:")) as scratch, suppress(sqlite3.Error):
            scratch.execute(f"SELECT 1 AS {name}")
            return name
    return '"' + name.replace('"', '""') + '"'
