"""Tell a solution that is a query from one that only explains, and show either as one query."""

import re
from difflib import get_close_matches

from armrag.tasks.spans import fenced_blocks
from armrag.tasks.sql.text import find_sql, table_query

_VERBS = frozenset(
    {"WITH", "VALUES", "INSERT", "UPDATE", "DELETE", "DROP", "CREATE", "ALTER", "TRUNCATE"}
    | {"REPLACE", "MERGE", "GRANT", "PRAGMA", "ATTACH", "VACUUM"}
)
_OPENING_COMMENTS = re.compile(r"\A(?:\s*--[^\n]*\n)+")


def query_in(text: str) -> str | None:
    """The query in a reply. Words in the comments above it are not taken for its start."""
    return find_sql(_OPENING_COMMENTS.sub("", text))


def reads_table(text: str) -> bool:
    """Whether a text holds a well-formed query of some table."""
    return table_query(query_in(text) or "") is not None


def with_query(solution: str, reference: str) -> str:
    """A solution that is meant as a query, sound or not; or else the reference, explained by it."""
    if _is_meant_as_query(solution):
        return solution
    comments = [f"-- {line}" for line in solution.splitlines() if line.strip()]
    return "\n".join([*comments, (query_in(reference) if "```" in reference else "") or reference])


def _is_meant_as_query(solution: str) -> bool:
    if fenced_blocks(solution):
        return True
    text = _OPENING_COMMENTS.sub("", solution).strip()
    first = "".join(re.findall(r"\w+", text)[:1])
    # "Select the rows from sales" is a sentence, though it may parse.
    is_worded = first.istitle() and not re.search(r"[(*=;]|\bFROM\b", text)
    opens = first.upper() in _VERBS or get_close_matches(first.upper(), ["SELECT"], cutoff=0.8)
    if opens and not is_worded and not re.search(r"[\w)][.!?]\Z", text):
        return True
    return not (opens and is_worded and re.search(r"\bthe\b", text)) and reads_table(text)
