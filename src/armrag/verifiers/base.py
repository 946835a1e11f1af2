"""The shape of a verifier."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

from armrag.records import Problem, Verdict, alternatives
from armrag.verifiers.spans import visible

MAX_REPLY_CHARACTERS = 1_000_000


class Verifier(ABC):
    """Decides whether a reply is right, and knows what form a reply should take."""

    name: str
    """What a memory records. It never holds a password."""
    guidance: str = ""
    """Tells the model what form of reply can be checked."""
    answer_fields: tuple[str, ...] = ()
    """Where a problem file most likely keeps this verifier's references."""
    needs_reference: bool = True
    takes_reference: bool = True
    is_prose: bool = False
    """Replies are plain words, in which [1] can only be a citation."""

    def check(self, reply: str, problem: Problem) -> Verdict:
        """Judge a reply. A model's private thinking is never what is judged."""
        if len(reply) > MAX_REPLY_CHARACTERS:
            return Verdict(None, reason=f"the reply is over {MAX_REPLY_CHARACTERS:,} characters")
        extracted = self.extract(reply)
        if self.needs_reference and not problem.answer:
            return Verdict(None, extracted, "there is no answer to compare with")
        if extracted is None:
            return Verdict(False, reason="the reply gives no answer")
        return self._judge(extracted, problem)

    def admit(self, reply: str) -> Verdict:
        """Whether a reply may be a hint at all, as far as can be told with no reference."""
        return Verdict(True)

    def extract(self, reply: str) -> str | None:
        """The short answer within a reply."""
        return self._extract(visible(reply)) or None

    def ballot(self, extracted: str) -> Hashable | None:
        """Equal for answers that count as the same in a vote; None for one that cannot count."""
        return extracted

    def system_prompt(self, instructions: str) -> str:
        """The user's instructions, or else the guidance."""
        return instructions or self.guidance

    def pose(self, problem: Problem) -> str:
        """The question as the model should see it."""
        return problem.question

    def bare_reply(self, problem: Problem) -> str:
        """The shortest reply that gives a problem's reference answer."""
        return next(iter(alternatives(problem.answer)), "")

    def audit(self, problem: Problem) -> Verdict:
        """Whether a reference is sound (True), malformed (False) or unable to prove anything."""
        if self.needs_reference and not problem.answer:
            return Verdict(False, reason="it has no answer")
        return self._audit(problem)

    def close(self) -> None:  # noqa: B027
        """Release whatever the verifier holds."""

    def _audit(self, problem: Problem) -> Verdict:
        return Verdict(True)

    @abstractmethod
    def _extract(self, text: str) -> str | None: ...

    @abstractmethod
    def _judge(self, extracted: str, problem: Problem) -> Verdict: ...
