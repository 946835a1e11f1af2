"""The shape of a verifier."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from armrag.core.errors import InputError
from armrag.core.records import Problem, Rows, Verdict, alternatives
from armrag.tasks.binding.base import Binder
from armrag.tasks.spans import marked_answers, visible

FILLED = "filled"
"""As a retriever: the likeliest templates, with the question's values in them."""
MAX_REPLY_CHARACTERS = 1_000_000
_SETS_FORM = re.compile(
    r"(?:^|[.!:] )(?:(?:reply|respond|answer|end)(?: only)? with (?:one|an?|the|only|just)\b"
    r"|(?:reply|respond|answer|output|return|give|write) (?:only|just) (?:one|an?|the)\b)"
    r'|\\boxed|"the answer is',
    re.IGNORECASE | re.MULTILINE,
)


class Task(ABC):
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
    is_runnable: bool = False
    """A reply can be run, and gives rows."""
    can_fail: bool = False
    """A reply may be seen to be wrong with no reference, and so be worth a second try."""
    takes_json: bool = False
    """A reference that a file gives as a list is that list, and not some alternatives."""
    retriever: str = "dense"
    """What finds the best hints for it, among enough solutions."""

    def judge(self, reply: str, problem: Problem) -> Verdict:
        """Judge a reply. A model's private thinking is never what is judged."""
        if len(reply) > MAX_REPLY_CHARACTERS:
            return Verdict(None, reason=f"the reply is over {MAX_REPLY_CHARACTERS:,} characters")
        extracted = self.extract(reply)
        if self.needs_reference and not problem.answer:
            return Verdict(None, extracted, "there is no answer to compare with")
        if extracted is None:
            return Verdict(False, reason="the reply gives no answer")
        return self._compare(extracted, problem)

    def run(self, reply: str) -> Verdict:
        """Whether a reply may be a hint at all, as far as can be told with no reference."""
        return Verdict(True)

    def result(self, reply: str) -> Rows:
        """What running a reply gives."""
        raise InputError(f"--run runs SQL, but the verifier is {self.name}. Give sql:FILE.")

    def extract(self, reply: str) -> str | None:
        """The short answer within a reply."""
        return self._extract(visible(reply)) or None

    def value(self, extracted: str) -> Any:
        """A short answer as a caller gets it."""
        return extracted

    def ballot(self, extracted: str) -> Hashable | None:
        """Equal for answers that count as the same in a vote; None for one that cannot count."""
        return extracted

    def system_prompt(self, instructions: str) -> str:
        """The guidance and the user's instructions. Those that set a reply's form stand alone."""
        is_said = self.guidance in instructions or _SETS_FORM.search(instructions)
        parts = [instructions] if is_said else [self.guidance, instructions]
        return "\n\n".join(filter(None, parts))

    def short_system_prompt(self, instructions: str) -> str:
        """For a model whose window cannot hold the whole system prompt."""
        return self.system_prompt(instructions)

    def remarks(self, question: str, solutions: Sequence[str]) -> str:
        """What to tell the model for this question alone. `solutions` are its shared hints."""
        return ""

    def binder(self) -> Binder | None:
        """What lets its solutions be reused with other values, if they can be."""
        return None

    def complete(self, solution: str, problem: Problem) -> str:
        """An imported solution as a whole reply, since it may only explain the method."""
        if marked_answers(solution):
            return solution
        if self.is_prose:
            return f"{solution}\nAnswer: {next(iter(alternatives(problem.answer)), '')}"
        ending = self.bare_reply(problem)
        return solution if ending in solution else f"{solution}\n{ending}"

    def faults(self, replies: Sequence[str]) -> list[str]:
        """Why each stored reply cannot work as things now are, or "". Quick, once it is known."""
        return [""] * len(replies)

    def renaming(self, renames: Mapping[str, str]) -> Callable[[str], str]:
        """What mends a reply or a reference, after tables or columns have been renamed."""
        raise InputError(f"--rename mends SQL, but the verifier is {self.name}. Give sql:FILE.")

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
    def _compare(self, extracted: str, problem: Problem) -> Verdict: ...
