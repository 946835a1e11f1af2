"""Write names and rows as MySQL and MariaDB read them."""

import re
from decimal import Decimal

from sqlglot.dialects.mysql import MySQL

from armrag.tasks.sql.database import Row, Table

_ALSO_RESERVED = """
    conversion current_role delete_domain_id do_domain_ids external general ignore_domain_ids
    ignore_server_ids library manual master_demote_to_replica master_demote_to_slave
    master_heartbeat_period offset page_checksum parallel parse_vcol_expr portion qualify
    ref_system_id returning sets slow sql_buffer_result sql_cache sql_no_cache stats_auto_recalc
    stats_persistent stats_sample_pages tablesample to_date vector"""
_RESERVED = {*MySQL.generator_class.RESERVED_KEYWORDS, *_ALSO_RESERVED.split()}
_WHOLE = re.compile(r"(?:tiny|small|medium|big)?int\b|year|bit")
_CAST_AS_ITSELF = re.compile(r"(?:decimal|datetime|time)\b(?:\([\d,]+\))?|date|float|double|json")


def quote(name: str) -> str:
    """Quote a name only if it needs it, since a model copies what it sees."""
    is_plain = re.fullmatch(r"[^\W\d_]\w*", name) and name.lower() not in _RESERVED
    return name if is_plain else "`" + name.replace("`", "``") + "`"


def sampled_as(name: str, kind: str) -> str:
    """What gives a column's value as a number, a text or bytes."""
    if kind.startswith("bit"):
        return f"CAST({name} AS UNSIGNED)"
    return f"CAST({name} AS CHAR)" if kind.startswith(("date", "time")) else name


def values(table: Table, rows: list[Row], collations: dict[str, str]) -> str:
    """A query that gives these rows, with the table's types and its columns' collations."""
    casts = (
        f"{_cast(f'c{at}', kind, collations.get(name))} AS {name}"
        for at, (name, kind) in enumerate(table.columns)
    )
    head = ", ".join(f"NULL AS c{at}" for at in range(len(table.columns)))
    listed = "".join(f" UNION ALL SELECT {', '.join(map(_literal, row))}" for row in rows)
    source = f"SELECT {head} FROM DUAL WHERE FALSE{listed}"
    # The LIMIT keeps the server from merging it into the query, where COLLATE would take over.
    return f"SELECT {', '.join(casts)} FROM ({source}) AS listed LIMIT {len(rows)}"


def _cast(value: str, kind: str, collation: str | None) -> str:
    if collation:
        return f"CONVERT({value} USING {collation.partition('_')[0]}) COLLATE {collation}"
    if _WHOLE.match(kind):
        return f"CAST({value} AS {'UNSIGNED' if 'unsigned' in kind else 'SIGNED'})"
    own = _CAST_AS_ITSELF.match(kind.replace("timestamp", "datetime"))
    return f"CAST({value} AS {own[0]})" if own else value


def _literal(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    text = format(value, "f") if isinstance(value, Decimal) else str(value)
    return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\0", "\\0") + "'"
