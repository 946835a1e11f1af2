"""What one verdict on a reply does to the memory: what it stores, retires and credits."""

from dataclasses import dataclass, replace

from armrag.core.conversation import needed, refers_back, same_words
from armrag.core.records import LINKS, QUOTED_FILES, QUOTES, Entry, PendingReply, Reference, digest
from armrag.learning import credit, grounding
from armrag.memory.collection import Memory
from armrag.memory.store import Store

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

    @property
    def is_unprompted(self) -> bool:
        """A verifier gave it with no reference, so it must not overrule a person."""
        return bool(self.verifier and not self.answer)


def is_outdated(store: Store, held: PendingReply) -> bool:
    """Whether a passage that a reply drew on has changed or been retired since."""
    drawn = held.metadata.get(QUOTES, ())
    return sum(entry.status == "active" for entry in store.get(drawn)) < len(drawn)


def teach(memory: Memory, held: PendingReply, lesson: Lesson) -> PendingReply | None:
    """Apply a verdict in one step, and return the reply as it now stands, unless it is gone."""
    links = _links(memory := memory.of(held.owner), held, lesson) if lesson.text else {}
    is_private = any(passage.owner for passage in memory.store.get(links.get(QUOTES, ())))
    memory = memory.of("") if lesson.is_shared and not is_private else memory
    (entry,) = memory.named([_entry(memory.owner, held, lesson, links)])
    known = _already_held(memory.store, held, lesson)
    encoded = memory.encoded([entry]) if lesson.text and not known else None
    store, said = memory.store, digest(lesson.correct, lesson.correction, lesson.answer)
    said = digest(said, "shared") if lesson.is_shared and held.owner else said
    with store.together():
        if (now := store.ledger.get(held.id)) is None:
            return None
        if said == now.feedback or (lesson.is_unprompted and now.feedback):
            return now
        keeps_correction = not (lesson.correct or lesson.correction) and now.correct is False
        taught = known or (entry.id if encoded else now.entry if keeps_correction else "")
        same = _answering(store, now)
        lead = credit.lead_of(now, store.get(now.hints), same)
        if lesson.is_unprompted and any(
            e.origin == "feedback" or e.status == "retired" for e in same
        ):
            taught = ""  # people have spoken on this question
        elif not lesson.is_proposal:
            if encoded and not store.add(*encoded):
                _renew(store, entry)
            _retire(store, same, now, lesson, taught)
        return _credit(store, now, lesson, lead, replace(now, feedback=said, entry=taught))


def _links(memory: Memory, held: PendingReply, lesson: Lesson) -> grounding.Links:
    """A correction may use other passages than the reply did, and a later turn an earlier one's."""
    links = {key: value for key, value in held.metadata.items() if key in (QUOTES, QUOTED_FILES)}
    if lesson.correction:
        hints = sorted(memory.store.get(held.hints), key=lambda entry: held.hints.index(entry.id))
        links = grounding.renewed(memory, held.question, lesson.text, links, hints)
    earlier = [turn["content"] for turn in held.context if turn["role"] == "user"]
    found = [hit.entry for asked in earlier for hit in grounding.passages_for(memory, asked)]
    used = grounding.links_to(grounding.using(held.question, lesson.text, found))
    return grounding.joined(links, used)


def _entry(owner: str, held: PendingReply, lesson: Lesson, links: grounding.Links) -> Entry:
    return Entry(
        question=held.question,
        context=needed(held.question, held.context),
        rationale=lesson.text,
        answer=lesson.answer,
        origin="attempt" if lesson.verifier else "feedback",
        model=(held.model or "unknown") if lesson.correct else "",
        verifier=lesson.verifier,
        owner=owner,
        instructions=held.instructions,
        metadata=_filter(held) | links,
    )


def _already_held(store: Store, held: PendingReply, lesson: Lesson) -> str:
    """The hint that says all that is to be stored. A copy would hide it, and split its record."""
    for hint in store.get(held.hints) if lesson.text else ():
        is_same = hint.problem == held.problem and hint.gives(lesson.text)
        is_as_proven = hint.answer or not lesson.answer
        if is_same and is_as_proven and hint.status == "active" and hint.owner in {"", store.owner}:
            return hint.id
    return ""


