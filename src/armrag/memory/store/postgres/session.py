"""The store's statements and values, in psycopg's terms."""

import re
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import psycopg
from psycopg import sql
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.pq import Format

from armrag.memory.store.database import Row

# PostgreSQL's text cannot hold NUL, so a character that Unicode leaves unused escapes it.
_ESCAPE = "\uffff"


class Connection(psycopg.Connection[Row]):
    """It keeps no state on the server, since a pooler may hand each transaction to another."""

    vector_schema: sql.Identifier
    settings: bytes
    """The statements that each transaction starts with."""

    def adapt(self, vector_type: int, vector_schema: str) -> None:
        """Teach it about vectors and NUL, and where the tables are."""
        adapters = self.adapters
        adapters.register_dumper(np.ndarray, type("Dumper", (_VectorDumper,), {"oid": vector_type}))
        adapters.register_loader(vector_type, _VectorLoader)
        adapters.register_dumper(str, _TextDumper)
        adapters.register_loader("text", _TextLoader)
        self.vector_schema = sql.Identifier(vector_schema)
        # Compiling would take longer than any of these queries.
        settings = sql.SQL("SET LOCAL search_path = armrag, {}; SET LOCAL jit = off")
        self.settings = settings.format(self.vector_schema).as_bytes(self)


class PostgresSession:
    """A `Session` on one connection."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def rows(self, query: str, *values: object) -> list[Row]:
        return self.connection.execute(_translated(query), values, binary=True).fetchall()

    def run(self, statement: str, *values: object) -> int:
        return self.connection.execute(_translated(statement), values).rowcount

    def run_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        self.connection.cursor().executemany(_translated(statement), rows)


@lru_cache(512)
def _translated(statement: str) -> bytes:
    statement = re.sub(r"(?<=[ (])\+(?=[a-z])", "", statement.replace("%", "%%"))
    return statement.replace("IN ?", "= ANY(?)").replace("?", "%s").encode()


class _VectorDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: Any) -> bytes:
        return struct.pack(">HH", len(obj), 0) + bytes(obj.astype(">f4").tobytes())


class _VectorLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> bytes:
        return np.frombuffer(data, ">f4", offset=4).astype("<f4").tobytes()


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return obj.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0").encode()


class _TextLoader(Loader):
    format = Format.BINARY

    def load(self, data: Buffer) -> str:
        return str(data, "utf-8").replace(f"{_ESCAPE}0", "\0").replace(f"{_ESCAPE}1", _ESCAPE)
