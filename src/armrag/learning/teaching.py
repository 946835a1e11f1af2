"""What one verdict on a reply does to the memory: what it stores, retires and credits."""

from dataclasses import dataclass, replace

from armrag.core.calls import steps_in
from armrag.core.conversation import needed, refers_back, same_words
from armrag.core.entries import (
    LINKS,
    NATIVE,
    QUOTED_FILES,
    QUOTES,
    Entry,
    Solution,
    solutions_in,
)
from armrag.core.records import PendingReply, Reference, digest
from armrag.learning import credit, grounding, undoing
from armrag.memory.collection import Memory

_CORRECTED = "Its question was given another answer by one owner, or under some instructions."
_PROPOSED = "An agent reports that a reply which followed it was wrong."


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """A verdict. `text` is what is to be stored, if anything."""

    correct: bool
    text: str = ""
    correction: str | None = None
    answer: Reference = ""
    verifier: str = ""
    is_shared: bool = False
    """It goes to everyone, though the reply was an owner's."""
    is_proposal: bool = False
    """Nobody vouches for it, so it can do no more than put an entry in doubt."""
    seen: str | None = None
    """The reply's feedback when the reviewer looked. If it has had other since, this is refused."""
    reason: str = ""

    @property
    def is_unprompted(self) -> bool:
        """A verifier gave it with no reference, so it must not overrule a person."""
        return bool(self.verifier and not self.answer)


def is_outdated(memory: Memory, held: PendingReply) -> bool:
    """Whether a passage that a reply drew on has changed or been retired since."""
    drawn = held.metadata.get(QUOTES, ())
    return sum(entry.status == "active" for entry in memory.stored.get(drawn)) < len(drawn)


def teach(memory: Memory, held: PendingReply, lesson: Lesson) -> PendingReply | None:
    """Apply a verdict in one step, and return the reply as it now stands, unless it is gone."""
    links = _links(memory := memory.of(held.owner), held, lesson) if lesson.text else {}
    is_private = any(passage.owner for passage in memory.stored.get(links.get(QUOTES, ())))
    memory = memory.of("") if lesson.is_shared and not is_private else memory
    (entry,) = memory.intake.named([_entry(memory.owner, held, lesson, links)])
    known = _already_held(memory, held, lesson)
    encoded = memory.intake.encoded([entry]) if lesson.text and not known else None
    said = digest(lesson.correct, lesson.correction, lesson.answer)
    said = digest(said, "shared") if lesson.is_shared and held.owner else said
    with memory.together():
        if (now := memory.replies.get(held.id)) is None:
            return None
        if said == now.feedback or (lesson.is_unprompted and now.correct is not None):
            if lesson.seen == said:  # only the reason can be new
                undoing.give_reason(memory, now.id, lesson.reason)
            return now
        undoing.check_seen(now, lesson.seen)
        keeps_correction = not (lesson.correct or lesson.correction) and now.correct is False
        taught = known or (entry.id if encoded else now.entry if keeps_correction else "")
        same = _answering(memory, now)
        lead = credit.lead_of(now, memory.stored.get(now.hints), same)
        touched = [entry.id, now.entry, *now.hints, *(other.id for other in same)]
        with undoing.recorded(memory, now.id, touched, lesson.reason):
            if lesson.is_unprompted and any(
                e.origin == "feedback" or e.status == "retired" for e in same
            ):
                taught = ""  # people have spoken on this question
            elif not lesson.is_proposal:
                if encoded and not memory.stored.add(*encoded):
                    _renew(memory, entry)
                _retire(memory, same, now, lesson, taught)
            return _credit(memory, now, lesson, lead, replace(now, feedback=said, entry=taught))


def _links(memory: Memory, held: PendingReply, lesson: Lesson) -> grounding.Links:
    """A correction may use other passages than the reply did, and a later turn an earlier one's."""
    links = {key: value for key, value in held.metadata.items() if key in (QUOTES, QUOTED_FILES)}
    if lesson.correction:
        hints = sorted(memory.stored.get(held.hints), key=lambda entry: held.hints.index(entry.id))
        links = grounding.renewed(memory, held.question, lesson.text, links, hints)
    earlier = [turn["content"] for turn in held.context if turn["role"] == "user"]
    found = [hit.entry for asked in earlier for hit in grounding.passages_for(memory, asked)]
    used = grounding.links_to(grounding.using(held.question, lesson.text, found))
    return grounding.joined(links, used)


def _entry(owner: str, held: PendingReply, lesson: Lesson, links: grounding.Links) -> Entry:
    is_native = held.served.has_tools and steps_in(lesson.text)
    return Solution(
        question=held.question,
        context=needed(held.question, held.context),
        rationale=lesson.text,
        answer=lesson.answer,
        origin="attempt" if lesson.verifier else "feedback",
        model=(held.model or "unknown") if lesson.correct else "",
        verifier=lesson.verifier,
        owner=owner,
        instructions=held.instructions,
        metadata=_filter(held) | links | ({NATIVE: True} if is_native else {}),
    )


