"""Learning from feedback: through the proxy, the command and Python."""

import asyncio
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scripted import Raw, ScriptedModel, add_up, completion, hints_in, solved
from serving import eventually, user
from test_proxy import ASKED, HINT, PICTURE

from armrag import AsyncMemory, AsyncReview, AsyncSolver, Hit, InputError, Review, Solver
from armrag.studies.evaluation.statistics import unpaired_interval
from armrag.tasks import open_task

pytestmark = pytest.mark.usefixtures("place")


def shown(proxy, server, *messages):
    proxy.chat(*messages or [ASKED])
    return hints_in(server.bodies[-1]["messages"])


def test_only_an_approved_reply_is_a_hint(proxy, server, cli):
    first, second = proxy.chat(ASKED), proxy.chat(ASKED)
    proxy.feedback(second, correct=False)
    assert shown(proxy, server) == []
    assert cli("export").out == ""
    assert proxy.feedback(first, correct=True) == proxy.feedback(first, correct=True)
    assert shown(proxy, server) == [first.choices[0].message.content]
    assert cli("stats", "--json").last["origins"] == {"feedback": 1}


@pytest.mark.parametrize("is_same_reply", [True, False])
def test_only_a_correction_is_retrieved(proxy, server, is_same_reply):
    server.queue += ["It is 41.", "It is 43."]
    proxy.feedback(wrong := proxy.chat(ASKED), correct=True)
    later = proxy.chat(ASKED)
    proxy.feedback(corrected := wrong if is_same_reply else later, correction="It is 42.")
    proxy.feedback(corrected, correct=False)
    assert shown(proxy, server) == ["It is 42."]
    assert [entry["rationale"] for entry in proxy.items("entries")] == ["It is 42."]


def test_feedback_is_for_the_latest_turn_with_its_context(proxy, server):
    server.script = lambda _: "SELECT june"
    earlier = [user("Sales in May?"), {"role": "assistant", "content": "SELECT may"}]
    proxy.chat(earlier[0])
    proxy.feedback(proxy.chat(*earlier, "And in June?"), correct=True)
    (entry,) = proxy.items("entries")
    assert entry["question"] == "And in June?"
    assert entry["context"] == earlier
    assert shown(proxy, server, "What were the sales in June?") == ["SELECT june"]
    assert server.bodies[-1]["messages"][0] == user("Sales in May?\nAnd in June?")


def test_a_correction_reaches_the_same_question_in_other_chats(proxy, server):
    def after(greeting):
        return proxy.chat(greeting, {"role": "assistant", "content": "Hello."}, ASKED)

    server.queue += ["It is 41.", "It is 43."]
    for greeting in ("Hi", "My card number is 1234."):
        proxy.feedback(after(greeting), correct=True)
    proxy.feedback(after("Hey"), correction="Strip the <think> tag, and it is 42.")
    assert shown(proxy, server) == ["Strip the <think> tag, and it is 42."]
    assert [entry.context for entry in proxy.memory.entries()] == [()] * 3


def test_the_newest_approved_reply_is_shown(proxy, server):
    server.queue += ["14 days.", "30 days."]
    for _ in range(2):
        proxy.feedback(proxy.chat(ASKED), correct=True)
    assert shown(proxy, server) == ["30 days."]
    proxy.feedback(proxy.chat(ASKED.lower().rstrip("?")), correction="60 days.")
    assert shown(proxy, server) == ["60 days."]


@pytest.mark.parametrize(
    ("question", "wanted"),
    [
        ("What about the month after May?", True),
        ("Can you make it a little shorter?", True),
        ("Group them by region and by month", True),
        ("Und im darauffolgenden Monat?", True),
        ("How many customers closed their account in May?", False),
        ("Which IT tickets are open?", False),
        ("List products priced above $50", False),
        ("What was revenue in the previous quarter?", False),
        ("Is it legal to resell tickets in Texas?", False),
    ],
)
def test_which_questions_keep_the_earlier_turns(memory, question, wanted):
    review, turns = Review(memory), [user("Sales in May?"), {"role": "assistant", "content": "7"}]
    review.feedback(review.submit(question, "8", context=turns), correct=True)
    assert [bool(entry.context) for entry in memory.entries()] == [wanted]


def test_the_taxonomy_counts_feedback(memory):
    review = Review(memory)
    review.feedback(review.submit("Two and two?", "2 + 2 = 4", model="m"), correct=True)
    review.feedback(review.submit("Two and three?", "6", model="m"), correction="2 + 3 = 5")
    assert memory.stats()["groups"] == [{"group": "a sum", "size": 2, "solved": 1, "tried": 2}]


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["active", "retired"])), max_size=12))
def test_search_follows_retiring_and_restoring(memory, changes):
    entries, active = [solved(f"Where is shelf {n}?") for n in range(6)], set()
    with memory.sibling(str(time.monotonic_ns())) as own:
        for at, status in changes:
            own.remember([entries[at]])
            own.stored.set_status([entries[at].id], status)
            (active.add if status == "active" else active.discard)(entries[at].id)
            hits = own.search(entries[at].question, 9)
            assert {hit.entry.id for hit in hits} == active
            assert [h.entry.id for h in hits if h.score > 0.999] == [entries[at].id] * (
                status == "active"
            )


