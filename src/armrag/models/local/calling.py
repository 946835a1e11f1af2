"""How a chat template has its model write a tool call."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from armrag.core.calls import Call, calls_text, step_of
from armrag.core.forms import Form, Tool
from armrag.core.json_values import embedded_values, json_values
from armrag.core.records import Message
from armrag.models.codecs import chat_messages

Turns = list[dict[str, Any]]

_TOOL, _CALL = Tool("probe", "A tool to try the template with."), Call("probe", {"at": 1})
_WRITTEN = re.compile(r'\{"name": "probe", "(arguments|parameters)": \{"at": 1\}\}')
_SAID = "Some words."


@dataclass(frozen=True)
class Calling:
    """What stands round each call's JSON. The defaults are for tools in a plain system prompt."""

    is_native: bool = False
    opening: str = ""
    closing: str = ""
    between: str | None = None
    """What parts two calls. With None, a template shows one call in a turn."""
    key: str = "arguments"

    def turns(self, messages: Sequence[Message]) -> Turns:
        """For a template that takes tools, which wants arguments as an object."""
        turns: Turns = []
        for turn in chat_messages(messages):
            for call in turn.get("tool_calls", ()):
                (call["function"]["arguments"],) = json_values(call["function"]["arguments"])
            turns.append(turn | {"content": turn["content"] or ""})
        return turns if self.between is not None else _one_at_a_time(turns)

    def read(self, written: str, form: Form) -> str:
        """The calls in a reply that has its control tokens, as text. Other replies give none."""
        if self.opening:
            values = [*embedded_values(written.partition(self.opening)[2])]
        else:
            values = json_values(written)
        calls = [call for value in values for call in step_of(value)]
        is_answer = form.schema is not None and form.call_fault([calls])  # such as {"name": "Ada"}
        return "" if is_answer else calls_text([calls])


def calling_of(render: Callable[[Turns, Turns], str], controls: Sequence[str]) -> Calling:
    """Found by trying a template on some turns and tools. It gives "" for those that it refuses.

    Its own way is used only if a call is JSON, alone or after one of the `controls` tokens.
    """

    def shown(reply: str) -> str:
        asked = Message(role="user", content="Go.")
        turns = [asked, Message(role="assistant", content=reply), asked]
        return render(Calling(between="").turns(turns), [_TOOL.to_json()])

    before, _, after = shown(_SAID).partition(_SAID)
    one, two = (shown(calls_text([[_CALL] * count])) for count in (1, 2))
    call = _WRITTEN.search(one)
    if not (call and _TOOL.description in before and one.startswith(before) and after.strip()):
        return Calling()
    opening, ending = one[len(before) : call.start()], after.split()[0]
    ending = next((token for token in controls if ending.startswith(token)), ending)
    closing, has_ending, _ = one[call.end() :].partition(ending)
    if not has_ending or (opening and not opening.startswith(tuple(controls))):
        return Calling()
    parts = two.split(call[0])
    return Calling(True, opening, closing, parts[1] if parts[2:] else None, call[1])


def _one_at_a_time(turns: Turns) -> Turns:
    """Each call in a turn of its own, just before its result."""
    calls = {call["id"]: call for turn in turns for call in turn.get("tool_calls", ())}
    apart: Turns = []
    for turn in turns:
        if call := calls.get(turn.get("tool_call_id")):
            apart.append({"role": "assistant", "content": "", "tool_calls": [call]})
        if "tool_calls" not in turn:
            apart.append(turn)
    return apart
