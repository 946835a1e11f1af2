"""Find the SQL in a reply, and read what a query asks for."""

import re
import sqlite3

import sqlglot
from sqlglot import exp

from armrag.records import storable
from armrag.verifiers.spans import fenced_blocks

_CTE = r"WITH\s+(?:RECURSIVE\s+)?\S+\s*(?:\([^()]*\)\s*)?AS\s*(?:(?:NOT\s+)?MATERIALIZED\s*)?\("
_CHANGE = r"INSERT\s+INTO|DELETE\s+FROM|UPDATE\s+\S+\s+SET|(?:DROP|CREATE|ALTER)\s+TABLE"
_STATEMENT = rf"(?:\( *){{0,9}}\b(?:SELECT\b|{_CTE}|VALUES\s*\(|{_CHANGE})"
_STARTS = (
    re.compile(_STATEMENT),
    re.compile(rf"(?:^|(?<=[:`]))[ \t]*{_STATEMENT}", re.IGNORECASE | re.MULTILINE),
)
_CLAUSE = (
    r"SELECT|FROM|WHERE|GROUP|ORDER|HAVING|LIMIT|JOIN|LEFT|INNER|UNION|EXCEPT|INTERSECT|AND|OR"
)
_PROSE = re.compile(
    rf"\n(?:[ \t]*\n(?![ \t)(,]|\n|--|(?i:{_CLAUSE})\b)"
    r"|(?=(?:This|That|The|It|Here|Note|Explanation)[ :]))"
)
_COMMENTS = re.compile(r"--[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LEAD_IN = re.compile(r"\A[^\n;]*:[ \t]*\n")
_WRAPPED = re.compile(r'"(.+)"|\*\*(.+)\*\*|<sql>(.+)</sql>', re.DOTALL | re.IGNORECASE)
_MOST_SEMICOLONS = 200


def find_sql(text: str) -> str | None:
    """The last fenced block of SQL, whole; or else the statement within the prose."""
    for language, code in reversed(fenced_blocks(text)):
        if "sql" in language or _STARTS[1].match(_COMMENTS.sub("", code).strip()):
            return code.strip()
    text = _LEAD_IN.sub("", text)
    if wrapped := _WRAPPED.fullmatch(text.strip()):
        text = next(filter(None, wrapped.groups()))
    starts = [match.start() for pattern in _STARTS if (match := pattern.search(text))]
    if not starts:
        return None
    start = min(starts)
    query = text[start:]
    if text[:start].endswith("`"):
        return query.partition("`")[0].strip()
    first, rest = split_first(_PROSE.split(query)[0])
    # A second statement is kept, so that the reply is judged on all that it would run.
    return (first + rest if _STARTS[1].match(rest.strip()) else first).strip()


def split_first(sql: str) -> tuple[str, str]:
    """The first statement, and whatever follows it other than comments."""
    for _, semicolon in zip(range(_MOST_SEMICOLONS), re.finditer(";", sql), strict=False):
        first = sql[: semicolon.end()]
        if sqlite3.complete_statement(storable(first.replace("\0", " "))):
            rest = sql[semicolon.end() :]
            return first, rest if _COMMENTS.sub("", rest).strip("; \t\r\n") else ""
    return sql, ""


def is_ordered(query: str, dialect: str) -> bool:
    """Whether the query orders its final rows."""
    tree = parse_query(query, dialect)
    if tree is None:
        return bool(re.search(r"\bORDER\s+BY\b[^)]*$", query, re.IGNORECASE))
    return bool(tree.args.get("order") or tree.unnest().args.get("order"))


def with_ties_broken(query: str, dialect: str, columns: int, direction: str) -> str:
    """An ordered query, further ordered by all its columns. If it cannot be parsed, as it is."""
    tree = parse_query(query, dialect)
    if tree is None or not tree.args.get("order"):
        return query
    keys = (f"{column} {direction}" for column in range(1, columns + 1))
    return tree.order_by(*keys, dialect=dialect).sql(dialect)


def is_constant(query: str, dialect: str) -> bool:
    """Whether the query certainly reads no table."""
    tree = parse_query(query, dialect)
    return tree is not None and tree.find(exp.Table) is None


def parse_query(query: str, dialect: str) -> exp.Query | None:
    """The first statement, if it is a query that sqlglot can read."""
    try:
        trees = sqlglot.parse(query, dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return trees[0] if trees and isinstance(trees[0], exp.Query) else None
