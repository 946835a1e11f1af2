"""Allow for what a query leaves open: the order of rows that tie, and which a LIMIT keeps."""

import re
from contextlib import suppress
from functools import lru_cache

from sqlglot import exp

from armrag.tasks.sql.database import (
    MAX_ROWS,
    QueryError,
    Reader,
    Row,
)
from armrag.tasks.sql.rows import among, comparable, same_rows, untied_runs
from armrag.tasks.sql.text import parse_query


class Result:
    """A query's rows, and the other results that it might as well have given."""

    def __init__(self, read: Reader, query: str, dialect: str) -> None:
        self._read = read
        self._query = query
        self._dialect = dialect
        self._extremes: dict[bool, list[list[Row]]] = {}
        self.rows = self._rows(query)

    def allows(self, given: list[Row]) -> bool:
        """Whether the query could have returned these rows."""
        if len(given) == len(self.rows):
            is_ordered, offset = _ending(self._query, self._dialect)
            if same_rows(given, self.rows, ordered=is_ordered):
                return True
            if offset is not None and self._fits_ties(given, offset):
                return True
        if not self.is_limited():
            return False
        is_ordered, _ = _ending(self._query, self._dialect)
        return any(same_rows(given, rows, ordered=is_ordered) for rows in self._both(whole=False))

    def is_limited(self) -> bool:
        """Whether the query has a LIMIT, at any depth."""
        return _has_limit(self._query, self._dialect)

    def is_open(self) -> bool:
        """Whether a LIMIT, at any depth, chooses among rows that tie."""
        return self.is_limited() and not all(
            same_rows(rows, self.rows, ordered=False) for rows in self._both(whole=False)
        )

    def is_first_only(self) -> bool:
        """Whether the query sorts its rows and keeps the first."""
        return len(self.rows) == 1 and _keeps_first(self._query, self._dialect)

    def is_all_tied(self) -> bool:
        """Whether there are several rows, and each equals one MAX or MIN."""
        for query in _extremes_sought(self._query, self._dialect) if self.rows[1:] else ():
            with suppress(QueryError):  # one that turns on the outer row cannot run alone
                return len(self._read(query, 2)) == 1
        return False

    def _rows(self, query: str) -> list[Row]:
        return comparable(self._read(query, MAX_ROWS + 1))

    def _fits_ties(self, given: list[Row], offset: int) -> bool:
        if not (both := self._both(whole=True)) or len(both[0]) < offset + len(given):
            return False
        rising, falling = both
        for run in untied_runs(rising, falling):
            part = given[max(0, run.start - offset) : max(0, run.stop - offset)]
            is_cut_short = run.stop > MAX_ROWS
            if part and not among(part, rising[run] + (falling[run] if is_cut_short else [])):
                return False
        return True

    def _both(self, *, whole: bool) -> list[list[Row]]:
        """The rows with ties broken one way and the other. `whole` lifts the last LIMIT."""
        if whole not in self._extremes:
            self._extremes[whole] = []
            width = len(self.rows[0]) if self.rows else 1
            for as_text in (False, True):  # some types, such as json, have no order of their own
                with suppress(QueryError):
                    queries = _untied(self._query, self._dialect, width, whole, as_text)
                    self._extremes[whole] = [self._rows(query) for query in queries]
                    break
        return self._extremes[whole]


@lru_cache(maxsize=64)
def _ending(query: str, dialect: str) -> tuple[bool, int | None]:
    """Whether the final rows are ordered, and how many are skipped, if ties can matter to them."""
    tree = parse_query(query, dialect)
    if tree is None:
        return bool(re.search(r"\bORDER\s+BY\b[^)]*$", query, re.IGNORECASE)), None
    last = _last(tree)
    is_ordered, offset = bool(last.args.get("order")), last.args.get("offset")
    if not (is_ordered or last.args.get("limit")) or (offset and not offset.expression.is_int):
        return is_ordered, None
    return is_ordered, int(offset.expression.name) if offset else 0


@lru_cache(maxsize=64)
def _has_limit(query: str, dialect: str) -> bool:
    tree = parse_query(query, dialect)
    return tree is not None and tree.find(exp.Limit, exp.Fetch) is not None


@lru_cache(maxsize=64)
def _keeps_first(query: str, dialect: str) -> bool:
    tree = parse_query(query, dialect)
    limit = tree and _last(tree).args.get("limit")
    is_one = isinstance(limit, exp.Limit) and limit.text("expression") == "1"
    return is_one and _ending(query, dialect) == (True, 0)


@lru_cache(maxsize=64)
def _extremes_sought(query: str, dialect: str) -> list[str]:
    """Each `(SELECT max(…) …)` or `min` that every row of the result must equal."""
    tree = parse_query(query, dialect)
    if tree is None or not (where := _last(tree).args.get("where")):
        return []
    parts = where.this.walk(prune=_is_no_conjunction)
    tests = (part for part in parts if isinstance(part, exp.EQ))
    sides = (side.unnest() for test in tests for side in test.iter_expressions())
    return [
        side.sql(dialect)
        for side in sides
        if isinstance(side, exp.Select) and isinstance(side.selects[0].unalias(), exp.Max | exp.Min)
    ]


def _is_no_conjunction(part: exp.Expr) -> bool:
    return not isinstance(part, exp.And | exp.Paren)


@lru_cache(maxsize=64)
def _untied(query: str, dialect: str, width: int, whole: bool, as_text: bool) -> list[str]:
    queries = []
    for is_falling in (False, True):
        if (tree := parse_query(query, dialect)) is None:
            return []
        last = _last(tree)
        limited = [part for part in tree.find_all(exp.Query) if part.args.get("limit")]
        for part in [last] if whole else limited:
            columns = width if part is last else len(part.selects)
            keys = _texts(part) if as_text else [exp.Literal.number(n + 1) for n in range(columns)]
            ordered = (
                exp.Ordered(this=key, desc=is_falling, nulls_first=not is_falling) for key in keys
            )
            part.order_by(*ordered, copy=False)
        if whole:
            last.set("limit", None)
            last.set("offset", None)
        queries.append(tree.sql(dialect))
    return queries


def _last(tree: exp.Query) -> exp.Query:
    """The part that orders and limits the final rows, within any brackets."""
    is_bare = isinstance(tree, exp.Subquery) and not (
        tree.args.get("order") or tree.args.get("limit")
    )
    return _last(tree.this) if is_bare and isinstance(tree.this, exp.Query) else tree


def _texts(query: exp.Query) -> list[exp.Expression]:
    values = [part.unalias() for part in query.selects if not part.is_star]
    if len(values) < len(query.selects):  # a table's name stands for its whole row
        clauses = (part for part in query.find_all(exp.From, exp.Join) if part.parent is query)
        values += [exp.column(clause.this.alias_or_name) for clause in clauses]
    return [exp.cast(value, "text") for value in values]
