"""`anthropic:` models."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from armrag.core.errors import require_extra
from armrag.core.forms import Schema
from armrag.core.records import Message, Reply, Request, storable
from armrag.models.address import anthropic_address
from armrag.models.codecs import Json, anthropic_messages
from armrag.models.endings import is_cut_off
from armrag.models.endpoint import BrokenStreamError, Endpoint
from armrag.models.hosted import HostedModel, OnText, called
from armrag.models.plain_forms import with_results_told, with_schema
from armrag.models.windows import ANTHROPIC_WINDOW

_log = logging.getLogger(__name__)

_READ = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
"""The first leaves out the other two."""


class AnthropicModel(HostedModel):
    """The tools and the instructions are marked for the provider's prompt cache."""

    prefix = "anthropic"
    optional = ("temperature", "tool_choice", "output_config")
    usual_window = ANTHROPIC_WINDOW

    def _connected(self, base_url: str | None, key: str | None, rate: float | None) -> Endpoint:
        require_extra("anthropic", "An anthropic: model", "anthropic")
        from armrag.models.anthropic_endpoint import AnthropicEndpoint

        return AnthropicEndpoint(anthropic_address(base_url, key), "messages", rate)

    def _parameters(self, request: Request, rejected: set[str]) -> Json:
        form, messages = request.form, request.messages
        body: Json = {"temperature": min(request.temperature, 1)}
        if "output_config" not in rejected and (schema := _enforced(form.schema)):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        else:
            messages = with_schema(messages, form.schema)
        system = "\n\n".join(turn["content"] for turn in messages if turn["role"] == "system")
        turns = [turn for turn in messages if turn["role"] != "system" and not _is_blank(turn)]
        body["messages"] = anthropic_messages(turns) if form.tools else with_results_told(turns)
        tools = [
            {
                "name": own["name"],
                "description": own["description"],
                "input_schema": own["parameters"],
            }
            for own in (tool.to_json()["function"] for tool in form.tools or ())
        ]
        shared = system.removesuffix(request.particular)
        blocks, own = _blocks(shared), _blocks(system[len(shared) :])
        for last in [*tools, *blocks][-1:]:
            last["cache_control"] = {"type": "ephemeral"}
        more = {
            "system": blocks + own,
            "tools": tools,
            "tool_choice": tools and form.must_call and {"type": "any"},
            "stream": bool(request.on_text),
        }
        return body | {name: value for name, value in more.items() if value}

    def _read(self, whole: Any, cap: int | None) -> Reply:
        with self._endpoint.reading():
            blocks, usage = whole["content"], whole.get("usage") or {}
            reason, written = whole.get("stop_reason"), usage.get("output_tokens")
            calls = [
                {"name": block["name"], "input": block["input"]}
                for block in blocks
                if block["type"] == "tool_use"
            ]
            words = "".join(block["text"] for block in blocks if block["type"] == "text")
            if reason == "refusal":
                _log.warning("%s declined to answer.", self.name)
            return Reply(
                called(calls) if calls else storable(words),
                not (calls and reason == "tool_use") and is_cut_off(reason, written, cap),
                sum(int(usage.get(name) or 0) for name in _READ),
                int(written or 0),
            )

    def _gathered(self, events: Iterator[Any], on_text: OnText) -> Json:
        reason, usage, pieces = None, dict[str, Any](), []
        for event in events:
            with self._endpoint.reading():
                delta, counts = event.get("delta") or {}, event.get("message", event).get("usage")
                usage |= {name: count for name, count in (counts or {}).items() if count}
                reason = delta.get("stop_reason") or reason
                pieces.append(storable(delta.get("text", "")))
            on_text(pieces[-1])
        if reason is None:
            raise BrokenStreamError("The stream ended before the reply did.")
        text = {"type": "text", "text": "".join(pieces)}
        return {"content": [text], "stop_reason": reason, "usage": usage}


def _enforced(schema: Schema | None) -> Json | None:
    """As much of a schema as the API enforces, or None if it cannot be put that way."""
    from anthropic import transform_schema

    if schema and not _has_open_object(schema):
        with suppress(ValueError, TypeError, AttributeError):
            return transform_schema({**schema})
    return None


def _has_open_object(value: object) -> bool:
    """The API allows only the properties that are listed, so a mapping would have to be empty."""
    if isinstance(value, dict):
        is_open = value.get("additionalProperties") or not value.get("properties")
        return (value.get("type") == "object" and bool(is_open)) or _has_open_object(
            [*value.values()]
        )
    return isinstance(value, list) and any(map(_has_open_object, value))


def _is_blank(turn: Message) -> bool:
    """The API refuses an empty turn, such as a reply that is being sent back to be mended."""
    return turn["role"] == "assistant" and not turn["content"].strip()


def _blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []
