"""OpenTelemetry's GenAI spans and events, as OTLP's JSON."""

from collections.abc import Iterator, Mapping
from typing import Any

from armrag.readers.logs.chats import bill_in, number, parsed, reply_in, request_in
from armrag.readers.logs.records import AGENT, MODEL, Generation, Record, Score, Span

Json = Mapping[str, Any]

_SIGNALS = {"resourceSpans": ("scopeSpans", "spans"), "resourceLogs": ("scopeLogs", "logRecords")}
_FAILED = (2, "STATUS_CODE_ERROR")
_COUNTS = {"input": "prompt", "output": "completion"}
"""Each name, and the one that it replaced."""


def is_otlp(row: Json) -> bool:
    """A collector may write its metrics to the same file."""
    return bool(row.keys() & {*_SIGNALS, "resourceMetrics"})


def read_otlp(row: Json) -> Iterator[Record]:
    """Content and evaluations may be on a span, in its events, or in log records."""
    for signal, (scopes, items) in _SIGNALS.items():
        for resource in row.get(signal) or ():
            for scope in resource.get(scopes) or ():
                for item in scope.get(items) or ():
                    yield from _records(item)


def _records(item: Json) -> Iterator[Record]:
    trace = item.get("traceId") or ""
    name, parent = (item.get(key) and f"{trace}/{item[key]}" for key in ("spanId", "parentSpanId"))
    if name and parent:
        yield Span(name, parent)
    own = _pairs(item.get("attributes"))
    events = [_pairs(event.get("attributes")) for event in item.get("events") or ()]
    for each in (own, *events):
        if "gen_ai.evaluation.name" in each and not each.get("error.type"):
            yield _score(each, name or trace)
        elif "gen_ai.input.messages" in each:
            yield _generation(own | each, item, name or "")


def _score(attributes: Json, span: str) -> Score:
    return Score(
        subject=str(attributes.get("gen_ai.response.id") or span),
        otherwise=span,
        name=str(attributes["gen_ai.evaluation.name"]),
        number=number(attributes.get("gen_ai.evaluation.score.value")),
        label=str(attributes.get("gen_ai.evaluation.score.label") or ""),
    )


def _generation(attributes: Json, item: Json, name: str) -> Generation:
    def get(key: str) -> Any:
        return parsed(attributes.get(f"gen_ai.{key}"))

    messages, output = get("input.messages"), get("output.messages") or []
    request = {"system": get("system_instructions"), "tools": get("tool.definitions")}
    asked, tools = request_in(request | {"messages": messages})
    said, omission = reply_in(output)
    # An exporter cuts a long attribute short, and it is then no longer JSON.
    if isinstance(messages, str) or isinstance(output, str):
        omission = "cut off"
    if {"length", "max_tokens", "content_filter"} & {*(get("response.finish_reasons") or ())}:
        omission = "cut off"
    has_failed = attributes.get("error.type") or (item.get("status") or {}).get("code") in _FAILED
    times = map(item.get, ("startTimeUnixNano", "timeUnixNano", "observedTimeUnixNano"))
    return Generation(
        asked=asked,
        said=said if output else [],
        tools=tools,
        id=name,
        alias=str(get("response.id") or ""),
        trace=str(item.get("traceId") or ""),
        session=str(get("conversation.id") or ""),
        level=AGENT if str(get("operation.name")).startswith("invoke") else MODEL,
        time=next(filter(None, map(number, times)), 0) / 1e9,
        model=str(get("response.model") or get("request.model") or ""),
        bill=bill_in(
            {
                kind: get(f"usage.{kind}_tokens") or get(f"usage.{older}_tokens")
                for kind, older in _COUNTS.items()
            }
        ),
        omission="failed" if has_failed else omission,
    )


def _pairs(attributes: Any) -> dict[str, Any]:
    return {each["key"]: _plain(each.get("value")) for each in attributes or ()}


def _plain(value: Any) -> Any:
    """OTLP wraps each value in the name of its type, and writes an integer as a string."""
    kind, inner = next(iter((value or {"": None}).items()))
    if kind == "arrayValue":
        return [*map(_plain, inner.get("values") or ())]
    if kind == "kvlistValue":
        return _pairs(inner.get("values"))
    return int(inner) if kind == "intValue" else inner
