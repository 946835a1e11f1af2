"""The form that a request gives its reply: calls to some tools, or JSON that fits a schema."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from armrag.core.calls import Call, Step, steps_in
from armrag.core.errors import InputError, some_of
from armrag.core.json_values import json_values, nests_within

if TYPE_CHECKING:
    from jsonschema_rs import Validator

Schema = Mapping[str, Any]

_LONGEST_FAULT, _MOST_NAMED, _MOST_BACKTRACKS = 200, 20, 100_000
_OPEN = {"additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "if", "$ref"}


@dataclass(frozen=True)
class Tool:
    """A function that the application offers to run."""

    name: str
    description: str = ""
    parameters: Schema = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        """As chat completions take it."""
        function = {"name": self.name, "description": self.description}
        parameters = {"type": "object", "properties": {}, **self.parameters}
        return {"type": "function", "function": function | {"parameters": parameters}}


@dataclass(frozen=True)
class Form:
    """`tools` is None where it is not known which there are. An empty `schema` takes any JSON."""

    tools: tuple[Tool, ...] | None = None
    schema: Schema | None = None
    must_call: bool = False
    """A model is to call one of the tools, and not to reply in words."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Form":
        """The one that a collection remembers."""
        tools = tools_in(settings.get("tools")) or None
        return cls(tools, settings.get("schema"), bool(tools and settings.get("must_call")))

    @property
    def constrains(self) -> bool:
        """Whether a model has tools to call, or a schema to fit."""
        return bool(self.tools) or self.schema is not None

    def settings(self) -> dict[str, Any]:
        """What a collection is to remember of it."""
        tools = [tool.to_json() for tool in self.tools or ()]
        calls = {"tools": tools, "must_call": self.must_call} if tools else {}
        return {**calls, **({"schema": self.schema} if self.schema else {})}

    def call_fault(self, steps: Sequence[Step], *, is_stored: bool = False) -> str:
        """Why some calls cannot be made, or nothing.

        A schema allows an argument that it does not list. In a stored call, that argument has
        since been renamed or dropped, so it is a fault.
        """
        calls = [call for step in steps for call in step] if self.tools is not None else []
        return next(filter(None, (self._fault(call, is_stored) for call in calls)), "")

    def value_fault(self, value: object) -> str:
        """Why a JSON value does not fit the schema, or nothing."""
        fault = _misfit(self.schema or {}, value)
        return fault and f"it does not fit the schema: {fault}"

    def stored_fault(self, reply: str) -> str:
        """Why a stored reply does not have this form, and so can be neither a hint nor reused."""
        if steps := steps_in(reply) if self.tools or self.schema is None else []:
            return self.call_fault(steps, is_stored=True)
        if self.schema is None:
            return ""
        values = json_values(reply)
        return self.value_fault(values[0]) if len(values) == 1 else "it is not JSON"

    def _fault(self, call: Call, is_stored: bool) -> str:
        tools = {tool.name: tool.parameters for tool in self.tools or ()}
        if (schema := tools.get(call.name)) is None:
            known = f", only {some_of([*tools], _MOST_NAMED)}" if tools else ""
            return f"there is no tool {call.name[:100]!r}{known}"
        if is_stored and schema.get("properties") and not _OPEN & schema.keys():
            schema = {**schema, "additionalProperties": False}
        fault = _misfit(schema, call.arguments)
        return fault and f"the arguments do not fit {call.name}: {fault}"


def tools_in(definitions: object) -> tuple[Tool, ...]:
    """The functions among a request's tools, in any API's layout. The provider runs the rest."""
    found = []
    for each in definitions if isinstance(definitions, list | tuple) else ():
        own = each.get("function", each) if isinstance(each, dict) else None
        is_function = isinstance(own, dict) and own.get("type") in (None, "function", "custom")
        if own and is_function and isinstance(name := own.get("name"), str):
            schema = own.get("parameters") or own.get("input_schema") or own.get("inputSchema")
            schema = schema if isinstance(schema, dict) else {}
            found.append(Tool(name, str(own.get("description") or ""), schema))
    return tuple(found)


def checked(schema: object, name: str) -> Schema:
    """A schema that a user gave, if it is one."""
    fault = _validator(schema) if isinstance(schema, dict) else "it is not an object"
    if isinstance(fault, str):
        raise InputError(f"{name} is not a valid JSON Schema: {fault}. Mend it.")
    assert isinstance(schema, dict)
    return schema


def _misfit(schema: Schema, value: object) -> str:
    """A schema that cannot be read is the upstream's to refuse, and rules nothing out here."""
    if not schema or isinstance(validator := _validator(schema), str):
        return ""
    try:
        validator.validate(value)
    except ValueError as error:
        place = "/".join(map(str, getattr(error, "instance_path", ())))
        return f"{f'at {place}, ' * bool(place)}{_first_line(error)}"
    return ""


def _validator(schema: Schema) -> "Validator | str":
    return _compiled(json.dumps(schema)) if nests_within(schema) else "it nests too deeply"


@lru_cache(1024)
def _compiled(schema: str) -> "Validator | str":
    """It fetches no `$ref`, from a file or from the network."""
    import jsonschema_rs

    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=_MOST_BACKTRACKS)
    try:
        return jsonschema_rs.validator_for(
            json.loads(schema), offline=True, pattern_options=patterns
        )
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return _first_line(error)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:_LONGEST_FAULT]
