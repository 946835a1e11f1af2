"""The default search of passages finds a record by its identifier."""

import random
import re

import pytest
from scripted import solved

from armrag import Entry, Memory

FAULTS = ["a loose cable", "a cracked lens", "a worn belt", "a blocked filter", "a bent pin"]
ASIDE = "The orchard's apples ripen in September, and are pressed for cider in the old barn."


def passages(*texts, **fields):
    return [Entry(kind="passage", text=text, **fields) for text in texts]


def first(memory, question, **options):
    return memory.search(question, 1, floor="auto", **options)[0].entry.text


def test_every_ticket_is_found_first(memory):
    numbers = random.Random(0).sample(range(1000, 6000), 150)
    texts = [
        f"Ticket OPS-{n} was closed after the crew found {FAULTS[n % len(FAULTS)]}."
        for n in numbers
    ]
    memory.remember(passages(*texts))
    asked = [f"What was found in ticket OPS-{number}?" for number in numbers[:50]]
    assert [first(memory, question) for question in asked] == texts[:50]
    assert [first(memory, question, retriever="dense") for question in asked] != texts[:50]


def test_an_identifier_is_matched_whole_however_it_is_spelt(place, memory):
    cases = {
        "What changed in version 2.14.3?": ("v2.14.3", "3.14.2", "2.14.3.1", "12.14.3"),
        "What changed in v5.1?": ("5.1", "5.1.5", "1.5", "5.11"),
        "Is kx4410 in stock?": ("KX\u20114410", "KX-44100", "KY-4410"),
        "Is AB-77 in stock?": ("AB77", "AB-78", "CAB-77"),
        "Where is order #48213?": ("48213", "48231", "1.48213"),
        "ERR_READ_ONLY": ("err_read_only", "ERR_ONLY_READ", "read only"),
        "install fails with 0x80070005": ("0x80070005", "0x80070050"),
    }
    for question, (right, *others) in cases.items():
        memory.remember(passages(*(re.sub(r"\S*[\d_]\S*", other, question) for other in others)))
        memory.remember(passages(f"{ASIDE} See {right}."))
    for question, (right, *_) in cases.items():
        assert first(memory, question) == f"{ASIDE} See {right}."


def test_an_identifier_passes_only_the_collections_own_floor(memory):
    memory.remember(passages(f"{ASIDE} Its fuse is F-2291, since 2018."))
    assert len(memory.search("F-2291", floor="auto")) == 1
    assert memory.search("F-2291", floor=0.6) == []
    assert memory.search("F-2291", floor="auto", retriever="dense") == []
    assert memory.search("Who won the World Cup in 2018?", floor="auto") == []


def test_words_and_identifiers_find_nothing_out_of_scope(place, memory):
    wanted = f"{ASIDE} Order 48213 is late."
    others = [f"Order 48213 is late, says note {n}." for n in range(30)]
    with memory.sibling("other") as other:
        other.remember(passages(*others))
    memory.of("ana").remember(passages("Order 48213 is Ana's."))
    memory.remember(passages("Order 48213 was lost.", status="retired"))
    memory.remember(passages(wanted, metadata={"shop": "north"}))
    memory.remember(passages(*(f"Order {n} is late." for n in range(48300, 48330))))
    hits = memory.search("Is order 48213 late?", 5)
    assert [hit.entry.text for hit in hits if "48213" in hit.entry.text] == [wanted]
    assert hits[0].entry.text == wanted
    assert memory.search("Is order 48213 late?", where={"shop": "south"}) == []


def test_scores_are_cosines_plus_a_bonus_and_rationales_get_none():
    with Memory("armrag.db") as memory:
        memory.remember([*passages(ASIDE, *FAULTS), solved("Who makes cider?")])
        dense, default = (
            {hit.entry.text: hit.score for hit in memory.search("cider", 9, retriever=name)}
            for name in ("dense", None)
        )
    assert 0 < default.pop(ASIDE) - dense.pop(ASIDE) < 0.2
    assert default == pytest.approx(dense)
