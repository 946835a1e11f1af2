"""`sql:`: the reply's query returns the same rows as the reference query."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence

from armrag.core.errors import InputError, require_extra
from armrag.core.records import Problem, Verdict
from armrag.tasks.base import Task
from armrag.tasks.sql.database import BadQueryError, Database, NoResultError, Row
from armrag.tasks.sql.judge import Judge
from armrag.tasks.sql.renaming import Renaming
from armrag.tasks.sql.schema import Schema, stamp
from armrag.tasks.sql.snapshot import Snapshot
from armrag.tasks.sql.solutions import query_in, with_query
from armrag.tasks.sql.sqlite import SqliteData

_QUICK_SECONDS = 1.0
"""The limit on a query that a request waits for."""


class SqlTask(Task):
    """Runs both queries, read-only and within limits."""

    answer_fields = ("sql", "query")

    def __init__(self, place: str, seconds: float = 10) -> None:
        self._database = _open(place, seconds)
        self._quick = _open(place, min(seconds, _QUICK_SECONDS))
        self._stamp: list[Row] | None = None
        self._known: Snapshot | None = None
        self._lock = threading.Lock()
        self._judging = Judge(self._database)
        self.name = f"sql:{self._database.name}"
        self.guidance = (
            f"Answer each question with one {self._database.product} query, and nothing else."
        )

    def system_prompt(self, instructions: str) -> str:
        """The schema, which holds no rows, then the user's instructions and the guidance."""
        return self._worded(self._snapshot().schema.describe(), instructions)

    def short_system_prompt(self, instructions: str) -> str:
        """With only the tables that the instructions name, if they name any."""
        named = self._snapshot().schema.describe(named_in=instructions)
        if not named:
            return self.system_prompt(instructions)
        is_defined = "create table" in instructions.lower()
        return self._worded("" if is_defined else named, instructions)

    def remarks(self, question: str, solutions: Sequence[str]) -> str:
        """The values that the question names, and the categories that the solutions filter on."""
        return self._snapshot().remarks(question, list(map(self._query, solutions)))

    def complete(self, solution: str, problem: Problem) -> str:
        """One query."""
        return with_query(solution, self.bare_reply(problem))

    def faults(self, replies: Sequence[str]) -> list[str]:
        """Each query is tried once for each schema. While the database is away, none is."""
        if not (replies and self._refresh()):
            return super().faults(replies)
        snapshot = self._known or self._snapshot()
        return [snapshot.fault(self._query(reply)) for reply in replies]

    def renaming(self, renames: Mapping[str, str]) -> Callable[[str], str]:
        """What gives a query the new names."""
        return Renaming(renames, self._database, self._snapshot().schema)

    def ballot(self, extracted: str) -> Hashable | None:
        """The query's result."""
        return self._judging.ballot(extracted)

    def run(self, reply: str) -> Verdict:
        """Whether the reply holds one read-only query that runs."""
        return self._judging.run(self._query(reply))

    def _extract(self, text: str) -> str | None:
        return query_in(text)

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        return self._judging.check(extracted, problem)

    def _audit(self, problem: Problem) -> Verdict:
        return self._judging.audit(problem)

    def _worded(self, schema: str, instructions: str) -> str:
        return "\n\n".join(filter(None, (schema, instructions, self.guidance)))

    def _query(self, reply: str) -> str:
        return self.extract(reply) or reply

    def _snapshot(self) -> Snapshot:
        self._refresh()
        if self._known is None:
            raise InputError(f"Cannot read the tables of {self._database.name}. Check it is there.")
        return self._known

    def _refresh(self) -> bool:
        """Read the schema again if it has changed. False if the database cannot say."""
        try:
            now = stamp(self._database)
            with self._lock:
                if now != self._stamp:
                    tables = self._database.tables()
                    if not self._known or tables != self._known.schema.tables:
                        self._known = Snapshot(self._quick, Schema(tables))
                    self._stamp = now
        except (BadQueryError, NoResultError):
            return False
        return True


def _open(place: str, seconds: float) -> Database:
    if not place.startswith(("postgresql://", "postgres://")):
        return SqliteData(place, seconds)
    require_extra("postgres", "Verifying on PostgreSQL", "psycopg")
    from armrag.tasks.sql.postgres import PostgresData

    return PostgresData(place, seconds)
