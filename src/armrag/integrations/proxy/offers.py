"""The tools and the schema that a request gives its reply, in any of the APIs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from armrag.core.forms import Form, Schema, tools_in

_FORMATS = ("json_schema", "json_object")


def offered(body: Mapping[str, Any]) -> Form:
    """All of its tools, whichever it lets the model choose."""
    listed = body.get("tools") or body.get("functions")
    return Form(tools_in(listed) if listed else None, _schema(body))


def allowed(body: Mapping[str, Any]) -> Form:
    """Only those that `tool_choice` leaves. No call is written in the old form of `functions`."""
    form, choice = offered(body), body.get("tool_choice")
    if form.tools is None:
        return form
    kind = choice.get("type") if isinstance(choice, dict) else choice
    if kind == "none" or not body.get("tools"):
        return replace(form, tools=())
    if kind in (None, "auto", "required", "any") or not isinstance(choice, dict):
        return replace(form, must_call=bool(form.tools) and kind in ("required", "any"))
    some = choice.get("allowed_tools", choice)
    listed = _at(some, "tools") or [choice | {"type": "function"}]
    names = {tool.name for tool in tools_in(listed)}
    tools = tuple(tool for tool in form.tools if tool.name in names)
    return replace(form, tools=tools, must_call=bool(tools) and _at(some, "mode") != "auto")


def completed(form: Form, remembered: Form, prompt: str) -> Form:
    """With what the collection knows, where a request says nothing.

    An application that asks for calls as text offers the tools that its `prompt` names.
    """
    if form.tools is None and remembered.tools:
        form = replace(form, tools=tuple(t for t in remembered.tools if t.name in prompt))
    return replace(form, schema=form.schema or remembered.schema or form.schema)


def takes_one_call(body: Mapping[str, Any]) -> bool:
    """Whether it forbids calls that are made together."""
    is_barred = _at(body.get("tool_choice"), "disable_parallel_tool_use")
    return bool(is_barred) or body.get("parallel_tool_calls") is False


def formats(body: Mapping[str, Any]) -> list[Any]:
    """Whatever it asks for in place of plain text."""
    nested = (_at(body.get(name), "format") for name in ("text", "output_config"))
    given = (body.get("response_format"), body.get("output_format"), *nested)
    return [each for each in given if each and each != {"type": "text"}]


def _schema(body: Mapping[str, Any]) -> Schema | None:
    for given in formats(body):
        if _at(given, "type") in _FORMATS:
            schema = _at(given.get("json_schema", given), "schema")
            return schema if isinstance(schema, dict) else {}
    return None


def _at(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None
