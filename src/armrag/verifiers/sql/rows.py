"""Compare two queries' results."""

import math
from collections import Counter
from collections.abc import Hashable
from decimal import Decimal
from itertools import pairwise
from typing import Any

from armrag.verifiers.sql.database import Row

_RELATIVE = 1e-6
_ABSOLUTE = 1e-9
_MOST_TO_PAIR = 500


def same_rows(given: list[Row], wanted: list[Row], *, ordered: bool) -> bool:
    """The same rows, as many times each. Whole numbers are exact; others have a tolerance."""
    if len(given) != len(wanted):
        return False
    if ordered:
        return all(map(_same_row, given, wanted))
    if all(map(_same_row, sorted(given, key=_order), sorted(wanted, key=_order))):
        return True
    # Sorting can separate rows whose floats are nearly equal, so pair off what is left.
    extra, missing = (Counter(map(_plain, a)) - Counter(map(_plain, b))
                      for a, b in ((given, wanted), (wanted, given)))  # fmt: skip
    unpaired = list(missing.elements())
    if len(unpaired) > _MOST_TO_PAIR:
        return False
    for row in extra.elements():
        partner = next((other for other in unpaired if _same_row(row, other)), None)
        if partner is None:
            return False
        unpaired.remove(partner)
    return True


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
    """Equal for results that differ only in order and rounding."""
    return tuple(sorted(_order(row)[0] for row in rows))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not math.isnan(value)


def _plain(row: Row) -> Row:
    return tuple(value if _is_number(value) else repr(value) for value in row)


def _order(row: Row) -> tuple[tuple[str, ...], list[float]]:
    rounded = tuple(f"{float(v):.9g}" if _is_number(v) else repr(v) for v in row)
    return rounded, [float(value) for value in row if _is_number(value)]


def _same_row(a: Row, b: Row) -> bool:
    return len(a) == len(b) and all(map(_same_value, a, b))


def _same_value(a: Any, b: Any) -> bool:
    if not (_is_number(a) and _is_number(b)):
        return bool(a == b) or repr(a) == repr(b)
    if math.isinf(a) or math.isinf(b) or (a == int(a) and b == int(b)):
        return bool(a == b)
    # However large the total, a cent's difference is a difference.
    near = abs(float(a) - float(b)) <= max(0.004, abs(float(b)) * 1e-13)
    return near and math.isclose(a, b, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