def _filter(held: PendingReply) -> dict[str, object]:
    return {key: value for key, value in held.metadata.items() if key not in LINKS}


def _answering(store: Store, held: PendingReply) -> list[Entry]:
    """The entries for a reply's question that its asker could have been shown.

    They include hints that put that very question but for punctuation or earlier turns.
    """
    restated = [
        hint.problem
        for hint in store.get(held.hints)
        if same_words(hint.question, held.question)
        if hint.gives(held.reply) or not refers_back(held.question)
    ]
    return [
        entry
        for owner in {"", store.owner}
        for problem in {held.problem, *restated}
        for entry in store.of(owner).entries(problem=problem)
        if entry.id in held.hints or entry.instructions in {"", held.instructions}
        if entry.id in held.hints or store.passes(entry.id, _filter(held))
    ]


def _renew(store: Store, entry: Entry) -> None:
    """An entry that has earned its place again, perhaps from newer passages."""
    (old,) = store.get([entry.id])
    if QUOTES in entry.metadata or old.status != "active":
        kept = {key: value for key, value in old.metadata.items() if key != QUOTES}
        files = grounding.joined(old.metadata, entry.metadata).get(QUOTED_FILES)
        store.set_metadata(
            {entry.id: kept | dict(entry.metadata) | ({QUOTED_FILES: files} if files else {})}
        )
    if old.status != "active":
        store.set_status([entry.id], "active")
        store.set_record(entry.id, old.helped, 0)
        store.ledger.forgive(entry.id)


def _retire(
    store: Store, same: list[Entry], held: PendingReply, lesson: Lesson, taught: str
) -> None:
    """What this reply taught before, all that is corrected, and what a verifier has disproved.

    An entry that also serves others is only put in doubt.
    """

    def is_outweighed(entry: Entry) -> bool:
        """The verdicts on a hint are weighed. One approval that was never shown has no others."""
        is_unproven = entry.origin == "feedback" and entry.model and not entry.helped
        return bool(lesson.verifier or (is_unproven and entry.id not in held.hints))

    if held.entry not in {"", taught, *held.hints}:
        earlier = [e for e in store.get([held.entry]) if e.origin in {"feedback", "attempt"}]
        store.of("").set_status([entry.id for entry in earlier], "retired")
    wrong = [
        entry
        for entry in same
        if entry.status == "active" and entry.id != taught and not lesson.correct
        if entry.rationale.strip() != lesson.correction
        if (lesson.correction and taught) or (entry.gives(held.reply) and is_outweighed(entry))
    ]
    own = [e.id for e in wrong if e.owner == store.owner and e.instructions == held.instructions]
    store.set_status(own, "retired")
    store.set_doubt([entry.id for entry in wrong], _CORRECTED)


def _credit(
    store: Store, before: PendingReply, lesson: Lesson, lead: Entry | None, held: PendingReply
) -> PendingReply:
    correct = lesson.correct
    if not correct and held.arm not in {"agent", "recall"} and not held.owner:
        alike = [*store.get([held.entry]), *store.get(held.hints)]
        store.set_unsolved({held.problem: next((entry.group for entry in alike), "")})
    text = lesson.correction or lesson.text
    counted = credit.count(store, before, correct, held.entry, text)
    held = replace(held, correct=correct, counted=counted)
    if lead and not correct and (lead.id == held.entry or (text and lead.rationale == text)):
        lead = None  # it holds the right reply
    witness = None if lesson.is_proposal else lead
    repeats = bool(witness and credit.repeats(witness, held))
    store.ledger.settle(held, witness.id if witness else "", repeats=repeats)
    for entry in store.get([lead.id]) if lead else ():
        if not lesson.is_proposal:
            credit.weigh(store, entry, held)
        elif not correct and held.arm == "recall":
            store.set_doubt([entry.id], entry.doubt or _PROPOSED)
    return held
