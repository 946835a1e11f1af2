"""Connect to MySQL, and read results within the limits on time, rows and size."""

import math
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pymysql
from pymysql.constants import FIELD_TYPE
from pymysql.converters import conversions
from pymysql.cursors import SSCursor

from armrag.tasks.sql.database import BadQueryError, NoResultError, Row, Single, bounded
from armrag.tasks.sql.mysql_address import Address, kept_login

_PATIENCE = 10
"""How many seconds the server has to answer, beyond a query's own limit."""
_TIMEOUTS = {1969, 3024}
# The server is short of something, is stopping, or waits for a lock.
_OUTAGES = {1021, 1030, 1037, 1038, 1040, 1041, 1053, 1114, 1203, 1205, 1213, 1226, 1317, 1412}
_OUTAGES |= {1927, 3170, 3636, 4031}
_CLIENT_ERRORS = range(2000, 3000)
# These change where a string or a name ends, or imply a mode that does.
_OTHER_SYNTAX = {"NO_BACKSLASH_ESCAPES", "ANSI_QUOTES", "ANSI", "ORACLE", "MSSQL", "DB2", "MAXDB"}
_OTHER_SYNTAX |= {"POSTGRESQL"}
_CONVERSIONS: dict[Any, Any] = {**conversions, FIELD_TYPE.FLOAT: Single}


class Server:
    """Makes connections. The first one settles how they are encrypted."""

    def __init__(self, address: Address, seconds: float) -> None:
        login, options = kept_login(), address.options
        password = login.password if address.password is None else address.password
        self._settings: dict[str, Any] = {
            "host": address.host,
            "port": address.port,
            "unix_socket": options.get("socket"),
            "user": address.user or login.user or None,
            "password": password.encode(errors="surrogateescape"),
            "database": address.database,
            "charset": "utf8mb4",
            "conv": _CONVERSIONS,
            "autocommit": None,
            "connect_timeout": _PATIENCE,
            "read_timeout": seconds + _PATIENCE,
            "write_timeout": _PATIENCE,
        }
        mode = options.get("ssl-mode", "preferred")
        if mode != "preferred":
            self._settings |= _encryption(mode, options)
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute("SELECT version()")
            self.is_mariadb = "mariadb" in cursor.fetchall()[0][0].lower()
            if mode == "preferred":  # or else PyMySQL loads every certificate for each connection
                cursor.execute("SHOW SESSION STATUS LIKE 'Ssl_cipher'")
                is_encrypted = any(cipher for _, cipher in cursor.fetchall())
                self._settings |= _encryption("required" if is_encrypted else "disabled", options)

    def connect(self) -> "pymysql.Connection[Any]":
        """It takes one statement at a time, and sends the server no file."""
        connection: pymysql.Connection[Any] = pymysql.connect(**self._settings)
        return connection


def _encryption(mode: str, options: dict[str, str]) -> dict[str, Any]:
    if mode == "disabled":
        return {"ssl_disabled": True}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify_identity"
    if mode == "required":
        context.verify_mode = ssl.CERT_NONE
    elif "ssl-ca" in options:
        context.load_verify_locations(options["ssl-ca"])
    else:
        context.load_default_certs()
    if "ssl-cert" in options:
        context.load_cert_chain(options["ssl-cert"], options.get("ssl-key"))
    return {"ssl": context}


class Session:
    """One read-only transaction. Closing its connection ends whatever a query set or locked."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._connection: pymysql.Connection[Any] | None = None
        self._modes: set[str] = set()

    def read(self, query: str, most: int, seconds: float, *, has_keys: bool = True) -> list[Row]:
        """Up to `most` rows. With no keys, the server cannot tell what a GROUP BY determines."""
        with _reported(seconds):
            connection = self._connection = self._connection or self._begin()
            modes = self._modes if has_keys else self._modes - {"ONLY_FULL_GROUP_BY"}
            limit = (
                f"max_statement_time = {max(seconds, 0.001):f}"
                if self._server.is_mariadb
                else f"max_execution_time = {math.ceil(seconds * 1000)}"
            )
            cursor = connection.cursor(SSCursor)
            try:
                cursor.execute(
                    f"SET SESSION {limit}, lock_wait_timeout = {math.ceil(seconds)}, "
                    f"sql_select_limit = {most}, sql_mode = '{','.join(sorted(modes))}'"
                )
                began = time.monotonic()
                cursor.execute(query.encode(errors="replace").decode())
                rows = bounded(iter(cursor.fetchone, None), most + 1)[:most]
            finally:
                if _abandon(cursor) or not connection.open:
                    self.close()
        if time.monotonic() - began >= seconds:  # a SLEEP that is cut short gives a value
            raise NoResultError(f"the query ran for over {seconds:g} s")
        return rows

    def close(self) -> None:
        """Another query would begin another transaction."""
        connection, self._connection = self._connection, None
        if connection:
            with suppress(pymysql.Error):
                connection.close()

    def _begin(self) -> "pymysql.Connection[Any]":
        try:
            connection = self._server.connect()
        except (pymysql.Error, OSError, RuntimeError) as error:
            raise NoResultError(message_of(error)) from None
        with connection.cursor() as cursor:
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            cursor.execute("START TRANSACTION READ ONLY")
            cursor.execute("SET SESSION timestamp = unix_timestamp(now(6))")  # one now() for all
            cursor.execute("SELECT @@sql_mode LIMIT 1")
            self._modes = {*cursor.fetchall()[0][0].split(",")} - _OTHER_SYNTAX - {""}
        return connection


def _abandon(cursor: SSCursor) -> bool:
    """Whether rows were still to come. PyMySQL has no public way to leave them unread."""
    result = getattr(cursor, "_result", None)
    if result is None or not result.unbuffered_active:
        return False
    result.unbuffered_active = False
    return True


def message_of(error: Exception) -> str:
    """The first line of what went wrong, without PyMySQL's number for it."""
    text = error.args[-1] if isinstance(error, pymysql.Error) and error.args else error
    return str(text).strip().partition("\n")[0] or "the connection was lost"


@contextmanager
def _reported(seconds: float) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise NoResultError("the result holds text that is not UTF-8") from None
    except pymysql.Error as error:
        code = next((part for part in error.args if isinstance(part, int)), 0)
        if code in _TIMEOUTS:
            raise NoResultError(f"the query ran for over {seconds:g} s") from None
        is_outage = not code or code in _OUTAGES or code in _CLIENT_ERRORS
        raise (NoResultError if is_outage else BadQueryError)(message_of(error)) from None
