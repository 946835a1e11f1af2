"""Find what was added on a conversation's earlier turns, which the client never saw.

A turn is known by all that the user has said up to it, and by how each reply began. So two
conversations that open with one question can have different hints, and a moved cache marker or a
cleared result changes nothing.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import takewhile

from armrag.core.calls import steps_in
from armrag.core.forms import Form
from armrag.core.messages import ToolResult, Turn
from armrag.core.serving import Shown
from armrag.integrations.proxy.asking import Conversation
from armrag.memory.collection import Memory
from armrag.tasks.spans import after_thinking


def replayed(memory: Memory, asked: Conversation, scope: object, form: Form) -> dict[int, Shown]:
    """By where each request begins. `scope` is all else that chose the hints.

    The latest request is among them if its run has gone on since its hints were chosen.
    """
    keys = dict(_keys(asked, scope, asked.turns))
    found = memory.replies.shown([*keys.values()])
    return {
        at: _offered(shown, form)
        for at, key in keys.items()
        if (shown := found.get(key))
        if at != asked.latest.start or len(asked.steps) > shown.steps
    }


def key_for(asked: Conversation, scope: object, reply: Turn) -> str:
    """That of the latest request, as the client's next one will give it."""
    return dict(_keys(asked, scope, [*asked.turns, reply]))[asked.latest.start]


def _keys(asked: Conversation, scope: object, turns: Sequence[Turn]) -> Iterator[tuple[int, str]]:
    so_far = sha256(json.dumps(scope, default=str).encode())
    ends = [*(request.start for request in asked.requests[1:]), len(turns)]
    for request, end in zip(asked.requests, ends, strict=False):
        said = [turn.text for turn in turns[request.start : request.stop]]
        so_far.update(json.dumps([said, _beginning(turns[request.stop : end])]).encode())
        yield request.start, so_far.hexdigest()


def _beginning(turns: Sequence[Turn]) -> object:
    """The first call, or with none, the words. Clients may trim those, or leave out thinking."""
    own = [*takewhile(lambda t: t.role == "assistant" or not t.has(ToolResult), turns)]
    for call in (call for turn in own for call in turn.calls):
        return call.id, call.name
    return "".join(after_thinking("".join(t.text for t in own if not t.is_instruction)).split())


def _offered(shown: Shown, form: Form) -> Shown:
    """Without the examples that call a tool which has since been withdrawn or changed."""
    if not shown.has_tools:
        return shown
    now, pairs = Form(form.tools or ()), zip(shown.turns[::2], shown.turns[1::2], strict=True)
    kept = [p for p in pairs if not now.call_fault(steps_in(p[1]["content"]), is_stored=True)]
    turns = tuple(turn for pair in kept for turn in pair)
    return replace(shown, turns=turns, retry=shown.retry if now.tools else ())
