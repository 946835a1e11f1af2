"""A query's shape: its skeleton, without values or aliases."""

import math
from collections import Counter

from sqlglot import exp

from armrag.core.records import digest
from armrag.tasks.shapes.base import Shape
from armrag.tasks.sql.text import find_sql, table_query

_RESULTS = {
    exp.Count: "a count",
    exp.Sum: "a total",
    exp.Avg: "an average",
    exp.Max: "a maximum",
    exp.Min: "a minimum",
    exp.Div: "a ratio",
}
_CLAUSES = (exp.Where, exp.Group, exp.Order, exp.Having, exp.Join, exp.Select)
_WRAPPING = (exp.Identifier, exp.Alias, exp.TableAlias, exp.Paren)
_WHOLE_SHARE = 0.5
"""The weight of the skeleton as a whole, against that of all its pieces."""


def sql_shape(text: str) -> Shape | None:
    """None if the text holds no query of a table."""
    if not (tree := table_query(find_sql(text) or "")):
        return None
    nodes = [node for node in tree.dfs() if isinstance(node, exp.Expression)]
    pieces = [piece for node in nodes if (piece := _piece(node))]
    parts = {name: math.sqrt(count) for name, count in Counter(pieces).items()}
    whole = _WHOLE_SHARE * sum(parts.values())
    return Shape(parts | {digest(pieces): whole}, _name(tree))


def _piece(node: exp.Expression) -> str:
    if isinstance(node, _WRAPPING):
        return ""
    if isinstance(node, exp.Table):
        return f"table {node.name.lower()}"
    is_compared = isinstance(node.parent, exp.Predicate) and node.arg_key != "this"
    # SQLite reads a name in double quotation marks as text, if no column has it.
    is_text = isinstance(node, exp.Column) and not node.table and node.this.args.get("quoted")
    if isinstance(node, exp.Literal) or (is_text and is_compared):
        return "value"
    if isinstance(node, exp.Ordered):
        return "descending" if node.args.get("desc") else "ascending"
    clause = node.find_ancestor(*_CLAUSES)
    is_inner = bool((select := node.parent_select) and select.parent_select)
    what = node.name.lower() if isinstance(node, exp.Column | exp.Anonymous) else node.key
    return f"{what} in {'inner ' * is_inner}{clause.key}" if clause else what


def _name(tree: exp.Query) -> str:
    if isinstance(tree, exp.SetOperation):
        return f"{'a union' if isinstance(tree, exp.Union) else 'a comparison'} of two queries"
    found = (name for kind, name in _RESULTS.items() if any(s.find(kind) for s in tree.selects))
    inner = [select for select in tree.find_all(exp.Select) if select is not tree]
    is_extreme = any(s.find(exp.Max, exp.Min) for select in inner for s in select.selects)
    traits = {
        "across a join": tree.args.get("joins"),
        "by group": tree.args.get("group"),
        "for the top rows": tree.args.get("order") and tree.args.get("limit"),
        "at an extreme": is_extreme,
        "with a subquery": len(inner) - is_extreme == 1,
        "with several subqueries": len(inner) - is_extreme > 1,
    }
    return " ".join([next(found, "a lookup"), *(name for name, has in traits.items() if has)])
