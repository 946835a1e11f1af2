"""Langfuse's traces, observations and scores: from blob storage, its tables' exports or its API."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from armrag.readers.fields import plain
from armrag.readers.logs.chats import (
    bill_in,
    is_chained,
    is_shortened,
    number,
    parsed,
    reply_in,
    request_in,
)
from armrag.readers.logs.records import AGENT, MODEL, TRACE, Generation, Record, Score, Span
from armrag.readers.logs.runs import Run

Json = Mapping[str, Any]

_KINDS = (
    {"id", "traceid", "type", "starttime"},
    {"name", "datatype", "source"},
    {"name", "value", "traceid"},
    {"id", "timestamp", "input", "output", "projectid"},
    {"id", "timestamp", "input", "output", "sessionid", "tags"},
)
_NOT_REPLIES = ("TOOL", "RETRIEVER", "EMBEDDING", "EVALUATOR", "GUARDRAIL")
_NOT_SCORES = {
    *("input", "output", "metadata", "tags", "tracetags", "comments", "scores", "observations"),
    *("toolcalls", "toolcallnames", "tooldefinitions"),
}
_plain = lru_cache(1024)(plain)
"""Blob storage has `trace_id` where the others have `traceId`."""


def is_langfuse(row: Json) -> bool:
    """Whether it has the fields of an observation, a score or a trace."""
    names = {*map(_plain, row)}
    return any(kind <= names for kind in _KINDS)


def read_langfuse(given: Json) -> Iterator[Record]:
    """A trace from the API holds its observations and scores. A table has a column for a score."""
    row = {_plain(key): value for key, value in given.items() if value not in (None, "", "\\N")}
    row = {key: value if key == "output" else parsed(value) for key, value in row.items()}
    if "datatype" in row or "value" in row or "stringvalue" in row:
        yield _score(row)
        return
    if not (name := str(row.get("id") or "")):
        raise ValueError("it has no id")
    is_trace = "type" not in row
    name = _trace(name) if is_trace else name
    if parent := row.get("parentobservationid"):
        yield Span(name, str(parent))
    is_whole = not parent and "input" in row and row.get("type") not in _NOT_REPLIES
    if row.get("type") == "GENERATION" or is_whole:
        yield _generation(row, name, is_trace)
    for key in given:
        if _plain(key) not in _NOT_SCORES and isinstance(values := row.get(_plain(key)), list):
            yield from (_valued(Score(name, key), each) for each in values)
    for inner in (*_objects(row.get("observations")), *_objects(row.get("scores"))):
        yield from read_langfuse({"traceId": row["id"]} | inner)


def _generation(row: Json, name: str, is_trace: bool) -> Generation:
    given = parsed(row.get("input"))
    asked, tools = request_in(given)
    if not asked and len(texts := [*_leaves(given)]) == 1:  # the argument of a traced function
        asked, _ = request_in(texts[0])
    said, omission = reply_in(row.get("output"))
    if is_shortened(given) or is_shortened(row.get("output")):
        omission = "cut off"
    if is_chained(given) or is_chained(row.get("modelparameters")):
        omission = "no context"
    costs = row.get("costdetails") or {}
    cost = row.get("totalcost") or row.get("calculatedtotalcost") or costs.get("total")
    return Generation(
        asked=asked,
        said=said,
        tools=tools,
        id=name,
        trace=name if is_trace else _trace(row.get("traceid")),
        session=str(row.get("sessionid") or ""),
        level=TRACE if is_trace else MODEL if row["type"] == "GENERATION" else AGENT,
        time=_seconds(row.get("starttime") or row.get("timestamp")),
        model=str(row.get("providedmodelname") or row.get("model") or ""),
        bill=bill_in(row.get("usagedetails") or row.get("usage") or {}, cost),
        omission="failed" if row.get("level") == "ERROR" else omission,
    )


def _score(row: Json) -> Score:
    """A category's `value` is only its index, where it has a `string_value`."""
    subject = row.get("observationid") or _trace(row.get("traceid"))
    if isinstance(about := row.get("subject"), dict):
        subject = _trace(about["id"]) if about.get("kind") == "trace" else about["id"]
    kind, text = row.get("datatype"), row.get("longstringvalue") or row.get("stringvalue")
    score = Score(
        str(subject),
        str(row.get("name", "")),
        id=row.get("id") and str(row["id"]),
        is_human=row.get("source") == "ANNOTATION",
    )
    if kind == "CORRECTION":
        said, _ = reply_in(text or row.get("value"))
        return score._replace(correction=Run(said, 0, 0, len(said)).reply)
    if kind == "TEXT":
        return score._replace(subject="")
    if text is not None and kind != "NUMERIC":
        return score._replace(label=str(text))
    return _valued(score, row.get("value"))


def _valued(score: Score, value: Any) -> Score:
    found = number(value)
    return score._replace(number=found, label=str(value or "") if found is None else "")


def _trace(name: object) -> str:
    """A trace's first observation may have the same id."""
    return f"trace {name}" if name else ""


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value


def _seconds(value: object) -> float:
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"its time is {value!r:.40}, and not like 2026-05-29 13:46:19") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
