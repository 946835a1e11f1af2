"""Decide whether a query is right, by running it beside the reference."""

from collections.abc import Hashable
from functools import partial

from armrag.core.records import Problem, Verdict, alternatives
from armrag.tasks.sql.chance import is_chance
from armrag.tasks.sql.comparison import Comparison, result
from armrag.tasks.sql.database import (
    MAX_ROWS,
    BadQueryError,
    Database,
    NoResultError,
    Reader,
    Row,
    Snapshot,
)
from armrag.tasks.sql.reading import is_constant
from armrag.tasks.sql.rows import comparable, is_empty, outline
from armrag.tasks.sql.text import find_sql, opens_as_query, split_first
from armrag.tasks.sql.ties import Result

_ROWS_TO_ADMIT = 1000
_NO_PROOF = "the reference query returns nothing, and so would many wrong ones"
_WEAK_PROOF = "both queries return only 0 or 1, and they cannot be compared on other data"
_BY_CHANCE = "the rows match only by chance: they differ on a changed copy of the data"


class Judge:
    """Runs queries read-only and within limits."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def run(self, query: str) -> Verdict:
        """Whether it is one read-only query that runs. That does not make it right."""
        try:
            _run(self._database.rows, query, _ROWS_TO_ADMIT)
        except BadQueryError as error:
            return Verdict(False, query, f"the query fails: {error}")
        except NoResultError as error:
            return Verdict(None, query, str(error))
        return Verdict(True, query)

    def ballot(self, extracted: str) -> Hashable | None:
        """The query's result."""
        try:
            return outline(comparable(_run(self._database.rows, extracted, MAX_ROWS))) or None
        except (BadQueryError, NoResultError):
            return None

    def check(self, extracted: str, problem: Problem) -> Verdict:
        """Whether a query returns the rows of the problem's reference, and not by chance."""
        try:
            with self._database.snapshot() as snapshot:
                given = comparable(_run(snapshot.rows, extracted, MAX_ROWS + 1))
                verdicts = [
                    self._compare(snapshot, extracted, given, query) for query in _queries(problem)
                ]
        except BadQueryError as error:
            return Verdict(False, extracted, f"the query fails: {error}")
        except NoResultError as error:
            return Verdict(None, extracted, str(error))
        return max(verdicts, key=lambda verdict: (False, None, True).index(verdict.correct))

    def audit(self, problem: Problem) -> Verdict:
        """Whether the reference can prove a query right."""
        try:
            results = [self._reference(self._database.rows, q).rows for q in _queries(problem)]
        except BadQueryError as error:
            return Verdict(False, reason=f"the reference query fails: {error}")
        except NoResultError as error:
            return Verdict(None, reason=str(error))
        return Verdict(None, reason=_NO_PROOF) if all(map(is_empty, results)) else Verdict(True)

    def _compare(self, snapshot: Snapshot, query: str, given: list[Row], reference: str) -> Verdict:
        try:
            wanted = self._reference(snapshot.rows, reference)
        except (BadQueryError, NoResultError) as error:
            return Verdict(None, query, f"the reference query fails: {error}")
        if is_empty(given) and is_empty(wanted.rows):
            return Verdict(None, query, _NO_PROOF)
        dialect = self._database.dialect
        comparison = Comparison(split_first(query)[0], split_first(reference)[0], dialect)
        if not comparison.agrees(given, wanted):
            return Verdict(False, query, "the rows differ from the reference's")
        if comparison.is_trivial() or is_constant(reference, dialect):
            return Verdict(True, query)
        if is_constant(query, dialect):
            return Verdict(False, query, "the query states a value instead of reading it")
        chance = is_chance(self._database, snapshot, comparison, given)
        if chance is None and all(value in (0, 1, None) for row in given for value in row):
            return Verdict(None, query, _WEAK_PROOF)
        return Verdict(False, query, _BY_CHANCE) if chance else Verdict(True, query)

    def _reference(self, read: Reader, query: str) -> Result:
        wanted = result(partial(_run, read), query, self._database.dialect)
        if len(wanted.rows) > MAX_ROWS:
            raise NoResultError(f"the reference returns over {MAX_ROWS:,} rows")
        return wanted


def _queries(problem: Problem) -> list[str]:
    texts = alternatives(problem.answer)
    return [find_sql(text) or text if "```" in text else text for text in texts]


def _run(read: Reader, sql: str, most: int) -> list[Row]:
    query, rest = split_first(sql)
    if rest:
        raise BadQueryError("there is more than one statement")
    if not opens_as_query(query):
        raise BadQueryError("only a query that reads, such as a SELECT, is allowed")
    rows = read(query, most)
    if rows and not rows[0]:
        raise BadQueryError("it selects no column")
    return rows
