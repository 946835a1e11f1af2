"""Read what a DuckDB file defines: its tables, views and macros."""

import re
from collections import defaultdict
from dataclasses import dataclass

from armrag.tasks.sql.database import MAX_ROWS, BadQueryError, Reader, Table

_OWN = "database_name = current_database()"
_COLUMNS = f"""
    SELECT schema_name, table_name, list([column_name, data_type] ORDER BY column_index)
    FROM duckdb_columns() WHERE {_OWN} AND NOT internal GROUP BY ALL ORDER BY 1, 2"""
_VIEWS = f"SELECT schema_name, view_name, sql FROM duckdb_views() WHERE {_OWN} AND NOT internal"
_KEYS = f"""
    SELECT schema_name, table_name, constraint_column_names, referenced_table,
        referenced_column_names
    FROM duckdb_constraints() WHERE {_OWN} AND constraint_type = 'FOREIGN KEY' ORDER BY ALL"""
_MACROS = f"""
    SELECT lower(function_name), function_type, macro_definition
    FROM duckdb_functions() WHERE {_OWN} AND NOT internal"""
_KEYWORDS = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
_VIEW = re.compile(r'(?:"[^"]*"|[^"(])+?(?P<columns>\((?:"[^"]*"|[^")])+\))? AS (.+?);?\s*', re.S)


@dataclass(frozen=True)
class Catalogue:
    """The file's definitions at one moment."""

    tables: list[Table]
    views: dict[str, str]
    table_macros: set[str]
    reading_macros: set[str]
    """Those that may read a table."""


def read_catalogue(read: Reader) -> Catalogue:
    """It leaves out views that no longer run."""
    keywords = {word for (word,) in read(_KEYWORDS, MAX_ROWS)}

    def quote(name: str) -> str:
        is_plain = re.fullmatch(r"[^\W\d]\w*", name) and name.lower() not in keywords
        return name if is_plain else '"' + name.replace('"', '""') + '"'

    def named(schema: str, table: str) -> str:
        return quote(table) if schema == "main" else f"{quote(schema)}.{quote(table)}"

    keys = defaultdict(list)
    for schema, table, own, parent, other in read(_KEYS, MAX_ROWS):
        ours, theirs = (", ".join(map(quote, names)) for names in (own, other))
        keys[schema, table].append(
            f"FOREIGN KEY ({ours}) REFERENCES {named(schema, parent)}({theirs})"
        )
    views = {named(schema, view): _query_of(sql) for schema, view, sql in read(_VIEWS, MAX_ROWS)}
    tables = []
    for schema, table, columns in read(_COLUMNS, MAX_ROWS):
        if (name := named(schema, table)) in views:
            try:  # the catalogue has the columns that a view had when it was made
                columns = read(f"DESCRIBE {name}", MAX_ROWS)
            except BadQueryError:
                continue
        tables.append(Table(name, [(quote(c[0]), c[1]) for c in columns], keys[schema, table]))
    macros = read(_MACROS, MAX_ROWS)
    signs = {"from", *(name for name, _, _ in macros)}
    return Catalogue(
        tables,
        views,
        {name for name, kind, _ in macros if kind == "table_macro"},
        {name for name, _, body in macros if signs & {*re.findall(r"\w+", str(body).lower())}},
    )


def _query_of(statement: str) -> str:
    if not (view := _VIEW.fullmatch(statement)):
        return ""
    return f"SELECT * FROM ({view[2]}) AS named {view['columns']}" if view["columns"] else view[2]
