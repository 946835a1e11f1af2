"""Learn from feedback on replies. A reply is never a hint until something has vouched for it."""

import logging
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from armrag import credit
from armrag.conversation import leans_back, needed, recent
from armrag.errors import InputError, NotFoundError
from armrag.memory import Memory
from armrag.records import (
    EDITS,
    Arm,
    Completion,
    Entry,
    Flaw,
    Hit,
    Message,
    Problem,
    Reference,
    digest,
    storable,
)
from armrag.verifiers import Verifier, VerifierLike, open_verifier, remembered_verifier
from armrag.verifiers.spans import after_thinking

_log = logging.getLogger(__name__)

DEFAULT_KEEP_DAYS = 7.0
MOST_CHARACTERS = 100_000
OWN_ID = re.compile(r"armrag[0-9a-f]{24}")
_FLAWS = {
    "cut off": "The reply was cut off, so it is not stored. Send a correction.",
    "tool call": "The reply calls a tool, and only text is stored.",
    "empty": "The reply has no text to store. Send a correction.",
    "several": "The reply has several choices. Send the right one as a correction.",
    "tool result": "The reply rests on a tool's result, which may change, so it cannot be a hint.",
    "no context": "The request leans on turns that the proxy has not seen, so it cannot be a hint.",
    "not text": "The request held more than text, such as an image, so it cannot be a hint.",
    "too long": f"The request is over {MOST_CHARACTERS:,} characters, so it cannot be a hint.",
}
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
    """Replies wait here for `keep_days`, in the memory's file. Threads may share it."""

    def __init__(
        self,
        memory: Memory,
        verifier: VerifierLike | None = None,
        *,
        keep_days: float = DEFAULT_KEEP_DAYS,
    ) -> None:
        if not keep_days > 0:
            raise InputError(f"keep_days is {keep_days}. Give a time above 0.")
        self.memory, self._store = memory, memory.store
        self._verifier = None if verifier is None else open_verifier(verifier)
        self._keep_seconds = 86_400 * keep_days
        self._next_expiry = 0.0

    def submit(
        self,
        question: str,
        reply: str,
        *,
        sources: Sequence[Hit] = (),
        context: Sequence[Message] = (),
        model: str = "",
    ) -> str:
        """Keep a reply until its feedback, and return its id.

        `sources` are the hits that it was shown, and `context` the chat's earlier turns. A
        verifier that needs no reference judges it at once.
        """
        name = self._hold(new_id(), "direct", question, reply, sources, context, model)
        self._check_unaided(name)
        return name

    def waiting(self, limit: int = 50, offset: int = 0) -> list[Completion]:
        """The replies that have had no feedback, newest first."""
        return self._store.ledger.waiting(offset, limit)

    def feedback(
        self,
        id: str,
        *,
        correct: bool | None = None,
        correction: str | None = None,
        expected: Reference | None = None,
    ) -> Feedback:
        """Approve or reject a reply, give the right one, or give the answer for the verifier.

        The same feedback again changes nothing, and other feedback replaces it.
        """
        if correction is not None and correct is False:
            correct = None  # the two agree
        if [correct, correction, expected].count(None) != 2:
            raise InputError("Give exactly one of correct, correction and expected.")
        held = self._completion(id)
        if expected is not None and not expected:
            raise InputError("The expected answer is empty. Give its text.")
        if expected is not None:
            return self._check(held, self._judge(), expected)
        if correction is None:
            return self._settle(held, bool(correct))
        if not 0 < len(text := storable(correction).strip()) <= MOST_CHARACTERS:
            raise InputError(f"Give a correction of 1 to {MOST_CHARACTERS:,} characters.")
        return self._settle(held, text == held.reply and not held.flaw, text)

    def restore(self, *ids: str) -> int:
        """Bring back retired entries, with their hurts forgiven. Returns how many were retired."""
        self._entries(ids)  # so that a wrong id makes no file
        with self._store.together():
            retired = [entry for entry in self._entries(ids) if entry.status == "retired"]
            for entry in retired:
                self._store.set_record(entry.id, entry.helped, 0)
                self._store.set_status([entry.id], "active")
        return len(retired)

    def edit(self, id: str, text: str, question: str | None = None) -> Entry:
        """Store an entry anew with another rationale or text. Earlier versions are retired."""
        (old,), text = self._entries([id]), storable(text).strip()
        asked = old.question if question is None else storable(question).strip()
        if not (text and (asked or old.kind == "passage")):
            raise InputError("An entry cannot be empty. To remove it, forget it.")
        if old.kind == "passage":
            new = replace(old, text=text, metadata={EDITS: old.id, **old.metadata})
        else:  # the old reference may be the very thing that was wrong
            new = replace(old, question=asked, rationale=text, answer="", model="", verifier="")
        if (asked, text) == (old.question, (old.rationale or old.text).strip()):
            return old
        new = replace(new, origin="feedback", status="active", group="", created="")
        encoded = self.memory._encoded([replace(new, helped=0, hurt=0)])
        with self._store.together():
            same = [entry.id for entry in self._store.entries(problem=new.problem)]
            self._store.set_status([old.id, *same, *self._store.quoting([old.id])], "retired")
            if not self._store.add(*encoded):
                self._store.set_status([new.id], "active")
            return self._entries([new.id])[0]

    def _hold(
        self,
        name: str,
        arm: Arm,
        question: str,
        reply: str,
        sources: Sequence[Hit] = (),
        context: Sequence[Message] = (),
        model: str = "",
        flaw: Flaw = "",
    ) -> str:
        now, question, reply = time.time(), question.strip(), after_thinking(reply)
        if not (question or flaw):
            raise InputError("The question is empty. Give its text.")
        if len(question) > MOST_CHARACTERS:
            flaw = "too long"
        elif not flaw and not 0 < len(reply) <= MOST_CHARACTERS:
            flaw = "cut off" if reply else "empty"
        turns = (Message(role=t["role"], content=storable(t["content"])) for t in recent(context))
        completion = Completion(
            id=name,
            collection=self._store.collection,
            arm=arm,
            created=now,
            expires=now + self._keep_seconds,
            question=storable(question[:MOST_CHARACTERS]),
            context=tuple(turns),
            reply=storable(reply[:MOST_CHARACTERS]),
            model=storable(model[:200]),
            hints=tuple(hit.entry.id for hit in sources),
            flaw=flaw,
        )
        self._store.ledger.add(completion)
        if now > self._next_expiry:
            self._next_expiry = now + _EXPIRE_EVERY_SECONDS
            self._store.ledger.expire()
        return name

    def _check_unaided(self, name: str) -> Feedback | None:
        """What the verifier says, if it needs no reference."""
        if not self._verifier or self._verifier.needs_reference:
            return None
        if not (held := self._store.ledger.get(name)) or held.flaw:
            return None
        outcome = self._check(held, self._verifier, "")
        if outcome.correct is None:
            _log.warning("Reply %s waits for feedback. %s", name, outcome.note)
        return outcome

    def _check(self, held: Completion, judge: Verifier, expected: Reference) -> Feedback:
        problem = Problem(held.question, expected)
        if expected and not judge.takes_reference:
            raise InputError(f"{judge.name} takes no expected answer. Send correct or correction.")
        if held.flaw == "several":
            raise InputError(_FLAWS[held.flaw])
        if (audit := judge.audit(problem)).correct is False:
            raise InputError(f"The verifier cannot use that expected answer: {audit.reason}.")
        if held.flaw in {"cut off", "tool call", "empty"}:
            return self._settle(held, False)
        verdict = judge.check(held.reply, problem)
        if verdict.correct is None:
            note = f"The verifier could not check it: {verdict.reason}."
            return Feedback(id=held.id, correct=None, entry=held.entry or None, note=note)
        return self._settle(held, verdict.correct, None, expected, judge.name)

    def _settle(
        self,
        held: Completion,
        correct: bool,
        correction: str | None = None,
        answer: Reference = "",
        verifier: str = "",
    ) -> Feedback:
        text = correction or (held.reply if correct and not held.flaw else "")
        is_barred = held.flaw in {"tool result", "no context", "not text", "too long"}
        entry = Entry(
            question=held.question,
            context=needed(held.question, held.context),
            rationale=text,
            answer=answer,
            origin="attempt" if verifier else "feedback",
            model=held.model if correct else "",
            verifier=verifier,
        )
        encoded = self.memory._encoded([entry]) if text and not is_barred else None
        said, store = digest(correct, correction, answer), self._store
        with store.together():
            held = self._completion(held.id)
            is_unprompted = bool(verifier and not answer)  # it must not overrule a person
            if said != held.feedback and not (is_unprompted and held.feedback):
                keeps_correction = not (correct or correction) and held.correct is False
                taught = entry.id if encoded else held.entry if keeps_correction else ""
                same = [*store.entries(problem=entry.problem), *self._restated(held)]
                if is_unprompted and any(
                    e.origin == "feedback" or e.status == "retired" for e in same
                ):
                    taught = ""  # people have spoken on this question
                else:
                    if encoded and not store.add(*encoded):
                        self.restore(entry.id)
                    self._retire(same, held, correct, taught, is_correction=bool(correction))
                if not correct and held.arm not in {"agent", "recall"}:
                    alike = [*store.get([taught]), *store.get(held.hints)]
                    store.set_unsolved({entry.problem: next((e.group for e in alike), "")})
                counted = credit.count(store, held, correct, taught, text)
                held = replace(held, correct=correct, feedback=said, entry=taught, counted=counted)
                store.ledger.settle(held)
        note = _FLAWS[held.flaw] if held.flaw and (correct or correction) and not encoded else ""
        note = "" if held.arm == "recall" else note
        return Feedback(id=held.id, correct=held.correct, entry=held.entry or None, note=note)

    def _restated(self, held: Completion) -> list[Entry]:
        """The reply's hints that put its very question, but for punctuation or earlier turns."""
        words = held.question.casefold().rstrip("?.! ").split()
        return [
            entry
            for hint in self._store.get(held.hints)
            for entry in self._store.entries(problem=hint.problem)
            if entry.question.casefold().rstrip("?.! ").split() == words
            if entry.rationale.strip() == held.reply or not leans_back(held.question)
        ]

    def _retire(
        self,
        same: list[Entry],
        held: Completion,
        correct: bool,
        taught: str,
        *,
        is_correction: bool,
    ) -> None:
        """What this reply taught before, copies of a wrong reply, and all that is corrected."""
        wrong = [
            entry.id
            for entry in same
            if entry.status == "active" and entry.id != taught
            if entry.id == held.entry
            or (not correct and (is_correction or entry.rationale.strip() == held.reply))
        ]
        if wrong:
            self._store.set_status(wrong, "retired")

    def _judge(self) -> Verifier:
        name = self._store.settings().get("verifier")
        self._verifier = self._verifier or remembered_verifier(name)
        return self._verifier

    def _completion(self, name: str) -> Completion:
        held = self._store.ledger.get(reply_id(storable(name)))
        if held is None or held.collection != self._store.collection:
            raise unknown_reply(name)
        return held

    def _entries(self, ids: Sequence[str]) -> list[Entry]:
        found = self._store.get(ids)
        if unknown := set(ids) - {entry.id for entry in found}:
            raise NotFoundError(
                f"Collection {self._store.collection!r} has no entry {min(unknown)}. Check the id "
                "and the collection."
            )
        return found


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
