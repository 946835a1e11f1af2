"""Tell whether two queries that return the same rows do so only by chance."""

import time
from decimal import Decimal

from armrag.tasks.sql.database import (
    QueryError,
    Row,
    Snapshot,
    SqlData,
    Table,
)
from armrag.tasks.sql.judging.comparison import QueryPair
from armrag.tasks.sql.judging.copies import Copies
from armrag.tasks.sql.judging.reading import QueryParts, read_by
from armrag.tasks.sql.judging.restating import restated
from armrag.tasks.sql.judging.samples import FEWEST_ROWS, Sample, take_samples

_COPIES = 36
_SECONDS_FOR_ALL = 10
_SECONDS_FOR_ONE = 1
_LEAST_TELLING = 1000


def is_chance(
    database: SqlData, snapshot: Snapshot, pair: QueryPair, rows: list[Row]
) -> bool | None:
    """Whether the queries differ on a changed copy of the data. None if nothing can tell."""
    try:
        tables = database.tables()
        if pair.is_reworded(tables):
            return False
        given, wanted = _readings(snapshot, pair, tables)
        if given is None or wanted is None:
            return None
        samples = take_samples(snapshot, [given, wanted], database.dialect)
    except QueryError:
        return None
    if _is_total_kept_twice(given, wanted, samples, rows):
        return False
    found = _differs_on_copies(snapshot, Copies(samples, given, wanted), pair)
    if found and (other := restated(snapshot, pair, given, wanted, rows)):
        return not _is_shown_equal(snapshot, other, tables)
    is_alike = given.tables.keys() == wanted.tables.keys() and given.stated == wanted.stated
    return False if found is None and is_alike else found


def _readings(snapshot: Snapshot, pair: QueryPair, tables: list[Table]) -> list[QueryParts | None]:
    texts = (pair.query, pair.reference)
    return [read_by(text, pair.dialect, tables, snapshot.views) for text in texts]


def _is_shown_equal(snapshot: Snapshot, pair: QueryPair, tables: list[Table]) -> bool:
    """Whether the queries are one, or else run on copies and agree on them all."""
    if pair.is_reworded(tables):
        return True
    given, wanted = _readings(snapshot, pair, tables)
    if given is None or wanted is None:
        return False
    try:
        samples = take_samples(snapshot, [given, wanted], pair.dialect)
    except QueryError:
        return False
    return _differs_on_copies(snapshot, Copies(samples, given, wanted), pair) is False


def _differs_on_copies(snapshot: Snapshot, copies: Copies, pair: QueryPair) -> bool | None:
    found, deadline = None, time.monotonic() + _SECONDS_FOR_ALL
    for number in range(_COPIES):
        try:
            with snapshot.copy(copies.make(number), _SECONDS_FOR_ONE) as read:
                if found := pair.differs_on(read):
                    break
        except QueryError:
            pass  # a changed row may cause a division by zero, or not fit its column
        if time.monotonic() > deadline:
            break
    return found


def _is_total_kept_twice(
    given: QueryParts, wanted: QueryParts, samples: dict[str, Sample], rows: list[Row]
) -> bool:
    """Whether other tables give the same long sum, as orders' totals and their lines do.

    That is no chance, though a copy that holds only some of the lines would part them.
    """
    ours, theirs = ({place.table for place in reading.outputs} for reading in (given, wanted))
    numbers = (float(v) for row in rows for v in row if isinstance(v, int | float | Decimal))
    return (
        bool(ours and theirs and not ours & theirs)
        and (given.sums or wanted.sums)
        and given.stated == wanted.stated
        and all(len(sample.rows) >= FEWEST_ROWS for sample in samples.values())
        and any(abs(number) >= _LEAST_TELLING or number % 1 for number in numbers)
    )
