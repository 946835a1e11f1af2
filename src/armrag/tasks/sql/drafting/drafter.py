"""What drafting needs of one database."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from armrag.tasks.sql.drafting import history
from armrag.tasks.sql.drafting.pairs import Pair, schema_pairs
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.values import Values


@dataclass(frozen=True)
class Drafter:
    """For the schema at one moment."""

    schema: Schema
    values: Values
    dialect: str

    def pairs(self) -> Iterator[Pair]:
        """Questions and their queries, from the database alone."""
        return schema_pairs(self.schema, self.values, self.dialect)

    def templates(
        self, queries: Mapping[str, int]
    ) -> tuple[list[list[history.PastQuery]], Counter[str]]:
        """A history's usable queries by template, and the counts of the rest by reason."""
        return history.templates(queries, self.schema, self.dialect)

    def tidied(self, query: str) -> str:
        """Equal for queries that differ only in comments and in the length of their gaps."""
        return history.tidied(query, self.dialect)
