"""Find the tables that a query names, and tell which of the schema's each one means."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

_PART = re.compile(r'"(?:[^"]|"")*"|`(?:[^`]|``)*`|[^."`]+')


def sources(tree: exp.Expr) -> list[exp.Table]:
    """The tables and views that a query names, which leaves out its own CTEs and functions."""
    tables = (table for table in tree.find_all(exp.Table) if isinstance(table.this, exp.Identifier))
    return [table for table in tables if table.db or not _is_cte(table)]


def called(tree: exp.Expr) -> list[exp.Expr]:
    """The functions that a query reads as tables."""
    return [t.this for t in tree.find_all(exp.Table) if not isinstance(t.this, exp.Identifier)]


def find_name(source: exp.Table, names: Iterable[str], dialect: str) -> str | None:
    """Which of the schema's names a query means. The schema omits a default schema's name."""
    known = {_parts(name, dialect): name for name in names}
    schema, name = _parts_of(source, dialect)
    return known.get((schema, name)) or known.get(("", name))


def parts(name: str) -> list[str]:
    """A name that may be qualified and quoted, split at its dots."""
    return _PART.findall(name) or [name]


def bare(name: str) -> str:
    """The last part of a name, unquoted and in lower case."""
    last = parts(name)[-1]
    mark = last[:1]
    return (last[1:-1].replace(mark * 2, mark) if mark in {'"', "`"} else last).lower()


def _is_cte(table: exp.Table) -> bool:
    """Whether a WITH that is in force here defines the name."""
    within: list[exp.Expr] = []
    node = table.parent
    while node is not None:
        within.append(node)
        for cte in node.ctes if isinstance(node, exp.Query) else []:
            is_own = any(cte is outer for outer in within)
            if is_own and not isinstance(cte.this, exp.Union):
                break  # unless it recurs, a CTE sees only those before it
            if cte.alias.lower() == table.name.lower():
                return True
        node = node.parent
    return False


@lru_cache(maxsize=10_000)
def _parts(name: str, dialect: str) -> tuple[str, str]:
    with suppress(SqlglotError):
        return _parts_of(exp.to_table(name, dialect=dialect), dialect)
    return "", name.lower()


def _parts_of(table: exp.Table, dialect: str) -> tuple[str, str]:
    def folded(part: exp.Expr | None) -> str:
        keeps_case = dialect == "postgres" and part is not None and part.args.get("quoted")
        return "" if part is None else part.name if keeps_case else part.name.lower()

    return folded(table.args.get("db")), folded(table.this)
