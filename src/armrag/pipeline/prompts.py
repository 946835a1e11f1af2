"""Lay out a prompt, with as many hints as the model's window holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from armrag.core.records import Entry, Hit, Message, Problem, alternatives, titled
from armrag.models.base import Conventions, Model
from armrag.pipeline import citations
from armrag.tasks import Task
from armrag.tasks.spans import marked_answers

_CITE = "Answer the question from the passages above. Cite each one that you use, like this: [1]."
_DECLINE = f'If the answer is not there, reply "{citations.NOT_FOUND}"'
_SELECT = re.compile(r"\bselect\b", re.IGNORECASE)


@dataclass(frozen=True)
class Prompt:
    """Instructions, hints and a question. No text is ever treated as a template.

    The hints are passages and then rationales, each kind with its best first.
    """

    system: str
    hints: tuple[Hit, ...]
    question: str
    verifier: Task | None
    conventions: Conventions
    brief: bool = False
    """The reply is to be compared or summed with others, so it should be a few words."""
    can_score: bool = False
    is_instruction: bool = False
    """The question says all that is wanted, so it follows the passages with no wording of ours."""
    dropped: int = 0
    """How many hints did not fit."""

    @property
    def passages(self) -> list[Hit]:
        """In the order of their numbers."""
        return [hit for hit in self.hints if hit.entry.kind == "passage"]

    @property
    def is_prose(self) -> bool:
        """Whether it asks about passages, for a reply in plain words rather than code."""
        return bool(self.passages) and (self.verifier is None or self.verifier.is_prose)

    @property
    def is_numbered(self) -> bool:
        """Whether the model is asked to cite."""
        return self.is_prose and self.conventions.is_chat and not self.brief

    @property
    def may_decline(self) -> bool:
        """Not where replies are summed, since every useless passage would add to a refusal."""
        return self.is_prose and self.conventions.is_chat and not (self.brief and self.can_score)

    def uncited(self, reply: str) -> str:
        """A reply to this prompt, as a verifier and the memory should see it."""
        return citations.without_citations(reply) if self.is_numbered else reply

    @property
    def messages(self) -> tuple[Message, ...]:
        """The instructions come first, to be cached; the best hint is next to the question."""
        turns = [("system", self.system)] if self.system else []
        for hit in reversed(self.hints[len(self.passages) :]):
            turns += [(turn["role"], turn["content"]) for turn in example(hit.hint, self.verifier)]
        turns.append(("user", self._request()))
        return tuple(Message(role=role, content=content) for role, content in turns)

    def fits(self, model: Model) -> bool:
        """Whether it leaves enough room to answer."""
        room = model.window - min(model.max_tokens, model.window // 2)
        return model.count_tokens(self.messages) <= room

    def fitted(self, model: Model) -> "Prompt":
        """Without any whole hint that would leave too little room to answer."""
        if not self.hints or self.fits(model):
            return self
        kept: list[Hit] = []
        for hit in by_worth(self.hints):
            if self.keeping([*kept, hit]).fits(model):
                kept.append(hit)
        return self.keeping(kept)

    def keeping(self, hints: Sequence[Hit]) -> "Prompt":
        """With only some of its hints."""
        dropped = self.dropped + len(self.hints) - len(hints)
        kept = set(map(id, hints))  # two hints may be equal
        return replace(self, hints=tuple(h for h in self.hints if id(h) in kept), dropped=dropped)

    def _request(self) -> str:
        entries = [hit.entry for hit in self.passages]
        if not entries:
            return self.question
        pairs = [(_title(entry), entry.text) for entry in entries]
        if self.conventions.separators:
            after_title, after_text = self.conventions.separators
            return (
                "".join(f"{t}{after_title}{text}{after_text}" for t, text in pairs) + self.question
            )
        if self.is_numbered:
            return f"{numbered(entries)}\n\n{_CITE} {_DECLINE}\n\nQuestion: {self.question}"
        parts = [titled(title, text) for title, text in pairs]
        if self.is_instruction or not self.is_prose:
            return "\n\n".join([*parts, self.question])
        if not self.conventions.is_chat:  # as T5 was trained to read, question mark and all
            mark = "?" if self.question[-1:].isalnum() else ""
            return f"question: {self.question}{mark} context: " + "\n\n".join(parts)
        decline = [_DECLINE] if self.may_decline else []
        request = f"Answer this question in a few words: {self.question}"
        return "\n\n".join([*parts, *decline, request])


def by_worth(hints: Sequence[Hit]) -> list[Hit]:
    """With the two kinds taking turns, so that neither crowds the other out."""
    passages = sorted((h for h in hints if h.entry.kind == "passage"), key=lambda h: not h.facts)
    pairs = zip_longest(passages, (h for h in hints if h.entry.kind == "rationale"))
    return [hit for pair in pairs for hit in pair if hit]


def example(entry: Entry, verifier: Task | None) -> list[Message]:
    """A rationale as two turns of a chat."""
    asked = verifier.pose(Problem(entry.asked, entry.answer)) if verifier else entry.asked
    return [
        Message(role="user", content=asked),
        Message(role="assistant", content=shown_reply(entry, verifier)),
    ]


def numbered(passages: Sequence[Entry]) -> str:
    """Passages, each under its number and title."""
    return "\n\n".join(f"[{n}] {_title(each)}\n{each.text}" for n, each in enumerate(passages, 1))


def _title(passage: Entry) -> str:
    return " > ".join(filter(None, (passage.title, passage.heading)))


def shown_reply(entry: Entry, verifier: Task | None) -> str:
    """A rationale as a hint. An imported one may explain the method and never give the answer."""
    answer = next(iter(alternatives(entry.answer)), "")
    if entry.origin != "imported" or answer in {"", entry.rationale}:
        return entry.rationale
    if verifier:
        return verifier.complete(entry.rationale, entry.solved)
    if _SELECT.search(answer):
        from armrag.tasks.sql import solutions  # sqlglot is slow to import

        if solutions.reads_table(answer):
            return solutions.with_query(entry.rationale, answer)
    is_whole = answer in entry.rationale or marked_answers(entry.rationale)
    return entry.rationale if is_whole else f"{entry.rationale}\nAnswer: {answer}"
