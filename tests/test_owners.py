"""One person's text never reaches another, and one person's feedback never changes another's."""

import json
import os
import random
import time
from pathlib import Path

import pytest
from scripted import Raw, hints_in, solved
from serving import eventually, user

from armrag import InputError, Memory, Review, Solver

pytestmark = pytest.mark.usefixtures("place")

BALANCE, SECRET = "What is my balance?", "Your balance is 310 euros"
ADMIN, ASKER, BOUND = "admin-0123456789abcdef", "asker-0123456789abcdef", "bound-0123456789abcdef"


def as_owner(name):
    return {"extra_headers": {"Armrag-Owner": name}}


def shown(proxy, server, question=BALANCE, **more):
    proxy.chat(question, **more)
    return hints_in(server.bodies[-1]["messages"])


def teach(proxy, server, text=SECRET, question=BALANCE, **more):
    server.queue.append(text)
    return proxy.feedback(proxy.chat(question, **more), correct=True)["entry"]


@pytest.fixture(autouse=True)
def _plain_replies(server):
    server.script = lambda _: "I do not know."


@pytest.mark.parametrize(
    "named",
    [lambda name: {"user": name}, lambda name: {"safety_identifier": name * 200}, as_owner],
    ids=["user", "safety_identifier", "header"],
)
def test_what_an_owner_teaches_is_that_owners(proxy, server, named):
    teach(proxy, server, **named("u1"))
    assert shown(proxy, server, **named("u2")) == []
    assert shown(proxy, server) == []
    proxy.feedback(proxy.chat(BALANCE, **named("u2")), correction="Yours is 12 euros")
    assert shown(proxy, server, **named("u1")) == [SECRET]
    assert shown(proxy, server, **named("u2")) == ["Yours is 12 euros"]


def test_an_owners_correction_stands_in_for_a_shared_entry_for_them_alone(proxy, server, cli):
    teach(proxy, server, "Ask the bank.")
    proxy.feedback(proxy.chat(BALANCE, user="u1"), correction=SECRET)
    assert shown(proxy, server, user="u1") == [SECRET]
    assert shown(proxy, server, user="u2") == ["Ask the bank."]
    (doubted,) = cli("feedback", "--doubted", "--json").lines
    assert doubted["rationale"] == "Ask the bank."


def test_it_takes_several_owners_to_retire_a_shared_entry(proxy, server):
    teach(proxy, server, "Ask the bank.")
    server.script = lambda _: "Ask the bank."
    for _ in range(15):
        proxy.feedback(proxy.chat(BALANCE, user="u1"), correct=False)
    assert shown(proxy, server) == ["Ask the bank."]
    for name in ("u2", "u3"):
        proxy.feedback(proxy.chat(BALANCE, user=name), correct=False)
    assert shown(proxy, server) == []


def test_a_reviewer_shares_an_entry(proxy, server, cli):
    (shared,) = cli("share", teach(proxy, server, user="u1"), "--json").last["shared"]
    assert shown(proxy, server, user="u2") == [SECRET]
    assert [(row["id"], row["owner"]) for row in cli("export").lines] == [(shared, "")]
    reply = proxy.chat("Where is the office?", user="u1")
    mine = proxy.http.post(
        "/v1/feedback",
        json={"id": reply.id, "correction": "In Leeds.", "share": True},
        headers={"Armrag-Owner": "u1"},
    )
    assert mine.status_code == 400
    proxy.feedback(reply, correction="In Leeds.", share=True)
    assert shown(proxy, server, "Where is the office?") == ["In Leeds."]


def test_an_application_can_share_all(server, serve):
    proxy = serve("--share")
    teach(proxy, server, user="u1")
    assert shown(proxy, server, user="u2") == [SECRET]


