"""Decide whether a query is right, by running it beside the reference."""

from collections.abc import Hashable

from armrag.records import Problem, Verdict, alternatives
from armrag.verifiers.sql.database import MAX_ROWS, BadQueryError, Database, NoResultError, Row
from armrag.verifiers.sql.rows import outline, same_rows, untied_runs
from armrag.verifiers.sql.text import (
    find_sql,
    is_constant,
    is_ordered,
    opens_as_query,
    split_first,
    with_ties_broken,
)

_ROWS_TO_ADMIT = 1000
_NO_PROOF = "the reference query returns nothing, and so would many wrong ones"


class Judge:
    """Runs queries read-only and within limits."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def admit(self, query: str) -> Verdict:
        """Whether it is one read-only query that runs. That does not make it right."""
        try:
            self._run(query, _ROWS_TO_ADMIT)
        except BadQueryError as error:
            return Verdict(False, query, f"the query fails: {error}")
        except NoResultError as error:
            return Verdict(None, query, str(error))
        return Verdict(True, query)

    def ballot(self, extracted: str) -> Hashable | None:
        """The query's result."""
        try:
            return outline(self._run(extracted, MAX_ROWS)) or None
        except (BadQueryError, NoResultError):
            return None

    def check(self, extracted: str, problem: Problem) -> Verdict:
        """Whether a query returns the rows of the problem's reference."""
        try:
            given = self._run(extracted, MAX_ROWS + 1)
        except BadQueryError as error:
            return Verdict(False, extracted, f"the query fails: {error}")
        except NoResultError as error:
            return Verdict(None, extracted, str(error))
        verdicts = [self._compare(extracted, given, query) for query in self._queries(problem)]
        return max(verdicts, key=lambda verdict: (False, None, True).index(verdict.correct))

    def _compare(self, query: str, given: list[Row], reference: str) -> Verdict:
        try:
            wanted = self._reference_rows(reference)
        except (BadQueryError, NoResultError) as error:
            return Verdict(None, query, f"the reference query fails: {error}")
        dialect = self._database.dialect
        if _is_empty(given) and _is_empty(wanted):
            return Verdict(None, query, _NO_PROOF)
        if not self._agree(given, wanted, reference):
            return Verdict(False, query, "the rows differ from the reference's")
        if is_constant(query, dialect) and not is_constant(reference, dialect):
            return Verdict(False, query, "the query states a value instead of reading it")
        return Verdict(True, query)

    def _agree(self, given: list[Row], wanted: list[Row], reference: str) -> bool:
        dialect = self._database.dialect
        if not same_rows(given, wanted, ordered=False):
            return False
        if not is_ordered(reference, dialect) or same_rows(given, wanted, ordered=True):
            return True
        try:  # the reference does not order rows that tie
            rising, falling = (
                self._reference_rows(with_ties_broken(reference, dialect, len(wanted[0]), way))
                for way in ("ASC", "DESC")
            )
        except (BadQueryError, NoResultError):
            return False
        runs = untied_runs(rising, falling)
        return len(rising) == len(wanted) and all(
            same_rows(given[run], wanted[run], ordered=False) for run in runs
        )

    def audit(self, problem: Problem) -> Verdict:
        """Whether the reference can prove a query right."""
        try:
            results = [self._reference_rows(query) for query in self._queries(problem)]
        except BadQueryError as error:
            return Verdict(False, reason=f"the reference query fails: {error}")
        except NoResultError as error:
            return Verdict(None, reason=str(error))
        return Verdict(None, reason=_NO_PROOF) if all(map(_is_empty, results)) else Verdict(True)

    def _queries(self, problem: Problem) -> list[str]:
        texts = alternatives(problem.answer)
        return [find_sql(text) or text if "```" in text else text for text in texts]

    def _reference_rows(self, query: str) -> list[Row]:
        rows = self._run(query, MAX_ROWS + 1)
        if len(rows) > MAX_ROWS:
            raise NoResultError(f"the reference returns over {MAX_ROWS:,} rows")
        return rows

    def _run(self, sql: str, most: int) -> list[Row]:
        query, rest = split_first(sql)
        if rest:
            raise BadQueryError("there is more than one statement")
        if not opens_as_query(query):
            raise BadQueryError("only a query that reads, such as a SELECT, is allowed")
        rows = self._database.rows(query, most)
        if rows and not rows[0]:
            raise BadQueryError("it selects no column")
        return rows


def _is_empty(rows: list[Row]) -> bool:
    """No rows, or the lone NULL that an aggregate over no rows gives."""
    return all(value is None for row in rows for value in row)
