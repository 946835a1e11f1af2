"""What a request asks: its questions, and the calls that the latest one has led to so far."""

from collections.abc import Sequence
from typing import Any

from armrag.core.calls import Step, steps_in
from armrag.core.conversation import refers_back
from armrag.core.messages import Attachment, ToolCall, ToolResult, Turn, as_step
from armrag.core.records import Flaw, Message, PendingReply
from armrag.readers.turns import turn_of


class Conversation:
    """`instructions` are those that the request gives in a field of their own.

    `named` is the question, where the application says which part of its message that is.
    """

    def __init__(
        self, items: list[Any], instructions: str = "", named: str = "", *, is_chained: bool = False
    ) -> None:
        self.items, self.instructions, self.is_named = items, instructions, bool(named)
        self.turns = turns = list(map(turn_of, items))
        self.is_chained = is_chained
        """The upstream holds the earlier turns, and would keep any that we add."""
        self.is_context_known = not is_chained
        self.has_tool_result = any(turn.has(ToolResult) for turn in turns)
        """The model can read one, from this turn or an earlier one."""
        self.follows_unseen = False
        """It is chained to an unknown reply, in which a tool may have had a part."""
        self.user = ""
        """The application's own name for whoever asks."""
        self.start = next((at for at, turn in enumerate(turns) if not turn.is_instruction), 0)
        self.requests = _requests(turns)
        """Where the user's turns are. Several in a row are one request."""
        self.latest = latest = self.requests[-1] if self.requests else range(0)
        earlier, since = turns[: max(0, latest.stop - 1)], turns[latest.stop :]
        self.question = (named or turns[latest[-1]].text).strip() if latest else ""
        self.goes_on = bool(latest and since)
        """The model has already begun on this question, as when a tool's result comes back."""
        self.steps = _steps(since)
        self._said = [
            Message(role=turn.role, content=turn.text)
            for turn in earlier
            if turn.role in {"user", "assistant"} and turn.text.strip()
        ]
        self.follows_template = self.is_named and any(turn.role == "user" for turn in earlier)
        """Which part of an earlier message was the question is not known, so none is kept."""
        leans_back = refers_back(self.question)
        self.leans_on_result = bool(latest) and (
            (leans_back and any(turn.has(ToolResult) for turn in earlier)) or _is_steered(since)
        )
        """The question and its calls would make no sense without one."""
        read = turns[0 if leans_back else latest.start :]
        self.is_all_text = not any(turn.has(Attachment) for turn in read if turn.role == "user")

    @property
    def context(self) -> list[Message]:
        """The earlier turns. The assistant's are left out where they could quote a result."""
        return [turn for turn in self._said if turn["role"] == "user" or not self.has_tool_result]

    @property
    def flaw(self) -> Flaw:
        """Why no reply to this can be a hint."""
        if not self.is_all_text:
            return "not text"
        is_kept = self.is_context_known and not self.follows_template
        if self.follows_unseen or (refers_back(self.question) and not is_kept):
            return "no context"
        return "tool result" if self.leans_on_result else ""

    def follow(self, earlier: PendingReply) -> None:
        """Take the earlier turns from the reply that this request is chained to."""
        said = [("user", earlier.question), ("assistant", earlier.reply)] * bool(self.question)
        turns = [Message(role=role, content=text) for role, text in said if text]
        self._said = [*earlier.context, *turns, *self._said]
        self.goes_on, self.question = not self.question, self.question or earlier.question
        self.is_context_known = earlier.flaw not in {"no context", "not text"}
        self.has_tool_result |= earlier.served.saw_result or earlier.flaw == "tool result"
        self.follows_unseen = earlier.flaw in {"no context", "too long"}
        if self.goes_on:
            self.steps = steps_in(earlier.reply) if earlier.served.is_run else []
            self.leans_on_result = earlier.flaw == "tool result" or not self.steps
            self.is_all_text &= earlier.flaw != "not text"
        else:
            self.leans_on_result |= self.has_tool_result and refers_back(self.question)


def _answered(turn: Turn) -> list[str]:
    """The ids of the application's calls whose results it holds."""
    return [part.call_id for part in turn.parts if isinstance(part, ToolResult) and part.call_id]


def _requests(turns: Sequence[Turn]) -> list[range]:
    """In Anthropic's API a result is the user's turn too, and nothing may come before it."""
    found: list[range] = []
    for at, turn in enumerate(turns):
        if turn.role == "user" and not _answered(turn):
            found.append(range(found.pop().start if found and found[-1].stop == at else at, at + 1))
    return found


def _steps(turns: Sequence[Turn]) -> list[Step]:
    """The calls between one result and the next were made together."""
    steps: list[list[ToolCall]] = [[]]
    for turn in turns:
        steps[-1] += turn.calls
        if turn.has(ToolResult):
            steps.append([])
    return list(filter(None, map(as_step, steps)))


def _is_steered(turns: Sequence[Turn]) -> bool:
    """Whether a run had more to go on than its question and calls that we can read."""
    made = {call.id for turn in turns for call in turn.calls}
    return any(
        not made.issuperset(_answered(turn)) or (turn.role == "user" and turn.text.strip())
        for turn in turns
    )
