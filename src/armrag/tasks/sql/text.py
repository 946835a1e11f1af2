"""Find the SQL in a reply."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice

import sqlglot
from sqlglot import exp

from armrag.tasks.spans import fenced_blocks

_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED = (
    r"""\b[Ee]'(?:[^'\\]|\\.)*+'|'[^']*+'|"[^"]*+"|`[^`\n]++`|\[[^\[\]'"\n/]*+\]"""
    r"|(?<![\w$])\$(?P<tag>\w*)\$.*?(?:\$(?P=tag)\$|\Z)"
)
MYSQL_COMMENT = r"(?:#|--(?![^\x00-\x20\x7f]))[^\n]*+|/\*.*?(?:\*/|\Z)"
MYSQL_QUOTED = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|`[^`]*+`?"""
_GAP = r"(?:\s|--[^\n]*+|/\*[^*]*+\*/)"
_NAME = r"""(?:"[^"\n]++"|`[^`\n]++`|\[[^\]\n]{1,200}+\]|\w++)"""
_CTE = (
    rf"WITH{_GAP}++(?:RECURSIVE{_GAP}++)?{_NAME}{_GAP}*+(?:\([^()]*+\){_GAP}*+)?"
    rf"AS{_GAP}*+(?:(?:NOT\s+)?MATERIALIZED\s*)?\("
)
_CHANGE = (
    r"(?:INSERT(?:\s+OR\s+\w+)?|REPLACE|MERGE)\s+INTO|DELETE\s+FROM|UPDATE\s+\S+\s+SET"
    r"|(?:DROP|CREATE|ALTER|TRUNCATE)\s+(?:(?:OR|REPLACE|TEMP\w*|UNIQUE|MATERIALIZED)\s+){0,3}"
    r"(?:TABLE|VIEW|INDEX|SCHEMA|DATABASE|TRIGGER)\b"
    r"|(?-i:(?:PRAGMA|ATTACH|VACUUM|TRUNCATE|GRANT|REVOKE|EXPLAIN)\b)"
)
_STATEMENT = rf"(?:\( *){{0,9}}\b(?:SELECT\b|{_CTE}|VALUES\s*\(|{_CHANGE})"
_OPENING = re.compile(rf"\s*{_STATEMENT}", re.IGNORECASE)
_START = re.compile(rf"(?:^|(?<=[:`]))[ \t]*+(?i:{_STATEMENT})|{_STATEMENT}", re.MULTILINE)
_QUERY = re.compile(r"(?:[\s(]|#[^\n]*+)*+(?:SELECT|WITH|VALUES|TABLE|FROM)\b", re.IGNORECASE)
_CLAUSES = (
    "SELECT|FROM|WHERE|GROUP|ORDER|HAVING|LIMIT|OFFSET|FETCH|WINDOW|JOIN|LEFT|RIGHT|FULL|INNER"
    "|CROSS|NATURAL|ON|USING|UNION|EXCEPT|INTERSECT|AND|OR|NOT|AS|INTO|FOR"
)
_MORE_SQL = re.compile(
    rf"\s*(?:[(),=<>+|/]|(?:{_CLAUSES}|{_CLAUSES.lower()})\b"
    rf"|(?i:{_CLAUSES})\b(?![^\n]*[.:!][ \t]*$))",
    re.MULTILINE,
)
_LINE_END = re.compile(r"(?<=\S)[ \t\r]*\n|\.(?= [A-Z]|\s*\Z)")
_BLANK_LINE = re.compile(r"[ \t\r]*\n[ \t\r]*\n")
_COMMENTS = re.compile(_COMMENT, re.DOTALL)
_SEMICOLON = re.compile(rf"{_COMMENT}|{_QUOTED}|(?P<end>;)", re.DOTALL)
_MYSQL_COMMENTS = re.compile(MYSQL_COMMENT, re.DOTALL)
_MYSQL_SEMICOLON = re.compile(rf"{MYSQL_COMMENT}|{MYSQL_QUOTED}|(?P<end>;)", re.DOTALL)
_ESCAPED_QUOTE = re.compile(r"""\\['"]""")
# Each is tried only on a text that has a sign of it, since it would take more prose for SQL.
_OTHER_DIALECTS = {
    "mysql": re.compile(r"""\\['"]|(?i:\b(?:SEPARATOR|XOR|STRAIGHT_JOIN|AGAINST|INDEX)\b)|# """),
    "duckdb": re.compile(r"\AFROM\b|//|\[[^\[\]]*+\]|(?i:\b(?:ASOF|POSITIONAL|COLUMNS|SAMPLE)\b)"),
}
_CLOSER = re.compile(rf"(?P<end>```|</\w+>|\[/\w+\]|<\|)|{_COMMENT}|{_QUOTED}", re.DOTALL)
_WRAPPED = re.compile(r'"(.+)"|\*\*(.+)\*\*', re.DOTALL)
_OPENING_TAG = re.compile(r"(?:<\w+>|\[\w+\])(?=[ \t]*(?:select|with)\s)", re.IGNORECASE)
_JSON_FIELD = re.compile(r'"(?:\w*(?:sql|query)\w*|answer)"\s*:\s*(?=")', re.IGNORECASE)
_ASIDE = re.compile(
    r"\b(?:also|too|as well|alternative\w*|optional\w*|another|you could|if you|in case"
    r"|for (?:example|instance|reference)|to (?:check|verify|confirm|test))\b",
    re.IGNORECASE,
)
_REVISION = re.compile(
    r"\b(?:actually|wait|sorry|mistake|wrong|correct(?:ed|ion)|fix(?:ed)?|final\w*|revised"
    r"|forgot|must|(?:I|we) (?:also )?(?:need|should)|the answer)\b",
    re.IGNORECASE,
)
_MOST_TRIES = 12
_LONGEST_PARSED = 50_000


