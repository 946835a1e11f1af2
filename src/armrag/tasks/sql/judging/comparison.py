"""Compare a query's result with the reference's, whatever the order of its columns."""

from collections.abc import Iterable, Iterator
from typing import Self

from armrag.tasks.sql.database import MAX_ROWS, Reader, Row, Table
from armrag.tasks.sql.judging.reading import plain_form
from armrag.tasks.sql.judging.ties import Result
from armrag.tasks.sql.rows import (
    among,
    column_orders,
    distinct,
    is_empty,
    rearranged,
    same_rows,
)
from armrag.tasks.sql.text import parse_query


class QueryPair:
    """One order of the columns must serve for every row, on the data and on each copy of it."""

    def __init__(
        self, query: str, reference: str, dialect: str, orders: Iterable[tuple[int, ...]] = ()
    ) -> None:
        self.query = query
        self.reference = reference
        self.dialect = dialect
        self._trees = [parse_query(text, dialect) for text in (query, reference)]
        self._orders = list(orders)

    def with_texts(self, query: str, reference: str) -> Self:
        """The pair in other words, with its columns matched as they are here."""
        return type(self)(query, reference, self.dialect, self._orders)

    def is_trivial(self) -> bool:
        """Whether the two are one query, but for spacing and the capitals of keywords."""
        ours, theirs = (tree and tree.sql(self.dialect, comments=False) for tree in self._trees)
        return self.query == self.reference or (ours is not None and ours == theirs)

    def is_reworded(self, tables: list[Table]) -> bool:
        """Whether the two are one query, but for names, quotes and the order of conditions."""
        ours, theirs = (tree and plain_form(tree, self.dialect, tables) for tree in self._trees)
        return ours is not None and ours == theirs

    def agrees(self, given: list[Row], wanted: Result) -> bool:
        """Whether some order of the given columns makes a result that the reference allows."""
        if not given or not wanted.rows or len(given[0]) != len(wanted.rows[0]):
            return False
        orders = dict.fromkeys(self._candidates(given, wanted.rows))
        self._orders = [order for order in orders if wanted.allows(rearranged(given, order))]
        return bool(self._orders)

    def differs_on(self, read: Reader) -> bool:
        """Whether queries that agreed differ on other data, other than in how they treat ties."""
        given, wanted = (Result(read, text, self.dialect) for text in (self.query, self.reference))
        if (is_empty(given.rows) and is_empty(wanted.rows)) or len(wanted.rows) > MAX_ROWS:
            return False
        orders = [order for order in self._orders if wanted.allows(rearranged(given.rows, order))]
        self._orders = orders or self._orders
        if orders or given.is_open() or wanted.is_open() or self._picks_one(given, wanted):
            return False
        # Where tied rows look the same, MAX returns them all and LIMIT 1 returns one.
        return given.is_limited() == wanted.is_limited() or not any(
            same_rows(distinct(rearranged(given.rows, order)), distinct(wanted.rows), ordered=False)
            for order in self._orders
            if len(given.rows) != len(wanted.rows)
        )

    def _picks_one(self, given: Result, wanted: Result) -> bool:
        """Whether LIMIT 1 keeps one of the rows that tie for the reference's MAX or MIN."""
        return (
            given.is_first_only()
            and any(among(rearranged(given.rows, order), wanted.rows) for order in self._orders)
            and wanted.is_all_tied()
        )

    def _candidates(self, given: list[Row], wanted: list[Row]) -> Iterator[tuple[int, ...]]:
        width = len(wanted[0])
        yield tuple(range(width))
        ours, theirs = ([n.lower() for n in t.named_selects] if t else [] for t in self._trees)
        if len(set(ours)) == len(ours) == width and sorted(ours) == sorted(theirs):
            yield tuple(map(ours.index, theirs))  # the names say which column is which
        elif len(given) == len(wanted) and width > 1:
            yield from column_orders(given, wanted)
