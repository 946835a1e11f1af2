"""Learn from feedback on replies. A reply is never a hint until something has vouched for it."""

import logging
import re
import secrets
import time
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace

from armrag.core.answers import Hit
from armrag.core.calls import steps_in
from armrag.core.conversation import recent, refers_back
from armrag.core.entries import Entry, Passage
from armrag.core.errors import InputError, NotFoundError
from armrag.core.instructions import instructions_key
from armrag.core.query import Query
from armrag.core.records import (
    Channel,
    Flaw,
    Message,
    PendingReply,
    Problem,
    Reference,
    alternatives,
    digest,
    storable,
)
from armrag.core.serving import Served, Shown
from armrag.learning import editing, grounding, undoing
from armrag.learning.corrections import (
    Given,
    checker,
    correction_text,
    expected_reference,
    judge_for,
)
from armrag.learning.teaching import Lesson, is_outdated, teach
from armrag.memory.collection import Memory
from armrag.pipeline.citations import without_citations
from armrag.tasks import Task, Verifier
from armrag.tasks.choosing import TaskChoice
from armrag.tasks.spans import after_thinking
from armrag.tasks.structured import StructuredTask, task_for, within

_log = logging.getLogger(__name__)

DEFAULT_KEEP_DAYS = 7.0
MOST_CHARACTERS = 100_000
OWN_ID = re.compile(r"armrag[0-9a-f]{24}")
_FLAWS = {
    "cut off": "The reply was cut off, so it is not stored. Send a correction.",
    "tool call": "The arguments of a call are not a JSON object. Send a correction.",
    "empty": "The reply has no text to store. Send a correction.",
    "several": "The reply has several choices. Send the right one as a correction.",
    "tool result": "The reply rests on a tool's result, which may change, so it is not stored.",
    "no context": "The request leans on turns that the proxy has not seen, so it is not stored.",
    "not text": "The request held more than text, such as an image, so it is not stored.",
    "too long": f"The request is over {MOST_CHARACTERS:,} characters, so it is not stored.",
}
UNFIT = frozenset({"cut off", "tool call", "empty", "several"})
"""With these flaws there is no whole reply to approve."""
_NEVER_A_HINT = frozenset({"tool result", "no context", "not text", "too long"})
_OUTDATED = "A passage that the reply drew on has changed since, so it is not stored. Ask again."
_NO_WORDS = "The words that ended the run were not kept. Give its calls, or send correct."
_EXPIRE_EVERY_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Feedback:
    """Where a reply now stands. `correct` is None if the verifier could not check it."""

    id: str
    correct: bool | None
    entry: str | None
    """The id of the entry that now holds the reply, or its correction."""
    note: str = ""


