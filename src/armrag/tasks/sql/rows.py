"""Compare two queries' results."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice, pairwise
from typing import Any
from uuid import UUID

from armrag.tasks.sql.database import Row, Single

_RELATIVE = 1e-6
_ABSOLUTE = 1e-9
_SINGLE = 1e-5
_MOST_TO_PAIR = 500
_MOST_ORDERS = 24
_WIDEST = 200
_CELLS_TO_TRY = 200_000


def comparable(rows: list[Row]) -> list[Row]:
    """Rows in which a day is the same whether it came as a date, a midnight or a text."""
    return [tuple(map(_comparable, row)) for row in rows]


def is_empty(rows: list[Row]) -> bool:
    """No rows, or the lone NULL that an aggregate over no rows gives."""
    return all(value is None for row in rows for value in row)


def distinct(rows: list[Row]) -> list[Row]:
    """Each row once."""
    return list({_plain(row): row for row in rows}.values())


def rearranged(rows: list[Row], order: tuple[int, ...]) -> list[Row]:
    """The rows with their columns in another order."""
    return [tuple(row[at] for at in order) for row in rows]


def column_orders(given: list[Row], wanted: list[Row]) -> Iterator[tuple[int, ...]]:
    """Orders of the given columns that give the wanted rows. The search has a fixed budget."""
    width = len(wanted[0])
    steps = iter(range(max(width * 4, _CELLS_TO_TRY // (len(wanted) * width))))
    ours, theirs = (
        [sorted(rearranged(rows, (at,)), key=_order) for at in range(width)]
        for rows in (given, wanted)
    )
    fitting = [
        [at for at in range(width) if same_rows(ours[at], column, ordered=True)]
        for column in theirs
    ]

    def extend(order: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        if len(order) == width:
            yield order
            return
        goal = [row[: len(order) + 1] for row in wanted]
        for at, _ in zip((a for a in fitting[len(order)] if a not in order), steps, strict=False):
            if same_rows(rearranged(given, (*order, at)), goal, ordered=False):
                yield from extend((*order, at))

    return islice(extend(()), _MOST_ORDERS if all(fitting) and width <= _WIDEST else 0)


def among(given: list[Row], offered: list[Row]) -> bool:
    """Whether each given row can be paired with an offered row of its own."""
    ours, theirs = Counter(map(_plain, given)), Counter(map(_plain, offered))
    extra, unpaired = ours - theirs, list((theirs - ours).elements())
    if extra.total() * len(unpaired) > _MOST_TO_PAIR**2:
        return False
    for row in extra.elements():
        partner = next((other for other in unpaired if _same_row(row, other)), None)
        if partner is None:
            return False
        unpaired.remove(partner)
    return True


def same_rows(given: list[Row], wanted: list[Row], *, ordered: bool) -> bool:
    """The same rows, as many times each. Whole numbers are exact; others have a tolerance."""
    if len(given) != len(wanted):
        return False
    if ordered:
        return all(map(_same_row, given, wanted))
    if all(map(_same_row, sorted(given, key=_order), sorted(wanted, key=_order))):
        return True
    # Sorting can separate rows whose floats are nearly equal, so pair off what is left.
    return among(given, wanted)


def untied_runs(rising: list[Row], falling: list[Row]) -> list[slice]:
    """The runs of tied rows in an ordered result, from its ties broken one way and the other."""
    ends, apart = [0], set[tuple[Row, int]]()
    seen: tuple[Counter[Row], Counter[Row]] = (Counter(), Counter())
    for at, pair in enumerate(zip(rising, falling, strict=False), 1):
        for counts, row in zip(seen, map(_plain, pair), strict=True):
            counts[row] += 1
            apart ^= {(row, counts[row])}
        if not apart or at == len(rising):
            ends.append(at)
    return [slice(start, end) for start, end in pairwise(ends)]


def outline(rows: list[Row]) -> Hashable:
    """Equal for results that differ only in rounding, and in the order of rows or columns."""
    keys = [_order(row)[0] for row in rows]
    columns = sorted(zip(*keys, strict=True), key=sorted)
    return tuple(sorted(zip(*columns, strict=True)))


def _comparable(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value
    return str(value) if isinstance(value, date | UUID) else value


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not math.isnan(value)


def _plain(row: Row) -> Row:
    return tuple(value if _is_number(value) else repr(value) for value in row)


def _order(row: Row) -> tuple[tuple[tuple[float, str], ...], list[float]]:
    rounded = tuple((float(f"{float(v):.9g}"), "") if _is_number(v) else (0, repr(v)) for v in row)
    return rounded, [float(value) for value in row if _is_number(value)]


def _same_row(a: Row, b: Row) -> bool:
    return len(a) == len(b) and all(map(_same_value, a, b))


def _same_value(a: Any, b: Any) -> bool:
    if not (_is_number(a) and _is_number(b)):
        return bool(a == b) or repr(a) == repr(b)
    if isinstance(a, Single) or isinstance(b, Single):
        return math.isclose(a, b, rel_tol=_SINGLE, abs_tol=_ABSOLUTE)
    if math.isinf(a) or math.isinf(b) or (a == int(a) and b == int(b)):
        return bool(a == b)
    # However large the total, a cent's difference is a difference.
    near = abs(float(a) - float(b)) <= max(0.004, abs(float(b)) * 1e-13)
    return near and math.isclose(a, b, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
