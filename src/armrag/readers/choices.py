"""Multiple-choice rows: options in fields of their own, and answers given by position."""

import logging
import string
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from armrag.readers.fields import plain
from armrag.readers.json_rows import Row

_log = logging.getLogger(__name__)


def take_options(row: dict[str, Any]) -> Any:
    """Remove the options from a row: one field, or columns named A, B, C and so on."""
    keys = {plain(key): key for key in row}
    if name := keys.get("choices") or keys.get("options"):
        return _listed(row.pop(name))
    for prefix in ("", "option", "choice"):
        if {f"{prefix}a", f"{prefix}b"} <= set(keys):
            names = (keys.get(prefix + letter) for letter in string.ascii_lowercase)
            return [row.pop(name) for name in takewhile(bool, names) if name and row[name] != ""]
    return None


def with_letters(rows: Sequence[Row], answer_field: str, name: str) -> Sequence[Row]:
    """Rows whose answers are positions among texts, as MMLU's are, with letters instead."""
    pairs = []
    for _, row in rows:
        options = take_options(dict(row)) if isinstance(row, dict) else None
        if not isinstance(options, list) or type(row.get(answer_field)) is not int:
            return rows
        if not all(isinstance(option, str) for option in options):
            return rows
        pairs.append((row[answer_field], min(len(options), len(string.ascii_uppercase))))
    for first in (0, 1):
        if pairs and all(0 <= place - first < count for place, count in pairs):
            _log.info("%s: reading the answers as positions, with %d for option A.", name, first)
            return [
                (line, row | {answer_field: string.ascii_uppercase[row[answer_field] - first]})
                for line, row in rows
            ]
    return rows


def lettered(options: Any) -> Any:
    """A list of options as lines `(A) …`."""
    if not isinstance(options := _listed(options), list):
        return options
    pairs = zip(string.ascii_uppercase, options, strict=False)
    return "\n".join(f"({letter}) {str(text).strip()}" for letter, text in pairs)


def _listed(options: Any) -> Any:
    if isinstance(options, dict):
        by_column = isinstance(options.get("text"), list)
        options = options["text"] if by_column else list(options.values())
    if isinstance(options, list):
        return [item.get("text") if isinstance(item, dict) else item for item in options]
    return options
