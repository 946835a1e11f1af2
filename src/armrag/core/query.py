"""What is asked, whichever door it came in by."""

from dataclasses import dataclass

from armrag.core.conversation import SEARCHED_OF_A_TURN, Message, in_context, needed, recent
from armrag.core.messages import Turn
from armrag.core.records import Problem, storable


@dataclass(frozen=True)
class Query:
    """A question. A task may use the problem's reference to pose it, and nothing else does."""

    problem: Problem
    context: tuple[Message, ...] = ()
    """The earlier turns, as text."""
    turns: tuple[Turn, ...] = ()
    """An application's whole conversation, which reaches the model as it is."""
    ignores_instructions: bool = False
    """What was taught under any instructions may be shown, and what this teaches serves all."""
    others_only: bool = False
    """The problem is not to be its own hint."""
    addition: str = ""
    """What follows the question in the prompt, and is not searched for."""
    rejected: tuple[str, str] | None = None
    """A reply to it, and what the model is then told so that it writes another."""
    window: int | None = None
    max_tokens: int | None = None
    """These two stand in for the model's own."""
    other_tokens: int = 0
    """The room that tools' definitions and attachments take."""

    @property
    def question(self) -> str:
        """The latest request."""
        return self.problem.question

    @property
    def instructions(self) -> str:
        """The application's own."""
        return "\n\n".join(turn.text for turn in self.turns if turn.is_instruction)

    def asked_under(self, ours: str) -> str:
        """The instructions that are part of what it asks: the application's, and ours."""
        given = () if self.ignores_instructions else (self.instructions, ours)
        return "\n\n".join(filter(None, given))

    @property
    def searched(self) -> str:
        """The question, after any earlier requests that it refers back to."""
        context = needed(self.question, recent(self.context))
        return storable(in_context(self.question, context, SEARCHED_OF_A_TURN))
