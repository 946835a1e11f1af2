"""Problem files: JSON Lines, JSON, CSV, TSV and xlsx."""

import json
import logging
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from armrag.core.calls import step_of, steps_in
from armrag.core.errors import InputError, refuse_rows
from armrag.core.records import Problem, Reference
from armrag.readers.choices import lettered, take_options, with_letters
from armrag.readers.fields import assign, plain
from armrag.readers.json_rows import Row, json_rows
from armrag.readers.numbers import settle_numbers
from armrag.readers.tables import NoHeaderError, delimited_rows, workbook_rows
from armrag.readers.text import decode, read_bytes

_log = logging.getLogger(__name__)

MAX_TEXT_CHARACTERS = 1_000_000
_DOUBTFUL = frozenset({"category", "intent", "test", "correct", "result"})
_GSM8K_ENDING = re.compile(r"(?:^|\s)####[ \t]*([^\n#]+)\Z")
_WHOLLY_FENCED = re.compile(r"\A\s*```\w*(\n.*\n)```\s*\Z", re.DOTALL)


@dataclass(frozen=True)
class ProblemFile:
    """A file of problems, and how to read it where that cannot be told from the file."""

    path: str | PathLike[str]
    _: KW_ONLY
    fields: Mapping[str, str] = field(default_factory=dict)
    """The field for any of: question, answer, rationale, output."""
    sheet: str | None = None
    encoding: str | None = None
    limit: int | None = None
    """Only the first so many rows."""
    sample: int | None = None
    """Only so many rows, drawn with `seed`, in the order drawn."""
    seed: int = 0

    @property
    def source(self) -> str:
        """The file's name, whatever the working directory."""
        return "stdin" if str(self.path) == "-" else str(Path(self.path).expanduser().resolve())

    def read(
        self,
        needs: Sequence[str] = ("question", "answer"),
        likely: Sequence[str] = (),
        *,
        as_json: bool = False,
    ) -> list[Problem]:
        """Every problem. Raises, naming the lines, unless each row has all that `needs` names."""
        return self.problems(self.rows(needs), needs, likely, as_json=as_json)

    def rows(self, needs: Sequence[str]) -> list[Row]:
        """The chosen rows, before their fields are given roles."""
        return self.chosen([part for row in self._all_rows(needs) for part in _unnested(*row)])

    def chosen(self, rows: list[Row]) -> list[Row]:
        """Those that `limit` and `sample` leave."""
        rows = rows[: self.limit]
        if self.sample is None:
            return rows
        return random.Random(self.seed).sample(rows, min(self.sample, len(rows)))

    def _all_rows(self, needs: Sequence[str]) -> list[Row]:
        def is_header(names: Iterable[str]) -> bool:
            try:
                return set(needs) <= set(self._roles(names, needs, ()))
            except InputError:
                return True  # the ambiguity is reported once the rows are read

        path, name = Path(self.path).expanduser(), str(self.path)
        data = read_bytes(path)
        if data.startswith(b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{name} is an old or locked workbook. Save it as plain .xlsx or CSV.")
        try:
            if data.startswith(b"PK\x03\x04"):
                return workbook_rows(data, name, is_header, self.sheet)
            text = _WHOLLY_FENCED.sub(r"\1", decode(data, name, self.encoding))
            is_table = path.suffix.lower() in {".csv", ".tsv"} and not re.match(r'\s*{\s*"', text)
            is_json = path.suffix.lower() in {".json", ".jsonl"} or re.match(r"\s*[\[{]", text)
            if not text.strip() or (is_json and not is_table):
                return json_rows(text, name, is_header)
            return delimited_rows(text, name, is_header)
        except NoHeaderError as error:
            found = self._roles(error.found, needs, ())
            missing = next((role for role in needs if role not in found), needs[0])
            raise InputError(f"{name}: {self._no_field(missing, error.found)}.") from None

    def problems(
        self,
        rows: Sequence[Row],
        needs: Sequence[str],
        likely: Sequence[str] = (),
        *,
        as_json: bool = False,
    ) -> list[Problem]:
        """The problems in some rows. A reply to grade is kept as the metadata `output`.

        With `as_json`, an answer that is a list is one value, as a list of tool calls always is.
        """
        problems, faults, source = [], [], self.source
        # Roles are given once, so that a row which lacks a field is not read by another.
        names = {plain(key): key for _, row in rows if isinstance(row, dict) for key in row}
        try:
            roles = self._roles(names.values(), needs, likely)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None
        for role in (*needs, *self.fields):
            if names and role not in roles:
                fault = self._no_field(role, names.values())
                raise InputError(f"{self.path}, line {rows[0][0]}: {fault}.")
        if plain(answer := roles.get("answer", "")) in _DOUBTFUL and "answer" not in self.fields:
            _log.info(
                "%s: taking %r for the answer. If not, use --answer-field.", self.path, answer
            )
        for line, row in with_letters(rows, answer, str(self.path)):
            try:
                problems.append(_problem(row, roles, needs, source, line, as_json))
            except ValueError as error:
                faults.append(f"{self.path}, line {line}: {error}")
        refuse_rows(faults)
        problems = settle_numbers(problems, str(self.path))
        if not problems:
            raise InputError(f"{self.path} has no rows. Give it one row for each problem.")
        return problems

    def _roles(
        self, names: Iterable[str], needs: Sequence[str], likely: Sequence[str]
    ) -> dict[str, str]:
        # A row to grade needs no question, so there `query` or `text` is not taken for one first.
        order = ["output", "answer", "question"] if "output" in needs else ["question", "answer"]
        return assign(names, [*order, "rationale"], self.fields, likely)

    def _no_field(self, role: str, names: Iterable[str]) -> str:
        seen = ", ".join(repr(name[:30]) for name in list(names)[:12] if name)
        return (
            f"no field is called {self.fields.get(role, role)!r} (found {seen or 'none'}). "
            f"Add a header row, or name the field with --{role}-field"
        )


def _unnested(line: int, row: Any) -> list[Row]:
    """The row, or if it is an article in SQuAD's layout, each of its answerable questions."""
    try:
        return [
            (line, {
                "question": asked["question"],
                "answer": list(dict.fromkeys(answer["text"] for answer in asked["answers"])),
                "title": row.get("title", "").replace("_", " "),
                "context": paragraph["context"],
            })
            for paragraph in row["paragraphs"]
            for asked in paragraph["qas"]
            if asked["answers"]
        ]  # fmt: skip
    except (AttributeError, KeyError, TypeError):
        return [(line, row)]


def _problem(
    row: object,
    roles: Mapping[str, str],
    needs: Sequence[str],
    source: str,
    line: int,
    as_json: bool,
) -> Problem:
    if not isinstance(row, dict):
        raise ValueError("the row is not an object with named fields")
    keys = {plain(key): key for key in row}
    rest = dict(row)
    values = {
        role: rest.pop(name if name in row else keys.get(plain(name)), None)
        for role, name in roles.items()
    }
    question = _question(values.get("question"), take_options(rest))
    given, rationale = values.get("answer"), _text(values.get("rationale"))
    is_data = as_json or step_of(given) or (isinstance(given, str) and steps_in(given))
    answer = _text(given) if is_data else _answer(given)
    if isinstance(answer, str) and not is_data and (ending := _GSM8K_ENDING.search(answer)):
        worked = answer if ending.start() else ""
        answer, rationale = ending[1].strip(), rationale or worked
    if answer and isinstance(imports := rest.pop(keys.get("testimports"), None), list):
        answer = (*map(_text, imports), *([answer] if isinstance(answer, str) else answer))
    for role, value in (("question", question), ("answer", answer)):
        if role in needs and not value:
            raise ValueError(f"the {role} is empty")
    metadata = rest.pop("metadata") if isinstance(rest.get("metadata"), dict) else {}
    metadata |= {key: value for key, value in rest.items() if value not in (None, "")}
    if "output" in needs:
        if not any(plain(key) == plain(roles["output"]) for key in row):
            raise ValueError("the output is missing")
        metadata["output"] = _text(values["output"])
    return Problem(question, answer, rationale, metadata, source, line)


def _text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f"a field is over {MAX_TEXT_CHARACTERS:,} characters")
    return "" if value is None else text.replace("\0", "").strip()


def _answer(value: object) -> Reference:
    if isinstance(value, dict) and set(value) == {"text", "answer_start"}:  # SQuAD, flattened
        value = value["text"]
    if isinstance(value, list):
        return tuple(filter(None, map(_text, value)))
    return _text(value)


def _question(value: Any, choices: Any) -> str:
    """The question, followed by its options if they stand in a field of their own."""
    if isinstance(value, dict) and "stem" in value:
        value, choices = value["stem"], value.get("choices")
    if isinstance(value, dict | list):
        raise ValueError("the question is not text")
    question = f"{_text(value)}\n{_text(lettered(choices))}".strip() if _text(value) else ""
    return question.replace("\xa0", " ")