class Review:
    """Replies wait here for `keep_days`, in the memory's file. Threads may share it.

    What a reply teaches is its owner's, unless `share` makes it everyone's. The review of a memory
    with an owner reaches only that owner's replies and entries.
    """

    def __init__(
        self,
        memory: Memory,
        verifier: Verifier | TaskChoice | None = None,
        *,
        keep_days: float = DEFAULT_KEEP_DAYS,
        share: bool = False,
    ) -> None:
        if not keep_days > 0:
            raise InputError(f"keep_days is {keep_days}. Give a time above 0.")
        self.memory = memory
        self._tasks = verifier if isinstance(verifier, TaskChoice) else TaskChoice(verifier)
        self._keep_seconds = 86_400 * keep_days
        self._shares, self._next_expiry = share, [0.0]

    def of(self, owner: str) -> "Review":
        """The same review, for one owner."""
        view = copy(self)
        view.memory = self.memory.of(owner)
        return view

    def submit(
        self,
        question: str,
        reply: str,
        *,
        sources: Sequence[Hit] = (),
        context: Sequence[Message] = (),
        model: str = "",
        instructions: str = "",
    ) -> str:
        """Keep a reply until its feedback, and return its id.

        `sources` are the hits that it was shown, and `context` the chat's earlier turns. What it
        teaches serves only under the same `instructions`, if any are given here or as a system
        turn. A verifier that needs no reference judges it at once.
        """
        said = [turn["content"] for turn in context if turn["role"] in {"system", "developer"}]
        turns = [turn for turn in context if turn["role"] in {"user", "assistant"}]
        flaw: Flaw = "tool result" if len(said) + len(turns) < len(context) else ""
        if any(isinstance(hit.entry, Passage) for hit in sources):
            reply = without_citations(reply)  # their numbers mean nothing in another prompt
        query, under = Query(Problem(question), tuple(turns)), "\n\n".join([instructions, *said])
        arm: Channel = "direct reuse" if any(hit.is_reused for hit in sources) else "direct"
        name = self.hold(new_id(), arm, query, reply, sources, model, flaw, under)
        self.check_unaided(name)
        return name

    def waiting(self, limit: int = 50, offset: int = 0) -> list[PendingReply]:
        """The replies that have had no feedback, newest first."""
        return self.memory.replies.waiting(offset, limit)

    def doubted(self, limit: int = 50, offset: int = 0) -> list[Entry]:
        """The entries that are still in use, but that a person should look at."""
        return self.memory.stored.doubted(offset, limit)

    def feedback(
        self,
        id: str,
        *,
        correct: bool | None = None,
        correction: Given | None = None,
        expected: Given | None = None,
        share: bool = False,
    ) -> Feedback:
        """Approve or reject a reply, give the right one, or give the answer for the verifier.

        The same feedback again changes nothing, and other feedback replaces it. With `share`, a
        reviewer gives everyone what an owner's reply teaches. A correction or an answer may be
        tool calls, as any API writes them, or other JSON.
        """
        if correction is not None and correct is False:
            correct = None  # the two agree
        if [correct, correction, expected].count(None) != 2:
            raise InputError("Give exactly one of correct, correction and expected.")
        self._check_sharing(share)
        held = self.pending(id)
        if expected is not None:
            if not (reference := expected_reference(expected, held, self._wording())):
                raise InputError("The expected answer is empty. Give its text.")
            if max(map(len, alternatives(reference))) > MOST_CHARACTERS:
                raise InputError(f"Give an answer of at most {MOST_CHARACTERS:,} characters.")
            return self._check(held, self._judge(held, reference), reference, share)
        lesson = Lesson(correct=bool(correct), is_shared=share)
        return self._settle(held, self._corrected(held, lesson, correction))

    def judge(
        self, id: str, verdict: bool | str, *, seen: str, reason: str = "", share: bool = False
    ) -> Feedback:
        """A reviewer's verdict or correction, unless the reply's `feedback` is no longer `seen`."""
        self._check_sharing(share)
        held, correction = self.pending(id), verdict if isinstance(verdict, str) else None
        if verdict is True and held.flaw in UNFIT:
            raise InputError(_FLAWS[held.flaw])
        if correction and correction.strip() == held.reply.strip():
            raise InputError("That is the reply as it stands, so it corrects nothing. Change it.")
        lesson = Lesson(correct=verdict is True, is_shared=share, seen=seen, reason=reason)
        return self._settle(held, self._corrected(held, lesson, correction))

    def explain(self, id: str, reason: str, *, seen: str) -> None:
        """Say why a reply has the verdict that was `seen`."""
        self.pending(id)  # so that a wrong id makes no file
        with self.memory.together():
            undoing.check_seen(held := self.pending(id), seen)
            undoing.give_reason(self.memory, held.id, reason)

    def undo(self, id: str, *, seen: str) -> None:
        """Take back a reply's verdicts and what they did, so that it waits again."""
        self.pending(id)  # so that a wrong id makes no file
        with self.memory.together():
            if (held := self.pending(id)).correct is not None:
                undoing.check_seen(held, seen)
                undoing.undo(self.memory, held)

    def reading(self, text: str, id: str | None) -> tuple[str, Task | None]:
        """A reply's correction, or an entry's edit, as it would be stored; and what checks it."""
        task = self._wording()
        if id is None:
            return (text := storable(text).strip()), task_for(text, task)
        text = correction_text(text, held := self.pending(id), task).strip()
        return text, checker(text, held, task)

    def propose(self, id: str, *, correct: bool) -> Feedback:
        """Record a verdict that nobody vouches for. At most, it puts an entry in doubt."""
        return self._settle(self.pending(id), Lesson(correct=correct, is_proposal=True))

    def restore(self, *ids: str) -> int:
        """Bring back retired entries in place of their edits, or keep those that are in doubt.

        The verdicts against them are forgiven. Returns how many were retired or in doubt.
        """
        return editing.restore(self.memory, ids)

    def edit(
        self, id: str, text: str, question: str | None = None, answer: Reference | None = None
    ) -> Entry:
        """Store an entry anew with another rationale or text. Earlier versions are retired.

        It keeps its question and its reference answer, unless others are given.
        """
        return editing.edit(self.memory, self._wording(), id, text, question, answer)

    def share(self, *ids: str) -> list[Entry]:
        """Make owners' entries everyone's, and return them with their new ids."""
        return editing.share(self.memory, ids)

    def hold(
        self,
        name: str,
        arm: Channel,
        query: Query,
        reply: str,
        sources: Sequence[Hit] = (),
        model: str = "",
        flaw: Flaw = "",
        instructions: str = "",
        where: Mapping[str, object] | None = None,
        served: Served | None = None,
        shown: tuple[str, Shown] | None = None,
    ) -> str:
        """Keep a reply from any door under an id. It was asked under `instructions` and `where`."""
        served = served or Served()
        task = self._wording() if served.words else None
        is_read = task and task.takes_reference and not isinstance(task, StructuredTask)
        served = replace(served, words=storable(served.words[:MOST_CHARACTERS]) if is_read else "")
        now, question, reply = time.time(), query.question.strip(), after_thinking(reply)
        if not (question or flaw):
            raise InputError("The question is empty. Give its text.")
        if len(question) > MOST_CHARACTERS:
            flaw = "too long"
        elif not flaw and not 0 < len(reply) <= MOST_CHARACTERS:
            flaw = "cut off" if reply else "empty"
        turns = (
            Message(role=t["role"], content=storable(t["content"])) for t in recent(query.context)
        )
        links = grounding.links(question, reply, [hit.entry for hit in sources])
        completion = PendingReply(
            id=name,
            collection=self.memory.collection,
            arm=arm,
            created=now,
            expires=now + self._keep_seconds,
            question=storable(question[:MOST_CHARACTERS]),
            context=tuple(turns),
            reply=storable(reply[:MOST_CHARACTERS]),
            model=storable(model[:200]),
            hints=tuple(hit.entry.id for hit in sources),
            flaw=flaw,
            owner=self.memory.owner,
            instructions=instructions_key(instructions),
            metadata={key: _one(value) for key, value in (where or {}).items()} | links,
            served=served,
        )
        self.memory.replies.add(completion, shown)
        if now > self._next_expiry[0]:  # every owner's view shares the list
            self._next_expiry[0] = now + _EXPIRE_EVERY_SECONDS
            self.memory.replies.expire()
        return name

    def check_unaided(self, name: str) -> Feedback | None:
        """What the verifier says, if it needs no reference."""
        if not (task := self._tasks.given) or task.needs_reference:
            return None
        if not (held := self.memory.replies.get(name)) or held.flaw or _ends_run(held):
            return None
        outcome = self._check(held, task, "")
        if outcome.correct is None:
            _log.warning("Reply %s waits for feedback. %s", name, outcome.note)
        return outcome

    def _check_sharing(self, share: bool) -> None:
        if share and self.memory.owner:
            raise InputError("Only a reviewer can share what a reply teaches. Leave out the owner.")

    def _corrected(self, held: PendingReply, lesson: Lesson, correction: Given | None) -> Lesson:
        if correction is None:
            return lesson
        text = correction_text(correction, held, task := self._wording()).strip()
        if not 0 < len(text) <= MOST_CHARACTERS:
            raise InputError(f"Give a correction of 1 to {MOST_CHARACTERS:,} characters.")
        if not _bar(held, text):
            editing.vet(checker(text, held, task), text, "The correction")
        return replace(lesson, correct=text == held.reply and not held.flaw, correction=text)

    def _judge(self, held: PendingReply, expected: Reference) -> Task:
        if task := judge_for(expected, held, self._wording()):
            return task
        task = self._tasks.to_judge(self.memory.settings())
        return within(task, held.served.form) if held.served.has_tools else task

    def _check(
        self, held: PendingReply, task: Task, expected: Reference, share: bool = False
    ) -> Feedback:
        problem = Problem(held.question, expected)
        if expected and not task.takes_reference:
            raise InputError(f"{task.name} takes no expected answer. Send correct or correction.")
        if held.flaw == "several":
            raise InputError(_FLAWS[held.flaw])
        if (audit := task.audit(problem)).correct is False:
            raise InputError(f"The verifier cannot use that expected answer: {audit.reason}.")
        is_of_words = held.served.is_run and not any(map(steps_in, alternatives(expected)))
        is_of_words &= bool(expected)
        lacks_words = is_of_words and not _ends_run(held)
        if held.flaw in {"cut off", "tool call", "empty"} or lacks_words:
            return self._settle(held, Lesson(correct=False))
        if is_of_words and not held.served.words:
            return Feedback(id=held.id, correct=None, entry=held.entry or None, note=_NO_WORDS)
        verdict = task.judge(held.served.words if is_of_words else held.reply, problem)
        if verdict.correct is None:
            note = f"The verifier could not check it: {verdict.reason}."
            return Feedback(id=held.id, correct=None, entry=held.entry or None, note=note)
        # The first step of what is expected is right so far, but not once the run has ended.
        is_short = _ends_run(held) and _calls(held.reply) < min(map(_calls, alternatives(expected)))
        lesson = Lesson(correct=verdict.correct and not is_short, is_shared=share)
        if not is_of_words:  # that answer came from the tools' results
            lesson = replace(lesson, answer=expected, verifier=task.name)
        return self._settle(held, lesson)

    def _settle(self, held: PendingReply, lesson: Lesson) -> Feedback:
        is_taught = (lesson.correct or lesson.correction) and not lesson.is_proposal
        note = self._objection(held, lesson) if is_taught else ""
        text = (lesson.correction or held.reply) if is_taught and not note else ""
        lesson = replace(lesson, text=text, is_shared=lesson.is_shared or self._shares)
        if (now := teach(self.memory, held, lesson)) is None:
            raise unknown_reply(held.id)
        note = "" if held.arm == "recall" else note
        return Feedback(id=now.id, correct=now.correct, entry=now.entry or None, note=note)

    def _objection(self, held: PendingReply, lesson: Lesson) -> str:
        """Why a right reply, or a correction, cannot be stored."""
        if flaw := _bar(held, lesson.correction) if lesson.correction else held.flaw:
            return _FLAWS[flaw]
        if lesson.correction:
            return ""
        if is_outdated(self.memory, held):
            return _OUTDATED
        task = checker(held.reply, held, self._wording())
        if task and not (verdict := task.run(held.reply)).correct:
            return f"The reply is not stored, since {verdict.reason}. Send a correction."
        return ""

    def _wording(self) -> Task | None:
        """The verifier that was given, or else the collection's if that runs no code."""
        return self._tasks.to_word(self.memory.settings())

    def pending(self, name: str) -> PendingReply:
        """A reply that is kept, whether or not it has had feedback."""
        held = self.memory.replies.get(reply_id(storable(name)))
        if held is None or held.collection != self.memory.collection:
            raise unknown_reply(name)
        return held


