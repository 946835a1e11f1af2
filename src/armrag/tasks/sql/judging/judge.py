"""Decide whether a query is right, by running it beside the reference."""

from functools import partial

from armrag.core.records import Problem, Verdict, alternatives
from armrag.tasks.sql.database import (
    MAX_ROWS,
    NoResultError,
    QueryError,
    Reader,
    Row,
    Snapshot,
    SqlData,
)
from armrag.tasks.sql.judging.chance import is_chance
from armrag.tasks.sql.judging.comparison import QueryPair
from armrag.tasks.sql.judging.reading import is_constant
from armrag.tasks.sql.judging.ties import Result
from armrag.tasks.sql.rows import comparable, is_empty
from armrag.tasks.sql.running.queries import fetch
from armrag.tasks.sql.text import find_sql, split_first

_NO_PROOF = "the reference query returns nothing, and so would many wrong ones"
_WEAK_PROOF = "both queries return only 0 or 1, and they cannot be compared on other data"
_BY_CHANCE = "the rows match only by chance: they differ on a changed copy of the data"


def judge(database: SqlData, query: str, problem: Problem) -> Verdict:
    """Whether a query returns the rows of the problem's reference, and not by chance."""
    try:
        with database.snapshot() as snapshot:
            given = comparable(fetch(snapshot.rows, query, MAX_ROWS + 1, database.dialect))
            verdicts = [_compare(database, snapshot, query, given, q) for q in _queries(problem)]
    except QueryError as error:
        return error.verdict(query)
    return max(verdicts, key=lambda verdict: (False, None, True).index(verdict.correct))


def audit(database: SqlData, problem: Problem) -> Verdict:
    """Whether the reference can prove a query right."""
    try:
        results = [_reference(database.rows, q, database.dialect).rows for q in _queries(problem)]
    except QueryError as error:
        return error.verdict(None, "the reference query")
    return Verdict(None, reason=_NO_PROOF) if all(map(is_empty, results)) else Verdict(True)


def _compare(
    database: SqlData, snapshot: Snapshot, query: str, given: list[Row], reference: str
) -> Verdict:
    dialect = database.dialect
    try:
        wanted = _reference(snapshot.rows, reference, dialect)
    except QueryError as error:
        return Verdict(None, query, f"the reference query fails: {error}")
    if is_empty(given) and is_empty(wanted.rows):
        return Verdict(None, query, _NO_PROOF)
    pair = QueryPair(split_first(query, dialect)[0], split_first(reference, dialect)[0], dialect)
    if not pair.agrees(given, wanted):
        return Verdict(False, query, "the rows differ from the reference's")
    if pair.is_trivial() or is_constant(reference, dialect):
        return Verdict(True, query)
    if is_constant(query, dialect):
        return Verdict(False, query, "the query states a value instead of reading it")
    chance = is_chance(database, snapshot, pair, given)
    if chance is None and all(value in (0, 1, None) for row in given for value in row):
        return Verdict(None, query, _WEAK_PROOF)
    return Verdict(False, query, _BY_CHANCE) if chance else Verdict(True, query)


def _reference(read: Reader, query: str, dialect: str) -> Result:
    wanted = Result(partial(fetch, read, dialect=dialect), query, dialect)
    if len(wanted.rows) > MAX_ROWS:
        raise NoResultError(f"the reference returns over {MAX_ROWS:,} rows")
    return wanted


def _queries(problem: Problem) -> list[str]:
    texts = alternatives(problem.answer)
    return [find_sql(text) or text if "```" in text else text for text in texts]
