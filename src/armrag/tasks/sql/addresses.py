"""Which databases' addresses may get the user's password. Anyone may have written a memory."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from armrag.core import consent
from armrag.core.errors import InputError, require_extra
from armrag.core.passwords import split_password
from armrag.tasks.sql.mysql_address import kept_login, read_address

POSTGRES = ("postgresql://", "postgres://")
MYSQL = ("mysql://", "mariadb://")
FORMS = "sql:FILE, sql:postgresql://HOST/DATABASE or sql:mysql://HOST/DATABASE"

# Others, such as hostaddr, service and passfile, can send one host's password to another.
_PLAIN = {"host", "port", "user", "dbname", "sslmode", "options", "application_name"}


def record_as_named(url: str) -> None:
    """The user has given this address. With no home to write in, they give it each time."""
    address = _without_password(url)
    with suppress(OSError, RuntimeError):
        consent.give(address)


def refuse_if_unnamed(url: str) -> None:
    """Raise if a remembered address could get a password that the user did not mean for it."""
    address = _without_password(url)
    with suppress(OSError, RuntimeError):
        if consent.is_given(address):
            return
    is_mysql = address.startswith(MYSQL)
    if (_could_get_mysql_password if is_mysql else _could_get_postgres_password)(address):
        raise InputError(
            f"This collection's verifier is the database {address}, which you have not named "
            f"before, and which could be sent your {'MySQL' if is_mysql else 'PostgreSQL'} "
            f"password. If you trust it, give this once: --verifier {shlex.quote(f'sql:{address}')}"
        )


def _without_password(url: str) -> str:
    return read_address(url).name if url.startswith(MYSQL) else split_password(url)[0]


def _could_get_mysql_password(url: str) -> bool:
    """A socket or a certificate proves who the user is, as a password does."""
    address, login = read_address(url), kept_login()
    if address.options.keys() - {"ssl-mode"} or address.options.get("ssl-mode") == "disabled":
        return True
    return bool(login.password) and login.host.lower() != address.host


def _could_get_postgres_password(address: str) -> bool:
    require_extra("postgres", "Verifying on PostgreSQL", "psycopg")
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        parts = conninfo_to_dict(address)
    except (ProgrammingError, ValueError):
        return True
    if parts.keys() - _PLAIN:
        return True
    named = os.environ.get("PGHOST", "")
    if named and {*str(parts.get("host", named)).split(",")} <= {*named.split(",")}:
        return False
    return any(map(os.environ.get, ("PGPASSWORD", "PGSERVICE"))) or _file_serves_any_host()


def _file_serves_any_host() -> bool:
    """Each other line of the password file names its own host."""
    usual = r"%APPDATA%\postgresql\pgpass.conf" if os.name == "nt" else "~/.pgpass"
    file = Path(os.environ.get("PGPASSFILE") or os.path.expanduser(os.path.expandvars(usual)))
    try:
        return any(line.startswith(b"*:") for line in file.read_bytes().splitlines())
    except OSError:
        return False
