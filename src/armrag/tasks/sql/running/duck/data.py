"""A DuckDB file, opened so that a query can only read its tables."""

import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from armrag.core.errors import InputError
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
)
from armrag.tasks.sql.running.duck.catalogue import Catalogue, read_catalogue
from armrag.tasks.sql.running.duck.sessions import Session, session
from armrag.tasks.sql.running.shadowing import sampled, shadowed

# Others may act on the engine, or run SQL from a string, even when the configuration is locked.
_HARMLESS_SOURCES = {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree"}
_NUMBER = re.compile(r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]*\)")
_CATALOGUE_SECONDS = 10
_COARSEST_CLOCK = 2

_T = TypeVar("_T")


class _DuckSnapshot:
    def __init__(
        self, opened: Session, seconds: float, catalogue: Callable[[Session], Catalogue]
    ) -> None:
        self._session = opened
        self._seconds = seconds
        self._read_catalogue = catalogue

    def rows(self, query: str, most: int) -> list[Row]:
        for name in sorted(self._table_functions(query) - _HARMLESS_SOURCES):
            if name not in self._catalogue.table_macros:
                raise BadQueryError(f"it calls {name}, and may read only the database's tables")
        return self._session.read(query, most, self._seconds)

    def sample(self, table: Table, condition: str, most: int) -> list[Row]:
        # As text, a value of any type can be written back exactly.
        texts = ", ".join(f"{name}::VARCHAR" for name, _ in table.columns)
        rows = self.rows(f"SELECT {texts} FROM {table.name} WHERE {condition} LIMIT {most}", most)
        numeric = [bool(_NUMBER.fullmatch(kind)) for _, kind in table.columns]
        return [tuple(map(sampled, row, numeric)) for row in rows]

    @property
    def views(self) -> dict[str, str]:
        return self._catalogue.views

    @contextmanager
    def copy(self, contents: Contents, seconds: float) -> Iterator[Reader]:
        copies = {table.name: _values(table, rows) for table, rows in contents}

        def read(query: str, most: int) -> list[Row]:
            sql = shadowed(query, "duckdb", copies, self.views, self._catalogue.reading_macros)
            return self._session.read(sql, most, seconds)

        yield read

    @cached_property
    def _catalogue(self) -> Catalogue:
        return self._read_catalogue(self._session)

    def _table_functions(self, query: str) -> set[str]:
        """Those that the query calls, as DuckDB's own parser finds them."""
        found = set()

        def note(node: dict[str, Any]) -> dict[str, Any]:
            if node.get("type") == "TABLE_FUNCTION":
                found.add(node["function"].get("function_name", "").lower())
            return node

        parsing = f"SELECT json_serialize_sql({_literal(query)})"
        [(text,)] = self._session.read(parsing, 1, self._seconds)
        try:
            tree = json.loads(text, object_hook=note)
        except RecursionError:
            raise NoResultError("the query is nested too deeply") from None
        if tree["error"]:
            raise BadQueryError(tree["error_message"].partition("\n")[0])
        return found


def _values(table: Table, rows: list[Row]) -> str:
    """A union compares as its first part does, so the copy keeps the columns' collations."""
    empty = f"SELECT {', '.join(name for name, _ in table.columns)} FROM {table.name} WHERE false"
    casts = ", ".join(f"col{at}::{kind}" for at, (_, kind) in enumerate(table.columns))
    values = ", ".join(f"({', '.join(map(_literal, row))})" for row in rows)
    return f"{empty} UNION ALL SELECT {casts} FROM (VALUES {values})" if rows else empty


def _literal(value: object) -> str:
    if value is None:
        return "NULL"
    return "'" + str(value).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


class DuckData(SqlData):
    """The file is open only while it is queried, since its lock keeps out any writer."""

    product = "DuckDB"
    dialect = "duckdb"
    stamp_query = """
        SELECT sql FROM duckdb_tables() UNION ALL
        SELECT sql FROM duckdb_views() WHERE NOT internal ORDER BY 1"""

    def __init__(self, path: Path, seconds: float) -> None:
        self._path = path
        self._seconds = seconds
        self._kept: dict[str, tuple[object, object]] = {}
        self.name = str(path)
        try:
            self.rows(self.stamp_query, MAX_ROWS)
        except QueryError as error:
            remedy = (
                "Close the program that has it open for writing, or give a copy of the file."
                if "lock" in str(error).split()
                else "Check the file. If a newer DuckDB wrote it, run: pip install --upgrade duckdb"
            )
            raise InputError(f"Cannot open {path}: {str(error).rstrip('.')}. {remedy}") from None

    def rows(self, query: str, most: int) -> list[Row]:
        """The stamp opens the file only if that has changed."""
        if query != self.stamp_query:
            return super().rows(query, most)
        return self._while_unchanged("stamp", self._stamp)

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """One transaction, in which the rows and `now()` stay the same."""
        with session(self._path) as opened:
            yield _DuckSnapshot(opened, self._seconds, self._catalogue)

    def tables(self) -> list[Table]:
        """Every table and view, in any schema."""
        with session(self._path) as opened:
            return self._catalogue(opened).tables

    def _stamp(self) -> list[Row]:
        with session(self._path) as opened:
            return opened.read(self.stamp_query, MAX_ROWS, _CATALOGUE_SECONDS)

    def _catalogue(self, opened: Session) -> Catalogue:
        def read(query: str, most: int) -> list[Row]:
            return opened.read(query, most, _CATALOGUE_SECONDS)

        return self._while_unchanged("catalogue", lambda: read_catalogue(read))

    def _while_unchanged(self, subject: str, find: Callable[[], _T]) -> _T:
        version, kept = self._version(), self._kept.get(subject)
        if not (version and kept and kept[0] == version):
            kept = self._kept[subject] = version, find()
        return cast("_T", kept[1])

    def _version(self) -> list[tuple[int, ...]]:
        """It differs once the file or its log is written to. Empty if the disk cannot tell yet."""
        version: list[tuple[int, ...]] = []
        for path in (self._path, Path(f"{self._path}.wal")):
            with suppress(OSError):
                state = path.stat()
                if state.st_mtime.is_integer() and time.time() - state.st_mtime < _COARSEST_CLOCK:
                    return []
                version.append((state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
        return version
