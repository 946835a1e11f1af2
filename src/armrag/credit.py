"""Count how often each entry helped and hurt, and retire those that keep hurting."""

import logging
from dataclasses import replace
from math import comb

from armrag.records import Arm, Completion, Entry
from armrag.store import Store

_log = logging.getLogger(__name__)

_FEWEST_HURTS, _CHANCE = 5, 0.01
_USUAL_RIGHT, _USUAL_OF = 8, 10
"""What is assumed of the replies that an entry had no part in, until there are enough."""
_RECENT_VERDICTS = 1000


def count(store: Store, held: Completion, correct: bool, taught: str, text: str) -> tuple[str, ...]:
    """Replace the last feedback's counts with this one's. Returns the hints that it counted.

    A hint that holds the right reply (the entry `taught`, or its `text`) did no harm.
    """
    counted = []
    for entry in store.get(held.hints):
        helped, hurt = entry.helped, entry.hurt
        if entry.id in held.counted:
            helped, hurt = helped - bool(held.correct), hurt - (not held.correct)
        if correct or not (entry.id == taught or (text and entry.rationale == text)):
            helped, hurt = helped + correct, hurt + (not correct)
            counted.append(entry.id)
        entry = replace(entry, helped=max(0, helped), hurt=max(0, hurt))
        store.set_record(entry.id, entry.helped, entry.hurt)
        if not correct and entry.status == "active" and _keeps_hurting(store, entry):
            store.set_status([entry.id], "retired")
            _log.info("Retired %s: it hurt %d times, and helped %d.", entry.id, hurt, helped)
    return tuple(counted)


def _keeps_hurting(store: Store, entry: Entry) -> bool:
    """Whether its replies go wrong so much more often than others that chance is unlikely."""
    if entry.hurt < max(_FEWEST_HURTS, entry.helped + 1):
        return False
    ledger = store.ledger
    arms: tuple[Arm, ...] = ("memory", "direct", "recall")
    marks = [right for arm in arms for _, right in ledger.verdicts(arm, _RECENT_VERDICTS)]
    right = max(0, sum(marks) - entry.helped)
    wrong = max(0, len(marks) - sum(marks) - entry.hurt)
    usual = (right + _USUAL_RIGHT) / (right + wrong + _USUAL_OF)
    shown = min(entry.helped + entry.hurt, _RECENT_VERDICTS)
    helped = entry.helped * shown // (entry.helped + entry.hurt)
    chances = (comb(shown, n) * usual**n * (1 - usual) ** (shown - n) for n in range(helped + 1))
    return sum(chances) < _CHANCE