def test_an_edit_replaces_every_version(memory):
    memory.remember(old := [solved(ASKED, "It is 12."), solved(ASKED, "There were 12.")])
    Review(memory).edit(old[0].id, "It is 13.")
    assert [hit.entry.rationale for hit in memory.search(ASKED)] == ["It is 13."]


def test_a_verifier_never_overrules_a_person(memory):
    review = Review(memory, lambda reply: reply == "plausible")
    review.feedback(review.submit(ASKED, "<think>Hm.</think>plausible"), correction="right")
    for reply in ("plausible", "right"):
        name = review.submit(ASKED, reply)
    assert [e.rationale for e in memory.entries() if e.status == "active"] == ["right"]
    with pytest.raises(InputError, match="no expected answer"):
        review.feedback(name, expected="42")


def test_a_reply_outlasts_a_new_version_of_its_document(proxy):
    proxy.http.post("/api/documents?name=a.txt", content=f"{ASKED} By adding.")
    reply = proxy.chat(ASKED)
    proxy.http.post("/api/documents?name=a.txt", content=f"{ASKED} By counting.")
    assert len(reply.armrag["entries"]) == 1
    assert proxy.feedback(reply, correct=True)["correct"] is True


def test_feedback_counts_though_its_sender_does_not_wait(proxy):
    body = json.dumps({"id": proxy.chat(ASKED).id, "correct": True})
    with socket.create_connection(("127.0.0.1", int(proxy.url.rpartition(":")[2]))) as client:
        head = f"POST /v1/feedback HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        client.sendall(f"{head}\r\n\r\n{body}".encode())
    eventually(lambda: proxy.items("entries"))


def test_ids_that_collide_upstream_do_not_here(proxy, server):
    server.queue += [Raw(completion(text).body | {"id": "chatcmpl-7"}) for text in ("one", "two")]
    first, _ = proxy.chat(ASKED), proxy.chat(ASKED)
    proxy.feedback(first, correct=True)
    assert shown(proxy, server) == ["one"]


def test_what_cannot_be_a_hint_is_not_stored(proxy, server):
    server.queue += [completion("Answer: 12", "length"), completion(None), "A cat."]
    picture = user([{"type": "text", "text": "What is this?"}, PICTURE])
    for reply in (proxy.chat(ASKED), proxy.chat(ASKED), proxy.chat(picture)):
        outcome = proxy.feedback(reply, correct=True)
        assert outcome["entry"] is None
        assert bool(outcome["note"])
    assert proxy.feedback(reply, correction="A dog.")["entry"] is None


def test_the_verifier_judges_an_expected_answer(server, start):
    plain = start()
    got = plain.http.post("/v1/feedback", json={"id": plain.chat(ASKED).id, "expected": "42"})
    assert got.status_code == 400
    assert "--verifier" in got.text
    proxy = start(verifier=open_task("numeric"))
    reply = proxy.chat(ASKED)
    assert proxy.feedback(reply, expected=42)["correct"] is True
    assert proxy.items("entries")[0]["answer"] == "42"
    assert proxy.feedback(reply, expected="43")["correct"] is False
    assert shown(proxy, server) == []


@pytest.mark.parametrize(
    "verdict",
    [
        {},
        {"correct": "yes"},
        {"correct": True, "correction": "x"},
        {"correction": " "},
        {"right": 1},
    ],
)
def test_unclear_feedback_is_refused(proxy, verdict):
    got = proxy.http.post("/v1/feedback", json={"id": proxy.chat(ASKED).id, **verdict})
    assert got.status_code == 400
    assert len(proxy.items("waiting")) == 1


def test_a_verifier_that_needs_no_reference_judges_every_reply(server, start):
    proxy = start(verifier=open_task(lambda reply: {"good": True, "bad": False}[reply]))
    server.queue += ["bad", "crashes", "good"]
    assert [shown(proxy, server) for _ in range(4)] == [[], [], [], ["good"]]
    assert proxy.items("waiting")[-1]["reply"] == "crashes"


@pytest.mark.slow
def test_feedback_and_waiting_replies_survive_a_kill(server, serve, cli):
    proxy = serve()
    approved, waiting = proxy.chat(ASKED), proxy.chat("What is 1 plus 1?")
    proxy.feedback(approved, correct=True)
    proxy.process.kill()
    assert [each["question"] for each in cli("feedback", "--json").lines] == ["What is 1 plus 1?"]
    assert cli("feedback", waiting.id, "--correction", "Two.", "--json").last["correct"] is False
    assert shown(serve(), server)[-1] == approved.choices[0].message.content


def test_a_reply_is_kept_only_so_long(memory, cli):
    name = Review(memory, keep_days=1e-7).submit("A secret question?", "A secret reply.")
    time.sleep(0.05)
    with pytest.raises(InputError, match="expired"):
        Review(memory).feedback(name, correct=True)
    Review(memory).submit("Another?", "Yes.")
    assert cli("backup", "copy.db").status == 0
    memory.close()
    assert not any(b"secret" in file.read_bytes() for file in Path().glob("*.db"))


