"""What became of a query."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from armrag.core.answers import Filled, Hit, Token
from armrag.core.query import Query
from armrag.core.records import Reply, Stage, Usage
from armrag.pipeline.prompts import Prompt


@dataclass(frozen=True)
class Attempt:
    """One reply, and the prompt that got it."""

    reply: Reply
    prompt: Prompt
    """Where it is summed over entries, that of the one with the highest posterior."""
    seconds: float = 0.0
    weighted: tuple[Hit, ...] = ()
    """The entries that it is summed over, if it is."""
    tokens: tuple[Token, ...] = ()
    notes: tuple[str, ...] = ()
    stage: Stage = "model"
    calls: int = 1
    confidence: float | None = None
    values: tuple[Filled, ...] = ()

    @property
    def sources(self) -> tuple[Hit, ...]:
        """The weighted entries, then whatever else the prompt shows."""
        kinds = {hit.entry.kind for hit in self.weighted}
        return (*self.weighted, *(hit for hit in self.prompt.hints if hit.entry.kind not in kinds))

    @property
    def text(self) -> str:
        """The reply as a task and the memory should see it."""
        return self.prompt.uncited(self.reply.text)

    @cached_property
    def answer(self) -> str | None:
        """The short answer within the reply. One that was cut off has none."""
        return None if self.reply.cut_off else self.prompt.reader.extract(self.text)

    @cached_property
    def ballot(self) -> Hashable | None:
        """Equal for attempts that give the same answer; None for one that cannot count."""
        return None if (answer := self.answer) is None else self.prompt.reader.ballot(answer)

    @property
    def cost(self) -> int:
        """The tokens read and written."""
        return self.reply.prompt_tokens + self.reply.output_tokens

    @property
    def usage(self) -> Usage:
        """Of its model calls."""
        return Usage(self.calls, self.reply.prompt_tokens, self.reply.output_tokens)

    def costing(self, attempts: Sequence["Attempt"]) -> "Attempt":
        """As the winner among some, whose tokens and time all count."""
        reply = replace(
            self.reply,
            prompt_tokens=sum(each.reply.prompt_tokens for each in attempts),
            output_tokens=sum(each.reply.output_tokens for each in attempts),
        )
        return replace(self, reply=reply, seconds=sum(each.seconds for each in attempts))


@dataclass(frozen=True)
class Trace:
    """`accepted` is None where it abstained."""

    query: Query
    hints: tuple[Hit, ...]
    attempts: tuple[Attempt, ...]
    accepted: Attempt | None
    reason: str = ""
    """Why it abstained, unless no document was near enough to answer from."""

    @property
    def stage(self) -> Stage:
        """That of the accepted attempt."""
        return self.accepted.stage if self.accepted else "abstain"

    @property
    def usage(self) -> Usage:
        """Of all the attempts."""
        return sum((attempt.usage for attempt in self.attempts), Usage())


def vote(attempts: Sequence[Attempt]) -> Attempt:
    """The first with the commonest answer, at the cost of them all."""
    ballots = [attempt.ballot for attempt in attempts]
    counted = Counter(ballot for ballot in ballots if ballot is not None).most_common(1)
    winner, votes = (ballots.index(counted[0][0]), counted[0][1]) if counted else (0, 0)
    note = f"{votes} of {len(attempts)} samples gave this answer."
    return replace(attempts[winner].costing(attempts), notes=(note,))