def find_sql(text: str) -> str | None:
    """The query that a reply gives as its answer: fenced, in JSON, in tags or within prose."""
    if (fenced := _in_fences(text)) is not None:
        return fenced
    if (field := _in_json(text)) is not None:
        return _in_fences(field) or field.strip()
    return _in_prose(text)


def split_first(sql: str, dialect: str = "") -> tuple[str, str]:
    """The first statement, and whatever follows it other than comments.

    With no dialect, a backslash escapes a quotation mark only if the statement needs it to.
    """
    is_mysql = dialect == "mysql"
    marks, comments = (_MYSQL_SEMICOLON, _MYSQL_COMMENTS) if is_mysql else (_SEMICOLON, _COMMENTS)
    end = next((match.end() for match in marks.finditer(sql) if match["end"]), len(sql))
    first, rest = sql[:end], sql[end:]
    if not dialect and len(first) <= _LONGEST_PARSED and _ESCAPED_QUOTE.search(first):
        escaped = split_first(sql, "mysql")
        if escaped[0] != first and not parse_query(first, "postgres") and _parses(escaped[0]):
            return escaped
    return first, rest if comments.sub("", rest).strip("; \t\r\n") else ""


def opens_as_query(sql: str) -> bool:
    """Whether the first word is one that a query can have."""
    return bool(_QUERY.match(_COMMENTS.sub(" ", sql)))


def _in_fences(text: str) -> str | None:
    """The last block of SQL, unless the words before it offer it as an aside."""
    found, end = None, 0
    for language, code in fenced_blocks(text):
        start = text.find(code, end)
        lead_in, end = text[end:start], start + len(code)
        if "sql" in language or _OPENING.match(_COMMENTS.sub("", code)):
            is_aside = _ASIDE.search(lead_in) and not _REVISION.search(lead_in)
            if not (found and is_aside and opens_as_query(found)):
                found = code.strip()
    return found


def _in_json(text: str) -> str | None:
    first = _START.search(text)
    for field in islice(_JSON_FIELD.finditer(text), _MOST_TRIES):
        if first and "{" not in text[: first.start()]:
            break  # the JSON is a value within the query
        try:
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, field.end())
        except ValueError:
            continue
        if _OPENING.match(_COMMENTS.sub("", value)) or "```" in value:
            return str(value)
    return None


def _in_prose(text: str) -> str | None:
    """The first statement, passing over sentences that only use a word of SQL."""
    text = text.strip()
    if wrapped := _WRAPPED.fullmatch(text.rpartition(":\n")[2].strip()):
        text = wrapped[1] or wrapped[2]
    text = _OPENING_TAG.sub("\n", text)
    if text.startswith("FROM ") and _parses(statement := _statement(text)):  # as DuckDB allows
        return statement
    first, at = None, 0
    for _ in range(_MOST_TRIES):
        if not (start := _START.search(text, at)):
            break
        before, rest = text[: start.start()].rpartition("\n")[2], text[start.start() :]
        is_inline = before.endswith("`") and not before.endswith("```")
        line = rest.partition("`" if is_inline else "\n")[0]
        statement = line.strip() if is_inline else _statement(rest)
        is_mention = before.strip() or line.rstrip().endswith((".", ":"))
        if not is_mention or _parses(statement) or line.count("(") > line.count(")"):
            return statement
        first, at = first or statement, start.start() + len(line)
    return first


def _statement(text: str) -> str:
    """The statement that opens a text, without the prose or the closing tag after it."""
    end = next((match.start() for match in _CLOSER.finditer(text) if match["end"]), len(text))
    first, rest = split_first(text[:end])
    if _OPENING.match(rest):  # kept, so that the reply is judged on all that it would run
        return (first + rest).strip()
    cuts = list(islice(_cuts(first), 200))
    paragraphs = [cut for cut in cuts if _BLANK_LINE.match(first, len(cut))]
    tries = [first, *reversed(cuts[:_MOST_TRIES]), *cuts[_MOST_TRIES:][-_MOST_TRIES:]]
    return next(filter(_parses, [*tries, *paragraphs[:3]]), (*paragraphs, first)[0]).strip()


def _cuts(text: str) -> Iterator[str]:
    """The text up to each place at which prose may begin. A broken clause is not prose."""
    for end in _LINE_END.finditer(text[:_LONGEST_PARSED]):
        cut = text[: end.start()]
        is_open = cut.endswith(",") or cut.count("(") > cut.count(")")
        if not is_open and not _MORE_SQL.match(text, end.end()):
            yield cut


def _parses(sql: str) -> bool:
    if len(sql) > _LONGEST_PARSED or not opens_as_query(sql):
        return not opens_as_query(sql)  # a change is never passed over as prose
    return any(tree.selects for tree in _in_each_dialect(sql))


def table_query(query: str) -> exp.Query | None:
    """A well-formed query of some table, in any dialect."""
    return next((tree for tree in _in_each_dialect(query) if tree.find(exp.Table)), None)


def _in_each_dialect(query: str) -> Iterator[exp.Query]:
    others = (dialect for dialect, sign in _OTHER_DIALECTS.items() if sign.search(query))
    dialects = chain(("sqlite", "postgres"), others)
    return filter(None, (parse_query(query, dialect) for dialect in dialects))


def parse_query(query: str, dialect: str) -> exp.Query | None:
    """The first statement, if it is a query that sqlglot can read."""
    try:
        trees = sqlglot.parse(query, dialect=dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    if trees and isinstance(trees[0], exp.Values):
        return exp.select("*").from_(trees[0])
    return trees[0] if trees and isinstance(trees[0], exp.Query) else None
