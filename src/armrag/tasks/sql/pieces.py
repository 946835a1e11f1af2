"""Read a query as pieces that can be swapped: what it selects, each filter, and its ending.

Queries that differ only in aliases, letter case or the order of their filters become one tree.
"""

import re
from collections import Counter
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from armrag.tasks.binding.pieces import Piece, Value, interleaved
from armrag.tasks.sql.names import Names
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.text import parse_query
from armrag.tasks.sql.values import literal

_MARK = re.compile("('?)\ue000(\\d+)\ue001\\1")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_MISWRITTEN = re.compile(
    r"(?i)\bmod\s*\(|\bas\s+(?:numeric|decimal|number|date|time|bool)\w*\s*[()]"
)
"""What sqlglot writes again with another meaning in SQLite."""
_ENDING = ("group", "having", "order", "limit", "offset")
_PLAIN = {"with_", "distinct", "expressions", "from_", "joins", "where", *_ENDING}
_CASES = ((exp.Lower, "lower"), (exp.Upper, "upper"))
_MATCHES = {exp.EQ: "is", exp.In: "is", exp.NEQ: "not", exp.Like: "like", exp.ILike: "like"}


def read_query(query: str, dialect: str, schema: Schema) -> Piece | None:
    """None if it cannot be parsed, or cannot be written again."""
    if "\ue000" in query or not (tree := parse_query(query, dialect)):
        return None
    if dialect == "sqlite" and _MISWRITTEN.search(query):
        return None
    try:
        return _Reading(tree, dialect, schema).query(tree, "")
    except (SqlglotError, ValueError, RecursionError):
        return None


def write_query(piece: Piece | Value, dialect: str) -> str:
    """A text is written by sqlglot, as the dialect needs."""
    if isinstance(piece, Value):
        return literal(piece.text, dialect) if piece.is_text else piece.text
    inner = [write_query(each, dialect) for each in piece.inner]
    if piece.members:
        return f" WHERE {' AND '.join(inner)}" if inner else ""
    return interleaved(piece.texts, inner)


def selected_column(tree: Piece) -> str:
    """As table.column, if a query selects just one, as it is."""
    shown = tree.inner[0] if tree.inner else None
    if not (isinstance(shown, Piece) and shown.role.startswith("answer")):
        return ""
    name, tables = shown.key.removeprefix("DISTINCT ").lower(), shown.role.split(": ")[1]
    return name if "." in name else f"{tables}.{name}"


def as_subquery(tree: Piece, instead_of: Value) -> Piece:
    """A query, with the roles that it would have in the place of a value."""
    shown, role = tree.inner[0], f"rows: {instead_of.place.partition(':')[0]}"
    assert isinstance(shown, Piece)
    columns = Piece(shown.role.replace("answer", "columns", 1) + role, shown.texts, shown.inner)
    return Piece(role, tree.texts, (columns, *tree.inner[1:]))


