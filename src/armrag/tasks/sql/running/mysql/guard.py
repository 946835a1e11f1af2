"""Refuse what a MySQL query can do even in a read-only transaction."""

import re

from armrag.tasks.sql.database import BadQueryError
from armrag.tasks.sql.text import MYSQL_COMMENT, MYSQL_QUOTED, opens_as_query

_INERT = re.compile(rf"{MYSQL_COMMENT}|{MYSQL_QUOTED}", re.DOTALL)
_EXECUTABLE = re.compile(r"/\*[Mm]?[!+]")
# A keyword may follow a number with no space, as in 1e0INTO.
_START, _END = r"(?<![a-z_$])", r"(?![a-z0-9_$])"
_CLAUSES = {
    rf"{_START}into{_END}": "INTO would write its result elsewhere",
    rf"{_START}(?:for\s+(?:update|share)|lock\s+in){_END}": "it would lock rows",
    r"\\": "it has a backslash outside any string",
}
_SERVER_FUNCTIONS = re.compile(
    rf"{_START}(?:load_file|get_lock){_END}|{_START}(?:sys_(?:exec|eval|get|set|bineval)"
    r"|(?:service|keyring|audit_log|audit_api|version_tokens|group_replication|spider"
    r"|asynchronous_connection|mysql_firewall|wsrep)_\w+)[^\w,)]*\("
)


def refuse_side_effects(query: str) -> None:
    """It finds strings and comments as the server does, in the modes that our sessions have."""
    if "\0" in query:
        raise BadQueryError("it holds a NUL")
    code = _INERT.sub(_blank, query).lower()
    if not opens_as_query(code):
        raise BadQueryError("only a query that reads, such as a SELECT, is allowed")
    for pattern, reason in _CLAUSES.items():
        if re.search(pattern, code):
            raise BadQueryError(reason)
    # A function's name may be quoted.
    with_names = _INERT.sub(lambda part: part[0] if part[0][0] == "`" else " ", query)
    if _SERVER_FUNCTIONS.search(with_names.lower()):
        raise BadQueryError("it calls a function that acts on the server")


def _blank(part: re.Match[str]) -> str:
    if _EXECUTABLE.match(part[0]):
        raise BadQueryError("it has a comment that the server would run, as /*! and /*+ are")
    return " "