def test_forgetting_an_owner_erases_them_from_every_collection(proxy, server, cli):
    teach(proxy, server, user="u1")
    teach(proxy, server, SECRET, user="u1", extra_headers={"Armrag-Collection": "other"})
    proxy.chat("Is 310 euros enough?", user="u1")
    proxy.http.post("/api/documents?name=a.txt", content=SECRET, headers={"Armrag-Owner": "u1"})
    teach(proxy, server, "Yours is 12 euros", user="u2")
    assert cli("forget", "--owner", "u1", "--json").last["forgotten"] >= 4
    assert [row["owner"] for row in cli("export").lines] == ["u2"]
    assert not any(b"310 euros" in file.read_bytes() for file in Path().glob("armrag.db*"))
    assert proxy.items("waiting") == []
    assert cli("forget", "--owner", "u1").status == 2


def test_a_collection_can_be_erased(proxy, server, cli):
    teach(proxy, server, user="u1")
    teach(proxy, server, "Kept.", extra_headers={"Armrag-Collection": "other"})
    assert shown(proxy, server, user="u1") == [SECRET]
    eventually(lambda: '"requests":2' in proxy.http.get("/api/report").text)  # counted afterwards
    assert cli("forget", "--all").status == 2
    assert cli("forget", "--all", "--collection", "default", "--json").last == {"forgotten": 1}
    assert cli("stats", "--json").last["collections"] == ["other"]
    assert not any(b"310 euros" in file.read_bytes() for file in Path().glob("armrag.db*"))
    teach(proxy, server, "Afresh.")
    assert shown(proxy, server) == ["Afresh."]


def test_the_commands_keep_owners_apart(cli, jsonl, server):
    for owner, reply in (("u1", SECRET), ("u2", "Yours is 12 euros")):
        cli("import", jsonl("a.jsonl", [{"question": BALANCE, "answer": reply}]), "--owner", owner)
        Path("a.txt").write_text(f"The statement of {owner} shows a balance.")
        assert cli("add", "a.txt", "--owner", owner).status == 0
    for retriever in ("dense", "bm25", "hybrid", "structure"):
        search = ("search", BALANCE, "--json", "--retriever", retriever)
        assert cli(*search).last["hits"] == []
        assert [hit["owner"] for hit in cli(*search, "--owner", "u1").last["hits"]] == ["u1", "u1"]
    assert "310" not in cli("ask", BALANCE, "--owner", "u2", "--show-prompt", "--json").out
    assert cli("export", "--format", "chat").out == ""
    assert [row["owner"] for row in cli("export", "--owner", "u2").lines] == ["u2", "u2"]
    Path("all.jsonl").write_text(cli("export").out)
    cli("import", "all.jsonl", "--memory", "copy.db")
    assert cli("export", "--memory", "copy.db").lines == cli("export").lines
    first = cli("export").lines[0]["id"]
    assert cli("forget", first, "--owner", "u2").status == 2


def test_each_owner_learns_for_itself(cli, jsonl, server):
    server.script = lambda _: "The answer is 4."
    file = jsonl("a.jsonl", [{"question": "What is 2 plus 2?", "answer": 4}])
    Path("mine.txt").write_text("The customer's PIN is 7711.")
    for owner in ("u1", "u2"):
        words = ("--verifier", "numeric", "--instructions", "mine.txt", "--owner", owner)
        assert cli("learn", file, *words, "--json").last["stored"] == 1
    assert cli("stats", "--json").last["instructions"] is None


def test_owners_in_python(place):
    with Memory(place, owner="u1") as first, Memory(place, owner="u2") as second:
        first.remember([solved(BALANCE, SECRET)])
        (entry,) = first.entries()
        reply = Review(first).submit(BALANCE, SECRET)
        assert Solver(lambda messages: "", second).ask(BALANCE).sources == ()
        assert Review(second).waiting() == []
        with pytest.raises(InputError, match="no entry"):
            Review(second).edit(entry.id, "Mine now.")
        with pytest.raises(InputError, match="No reply"):
            Review(second).feedback(reply, correct=False)
        assert second.forget(entry.id, reply, replies=True) == 0
        assert len(Review(first).waiting()) == 1


@pytest.fixture
def guarded(server, serve):
    Path("tokens").write_text(f"{ADMIN}\n{ASKER} ask-only\n{BOUND} owner=u1\n")
    proxy = serve("--tokens", "tokens", "--model", "openai:scripted")
    proxy.http.headers["Armrag-Token"] = ADMIN
    return proxy


