"""`sql:`: the reply's query returns the same rows as the reference query."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial

from armrag.core.errors import InputError
from armrag.core.records import Problem, Rows, Verdict
from armrag.tasks.base import FILLED, Task
from armrag.tasks.binding.base import Binder
from armrag.tasks.sql.binding import SqlBinder
from armrag.tasks.sql.database import (
    MAX_ROWS,
    QueryError,
    Row,
    SqlData,
)
from armrag.tasks.sql.drafting.drafter import Drafter
from armrag.tasks.sql.judging.judge import audit, judge
from armrag.tasks.sql.posing.remarks import Remarks
from armrag.tasks.sql.renaming import Renaming
from armrag.tasks.sql.running import open_database
from armrag.tasks.sql.running.queries import fault, result_outline, try_query
from armrag.tasks.sql.running.results import result_of
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.solutions import query_in, with_query
from armrag.tasks.sql.values import Lookup

_QUICK_SECONDS = 1.0
"""The limit on a query that a request waits for."""
_MOST_QUERIES = 20_000


class _Known:
    """What is kept for as long as the schema stays the same."""

    def __init__(self, database: SqlData, schema: Schema) -> None:
        self.schema = schema
        self.values = values = Lookup(database, schema)
        self.remarks = Remarks(values, schema, database.dialect)
        self.binder = SqlBinder(database, schema, values)
        self.fault = lru_cache(_MOST_QUERIES)(partial(fault, database, schema))


class SqlTask(Task):
    """Runs both queries, read-only and within limits."""

    answer_fields = ("sql", "query")
    is_runnable = can_fail = True
    retriever = FILLED

    def __init__(self, place: str, seconds: float = 10) -> None:
        self._database = open_database(place, seconds)
        self._quick = open_database(place, min(seconds, _QUICK_SECONDS))
        self._stamp: list[Row] | None = None
        self._known: _Known | None = None
        self._lock = threading.Lock()
        self.name = f"sql:{self._database.name}"
        self.guidance = (
            f"Answer each question with one {self._database.product} query, and nothing else."
        )

    def system_prompt(self, instructions: str) -> str:
        """The schema, which holds no rows, then the user's instructions and the guidance."""
        known = self._current()
        return self._worded(
            "" if known.remarks.has_tables else known.schema.describe(), instructions
        )

    def short_system_prompt(self, instructions: str) -> str:
        """With only the tables that the instructions name, if they name any."""
        named = self._current().schema.describe(named_in=instructions)
        if not named or self._current().remarks.has_tables:
            return self.system_prompt(instructions)
        is_defined = "create table" in instructions.lower()
        return self._worded("" if is_defined else named, instructions)

    def remarks(self, question: str, solutions: Sequence[str]) -> str:
        """The values that the question names, and the categories that the solutions filter on."""
        return self._current().remarks.about(question, list(map(self._query, solutions)))

    def binder(self) -> Binder | None:
        """For the schema as it now is. While the database is away, there is none."""
        return self._current().binder if self._refresh() else None

    def drafter(self) -> Drafter:
        """What drafts pairs for the schema as it now is."""
        known = self._current()
        return Drafter(known.schema, known.values(), self._database.dialect)

    def complete(self, solution: str, problem: Problem) -> str:
        """One query."""
        return with_query(solution, self.bare_reply(problem))

    def faults(self, replies: Sequence[str]) -> list[str]:
        """Each query is tried once for each schema. While the database is away, none is."""
        if not (replies and self._refresh()):
            return super().faults(replies)
        known = self._known or self._current()
        return [known.fault(self._query(reply)) for reply in replies]

    def renaming(self, renames: Mapping[str, str]) -> Callable[[str], str]:
        """What gives a query the new names."""
        return Renaming(renames, self._database, self._current().schema)

    def ballot(self, extracted: str) -> Hashable | None:
        """The query's result."""
        return result_outline(self._database, extracted)

    def run(self, reply: str) -> Verdict:
        """Whether the reply holds one read-only query that runs."""
        return try_query(self._database, self._query(reply))

    def result(self, reply: str) -> Rows:
        """The query's first rows."""
        return result_of(self._database, self._current().schema, self._query(reply))

    def _extract(self, text: str) -> str | None:
        return query_in(text)

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        return judge(self._database, extracted, problem)

    def _audit(self, problem: Problem) -> Verdict:
        return audit(self._database, problem)

    def _worded(self, schema: str, instructions: str) -> str:
        return "\n\n".join(filter(None, (schema, instructions, self.guidance)))

    def _query(self, reply: str) -> str:
        return self.extract(reply) or reply

    def _current(self) -> _Known:
        self._refresh()
        if self._known is None:
            raise InputError(f"Cannot read the tables of {self._database.name}. Check it is there.")
        return self._known

    def _refresh(self) -> bool:
        """Read the schema again if it has changed. False if the database cannot say."""
        try:
            now = self._database.rows(self._database.stamp_query, MAX_ROWS)
            with self._lock:
                if now != self._stamp:
                    tables = self._database.tables()
                    if not self._known or tables != self._known.schema.tables:
                        self._known = _Known(self._quick, Schema(tables))
                    self._stamp = now
        except QueryError:
            return False
        return True
