"""Read a file that holds half of each pair: bare questions, or a history of queries."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from armrag.core.errors import InputError
from armrag.readers import statements as sql
from armrag.readers.fields import assign, plain
from armrag.readers.json_rows import Row, json_rows
from armrag.readers.problems import ProblemFile
from armrag.readers.tables import NoHeaderError, delimited_rows, workbook_rows
from armrag.readers.text import decode, read_bytes

MOST_BYTES, MOST_ROWS = 20 << 20, 100_000
_QUERY_FIELDS = (
    *("query", "queries", "sql", "sqlquery", "querytext", "sqltext", "statement"),
    *("querysampletext", "digesttext", "argument"),
)
_COUNT_FIELDS = ("calls", "count", "countstar", "executions", "executioncount")
_STRAY = 0.1
"""The share of lines that may be of the other kind."""
_FENCE = re.compile(r"\A\s*```\w*(?=\n)|(?<=\n)```\s*\Z")
_BULLET = re.compile(r"\A(?:[-*•]|\d{1,6}[.)])\s+")


@dataclass(frozen=True)
class Unpaired:
    """One of the two is empty. `queries` has how often each statement was run."""

    questions: Sequence[str] = ()
    queries: Counter[str] = field(default_factory=Counter)


def read_unpaired(file: ProblemFile) -> Unpaired:
    """Its content tells which it holds. The field given for the answer is that of the queries."""
    path, name = Path(file.path).expanduser(), str(file.path)
    is_large = path.is_file() and path.stat().st_size > MOST_BYTES
    if is_large or len(data := read_bytes(path)) > MOST_BYTES:
        raise InputError(f"{name} is over {MOST_BYTES >> 20} MB. Give its latest part.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or locked workbook. Save it as plain .xlsx or CSV.")

    def is_header(names: Iterable[str]) -> bool:
        try:
            return any(_fields(file, list(names)))
        except InputError:
            return True  # the ambiguity is reported once the rows are read

    try:
        if data.startswith(b"PK\x03\x04"):
            return _from_rows(file, workbook_rows(data, name, is_header, file.sheet))
        text, suffix = _FENCE.sub("", decode(data, name, file.encoding)), path.suffix.lower()
        if suffix in {".json", ".jsonl"} or re.match(r'\s*(?:\[\s*[{"]|{\s*")', text):
            return _from_rows(file, json_rows(text, name, is_header))
        first = text.strip().partition("\n")[0]
        has_header = is_header(re.split(r"[\t,;|]", first)) and not sql.is_statement(first)
        if text.strip() and (suffix in {".csv", ".tsv"} or has_header):
            return _from_rows(file, delimited_rows(text, name, is_header))
    except NoHeaderError as error:
        raise _no_field(file, error.found) from None
    return _from_text(file, text)


def _from_text(file: ProblemFile, text: str) -> Unpaired:
    if logged := sql.logged(text):
        return _history(file, [(1, each) for found in logged for each in sql.statements(found)])
    lines = [*enumerate(sql.with_whole_selects(sql.without_comments(text)).split("\n"), 1)]
    opening = [row for row in lines if sql.is_statement(row[1])]
    worded = [row for row in lines if sql.is_sentence(row[1])]
    if _is_history(file, opening, worded):
        return _history(file, [(1, each) for each in sql.statements(text)])
    asked = [(line, _BULLET.sub("", each.strip())) for line, each in enumerate(text.split("\n"), 1)]
    rows = [(line, {"question": each}) for line, each in asked if each and each[0] != "#"]
    return _questions(replace(file, fields={}), rows)


def _from_rows(file: ProblemFile, rows: list[Row]) -> Unpaired:
    rows = [(line, {"text": row} if isinstance(row, str) else row) for line, row in rows]
    names = [*{key: None for _, row in rows if isinstance(row, dict) for key in row}]
    if "paragraphs" in names:  # SQuAD's layout
        return Unpaired([problem.question for problem in file.read(["question"])])
    asked, query = _fields(file, names)
    if not (asked or query):
        raise _no_field(file, names) if rows else _empty(file)

    def cells(name: str) -> list[Row]:
        found = ((line, row.get(name)) for line, row in rows if isinstance(row, dict))
        return [(line, cell) for line, cell in found if isinstance(cell, str) and cell.strip()]

    if asked and query and any(sql.is_statement(text) for _, text in cells(query)):
        raise InputError(
            f"{file.path} has both questions and queries. If they are right, store them with "
            f"armrag import. To draft from one, give --question-field {asked!r} or "
            f"--answer-field {query!r}."
        )
    texts = cells(chosen := asked or query)
    opening = [row for row in texts if sql.is_statement(row[1])]
    worded = [row for row in texts if sql.is_sentence(row[1].strip())]
    if "answer" not in file.fields and not _is_history(file, opening, worded):
        return _questions(replace(file, fields={"question": chosen}), rows)
    counter = next((name for name in names if plain(name) in _COUNT_FIELDS), "")
    found = [
        (_times(row.get(counter)), row[chosen].strip())
        for _, row in rows
        if isinstance(row, dict) and isinstance(row.get(chosen), str) and row[chosen].strip()
    ]
    return _history(file, found)


def _fields(file: ProblemFile, names: list[str]) -> tuple[str, str]:
    """The field of questions and that of queries. Where the user named one, only that."""
    known = {plain(name): name for name in names}
    if chosen := file.fields.get("answer"):
        return "", known.get(plain(chosen), "")
    if chosen := file.fields.get("question"):
        return known.get(plain(chosen), ""), ""
    query = next((known[name] for name in _QUERY_FIELDS if name in known), "")
    others = [name for name in names if name != query]
    return assign(others, ["question"], {}, ()).get("question", ""), query


def _is_history(file: ProblemFile, queries: list[Row], questions: list[Row]) -> bool:
    fewer, more = sorted((len(queries), len(questions)))
    if fewer > _STRAY * more:
        raise InputError(
            f"{file.path} could hold queries or questions: line {queries[0][0]} is SQL, and line "
            f"{questions[0][0]} is not. Put each kind in a file of its own, or mark remarks "
            "among queries with --."
        )
    return len(queries) > len(questions)


def _questions(file: ProblemFile, rows: list[Row]) -> Unpaired:
    problems = file.problems(_chosen(file, rows), ["question"])
    return Unpaired([problem.question for problem in problems])


def _history(file: ProblemFile, counted: list[Row]) -> Unpaired:
    queries = Counter[str]()
    for times, statement in _chosen(file, counted):
        queries[statement] += times
    return Unpaired(queries=queries)


def _chosen(file: ProblemFile, rows: list[Row]) -> list[Row]:
    if not (rows := file.chosen(rows)):
        raise _empty(file)
    if len(rows) > MOST_ROWS:
        raise InputError(f"{file.path} has over {MOST_ROWS:,} rows. Give --sample {MOST_ROWS}.")
    return rows


def _times(cell: object) -> int:
    """A count is whole, so a mark before three digits can only group thousands."""
    whole = re.match(r"\d{1,18}", re.sub(r"[,.'\u2019\s](?=\d{3}(?!\d))", "", str(cell).strip()))
    return max(1, int(whole[0])) if whole else 1


def _empty(file: ProblemFile) -> InputError:
    return InputError(f"{file.path} is empty. Give it one question or query to a line.")


def _no_field(file: ProblemFile, names: list[str]) -> InputError:
    seen = ", ".join(repr(name[:30]) for name in names[:12] if name) or "none"
    given = file.fields.get("answer") or file.fields.get("question")
    wanted = repr(given) if given else "'question' or 'query'"
    return InputError(
        f"{file.path}: no field is called {wanted} (found {seen}). Add a header row, or name the "
        "questions with --question-field or the queries with --answer-field."
    )