def asked_with(proxy, token, question=BALANCE, headers=(), **fields):
    body = {"model": "m", "messages": [user(question)], **fields}
    headers = {"Armrag-Token": token, **dict(headers)}
    return proxy.http.post("/v1/chat/completions", json=body, headers=headers)


def test_tokens_decide_whose_entries_a_request_reaches(guarded, server):
    guarded.feedback(asked_with(guarded, BOUND, user="u2").json()["id"], correction=SECRET)
    assert [entry["owner"] for entry in guarded.items("entries")] == ["u1"]
    assert asked_with(guarded, BOUND, headers={"Armrag-Owner": "u2"}).status_code == 403
    assert asked_with(guarded, ASKER, headers={"Armrag-Owner": "u1"}).status_code == 403
    assert asked_with(guarded, ASKER, user="u1").json()["armrag"]["entries"] == []

    theirs = asked_with(guarded, ADMIN, "Is my card 4242 blocked?", user="u2").json()["id"]
    bound = {"Armrag-Token": BOUND}
    assert "4242" not in guarded.http.get("/api/waiting", headers=bound).text
    verdict = {"id": theirs, "correct": True}
    assert guarded.http.post("/v1/feedback", json=verdict, headers=bound).status_code == 404

    taught = asked_with(guarded, ADMIN, "How does Mrs Okafor pay her rent?").json()["id"]
    guarded.feedback(taught, correction="By standing order, from account 9917.")
    similar = "How does a tenant pay the rent?"
    relayed = asked_with(guarded, ASKER, similar)
    page = guarded.http.post(
        "/api/ask", json={"question": similar}, headers={"Armrag-Token": ASKER}
    )
    assert len(relayed.json()["armrag"]["entries"]) == len(page.json()["sources"]) == 1
    for text in ("Okafor", "9917"):
        assert text not in relayed.text + page.text


def test_tokens_change_without_a_restart(guarded):
    def rewrite(text):
        Path("new").write_text(text)
        os.replace("new", "tokens")
        time.sleep(0.3)

    rewrite(f"{ADMIN}\nfresh-0123456789abcdef ask-only owner=*\n")
    assert asked_with(guarded, ASKER).status_code == 401
    named = {"Armrag-Owner": "u5"}
    assert asked_with(guarded, "fresh-0123456789abcdef", headers=named).status_code == 200
    for broken in ("", f"{ADMIN} nonsense\n"):
        rewrite(broken)
        assert asked_with(guarded, "").status_code in {401, 503}
        assert asked_with(guarded, "fresh-0123456789abcdef").status_code in {401, 503}
    rewrite(f"{ADMIN}\n")
    assert asked_with(guarded, ADMIN).status_code == 200


def test_a_chain_of_responses_stays_with_its_owner(proxy, server):
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "A"}],
    }
    server.script = lambda _: Raw({"id": "resp_1", "status": "completed", "output": [said]})
    first = proxy.http.post("/v1/responses", json={"input": "I owe 310 euros.", "user": "u1"})
    body = {"input": "And so?", "previous_response_id": first.json()["id"]}
    assert proxy.http.post("/v1/responses", json=body | {"user": "u2"}).status_code == 404
    assert proxy.http.post("/v1/responses", json=body).status_code == 200
    assert {each["owner"] for each in proxy.items("waiting")} == {"u1"}


