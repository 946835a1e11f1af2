"""The replies that a form allows, in llguidance's dialect of Lark."""

import json
import re
from collections.abc import Iterator, Mapping

from armrag.core.forms import Form, Schema
from armrag.models.local.calling import Calling

_LAYOUT = {
    "x-guidance": {
        "whitespace_flexible": False,  # or a model may write spaces for ever
        "item_separator": ", ",
        "key_separator": ": ",
        "lenient": True,
        "coerce_one_of": True,
    }
}
_DEFINITIONS = ("$defs", "definitions")
_OF_A_RECORD = {"type", "properties", "required", "additionalProperties", *_DEFINITIONS}
_OF_A_RECORD |= {"title", "description", "$schema"}
_OTHER_REFERENCE = re.compile(r'"\$ref": "(?!#/(?:\$defs|definitions)/)')
_MOST_IN_ANY_ORDER = 64
_UNMARKED_WORDS = r"/\s*([^\s{\[]|\[[^{])(?s:.*)/"


def grammar(form: Form, calling: Calling, controls: Mapping[str, int]) -> str:
    """`controls` are the tokens that were added to the vocabulary, which no text can spell."""
    choices: list[str] = []
    rules: list[str] = []
    if form.tools:
        choices.append("calls")
        rules += _calls(form, calling, controls)
    if not (form.tools and form.must_call):
        choices.append("other")
        is_json = form.schema is not None
        rules += (
            _json("other", form.schema or {"type": "object"})
            if is_json
            else _words(calling, controls)
        )
    if not calling.is_native:  # with no template, a reply follows "Answer:"
        choices += [f'" " {choice}' for choice in choices]
    return "\n".join([f"start: {' | '.join(choices)}", *rules])


def _calls(form: Form, calling: Calling, controls: Mapping[str, int]) -> Iterator[str]:
    tools = form.tools or ()
    if calling.is_native:
        more = f"({_spelt(calling.between, controls)} call)*" if calling.between else ""
        opening, closing = (_spelt(text, controls) for text in (calling.opening, calling.closing))
        yield f"calls: {opening} call {more} {closing}"
    else:
        yield 'calls: call | "[" call (", " call)* "]"'
    yield "call: " + " | ".join(f"tool{n}" for n in range(len(tools)))
    for n, tool in enumerate(tools):
        name, key = _text(json.dumps(tool.name, ensure_ascii=False)), _text(f'"{calling.key}"')
        yield rf'tool{n}: "{{" "\"name\"" ": " {name} ", " {key} ": " arguments{n} "}}"'
        yield from _json(f"arguments{n}", tool.to_json()["function"]["parameters"])


def _words(calling: Calling, controls: Mapping[str, int]) -> Iterator[str]:
    """Where a token marks the calls, words and thinking may come before them."""
    if not calling.opening:
        yield f"other: {_UNMARKED_WORDS}"
        return
    others = (str(id) for token, id in controls.items() if not calling.opening.startswith(token))
    yield f"other: (/(?s:.+)/ | <[{','.join(others)}]>)+ calls?"


def _json(rule: str, schema: Schema) -> Iterator[str]:
    """llguidance holds an object to its schema's order, where a model that wrote a late property
    first could not go back for an earlier one. So the outermost may come in any order, once each.
    """
    if not _is_record(schema):
        yield f"{rule}: %json {json.dumps({**schema, **_LAYOUT})}"
        return
    shared = {name: schema[name] for name in _DEFINITIONS if name in schema} | _LAYOUT
    names, required = [*schema["properties"]], schema.get("required", ())
    is_whole = "true"
    for name in required:
        is_whole = f"and(bit_set({names.index(name)}), {is_whole})"
    first, later = ['"}"'] * (not required), [f'"}}" %if {is_whole}']
    for at, (name, own) in enumerate(schema["properties"].items()):
        key, pair = _text(json.dumps(name, ensure_ascii=False)), f"{rule}_{at}"
        yield f'{pair}: {key} ": " {pair}_value'
        yield f"{pair}_value: %json {json.dumps(own | shared)}"
        first.append(f"{pair} {rule}_rest::{1 << at:#x}")
        later.append(f'", " {pair} {rule}_rest::set_bit({at}) %if bit_clear({at})')
    yield f'{rule}: "{{" ({" | ".join(first)})'
    yield f"{rule}_rest::_: {' | '.join(later)}"


def _is_record(schema: Schema) -> bool:
    properties, required = schema.get("properties"), schema.get("required", [])
    return (
        schema.get("type") == "object"
        and schema.keys() <= _OF_A_RECORD
        and not schema.get("additionalProperties")
        and isinstance(properties, dict)
        and 0 < len(properties) <= _MOST_IN_ANY_ORDER
        and all(isinstance(own, dict) for own in properties.values())
        and isinstance(required, list)
        and all(name in [*properties] for name in required)
        and not _OTHER_REFERENCE.search(json.dumps(schema))
    )


def _spelt(text: str, controls: Mapping[str, int]) -> str:
    tokens = sorted((token for token in controls if token in text), key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, tokens)) or '(?!)'})", text)
    return " ".join(f"<[{controls[p]}]>" if p in controls else _text(p) for p in parts if p)


def _text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
