"""`openai:` models, on any server that offers chat completions."""

import logging
from collections.abc import Iterator
from typing import Any

from armrag.core.errors import RequestRefusedError
from armrag.core.forms import Schema
from armrag.core.records import Reply, Request, storable
from armrag.models.address import Address
from armrag.models.codecs import Json, chat_messages
from armrag.models.connection import UNCLOSED
from armrag.models.endings import is_cut_off
from armrag.models.endpoint import BrokenStreamError, Endpoint
from armrag.models.hosted import HostedModel, OnText, called
from armrag.models.plain_forms import with_results_told, with_schema

_log = logging.getLogger(__name__)

_REASONING_TOKENS = 16_384
"""A reasoning model's cap also pays for its hidden reasoning."""
_COMPLETION_FIELDS = {"usage", "created", "promptFeedback", "prompt_filter_results"}


class OpenAIModel(HostedModel):
    """It never sends `n`, which servers variously ignore, reject or cap."""

    prefix = "openai"
    optional = (
        *("max_tokens", "temperature", "seed", "stream_options"),
        *("tool_choice", "response_format"),
    )

    def _connected(self, base_url: str | None, key: str | None, rate: float | None) -> Endpoint:
        return Endpoint(Address(base_url, key), "chat/completions", rate)

    def _parameters(self, request: Request, rejected: set[str]) -> Json:
        form, messages = request.form, request.messages
        # Other servers hold a model to the schema, but do not show it what the schema says.
        if not (self._endpoint.address.is_openai and form.schema) or "response_format" in rejected:
            messages = with_schema(messages, form.schema)
        body: Json = {
            "messages": chat_messages(messages) if form.tools else with_results_told(messages),
            "temperature": request.temperature,
            "seed": request.seed % 2**31,
        }
        if form.tools:
            body["tools"] = [tool.to_json() for tool in form.tools]
            body |= {"tool_choice": "required"} if form.must_call else {}
        if form.schema is not None:
            body["response_format"] = _response_format(form.schema)
        if request.on_text:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if "max_tokens" in rejected:
            body["max_completion_tokens"] = self._chosen_cap or _REASONING_TOKENS
        return body

    def _read(self, whole: Any, cap: int | None) -> Reply:
        with self._endpoint.reading():
            if not whole.get("choices") and _COMPLETION_FIELDS & whole.keys():
                raise RequestRefusedError(
                    f"{self.name} gave no reply. The server's content filter may have refused it."
                )
            choice, usage = whole["choices"][0], whole.get("usage") or {}
            message = choice.get("message") or {}
            finish = choice.get("finish_reason") if message else "withheld"
            if refusal := message.get("refusal"):
                _log.warning("%s declined: %.200s", self.name, refusal)
            calls = [call["function"] for call in message.get("tool_calls") or ()]
            is_called = bool(calls) and finish == "tool_calls"
            return Reply(
                called(calls) if calls else _text(message),
                not is_called and is_cut_off(finish, usage.get("completion_tokens"), cap),
                int(usage.get("prompt_tokens") or 0),
                int(usage.get("completion_tokens") or 0),
            )

    def _gathered(self, events: Iterator[Any], on_text: OnText) -> Json:
        finish, usage, pieces = None, None, []
        for event in events:
            if event == UNCLOSED and finish is None:
                raise BrokenStreamError("The stream ended before the reply did.")
            with self._endpoint.reading():
                usage = event.get("usage") or usage
                choice = (event.get("choices") or [{}])[0]
                pieces.append(_text(choice.get("delta") or {}))
            if not is_cut_off(finish):  # a filter's verdict may come before or after "stop"
                finish = choice.get("finish_reason") or finish
            on_text(pieces[-1])
        choice = {"message": {"content": "".join(pieces)}, "finish_reason": finish}
        return {"choices": [choice], "usage": usage}


def _response_format(schema: Schema) -> Json:
    """Not strict, which OpenAI allows only where every property is required."""
    named = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    return named if schema else {"type": "json_object"}


def _text(message: Json) -> str:
    """A message's text. Reasoning sent in other fields or parts is left out."""
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return storable(content)
