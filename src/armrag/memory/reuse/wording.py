"""The few words whose meaning is not left to be learnt. In another language, every word counts."""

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
COUNTS, AMOUNTS = frozenset(stems("many count number")), frozenset(stems("much total often tally"))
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
