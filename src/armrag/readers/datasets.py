"""Question-answering and fact-checking sets, in the layouts that their authors publish."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from armrag.core.entries import Passage
from armrag.core.errors import InputError, refuse_rows
from armrag.readers.fields import plain
from armrag.readers.json_rows import Row
from armrag.readers.problems import ProblemFile
from armrag.readers.text import stream_lines

SUPPORTS, REFUTES, NOT_ENOUGH_INFO = "SUPPORTS", "REFUTES", "NOT ENOUGH INFO"

_QUESTION = ("question", "qtext", "utterance", "query", "input", "claim", "text")
_ANSWER = ("answers", "answer", "targetvalue", "output", "label")
_POSITIVE = (
    "positivectxs", "ctxs", "passages", "goldevidence", "context", "passage", "positive",
)  # fmt: skip
_NEGATIVE = ("hardnegativectxs", "negative", "retrievedevidence")
_DESCRIPTION = re.compile(r'\(description (?:"((?:[^"\\]|\\.)*)"|([^)]*))\)')


@dataclass(frozen=True)
class Example:
    """A question or a claim, its answers or label, and whatever passages come with it."""

    question: str
    answers: tuple[str, ...]
    positives: tuple[Passage, ...] = ()
    negatives: tuple[Passage, ...] = ()


def read_examples(file: ProblemFile) -> list[Example]:
    """DPR, SQuAD, NQ-open, TriviaQA, WebQuestions, TREC, MS MARCO, CLAPnq, FEVER and the like."""
    headless = _headless_rows(Path(file.path))
    rows = file.chosen(headless) if headless else file.rows(["question"])
    examples, faults = [], []
    for line, row in rows:
        try:
            examples.append(_example(row, file))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            fault = error if isinstance(error, ValueError) else "its fields have no known layout"
            faults.append(f"{file.path}, line {line}: {fault}")
    refuse_rows(faults)
    if not examples:
        raise InputError(f"{file.path} has no rows. Give it one row for each question.")
    return examples


def _headless_rows(path: Path) -> list[Row]:
    """DPR's `question, ['answer', …]`, and TREC's `id, type, question, pattern`."""
    rows: list[Row] = []
    is_table = path.suffix.lower() in {".tsv", ".csv"} and path.is_file()
    for number, line in enumerate(stream_lines(path) if is_table else (), 1):
        cells = line.rstrip("\n").split("\t")
        if len(cells) == 2 and cells[1].lstrip('"').startswith("["):
            rows.append((number, {"question": _unquoted(cells[0]), "list": _unquoted(cells[1])}))
        elif len(cells) == 4 and cells[1] == "factoid":
            rows.append((number, {"question": cells[2], "answer": cells[3]}))
        elif line.strip() and not rows:
            break
        elif line.strip():
            rows.append((number, None))
    return rows


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*"', cell) else cell


def _example(row: Any, file: ProblemFile) -> Example:
    fields = {plain(key): value for key, value in row.items()}

    def first(names: tuple[str, ...], role: str = "") -> Any:
        names = (plain(file.fields[role]),) if role in file.fields else names
        return next((fields[name] for name in names if name in fields), None)

    question, answer = first(_QUESTION, "question"), first(_ANSWER, "answer")
    if not (isinstance(question, str) and question.strip()):
        raise ValueError("the question is empty")
    if "list" in fields:
        try:
            answer = ast.literal_eval(fields["list"])
        except (SyntaxError, RecursionError, ValueError):
            raise ValueError("the answers are not a list") from None
    elif answer is None and "citeddocids" in fields:  # SciFact
        labels = [part["label"] for parts in fields["evidence"].values() for part in parts]
        answer = (
            {"SUPPORT": SUPPORTS, "CONTRADICT": REFUTES}[labels[0]] if labels else NOT_ENOUGH_INFO
        )
    title = str(first(("title", "wikipediapage")) or "")
    given = list(_passages(first(_POSITIVE), title))
    others = [passage for passage, _ in _passages(first(_NEGATIVE), title)]
    return Example(
        question.strip(),
        tuple(filter(None, _answers(answer))),
        tuple(passage for passage, is_gold in given if is_gold),
        (*others, *(passage for passage, is_gold in given if not is_gold)),
    )


def _answers(value: Any) -> Iterator[str]:
    if isinstance(value, dict):  # TriviaQA's, CLAPnq's, or SQuAD's
        for key in ("Value", "Aliases", "answer", "text"):
            yield from _answers(value.get(key))
    elif isinstance(value, list):
        for item in value:
            yield from _answers(item)
    elif isinstance(value, str) and value.startswith("(list (description"):  # WebQuestions'
        yield from (quoted or bare for quoted, bare in _DESCRIPTION.findall(value))
    elif value is not None and value != "No Answer Present.":  # MS MARCO's
        yield str(value).strip()


def _passages(value: Any, title: str) -> Iterator[tuple[Passage, bool]]:
    for item in value if isinstance(value, list) else filter(None, [value]):
        item = {"text": item} if isinstance(item, str) else item
        is_gold = next(
            (item[k] for k in ("isgold", "has_answer", "is_selected") if k in item), True
        )
        if text := (item.get("text") or item.get("passage_text") or "").strip():
            yield Passage(title=item.get("title") or title, text=text), bool(is_gold)
