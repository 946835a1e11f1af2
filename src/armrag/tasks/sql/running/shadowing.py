"""Make a PostgreSQL query read given rows in place of its tables, which needs no right to write."""

from sqlglot import exp

from armrag.tasks.sql.database import Contents, NoResultError, Row, Table
from armrag.tasks.sql.tables import find_name, sources
from armrag.tasks.sql.text import parse_query

_DIALECT = "postgres"


def shadowed(query: str, contents: Contents, views: dict[str, str], functions: set[str]) -> str:
    """The query over these contents. `functions` are those that may read the real tables."""
    aliases = {table.name: f"armrag_copy_{at}" for at, (table, _) in enumerate(contents)}
    copies = ", ".join(f"{aliases[table.name]} AS ({_values(table, r)})" for table, r in contents)
    tree = _redirected(query, aliases, views, functions)
    return f"WITH {copies} SELECT * FROM ({tree.sql(_DIALECT, comments=False)}) AS result"


def _redirected(
    query: str, aliases: dict[str, str], views: dict[str, str], functions: set[str]
) -> exp.Query:
    tree = parse_query(query, _DIALECT)
    if tree is None or any(call.name.lower() in functions for call in tree.find_all(exp.Anonymous)):
        raise NoResultError("the query cannot be run on a copy")
    for select in tree.find_all(exp.Select):
        _group_by_all_that_is_selected(select)
    for column in tree.find_all(exp.Column):
        column.set("db", None)
    for source in sources(tree):
        alias = source.args.get("alias") or exp.TableAlias(this=source.this.copy())
        name = find_name(source, [*aliases, *views], _DIALECT)
        if name is None:
            raise NoResultError(f"there is no copy of {source.name}")
        stand_in = (
            exp.Table(this=exp.to_identifier(aliases[name]))
            if name in aliases
            else exp.Subquery(this=_redirected(views[name], aliases, views, functions))
        )
        stand_in.set("alias", alias)
        stand_in.set("joins", source.args.get("joins"))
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


def _values(table: Table, rows: list[Row]) -> str:
    casts = (f"column{at}::{kind} AS {name}" for at, (name, kind) in enumerate(table.columns, 1))
    listed = rows or [(None,) * len(table.columns)]
    values = ", ".join(f"({', '.join(map(_literal, row))})" for row in listed)
    return f"SELECT {', '.join(casts)} FROM (VALUES {values}) AS listed LIMIT {len(rows)}"


def _literal(value: object) -> str:
    if value is None:
        return "NULL"
    return "E'" + str(value).replace("\\", "\\\\").replace("'", "''") + "'"
