"""Lay out a prompt, with as many hints as the model's window holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from armrag.models import Model
from armrag.records import Entry, Hit, Message, Problem, alternatives
from armrag.verifiers import Verifier


@dataclass(frozen=True)
class Prompt:
    """Instructions, hints (best first) and a question. No text is ever treated as a template."""

    system: str
    hints: tuple[Hit, ...]
    question: str
    verifier: Verifier | None
    dropped: int = 0
    """How many hints did not fit."""

    @property
    def messages(self) -> tuple[Message, ...]:
        """The instructions come first, to be cached; the best hint is next to the question."""
        turns = [("system", self.system)] if self.system else []
        for hit in reversed(self.hints):
            solved = Problem(hit.entry.question, hit.entry.answer)
            turns.append(("user", self.verifier.pose(solved) if self.verifier else solved.question))
            turns.append(("assistant", shown_reply(hit.entry, self.verifier)))
        turns.append(("user", self.question))
        return tuple(Message(role=role, content=content) for role, content in turns)

    def fitted(self, model: Model) -> "Prompt":
        """Without any whole hint that would leave too little room to answer."""
        room = model.window - min(model.max_tokens, model.window // 2)
        if not self.hints or model.count_tokens(self.messages) <= room:
            return self
        kept: list[Hit] = []
        for hit in self.hints:
            if model.count_tokens(self.keeping([*kept, hit]).messages) <= room:
                kept.append(hit)
        return self.keeping(kept)

    def keeping(self, hints: Sequence[Hit]) -> "Prompt":
        """With only some of its hints."""
        dropped = self.dropped + len(self.hints) - len(hints)
        return replace(self, hints=tuple(hints), dropped=dropped)


def shown_reply(entry: Entry, verifier: Verifier | None) -> str:
    """A rationale as a hint. An imported one may explain the method and never give the answer."""
    answer = next(iter(alternatives(entry.answer)), "")
    if entry.origin != "imported" or answer in entry.rationale:
        return entry.rationale
    if verifier is None:
        return f"{entry.rationale}\nAnswer: {answer}"
    ending = verifier.bare_reply(Problem(entry.question, entry.answer, entry.rationale))
    return entry.rationale if ending in entry.rationale else f"{entry.rationale}\n{ending}"
