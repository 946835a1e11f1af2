"""Rows from JSON Lines, a JSON array, or an object that wraps one."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from armrag.core.errors import InputError
from armrag.readers.text import MAX_LINE_CHARACTERS, decode, read_bytes, stream_lines

_MAX_DEPTH = 50
_STREAM_ABOVE_BYTES = 8 << 20
_AHEAD, _LONGEST_TOKEN = 1 << 16, 12
_BETWEEN = re.compile(r"[\s\ufeff\x1e,]*")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")

Row = tuple[int, Any]
"""A line number, and the value that starts there."""


def json_rows(text: str, name: str, is_row: Callable[[Iterable[str]], bool]) -> list[Row]:
    """Each row with its line. `is_row` tells a row's field names from a wrapper's."""
    scanner = _Scanner(text, name)
    start = _skip(text, 0)
    if text.startswith("[", start):
        rows, end = scanner.array(start)
        if text[end:].strip():
            raise InputError(f"{name}, line {scanner.line(end)}: each row must be a JSON object.")
        return rows
    rows, _ = scanner.values(start, closer="")
    if len(rows) == 1 and isinstance(whole := rows[0][1], dict):
        if is_row(whole):
            return _from_columns(whole, rows[0][0])
        if len(lists := _lists_of_objects(whole)) > 1:
            raise InputError(f"{name} holds several lists ({', '.join(lists)}). Save one alone.")
        if lists:
            return _wrapped(text, name, lists[0], whole[lists[0]])
    return rows


def stream_json_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    """Rows with any fields. A large file is read line by line, and must be JSON Lines."""
    if path.stat().st_size <= _STREAM_ABOVE_BYTES or path.suffix.lower() == ".json":
        text = decode(read_bytes(path), str(path), encoding)
        yield from _all_of(text, str(path))
        return
    for number, line in enumerate(stream_lines(path, encoding), 1):
        yield from _Scanner(line, str(path), number).values(0, closer="")[0]


def streamed_rows(pieces: Iterator[str], name: str) -> Iterator[Row]:
    """The values in a text of any size, or the items of its arrays, however it is laid out."""
    scanner, at, is_in_array = _Stream(pieces, name), 0, False
    while (at := scanner.next_at(at)) < len(scanner.text):
        if scanner.text[at] == "[]"[is_in_array]:
            at, is_in_array = at + 1, not is_in_array
        else:
            row, at = scanner.value(at)
            yield row
    if is_in_array:
        last = scanner.line(len(scanner.text))
        raise InputError(f"{name}, line {last}: the file ends inside a list. Save it again, whole.")


def _all_of(text: str, name: str) -> Iterator[Row]:
    """The rows; or for one object, the items of its lists of objects and then the rest of it."""
    start = _skip(text, 0)
    is_array = text.startswith("[", start)
    rows = json_rows(text, name, bool) if is_array else _Scanner(text, name).values(start, "")[0]
    if is_array or len(rows) != 1 or not isinstance(whole := rows[0][1], dict):
        yield from rows
        return
    for key in _lists_of_objects(whole):
        yield from _wrapped(text, name, key, whole.pop(key))
    yield from _from_columns(whole, rows[0][0]) if whole else ()


def _lists_of_objects(whole: dict[str, Any]) -> list[str]:
    return [k for k, v in whole.items() if isinstance(v, list) and v and isinstance(v[0], dict)]


def _wrapped(text: str, name: str, key: str, items: list[Any]) -> list[Row]:
    for opening in re.finditer(rf'"{re.escape(key)}"\s*:\s*(?=\[)', text):
        rows, _ = _Scanner(text, name).array(opening.end())
        if len(rows) == len(items):
            return rows
    return [(1, item) for item in items]


def _from_columns(whole: dict[str, Any], line: int) -> list[Row]:
    """One row, unless it is a table saved by column, as pandas does."""
    columns = [list(v.values()) if isinstance(v, dict) else v for v in whole.values()]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [(line, dict(zip(whole, row, strict=True))) for row in zip(*columns, strict=True)]
    return [(line, whole)]


class _Scanner:
    def __init__(self, text: str, name: str, first_line: int = 1) -> None:
        self.text, self._name = text, name
        self._decoder = json.JSONDecoder(strict=False)
        self._line, self._counted = first_line, 0

    def line(self, position: int) -> int:
        self._line += self.text.count("\n", self._counted, position)
        self._counted = position
        return self._line

    def array(self, start: int) -> tuple[list[Row], int]:
        return self.values(start + 1, closer="]")

    def values(self, position: int, closer: str) -> tuple[list[Row], int]:
        rows: list[Row] = []
        while True:
            position = _skip(self.text, position)
            if self.text[position : position + 1] == closer:
                return rows, position + 1
            row, position = self.value(position)
            rows.append(row)

    def value(self, position: int) -> tuple[Row, int]:
        line = self.line(position)
        try:
            value, end = self._decoded(position)
            return (line, _clean(value, _MAX_DEPTH)), end
        except RecursionError:
            fault = f"it nests over {_MAX_DEPTH} levels deep"
            raise InputError(f"{self._name}, line {line}: {fault}. Flatten it.") from None
        except ValueError as error:
            fault = getattr(error, "msg", str(error)[:60])
            raise InputError(
                f"{self._name}, line {line}: the row that starts here is not valid JSON "
                f"({fault}). Mend or remove it."
            ) from None

    def _decoded(self, position: int) -> tuple[Any, int]:
        return self._decoder.raw_decode(self.text, position)


class _Stream(_Scanner):
    """Its text is only the part that is being read."""

    def __init__(self, pieces: Iterator[str], name: str) -> None:
        super().__init__("", name)
        self._pieces = pieces

    def next_at(self, position: int) -> int:
        """Where the next value or bracket is, or else the end."""
        while (position := _skip(self.text, position)) == len(self.text) and self._more(position):
            position = 0
        return position

    def _decoded(self, position: int) -> tuple[Any, int]:
        while True:
            try:
                return super()._decoded(position)
            except json.JSONDecodeError as error:
                is_at_end = error.pos + _LONGEST_TOKEN > len(self.text)
                if not (is_at_end or error.msg.startswith("Unterminated")):
                    raise
                if len(self.text) - position > MAX_LINE_CHARACTERS:
                    raise ValueError(f"it has over {MAX_LINE_CHARACTERS:,} characters") from None
                if not self._more(position):
                    raise
                position = 0

    def _more(self, start: int) -> bool:
        """Drop what is before `start`, and at least double the rest, unless the file has ended."""
        more, wanted = [], max(_AHEAD, len(self.text) - start)
        while wanted > 0 and (piece := next(self._pieces, None)) is not None:
            more.append(piece)
            wanted -= len(piece)
        if more:
            self.line(start)
            self.text, self._counted = "".join([self.text[start:], *more]), 0
        return bool(more)


def _skip(text: str, position: int) -> int:
    match = _BETWEEN.match(text, position)
    return match.end() if match else position


def _clean(value: Any, depth: int) -> Any:
    """Replace what JSON parsers let through but databases do not: NaN and half characters."""
    if depth < 0:
        raise RecursionError
    if isinstance(value, dict):
        return {_clean(key, 0): _clean(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_clean(item, depth - 1) for item in value]
    if isinstance(value, str):
        return _LONE_SURROGATE.sub("\ufffd", value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