class _Reading:
    def __init__(self, tree: exp.Query, dialect: str, schema: Schema) -> None:
        self._dialect, self._schema = dialect, schema
        self._rename(tree, Names(tree, schema.columns))

    def query(self, node: exp.Expr, role: str) -> Piece:
        is_plain = all(name in _PLAIN or not arg for name, arg in node.args.items())
        if not (isinstance(node, exp.Select) and is_plain and node.args.get("from_")):
            return self._piece(role, [node])
        tables = " ".join(sorted(source.alias_or_name for source in _sources(node)))
        taken = {name: node.args.pop(name, None) for name in ("distinct", "where", *_ENDING)}
        shown = self._piece(
            f"{'columns' if role else 'answer'}: {tables}: {role}", node.selects, ", "
        )
        if distinct := taken["distinct"]:
            lead = f"{distinct.sql(self._dialect)} {shown.texts[0]}"
            shown = Piece(shown.role, (lead, *shown.texts[1:]), shown.inner)
        tests = [*_conjuncts(taken["where"].this)] if taken["where"] else []
        filters = Piece("", (), members=f"filter: {tables}")
        filters = filters.holding(
            self._piece("" if _is_join(test) else filters.members, [test]) for test in tests
        )
        ending = self._piece(f"ending: {tables}", [taken[n] for n in _ENDING if taken[n]], " ", " ")
        node.set("expressions", [exp.Var(this=_marked(0))])
        head = self._piece(role, [node], inner=[shown])
        return Piece(role, (*head.texts, "", ""), (*head.inner, filters, ending))

    def _piece(
        self,
        role: str,
        nodes: list[Any],
        joint: str = "",
        lead: str = "",
        inner: list[Piece | Value] | None = None,
    ) -> Piece:
        """Its values and subqueries are marked, so that sqlglot can write the rest."""
        found, written = inner or [], []
        for node in nodes:
            holder = exp.Paren(this=node)
            for each in [*node.dfs(prune=lambda n, top=node: n is not top and _is_whole(n))]:
                if isinstance(each, exp.Select | exp.SetOperation) and each is not node:
                    place = f"rows: {_compared(each)[1] or type(each.parent_select).__name__}"
                    each.replace(exp.Var(this=_marked(len(found))))
                    found.append(self.query(each, place))
                elif value := _value(each):
                    mark = _marked(len(found))
                    is_quoted = each.is_string
                    each.replace(exp.Literal.string(mark) if is_quoted else exp.Var(this=mark))
                    found.append(value)
            written.append(holder.this.sql(self._dialect, copy=False, comments=False).strip())
        parts = _MARK.split(lead + joint.join(written) if written else "")
        held = [found[int(number)] for number in parts[2::3]]
        for at, (quote, each) in enumerate(zip(parts[1::3], held, strict=True)):
            if isinstance(each, Value) and each.is_text and not quote:  # as in INTERVAL '7 DAY'
                if not _NUMBER.fullmatch(each.text):
                    raise ValueError("a text is written within another")
                held[at] = Value(each.place, each.texts)
        return Piece(role, tuple(parts[::3]), tuple(held))

    def _rename(self, tree: exp.Query, names: Names) -> None:
        """A table is known by its own name, and a column is qualified only where it must be."""
        columns = [*tree.find_all(exp.Column)]
        texts = [each for each in columns if self._dialect == "sqlite" and names.is_text(each)]
        sourced = [(each, source) for each in columns if (source := names.source_of(each))]
        found, aliases = (
            {id(each) for each, _ in sourced},
            {t.alias for t in tree.find_all(exp.Table)},
        )
        lost = [e for e in columns if id(e) not in found and (e.table or e.name in aliases)]
        for column, source in sourced:
            table, name = source.name.lower(), column.name.lower()
            if isinstance(source, exp.Table) and name in self._schema.columns.get(table, ()):
                column.meta["place"] = f"{table}.{name}"
                spelled = self._schema.columns[table][name]
                column.set("this", exp.parse_identifier(spelled, self._dialect))
        if not lost and not any(each.db for each in columns):
            self._qualify(tree, sourced)
        for column in texts:
            column.replace(exp.Literal.string(column.name))

    def _qualify(self, tree: exp.Query, sourced: list[tuple[exp.Column, exp.Expr]]) -> None:
        """Where a subquery reads an outer table, no two tables anywhere may share a name."""
        is_correlated = any(own.parent_select is not each.parent_select for each, own in sourced)
        used, alone = Counter[str](), set[int]()
        for select in tree.find_all(exp.Select):
            used = used if is_correlated else Counter()
            for source in (sources := _sources(select)):
                self._alias(source, used)
            if len(sources) == 1 and not is_correlated:
                alone.add(id(sources[0]))
        shadowed = {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
        for column, source in sourced:
            is_bare = id(source) in alone and column.name.lower() not in shadowed
            column.set(
                "table", None if is_bare else (source.args.get("alias") or source).this.copy()
            )

    def _alias(self, source: exp.Expr, used: Counter[str]) -> None:
        is_table = isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier)
        if source.alias_column_names or not (is_table or isinstance(source, exp.Subquery)):
            return
        name = source.name.lower() if is_table else "t"
        if is_table and self._dialect in {"sqlite", "duckdb"}:
            source.this.set("this", name)
        used[name] += 1
        alias = exp.TableAlias(this=exp.to_identifier(f"{name}{used[name]}"))
        source.set("alias", None if is_table and used[name] == 1 else alias)


def _sources(select: exp.Select) -> list[exp.Expr]:
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    return [clause.this for clause in clauses if clause]


def _conjuncts(test: exp.Expr) -> list[exp.Expr]:
    if isinstance(test := test.unnest() if isinstance(test, exp.Paren) else test, exp.And):
        return [*_conjuncts(test.left), *_conjuncts(test.right)]
    return [exp.Paren(this=test) if isinstance(test, exp.Connector) else test]


def _is_join(test: exp.Expr) -> bool:
    return isinstance(test, exp.EQ) and all(
        isinstance(s, exp.Column) for s in (test.left, test.right)
    )


def _is_whole(node: exp.Expr) -> bool:
    """Whether nothing within it is a value of this piece."""
    is_negative = isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal)
    return is_negative or isinstance(node, exp.Select | exp.SetOperation | exp.DataType)


def _value(node: exp.Expr) -> Value | None:
    is_negative = isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal)
    if not (isinstance(node, exp.Literal) or is_negative) or node.arg_key == "format":
        return None
    text = f"-{node.this.name}" if is_negative else node.name
    if not (node.is_string or _NUMBER.fullmatch(text)):
        return None
    test, column, kind = _compared(node)
    place = f"{column}: {test} {node.parent.key if node.parent else ''}"
    return Value(place, (text,), node.is_string, kind)


def _compared(node: exp.Expr) -> tuple[str, str, str]:
    """The test that a node is in and its column; and if it is matched with that, a slot's kind."""
    test = node.find_ancestor(exp.Predicate, exp.Select)
    if not isinstance(test, exp.Predicate):
        return "", "", ""
    columns = (each for each in test.dfs(prune=_is_whole) if isinstance(each, exp.Column))
    if not (column := next(columns, None)):
        return test.key, "", ""
    place = column.meta.get("place", "")
    case = next((name for kind, name in _CASES if isinstance(column.parent, kind)), "")
    is_direct = all(_uncased(side).parent is test for side in (column, node))
    match = _MATCHES.get(type(test))
    kind = f"{match} {case} {place}" if is_direct and match and place else ""
    return test.key, place or column.name, kind


def _uncased(node: exp.Expr) -> exp.Expr:
    return node.parent if isinstance(node.parent, exp.Lower | exp.Upper) else node


def _marked(number: int) -> str:
    return f"\ue000{number}\ue001"
