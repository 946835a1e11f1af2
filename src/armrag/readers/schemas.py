"""Files of tools' definitions, and of a JSON Schema."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from armrag.core.errors import InputError
from armrag.core.forms import Form, Schema, Tool, checked, tools_in
from armrag.core.json_values import json_values
from armrag.readers.text import decode, read_bytes

Tools = str | PathLike[str] | Sequence[Mapping[str, Any]]
SchemaLike = str | PathLike[str] | Mapping[str, Any]


def read_form(tools: Tools | None, schema: SchemaLike | None) -> Form | None:
    """None if neither is given."""
    if tools is None and schema is None:
        return None
    return Form(
        None if tools is None else _tools(tools), None if schema is None else _schema(schema)
    )


def _tools(given: Tools) -> tuple[Tool, ...]:
    """From a list, or a file that holds one, a request with one, or a tool on each line."""
    name, values = _values(given, "The list of tools")
    listed = [value.get("tools", value) if isinstance(value, dict) else value for value in values]
    definitions = [each for own in listed for each in (own if isinstance(own, list) else [own])]
    if not (tools := tools_in(definitions)) or len(tools) < len(definitions):
        raise InputError(
            f"{name} must hold only functions, each with a name and its parameters, as OpenAI's "
            'API takes them: [{"type": "function", "function": {"name": …, "parameters": {…}}}]'
        )
    for tool in tools:
        checked(tool.parameters, f"{name}: the schema of {tool.name}")
    return tools


def _schema(given: SchemaLike) -> Schema:
    """From a mapping or a file. It may be wrapped, as in OpenAI's `response_format`."""
    name, (schema, *others) = _values(given, "The schema")
    for wrapper in ("json_schema", "schema"):
        schema = schema.get(wrapper, schema) if isinstance(schema, dict) else schema
    return checked(None if others else schema, name)


def _values(given: Tools | SchemaLike, unnamed: str) -> tuple[str, list[Any]]:
    if not isinstance(given, str | PathLike):
        return unnamed, [dict(given) if isinstance(given, Mapping) else [*given]]
    name = str(given)
    if not (values := json_values(decode(read_bytes(Path(given).expanduser()), name))):
        raise InputError(f"{name} is not valid JSON. Mend it.")
    return name, values
