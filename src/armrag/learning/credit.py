"""Count how often each entry helped and hurt, and weigh the verdicts against it.

Verdicts are sometimes mistaken, and a model sometimes fails whatever it is shown. So the evidence
against an entry is a running log-likelihood ratio (Page's CUSUM) between its being bad and its
replies failing as often as the collection's others do.
"""

import logging
from collections.abc import Sequence
from math import log

from armrag.core.conversation import same_words
from armrag.core.entries import Entry, Passage, Solution, solutions_in
from armrag.core.records import FEWEST_OWNERS, Channel, Judgement, PendingReply
from armrag.memory.collection import Memory

_log = logging.getLogger(__name__)

_WRONG_IF_BAD = 0.9
_WRONG_AT_FIRST, _WEIGHT_OF_THAT = 0.25, 10
"""What is assumed of the other replies, until enough have been judged."""
_WRONG_AT_LEAST = 0.15
_MISTAKEN_AT_MOST = 0.35
"""Where verdicts contradict stored replies more often, no one or two of them retire anything."""
_TO_DOUBT, _TO_RETIRE = log(50), log(10_000)
_RECENT, _RECENT_OF_ONE, _SUSPECT = 1000, 200, 10
_HINTED: tuple[Channel, ...] = ("memory", "reuse", "repair", "fallback", "direct", "direct reuse")
_HURTS = "Replies that followed it were judged wrong."


def count(
    memory: Memory, held: PendingReply, correct: bool, taught: str, text: str
) -> tuple[str, ...]:
    """Replace the last feedback's counts with this one's. Returns the hints that it counted.

    A hint that holds the right reply (the entry `taught`, or its `text`) did no harm.
    """
    counted = []
    for entry in memory.stored.get(held.hints):
        helped, hurt = entry.helped, entry.hurt
        if entry.id in held.counted:
            helped, hurt = helped - bool(held.correct), hurt - (not held.correct)
        if correct or not (entry.id == taught or (text and entry.body == text)):
            helped, hurt = helped + correct, hurt + (not correct)
            counted.append(entry.id)
        memory.stored.set_record(entry.id, max(0, helped), max(0, hurt))
    return tuple(counted)


def uncount(memory: Memory, held: PendingReply) -> None:
    """Take back the last feedback's counts."""
    for entry in memory.stored.get(held.counted):
        helped, hurt = entry.helped - bool(held.correct), entry.hurt - (not held.correct)
        memory.stored.set_record(entry.id, max(0, helped), max(0, hurt))


def lead_of(held: PendingReply, hints: Sequence[Entry], others: Sequence[Entry]) -> Entry | None:
    """The entry that a verdict bears on: one with the reply's very text, or else the best hint.

    `others` answer the same question, though the reply may not have been shown them.
    """
    ranked = sorted(
        hints, key=lambda entry: (isinstance(entry, Passage), held.hints.index(entry.id))
    )
    copied = [entry for entry in ranked if entry.gives(held.reply)]
    same = [e for e in solutions_in(ranked) if same_words(e.question, held.question)]
    unshown = [
        e for e in others if e.status == "active" and e.id != held.entry and e.gives(held.reply)
    ]
    return next(iter(copied or same or unshown or ranked), None)


def repeats(entry: Entry, held: PendingReply) -> bool:
    """Whether a verdict on the reply is one on the entry itself."""
    is_same = isinstance(entry, Solution) and same_words(entry.question, held.question)
    return is_same and entry.gives(held.reply)


def weigh(memory: Memory, entry: Entry, held: PendingReply) -> None:
    """After a verdict on an entry's reply: retire it, put it in doubt, or lift that doubt."""
    if entry.status != "active" or (held.correct and entry.doubt != _HURTS):
        return
    replies = memory.replies
    own = replies.led_by(entry.id, _RECENT_OF_ONE)
    recent = [each for arm in _HINTED for each in replies.judgements(arm, _RECENT)]
    recent += [each for each in replies.judgements("recall", _RECENT) if each.lead]
    others = [each for each in recent if each.lead != entry.id]
    # An entry's own earlier verdicts, if they are mixed, show how noisy verdicts are.
    earlier = own[:-_SUSPECT]
    background = others + (earlier if 3 * sum(e.correct for e in earlier) >= len(earlier) else [])
    # Where a reply repeats an entry, the model has no part: a rejection is true, or a mistake.
    mistaken = _share_wrong([each for each in background if each.repeats], _WRONG_AT_FIRST)
    evidence = _evidence(
        _telling(entry, own), others, _share_wrong(background, _WRONG_AT_FIRST), mistaken
    )
    is_refuted = not held.correct and repeats(entry, held)
    is_outvoted = is_refuted and mistaken <= _MISTAKEN_AT_MOST and _is_outvoted(entry, own)
    if (evidence >= _TO_RETIRE or is_outvoted) and not held.correct and _may_retire(entry, own):
        memory.of(entry.owner).stored.set_status([entry.id], "retired", _HURTS)
        _log.info("Retired %s. %s", entry.id, _HURTS)
    elif is_refuted or evidence >= _TO_DOUBT:
        memory.stored.set_doubt([entry.id], entry.doubt or _HURTS)
    elif not evidence and entry.doubt == _HURTS:
        memory.stored.set_doubt([entry.id], "")


def _telling(entry: Entry, own: list[Judgement]) -> list[Judgement]:
    """Once an entry has helped, one other question that keeps failing counts against it once."""
    if not entry.helped:
        return own
    seen, kept = {entry.problem}, []
    for each in own:
        if (
            each.correct
            or each.repeats
            or each.problem == entry.problem
            or each.problem not in seen
        ):
            kept.append(each)
        seen.add(each.problem)
    return kept


def _evidence(
    own: list[Judgement], others: list[Judgement], usual: float, mistaken: float
) -> float:
    # A question that the model also fails without this entry says little about it.
    by_problem = {
        problem: max(usual, _share_wrong([e for e in others if e.problem == problem], usual, 2))
        for problem in {each.problem for each in own if not each.repeats}
    }
    evidence = 0.0
    for each in own:
        wrong = mistaken if each.repeats else by_problem[each.problem]
        wrong = min(_WRONG_IF_BAD, max(_WRONG_AT_LEAST, wrong))
        ratio = (1 - _WRONG_IF_BAD) / (1 - wrong) if each.correct else _WRONG_IF_BAD / wrong
        evidence = max(0.0, evidence + log(ratio))
    return evidence


def _share_wrong(verdicts: list[Judgement], assumed: float, weight: int = _WEIGHT_OF_THAT) -> float:
    return (sum(not v.correct for v in verdicts) + assumed * weight) / (len(verdicts) + weight)


def _is_outvoted(entry: Entry, own: list[Judgement]) -> bool:
    """An entry that rests on one verdict falls to more against it than for it.

    A correction, which a person wrote out, counts for one more. What was imported, or checked
    against a reference, is never outvoted so easily.
    """
    if entry.origin == "imported" or not isinstance(entry, Solution) or entry.answer:
        return False
    is_written = entry.origin == "feedback" and not entry.model
    return sum(1 - 2 * each.correct for each in own) > is_written


def _may_retire(entry: Entry, own: list[Judgement]) -> bool:
    """A passage is what its document says, so only a person takes it away."""
    owners = {each.owner for each in own if not each.correct}
    return isinstance(entry, Solution) and (entry.owner in owners or len(owners) >= FEWEST_OWNERS)
