"""Make a query read given rows in place of its tables, which needs no right to write."""

from decimal import Decimal

from sqlglot import exp

from armrag.tasks.sql.database import NoResultError
from armrag.tasks.sql.tables import find_name, sources
from armrag.tasks.sql.text import parse_query


def shadowed(
    query: str, dialect: str, copies: dict[str, str], views: dict[str, str], functions: set[str]
) -> str:
    """`copies` has a query for each table's rows. `functions` may read the real tables."""
    aliases = {name: f"armrag_copy_{at}" for at, name in enumerate(copies)}
    defined = ", ".join(f"{aliases[name]} AS ({rows})" for name, rows in copies.items())
    tree = _redirected(query, dialect, aliases, views, functions)
    if dialect != "mysql":
        return f"WITH {defined} SELECT * FROM ({tree.sql(dialect, comments=False)}) AS result"
    # In MySQL a subquery loses its order, and cannot have two columns of one name.
    own = tree.args.get("with_")
    tree.set("with_", None)
    ctes = [
        defined,
        *(cte.sql(dialect, comments=False) for cte in (own.expressions if own else ())),
    ]
    opening = "WITH RECURSIVE" if own and own.recursive else "WITH"
    return f"{opening} {', '.join(ctes)} {tree.sql(dialect, comments=False)}"


def sampled(text: str | None, is_number: bool) -> str | Decimal | None:
    """A value that was read as text, so that it can be written back exactly."""
    number = Decimal(text) if text and is_number else None
    return number if number is not None and number.is_finite() else text


def _redirected(
    query: str, dialect: str, aliases: dict[str, str], views: dict[str, str], functions: set[str]
) -> exp.Query:
    tree = parse_query(query, dialect)
    if tree is None or any(call.name.lower() in functions for call in tree.find_all(exp.Anonymous)):
        raise NoResultError("the query cannot be run on a copy")
    for select in tree.find_all(exp.Select) if dialect == "postgres" else ():
        _group_by_all_that_is_selected(select)
    named = {source.name.lower() for source in sources(tree)}
    for column in tree.find_all(exp.Column):
        if column.table.lower() in named:  # or else it is a field of one of DuckDB's structs
            column.set("db", None)
            column.set("catalog", None)
    for source in sources(tree):
        alias = source.args.get("alias") or exp.TableAlias(this=source.this.copy())
        name = find_name(source, [*aliases, *views], dialect)
        if name is None:
            raise NoResultError(f"there is no copy of {source.name}")
        stand_in = (
            exp.Table(this=exp.to_identifier(aliases[name]))
            if name in aliases
            else exp.Subquery(this=_redirected(views[name], dialect, aliases, views, functions))
        )
        stand_in.set("alias", alias)
        for part in ("joins", "pivots"):
            stand_in.set(part, source.args.get(part))
        source.replace(stand_in)
    return tree


def _group_by_all_that_is_selected(select: exp.Select) -> None:
    """Grouping by a primary key lets a query use the row's other columns, but a copy has no key."""
    group = select.args.get("group")
    keys = [key.unalias() for key in group.expressions] if group else []
    keys = [_selected(select, key) for key in keys]
    if not group or not all(isinstance(key, exp.Column) for key in keys):
        return
    outputs = {part.alias for part in select.selects if part.alias}
    for part in filter(None, [*select.selects, select.args.get("order")]):
        for column in part.find_all(exp.Column):
            is_bare = column.find_ancestor(exp.AggFunc, exp.Anonymous, exp.Filter, exp.Select)
            if is_bare is select and (column.table or column.name not in outputs):
                group.append("expressions", column.copy())


def _selected(select: exp.Select, key: exp.Expr) -> exp.Expr:
    is_position = key.is_int and 0 < int(key.name) <= len(select.selects)
    return select.selects[int(key.name) - 1].unalias() if is_position else key