@pytest.mark.parametrize("seed", range(3))
def test_random_work_by_several_owners_never_crosses(proxy, server, seed):
    """Every text that an owner writes holds that owner's mark. The model repeats its prompt."""
    draw, owners = random.Random(seed), ["ana", "ben", "cyd"]
    topics = [BALANCE, "Where is my parcel?", "When does my lease end?"]
    server.script = lambda body: " ".join(turn["content"] for turn in body["messages"])[-300:]
    proxy.memory.remember([solved(topic, "Ask the office.") for topic in topics[:2]])
    replies, steps = [], set()

    def holdings(owner):
        return [entry for entry in proxy.memory.entries() if entry.owner not in {"", owner}]

    for step in range(120):
        owner = draw.choice(owners)
        mark, before, calls = f"mark-{owner}-{step}", holdings(owner), len(server.bodies)
        question = draw.choice(topics) + draw.choice(["", f" {mark}"])
        entry = draw.choice([*proxy.memory.entries()]).id
        verdict = draw.choice([{"correct": True}, {"correct": False}, {"correction": mark}])
        reply = draw.choice(replies[-4:] or ["none"])
        method, path, sent = draw.choice(
            [("POST", "/v1/chat/completions", {"json": {"messages": [user(question)]}})] * 4
            + [("POST", "/v1/feedback", {"json": {"id": reply, **verdict}})] * 6
            + [
                ("POST", "/api/ask", {"json": {"question": question, "model": "m"}}),
                ("POST", "/api/documents?name=a.txt", {"content": f"{question} {mark}"}),
                ("PUT", f"/api/entries/{entry}", {"json": {"text": mark}}),
                ("POST", f"/api/entries/{entry}/restore", {}),
                ("POST", f"/api/entries/{entry}/share", {}),
                ("DELETE", f"/api/entries/{draw.choice([entry, reply])}", {}),
                ("GET", "/api/entries", {"params": {"q": draw.choice([question, entry, ""])}}),
                ("GET", "/api/entries", {"params": {"status": "retired"}}),
                ("GET", "/api/waiting", {}),
                ("GET", "/api/report", {}),
                ("FORGET", "", {}),
            ]
        )
        if method == "FORGET":
            proxy.memory.forget(owner=owner)
            seen = ""
        else:
            got = proxy.http.request(method, path, headers={"Armrag-Owner": owner}, **sent)
            assert got.status_code < 500, got.text
            replies += [got.json()["id"]] if path.endswith("completions") else []
            steps.add((path.split("/")[2], got.status_code))
            seen = got.text + json.dumps(server.bodies[calls:])
        for other in {*owners} - {owner}:
            assert f"mark-{other}" not in seen, (step, method, path)
        assert holdings(owner) == before, (step, method, path)
        shared = [e for e in proxy.memory.entries() if not e.owner]
        assert [entry.rationale for entry in shared] == ["Ask the office."] * 2
        assert all(not hit.entry.owner for hit in proxy.memory.search(question, 9))
    assert {("feedback", 200), ("feedback", 404), ("chat", 200), ("entries", 200)} <= steps


def test_a_shared_approval_can_be_taken_back(proxy, server):
    server.queue.append(SECRET)
    proxy.feedback(reply := proxy.chat(BALANCE, user="u1"), correct=True, share=True)
    proxy.feedback(reply, correct=False)
    assert shown(proxy, server, user="u2") == []


def test_a_correction_from_an_owners_document_is_never_shared(server, start):
    proxy, asked = start(share=True), "What is the code of the door?"
    proxy.http.post("/api/documents?name=a.txt", content="What is the code of the door? It varies.")
    mine = {"Armrag-Owner": "u1"}
    proxy.http.post("/api/documents?name=b.txt", content="My door opens with XK42.", headers=mine)
    proxy.feedback(proxy.chat(asked, user="u1"), correction="It is XK42.")
    proxy.chat(asked, user="u2")
    assert "XK42" not in json.dumps(server.bodies[-1])


def test_an_empty_owner_is_refused(proxy):
    assert asked_with(proxy, "", headers={"Armrag-Owner": ""}).status_code == 400


def test_an_upstream_that_echoes_hints_does_not_show_them_to_one_who_only_asks(guarded, server):
    guarded.feedback(asked_with(guarded, ADMIN).json()["id"], correction=SECRET)
    server.script = lambda body: Raw(body | {"id": "resp_1", "status": "completed", "output": []})
    asker, body = {"Armrag-Token": ASKER}, {"input": BALANCE, "conversation": "conv_1"}
    reply = guarded.http.post("/v1/responses", json=body, headers=asker)
    assert SECRET in server.bodies[-1]["instructions"]
    assert SECRET not in reply.text
    for path in ("", "/input_items"):
        for token in (ASKER, BOUND):
            url = f"/v1/responses/{reply.json()['id']}{path}"
            assert guarded.http.get(url, headers={"Armrag-Token": token}).status_code == 403