def _already_held(memory: Memory, held: PendingReply, lesson: Lesson) -> str:
    """The hint that says all that is to be stored. A copy would hide it, and split its record."""
    for hint in solutions_in(memory.stored.get(held.hints)) if lesson.text else ():
        is_same = hint.problem == held.problem and hint.gives(lesson.text)
        is_as_proven = hint.answer or not lesson.answer
        if (
            is_same
            and is_as_proven
            and hint.status == "active"
            and hint.owner in {"", memory.owner}
        ):
            return hint.id
    return ""


def _filter(held: PendingReply) -> dict[str, object]:
    return {key: value for key, value in held.metadata.items() if key not in LINKS}


def _answering(memory: Memory, held: PendingReply) -> list[Solution]:
    """The entries for a reply's question that its asker could have been shown.

    They include hints that put that very question but for punctuation or earlier turns.
    """
    restated = [
        hint.problem
        for hint in solutions_in(memory.stored.get(held.hints))
        if same_words(hint.question, held.question)
        if hint.gives(held.reply) or not refers_back(held.question)
    ]
    return [
        entry
        for owner in {"", memory.owner}
        for problem in {held.problem, *restated}
        for entry in memory.of(owner).stored.solutions(problem)
        if entry.id in held.hints or entry.instructions in {"", held.instructions}
        if entry.id in held.hints or memory.stored.passes(entry.id, _filter(held))
    ]


def _renew(memory: Memory, entry: Entry) -> None:
    """An entry that has earned its place again, perhaps from newer passages."""
    (old,) = memory.stored.get([entry.id])
    if QUOTES in entry.metadata or old.status != "active":
        kept = {key: value for key, value in old.metadata.items() if key != QUOTES}
        files = grounding.joined(old.metadata, entry.metadata).get(QUOTED_FILES)
        memory.stored.set_metadata(
            {entry.id: kept | dict(entry.metadata) | ({QUOTED_FILES: files} if files else {})}
        )
    if old.status != "active":
        memory.stored.set_status([entry.id], "active")
        memory.stored.set_record(entry.id, old.helped, 0)
        memory.replies.forgive(entry.id)


def _retire(
    memory: Memory, same: list[Solution], held: PendingReply, lesson: Lesson, taught: str
) -> None:
    """What this reply taught before, all that is corrected, and what a verifier has disproved.

    An entry that also serves others is only put in doubt.
    """

    def is_outweighed(entry: Entry) -> bool:
        """The verdicts on a hint are weighed. One approval that was never shown has no others."""
        is_unproven = entry.origin == "feedback" and entry.model and not entry.helped
        return bool(lesson.verifier or (is_unproven and entry.id not in held.hints))

    if held.entry not in {"", taught, *held.hints}:
        earlier = [
            e for e in memory.stored.get([held.entry]) if e.origin in {"feedback", "attempt"}
        ]
        memory.of("").stored.set_status([entry.id for entry in earlier], "retired")
    wrong = [
        entry
        for entry in same
        if entry.status == "active" and entry.id != taught and not lesson.correct
        if entry.rationale.strip() != lesson.correction
        if (lesson.correction and taught) or (entry.gives(held.reply) and is_outweighed(entry))
    ]
    own = [e.id for e in wrong if e.owner == memory.owner and e.instructions == held.instructions]
    memory.stored.set_status(own, "retired")
    memory.stored.set_doubt([entry.id for entry in wrong], _CORRECTED)


def _credit(
    memory: Memory, before: PendingReply, lesson: Lesson, lead: Entry | None, held: PendingReply
) -> PendingReply:
    correct = lesson.correct
    if not correct and held.arm not in {"agent", "recall", "draft"} and not held.owner:
        alike = [*memory.stored.get([held.entry]), *memory.stored.get(held.hints)]
        memory.notes.set_unsolved(
            {held.problem: next((entry.group for entry in solutions_in(alike)), "")}
        )
    text = lesson.correction or lesson.text
    counted = credit.count(memory, before, correct, held.entry, text)
    held = replace(held, correct=correct, counted=counted)
    if lead and not correct and (lead.id == held.entry or (text and lead.body == text)):
        lead = None  # it holds the right reply
    witness = None if lesson.is_proposal else lead
    repeats = bool(witness and credit.repeats(witness, held))
    memory.replies.settle(held, witness.id if witness else "", repeats=repeats)
    for entry in memory.stored.get([lead.id]) if lead else ():
        if not lesson.is_proposal:
            credit.weigh(memory, entry, held)
        elif not correct and held.arm == "recall":
            memory.stored.set_doubt([entry.id], entry.doubt or _PROPOSED)
    return held
