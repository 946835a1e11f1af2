"""Mistaken verdicts lose nothing good, and a wrong entry still goes."""

import random

import pytest
from scripted import hints_in, solved

from armrag import Review

THINGS = """orders invoices parcels refunds tickets leases flights patients students vehicles
servers recipes trees rivers books songs films bridges hotels farms ships planets mines lakes
museums printers tunnels bakeries pilots dentists violins beehives"""


def counting(thing, table):
    query = f"SELECT count(*) FROM {table}"
    return solved(f"How many {thing} are there?", query, query)


KNOWN = [counting(thing, thing) for thing in THINGS.split()]
WRONG = counting("kettles", "teapots")


def judged(review, question, is_right):
    """A model that copies its best hint, and a verdict on that."""
    hits = review.memory.search(question)
    name = review.submit(question, hits[0].entry.rationale, sources=hits, model="copier")
    review.feedback(name, correct=is_right)


def retired(memory):
    return [entry.id for entry in memory.entries() if entry.status == "retired"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_one_mistaken_verdict_in_ten_loses_nothing(memory, seed):
    memory.remember([*KNOWN, WRONG])
    draw, review = random.Random(seed), Review(memory)
    for _ in range(200):
        judged(review, draw.choice(KNOWN).question, draw.random() > 0.1)
    assert retired(memory) == []
    for verdict in range(10):
        if not retired(memory):
            judged(review, WRONG.question, verdict == 3)
    assert retired(memory) == [WRONG.id]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_coin_flips_retire_nothing(memory, seed):
    memory.remember(KNOWN)
    draw, review = random.Random(seed), Review(memory)
    for _ in range(300):
        judged(review, draw.choice(KNOWN).question, draw.random() > 0.5)
    assert retired(memory) == []


def test_a_wrong_entry_goes_from_a_new_memory_and_its_neighbours_stay(memory):
    memory.remember([*KNOWN, WRONG])
    for _ in range(10):
        judged(Review(memory), WRONG.question, False)
    assert retired(memory) == [WRONG.id]
    for _ in range(30):  # the model cannot answer it, whatever it is shown
        judged(Review(memory), WRONG.question, False)
    assert retired(memory) == [WRONG.id]


def test_a_wrong_entry_goes_though_the_model_fails_half_of_the_time(memory):
    memory.remember([WRONG])
    review = Review(memory)
    for n in range(40):
        review.feedback(review.submit(f"Question {n}?", ""), correct=n % 2 == 0)
    for _ in range(8):
        judged(review, WRONG.question, False)
    assert retired(memory) == [WRONG.id]


def test_one_rejection_sends_an_imported_entry_to_review(proxy, server, cli):
    proxy.memory.remember([entry := KNOWN[0]])
    server.script = lambda _: entry.rationale
    proxy.feedback(proxy.chat(entry.question), correct=False)
    proxy.chat(entry.question)
    assert hints_in(server.bodies[-1]["messages"]) == [entry.rationale]
    assert [each["id"] for each in cli("feedback", "--doubted", "--json").lines] == [entry.id]
    assert [each["id"] for each in proxy.items("entries", status="doubted")] == [entry.id]
    assert cli("restore", entry.id, "--json").last == {"restored": 1}
    assert cli("stats", "--json").last["doubted"] == 0


@pytest.mark.parametrize(
    ("verdict", "falls_to"), [({"correct": True}, 1), ({"correction": "9"}, 2)]
)
def test_an_entry_from_one_verdict_falls_to_more_against_it(memory, verdict, falls_to):
    review = Review(memory)
    entry = review.feedback(review.submit(WRONG.question, "7"), **verdict).entry
    for _ in range(falls_to):
        assert retired(memory) == []
        judged(review, WRONG.question, False)
    assert retired(memory) == [entry]


def test_verdicts_never_take_a_passage_out_of_its_document(proxy, server):
    proxy.http.post("/api/documents?name=a.txt", content="Returns are accepted for 30 days.")
    server.script = lambda _: "Never."
    for _ in range(15):
        proxy.feedback(proxy.chat("How long are returns accepted?"), correct=False)
    assert [each["status"] for each in proxy.items("entries", status="doubted")] == ["active"]


def test_a_wrong_entry_goes_though_replies_reword_it_and_one_is_approved(memory):
    memory.remember([WRONG])
    review = Review(memory)
    for verdict in range(10):
        hits = memory.search(WRONG.question)
        assert hits[0].entry.id == WRONG.id  # an approval does not hide an import
        name = review.submit(WRONG.question, "Count the teapots.", sources=hits, model="m")
        review.feedback(name, correct=verdict == 2)
    assert WRONG.id in retired(memory)


def test_an_entry_that_has_helped_is_not_blamed_for_one_hard_question(memory):
    memory.remember([entry := KNOWN[0]])
    judged(review := Review(memory), entry.question, True)
    for _ in range(20):
        hits = memory.search(hard := "How many orders were late in March?")
        review.feedback(review.submit(hard, "No idea.", sources=hits), correct=False)
    assert retired(memory) == []
