"""The few words whose meaning is not left to be learnt. In another language, every word counts."""

import re
from collections.abc import Iterable

from armrag.memory.reuse.masking import A_NAME, A_NUMBER
from armrag.tasks.binding.words import stems

FILLERS = frozenset(
    stems(
        "a an the is are was were be been do does did has have had there this that it its of in "
        "on at to for from please kindly thanks thank hi hello hey can could would will you your "
        "i me we us our want need like know see tell show give list find get return display "
        "what whats which s all just exactly he she they his her their being got calculate compute "
        "determine provide retrieve fetch identify"
    )
)
"""They ask for nothing by themselves."""
ASKING = {
    what: (re.compile(surely), re.compile(f"{surely}|{perhaps}"))
    for what, surely, perhaps in (
        (
            "how many",
            r"\b(?:many|count|number)\b(?!>)",
            r"\b(?:much|total|often|tally|frequently)\b",
        ),
        (
            "when",
            r"^(?:(?:\S+ ){0,3}(?:me|know) )?when|\b(?:what|which) (?:time|date)\b",
            r"\b(?:when|date|year)\b|(?:^|\b(?:was|is|me|s) the )(?:\w+ ){0,2}time\b",
        ),
        (
            "yes or no",
            r"^(?:is|are|was|were|has|have|had|do|doe|did)\b(?! you)",
            r"\b(?:is|are|was|were|has|have|had|do|doe|did|if|whether)\b",
        ),
    )
}
"""For each kind of answer, what a question's stems surely ask for it by, and what they may."""
RANGES = (f"to {A_NUMBER}", f"{A_NUMBER} on <end>", f"out of {A_NAME}")
"""Fillers that stop being so beside a value."""
NEGATIONS = frozenset(
    stems(
        "not no never none non nor neither without except excluding exclude excluded outside "
        "besides unless nicht kein keine ohne außer pas sauf aucun sin excepto não sem niet geen "
        "zonder senza \u043d\u0435 \u0431\u0435\u0437 \u4e0d \u6ca1"
    )
)
OPPOSITES = [
    (frozenset(stems(these)), frozenset(stems(those)))
    for these, those in (
        (
            "most more highest higher largest larger biggest bigger greatest greater longest "
            "longer tallest maximum max top above over best descending increase",
            "least less fewest fewer lowest lower smallest smaller shortest shorter minimum min "
            "bottom below under worst ascending decrease cheapest",
        ),
        (
            "last latest newest recent youngest after since later",
            "first earliest oldest before until earlier",
        ),
    )
]


def negations(words: Iterable[str]) -> int:
    """How many there are among some stems."""
    return sum(word in NEGATIONS for word in words)
