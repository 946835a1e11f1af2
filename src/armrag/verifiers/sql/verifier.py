"""`sql:`: the reply's query returns the same rows as the reference query."""

from collections.abc import Hashable
from functools import cached_property

from armrag.errors import require_extra
from armrag.records import Problem, Verdict
from armrag.verifiers.base import Verifier
from armrag.verifiers.sql import schema
from armrag.verifiers.sql.database import Database
from armrag.verifiers.sql.judge import Judge
from armrag.verifiers.sql.sqlite import SqliteDatabase
from armrag.verifiers.sql.text import find_sql


class SqlVerifier(Verifier):
    """Runs both queries, read-only and within limits."""

    answer_fields = ("sql", "query")

    def __init__(self, place: str, seconds: float = 10) -> None:
        self._database: Database
        if place.startswith(("postgresql://", "postgres://")):
            require_extra("postgres", "Verifying on PostgreSQL", "psycopg")
            from armrag.verifiers.sql.postgres import PostgresDatabase

            self._database = PostgresDatabase(place, seconds)
        else:
            self._database = SqliteDatabase(place, seconds)
        self._judging = Judge(self._database)
        self.name = f"sql:{self._database.name}"
        self.guidance = (
            f"Answer each question with one {self._database.product} query, and nothing else."
        )

    @cached_property
    def _schema(self) -> str:
        return schema.describe(self._database)

    def system_prompt(self, instructions: str) -> str:
        """The user's instructions or else the schema, and then the guidance."""
        return f"{instructions or self._schema}\n\n{self.guidance}"

    def ballot(self, extracted: str) -> Hashable | None:
        """The query's result."""
        return self._judging.ballot(extracted)

    def admit(self, reply: str) -> Verdict:
        """Whether the reply holds one read-only query that runs."""
        return self._judging.admit(self.extract(reply) or reply)

    def _extract(self, text: str) -> str | None:
        return find_sql(text)

    def _judge(self, extracted: str, problem: Problem) -> Verdict:
        return self._judging.check(extracted, problem)

    def _audit(self, problem: Problem) -> Verdict:
        return self._judging.audit(problem)
