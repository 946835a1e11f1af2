"""Cut a chat into its requests, each with all that the model did about it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from armrag.core.calls import Step, calls_text
from armrag.core.conversation import Message, needed, recent
from armrag.core.messages import Attachment, ToolCall, ToolResult, Turn, as_step
from armrag.core.records import digest, storable
from armrag.readers.logs.records import Logged, Omission

MOST_CHARACTERS = 100_000
_VALUE = re.compile(r"(?<=\w )[^\W\da-z_]\w+|\w*\d\w+")
"""A name within a sentence, or a number."""


@dataclass(frozen=True)
class Run:
    """A chat's turns: the user's request is from `start`, and the rest from `middle` to `end`."""

    turns: Sequence[Turn]
    start: int
    middle: int
    end: int

    @property
    def question(self) -> str:
        """All that the user said before the model's turn."""
        said = self.turns[self.start : self.middle]
        return _tidy("\n\n".join(turn.text for turn in said if not turn.is_instruction))

    @cached_property
    def calls(self) -> list[list[ToolCall]]:
        """Those of each step. Results end a step."""
        parts = (part for turn in self.turns[self.middle : self.end] for part in turn.parts)
        used = (part for part in parts if isinstance(part, ToolCall | ToolResult))
        steps = ([p for p in own if isinstance(p, ToolCall)] for _, own in groupby(used, type))
        return [step for step in steps if step]

    @cached_property
    def steps(self) -> list[Step]:
        """One with a call that cannot be read is empty."""
        return [*map(as_step, self.calls)]

    @cached_property
    def reply(self) -> str:
        """Its calls, or with none, its words. What it said about their results is left out."""
        if steps := self.steps:
            return _tidy(calls_text(steps))
        said = (
            turn.text for turn in self.turns[self.middle : self.end] if turn.role == "assistant"
        )
        return _tidy("\n\n".join(filter(None, said)))

    @property
    def replying(self) -> set[int]:
        """The places of the turns that its reply comes from."""
        places = range(self.middle, self.end)
        return {at for at in places if self.turns[at].has(ToolCall)} or {*places}

    def link(self, trace: str) -> str:
        """Equal for a step, and for the request of the step that goes on from it."""
        ids = [call.id for step in self.calls[-1:] for call in step]
        return digest(ids if all(ids) else trace, self.steps) if ids else ""

    def logged(self, earlier: Sequence["Run"]) -> Logged:
        """As an example, after the chat's earlier runs."""
        question, reply = self.question, self.reply
        said = (
            Message(role=role, content=text)
            for run in earlier[-3:]
            for role, text in (("user", run.question), ("assistant", run.reply))
        )
        context = _leant_on(question, reply, recent([*said]))
        leant_on = earlier[-(len(context) // 2) :] if context else []
        system = (turn.text for turn in self.turns[: self.middle] if turn.is_instruction)
        return Logged(
            question=question,
            reply=reply,
            context=context,
            is_first=not earlier,
            instructions=_tidy("\n\n".join(system)),
            omission=self._omission(question, reply, leant_on),
        )

    @property
    def may_quote_result(self) -> bool:
        """Whether its reply is in words, and the model could read a tool's result."""
        return not self.steps and any(turn.has(ToolResult) for turn in self.turns[: self.end])

    def _omission(self, question: str, reply: str, leant_on: Sequence["Run"]) -> Omission:
        read = self.turns[(leant_on[0] if leant_on else self).start : self.middle]
        since = self.turns[self.middle : self.end]
        is_steered = any(turn.role == "user" and turn.text.strip() for turn in since)
        reasons: dict[Omission, object] = {
            "not text": any(turn.has(Attachment) for turn in read),
            "no question": not question,
            "broken call": not all(self.steps),
            "no reply": not reply,
            "too long": max(len(question), len(reply)) > MOST_CHARACTERS,
            "tool result": self.may_quote_result,
            "no context": is_steered or any(run.may_quote_result for run in leant_on),
        }
        return next((reason for reason, holds in reasons.items() if holds), "")


def runs_in(turns: Sequence[Turn]) -> list[Run]:
    """In their order. A tool's result is no request, though Anthropic has the user send it."""
    asks = [turn.role == "user" and not turn.has(ToolResult) for turn in turns]
    bounds = [*_requests(turns, asks)]
    ends = [*(start for start, _ in bounds[1:]), len(turns)]
    return [Run(turns, *own, end) for own, end in zip(bounds, ends, strict=False)]


def _requests(turns: Sequence[Turn], asks: Sequence[bool]) -> Iterator[tuple[int, int]]:
    for _, own in groupby(range(len(turns)), lambda at: asks[at] or turns[at].is_instruction):
        places = [*own]
        if asking := [at for at in places if asks[at]]:
            yield asking[0], places[-1] + 1


def _leant_on(question: str, reply: str, context: tuple[Message, ...]) -> tuple[Message, ...]:
    """It may refer back, answer the model's question, or have a value filled in from before."""
    if not context:
        return ()
    given = " ".join(turn["content"] for turn in context if turn["role"] == "user")
    asked, used = ({*re.findall(r"\w+", text.casefold())} for text in (question, reply))
    is_borrowed = {*map(str.casefold, _VALUE.findall(given))} & (used - asked)
    is_answer = context[-1]["content"].endswith("?") and not question.endswith("?")
    return context if is_borrowed or is_answer else needed(question, context)


def _tidy(text: str) -> str:
    return storable(text).replace("\0", "").strip()
