"""Reuse for `sql:`: a verified query, with the values that a new question names."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from armrag.core.records import Problem, digest
from armrag.tasks.binding.base import Binder, Mention, Result
from armrag.tasks.binding.pieces import Piece, Value
from armrag.tasks.spans import fenced_blocks, visible
from armrag.tasks.sql.database import BadQueryError, QueryError, Reader, SqlData
from armrag.tasks.sql.pieces import as_subquery, read_query, selected_column, write_query
from armrag.tasks.sql.rows import comparable, is_empty, outline
from armrag.tasks.sql.running.queries import fetch
from armrag.tasks.sql.schema import Schema
from armrag.tasks.sql.solutions import query_in
from armrag.tasks.sql.values import Lookup

_ROWS_COMPARED = 1000
_IS = "is  "
_TAGGED = re.compile(r"\s*(<\w+>|\[\w+\]).*(</\w+>|\[/\w+\])\s*", re.DOTALL)


class SqlBinder(Binder):
    """A slot's kind is a match (is, not or like), perhaps a letter case, and a column."""

    name = "sql"
    is_strict = can_nest = True

    def __init__(self, database: SqlData, schema: Schema, values: Lookup) -> None:
        self._database, self._schema, self._values = database, schema, values
        self.version = digest(schema.describe())

    def read(self, solved: Problem) -> Piece | None:
        """The query in its rationale."""
        query = query_in(visible(solved.rationale)) or ""
        return read_query(query, self._database.dialect, self._schema)

    def write(self, tree: Piece, like: str) -> str:
        """In a fence, tags or JSON, if the stored one is. Its prose was about other values."""
        query, like = write_query(tree, self._database.dialect), visible(like)
        blocks = fenced_blocks(like)
        language, inner = blocks[-1] if blocks else ("", like)
        with suppress(ValueError, RecursionError):
            if isinstance(fields := json.loads(inner), dict):
                old = query_in(inner) or ""
                own = {
                    k: query if old in str(v) else ""
                    for k, v in fields.items()
                    if isinstance(v, str)
                }
                query = json.dumps(fields | own, ensure_ascii=False)
        if tags := _TAGGED.fullmatch(like):
            return f"{tags[1]}{query}{tags[2]}"
        return f"```{language}\n{query}\n```" if blocks else query

    def mentions(
        self, question: str, kinds: Collection[str], is_plain: Callable[[str], bool]
    ) -> Iterator[Mention]:
        """A `like` takes part of a value too."""
        values, wanted = self._values(), defaultdict(list)
        for kind in kinds:
            if column := values.columns.get(kind.split(" ", 2)[-1]):
                wanted[column].append(kind)
        liked = {c: own for c in wanted if (own := [k for k in wanted[c] if k.startswith("like")])}
        readings = defaultdict[tuple[int, int, bool], dict[str, str]](dict)
        for by_column, find in ((wanted, values.named), (liked, values.parts_named)):
            for named in find(question, by_column, is_plain) if by_column else ():
                for kind in by_column[named.column] if re.search(r"[^\W\d]", named.value) else ():
                    case = getattr(str, kind.split(" ")[1], str)
                    span = named.start, named.end, named.is_exact
                    readings[span].setdefault(kind, case(named.value))
        return (Mention(start, end, each, exact) for (start, end, exact), each in readings.items())

    def yields(self, tree: Piece, kinds: Collection[str]) -> list[str]:
        """Those whose column shares most of its values with the only one that it selects."""
        values = self._values()
        if not (own := values.columns.get(selected_column(tree))):
            return []
        columns = {kind: values.columns.get(kind.removeprefix(_IS)) for kind in kinds}
        return [kind for kind, other in columns.items() if other and values.are_alike(own, other)]

    def nested(self, outer: Piece, name: str, inner: Piece) -> Piece | None:
        """A column that was to equal the name is to be among the other query's rows."""

        def change(piece: Piece) -> Piece | None:
            if [each.text for each in piece.inner if isinstance(each, Value)] != [name]:
                return None
            if len(piece.inner) > 1 or not piece.texts[0].endswith(" = "):
                return None
            texts = f"{piece.texts[0].removesuffix('= ')}IN (", f"){piece.texts[1]}"
            return Piece(piece.role, texts, (as_subquery(inner, piece.values[0]),))

        whole = outer.changed(change)
        return None if any(value.text == name for value in whole.values) else whole

    def stamps(self, tree: Piece | None = None) -> list[str]:
        """One for each table."""
        texts = (text for each in (tree, *tree.pieces) for text in each.texts) if tree else None
        named = self._schema.describe(" ".join(texts) if texts else None).splitlines()
        return [digest(self._database.name, definition) for definition in named]

    def run(self, tree: Piece) -> Result | None:
        """One that is only slow may be right."""
        try:
            with self._database.snapshot() as snapshot:
                query = write_query(tree, self._database.dialect)
                rows = comparable(
                    fetch(snapshot.rows, query, _ROWS_COMPARED, self._database.dialect)
                )
                is_nothing = is_empty(rows) or rows == [(0,)]
                is_unknown = is_nothing and not all(
                    self._holds(snapshot.rows, v) for v in tree.values
                )
        except BadQueryError:
            return None
        except QueryError:
            return Result(None)
        is_telling = not is_nothing and rows != [(1,)] and len(rows) < _ROWS_COMPARED
        return Result(outline(rows) if is_telling else None, is_nothing, is_unknown)

    def _holds(self, read: Reader, value: Value) -> bool:
        """Whether some row has a value that a column is to equal."""
        if not value.kind.startswith(_IS):
            return True
        table, _, column = value.kind.removeprefix(_IS).partition(".")
        if not (name := self._schema.columns.get(table, {}).get(column)):
            return True
        test = f"{name} = {write_query(value, self._database.dialect)}"
        return bool(
            read(f"SELECT 1 FROM {self._schema.by_key[table].name} WHERE {test} LIMIT 1", 1)
        )