def _ends_run(held: PendingReply) -> bool:
    return held.served.is_run and not held.served.call_ids


def _calls(text: str) -> int:
    return sum(map(len, steps_in(text)))


def _bar(held: PendingReply, correction: str) -> Flaw:
    """What keeps a correction from being stored. Calls, unlike words, need not rest on a result."""
    if held.flaw in _NEVER_A_HINT - {"tool result"}:
        return held.flaw
    leans_on_one = held.flaw == "tool result" and refers_back(held.question)
    saw_result = held.served.saw_result or held.flaw == "tool result"
    return "tool result" if saw_result and (leans_on_one or not steps_in(correction)) else ""


def _one(value: object) -> object:
    """A filter's value as metadata: alone if it has no alternatives."""
    if not isinstance(value, list | tuple | set):
        return value
    return next(iter(value)) if len(value) == 1 else [*value]


def new_id(*content: str) -> str:
    """A reply's id. It cannot be guessed, unless it is to follow from some content."""
    return f"armrag{digest(content):0>24}" if content else f"armrag{secrets.token_hex(12)}"


def reply_id(given: str) -> str:
    """Our own part of the id that the proxy gave a client."""
    return found[0] if (found := OWN_ID.search(given)) else given


def unknown_reply(name: str) -> NotFoundError:
    """The error for an id that no waiting reply has."""
    return NotFoundError(
        f"No reply {name[:100]!r} is kept. It may have expired, broken off, been asked with "
        "the memory off, or drawn on an entry that is now forgotten."
    )