def test_forgetting_reaches_waiting_replies(memory):
    memory.remember([secret := solved("The code?", "It is xyzzy.")])
    review = Review(memory)
    review.submit("Tell me the code.", "xyzzy", sources=[Hit(secret, 1)])
    other = review.submit("Another?", "plugh")
    assert memory.forget(secret.id, other) == 2
    review.submit("Written meanwhile.", "xyzzy", sources=[Hit(secret, 1)])
    data = b"".join(file.read_bytes() for file in Path().glob("armrag.db*"))
    assert b"xyzzy" not in data
    assert b"plugh" not in data
    assert review.waiting() == []


def test_an_entry_that_keeps_hurting_is_retired_and_can_be_restored(proxy, server, cli):
    proxy.memory.remember([HINT])
    for _ in range(8):
        reply = proxy.chat(ASKED)
        assert reply.armrag["entries"]
        for _ in range(3):
            proxy.feedback(reply, correct=False)
    assert shown(proxy, server) == []
    assert [(e["id"], e["hurt"]) for e in proxy.items("entries", status="retired")] == [
        (HINT.id, 8)
    ]
    assert cli("restore", HINT.id, "--json").last == {"restored": 1}
    proxy.feedback(proxy.chat(ASKED), correct=False)
    assert len(shown(proxy, server)) == 1


def test_an_entry_is_not_blamed_for_a_model_that_is_mostly_wrong(memory):
    memory.remember([HINT])
    review = Review(memory)
    for sources in [[]] * 30 + [[Hit(HINT, 1)]] * 8:
        review.feedback(review.submit(ASKED, "No.", sources=sources), correct=False)
    assert [(entry.status, entry.hurt) for entry in memory.entries()] == [("active", 8)]


VERDICTS = [{"correct": True}, {"correct": False}, {"correction": "A"}, {"correction": "B"}]


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(VERDICTS), min_size=1, max_size=5))
def test_the_latest_feedback_stands_and_counts_once(memory, verdicts):
    with memory.sibling(str(time.monotonic_ns())) as own, ThreadPoolExecutor() as threads:
        own.remember([HINT])
        review, kept = Review(own), None
        name = review.submit(ASKED, "Own", sources=[Hit(HINT, 1)])
        for verdict in verdicts:
            list(threads.map(lambda given: review.feedback(name, **given), [verdict] * 3))
            said = "Own" if verdict.get("correct") else verdict.get("correction")
            kept = said or (None if kept == "Own" else kept)
        hint, *taught = (entry for entry in own.entries() if entry.status == "active")
        assert [entry.rationale for entry in taught] == [kept] * bool(kept)
        assert (hint.helped, hint.hurt) == ((1, 0) if kept == "Own" else (0, 1))


@pytest.mark.slow
def test_the_holdout_measures_the_gain(server, start):
    proxy = start(holdout=0.3, seed=1)
    proxy.memory.remember([HINT])
    server.script = lambda body: "right" if hints_in(body["messages"]) else "wrong"
    replies = [proxy.chat(ASKED) for _ in range(40)]
    for reply in replies:
        proxy.feedback(reply, correct=reply.choices[0].message.content == "right")
    held = sum(reply.armrag["memory"] == "holdout" for reply in replies)
    report = proxy.http.get("/api/report").json()
    assert 5 < held < 20
    arms = {name: (arm["right"], arm["n"]) for name, arm in report["arms"].items()}
    assert arms == {"memory": (40 - held, 40 - held), "holdout": (0, held)}
    assert report["gain"]["difference"] == 1
    assert report["curve"][-1]["judged"] == 40
    step = [user(ASKED), {"role": "assistant", "tool_calls": []}, {"role": "tool", "content": "42"}]
    assert {proxy.chat(*step).armrag["memory"] for _ in range(15)} == {replies[-1].armrag["memory"]}


def test_the_unpaired_interval_is_newcombes():
    assert unpaired_interval(56, 70, 48, 80) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_async_api(memory):
    async def use():
        solver, review = AsyncSolver(Solver(add_up, memory)), AsyncReview(Review(memory))
        first = await solver.ask(ASKED)
        await review.feedback(await review.submit(ASKED, first.text), correct=True)
        return await asyncio.gather(solver.ask(HINT.question), AsyncMemory(memory).search(ASKED))

    answer, hits = asyncio.run(use())
    assert answer.sources[0].entry == hits[0].entry


def test_cancelling_an_async_question_stops_the_model(memory):
    started, pieces = threading.Event(), []

    def write(request):
        started.set()
        for _ in range(2000):
            request.on_text("word ")
            time.sleep(0.005)
        return ""

    async def use():
        solver = AsyncSolver(Solver(ScriptedModel(None, generate=write), memory))
        asking = asyncio.create_task(solver.ask(ASKED, on_text=pieces.append))
        await asyncio.to_thread(started.wait)
        asking.cancel()

    asyncio.run(use())
    assert len(pieces) < 2000
