"""On both stores, a write that names a stale version changes nothing, and an undo puts all back."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from page.browsing import hold, in_use
from scripted import solved

from armrag import Hit, Memory
from armrag.integrations.proxy.tokens import Grant
from armrag.tasks import open_task


@pytest.fixture
def two(place, server, start):
    """Servers on one memory, which share no lock but the database's."""
    return start(), start()


def race(servers, send):
    with ThreadPoolExecutor() as threads:
        sent = [*threads.map(send, range(6), servers * 3)]
    assert sorted(got.status_code for got in sent) == [200] + [409] * 5, [got.text for got in sent]
    return next(at for at, got in enumerate(sent) if got.is_success)


def judge(proxy, name, verdict, version=None):
    version = (
        proxy.http.get(f"/api/replies/{name}").json()["version"] if version is None else version
    )
    body = {"verdict": verdict, "version": version}
    return proxy.http.put(f"/api/replies/{name}/verdict", json=body)


def undo(proxy, name):
    seen = {"version": proxy.http.get(f"/api/replies/{name}").json()["version"]}
    return proxy.http.delete(f"/api/replies/{name}/verdict", params=seen)


def test_of_several_who_saw_one_version_only_one_changes_it(two):
    memory = two[0].memory
    name = hold(memory, "Why?")
    first = race(two, lambda n, proxy: judge(proxy, name, f"Correction {n}.", ""))
    assert in_use(memory) == [f"Correction {first}."]

    (entry,) = two[0].items("entries")
    path = f"/api/entries/{entry['id']}?version={entry['version']}"
    first = race(two, lambda n, proxy: proxy.http.put(path, json={"text": f"Edit {n}."}))
    assert in_use(memory) == [edit := f"Edit {first}."]
    for action in ("retire", "restore", "share"):
        assert two[1].http.post(path.replace("?", f"/{action}?")).status_code == 409
    assert undo(two[0], name).status_code == 409

    path = "/api/documents?name=a.txt&version="
    path += two[0].http.post(path, content="At first.").json()["version"]
    assert two[0].http.post(path, content=b"%PDF-broken").status_code == 400
    first = race(two, lambda n, proxy: proxy.http.post(path, content=f"Text {n}."))
    assert in_use(memory) == [edit, f"Text {first}."]


def test_undoing_any_verdicts_puts_all_back(place, proxy):
    draw, memory = random.Random(0), proxy.memory
    memory.remember([solved("Why?", "Wrong.", ""), solved("Why not?", "Because.", "")])
    hits = [Hit(entry, 1) for entry in memory.entries()]

    def state():
        return [entry for entry in memory.entries() if entry.status == "active"]

    before = state()
    for _ in range(12):
        name = hold(memory, draw.choice(["Why?", "How?"]), sources=draw.sample(hits, 2))
        for verdict in draw.choices([True, False, "Right.", "Righter."], k=draw.randint(1, 3)):
            assert judge(proxy, name, verdict).is_success
        assert undo(proxy, name).json()["verdict"] is None
        assert state() == before
    assert len(proxy.items("waiting")) == 12
    assert proxy.http.get("/api/report").json()["answers"] is None


def test_an_undo_leaves_an_entry_that_another_verdict_stands_behind(proxy):
    names = [hold(proxy.memory, "Why?", "Because.") for _ in range(2)]
    for name in names:
        judge(proxy, name, True)
    assert undo(proxy, names[0]).is_success
    assert in_use(proxy.memory) == ["Because."]
    assert undo(proxy, names[1]).is_success
    assert in_use(proxy.memory) == []


@pytest.mark.parametrize("first", ["Right.", False])
def test_an_undo_revives_nothing_that_another_correction_stands_against(proxy, first):
    approved, *names = (hold(proxy.memory, "Why?", "Wrong.") for _ in range(3))
    judge(proxy, approved, True)
    judge(proxy, names[0], first)
    assert "Wrong." not in in_use(proxy.memory)
    judge(proxy, names[1], "Right.")
    assert undo(proxy, names[0]).is_success
    assert in_use(proxy.memory) == ["Right."]
    assert undo(proxy, names[1]).is_success
    assert in_use(proxy.memory) == ["Wrong."]


def test_a_call_with_a_slip_in_its_json_is_not_stored_as_words(proxy):
    call = '{"name": "heat", "arguments": {"degrees": 19}}'
    name = hold(proxy.memory, "Warmer?", call)
    judge(proxy, name, True)
    (entry,) = proxy.memory.entries()
    for text in (call[:-1], f"[{call}, {call[:-1]}]", f"{call}\n{call.replace('19', 'warm')}"):
        tried = proxy.http.post("/api/run", json={"text": text, "reply": name})
        edited = proxy.http.put(f"/api/entries/{entry.id}", json={"text": text})
        for got in (tried, edited, judge(proxy, name, text)):
            assert "not valid JSON" in got.text
    assert in_use(proxy.memory) == [call]


def test_search_takes_any_case_and_no_wildcard_and_pages_through_changes(place, proxy):
    texts = ["100% sure", "1000 sure", "Привет, мир", "a_b!", "axb"]
    proxy.memory.remember(solved(f"Number {n}?", text) for n, text in enumerate(texts * 6))
    for words, text in {"0%": texts[0], "ПРИВЕТ": texts[2], "number A_B": texts[3]}.items():
        assert [each["rationale"] for each in proxy.items("entries", q=words)] == [text] * 6
    first = proxy.http.get("/api/entries").json()
    proxy.memory.remember([solved("Newer?")])
    proxy.http.post(f"/api/entries/{first['items'][0]['id']}/retire")
    both = first["items"] + proxy.items("entries", cursor=first["rest"])
    assert [each["question"] for each in both] == [f"Number {n}?" for n in range(29, -1, -1)]


def test_only_a_reviewer_sees_rows_or_manages_collections(server, start, shop):
    tokens = {"ana": Grant(owner="ana"), "team": Grant("default"), "asker": Grant(can_teach=False)}
    proxy = start(tokens=tokens, verifier=open_task(f"sql:{shop}"))
    proxy.memory.of("ben").remember([solved("Ben's?", "SELECT 1")])

    def call(token, method, path, **more):
        return proxy.http.request(method, f"/api/{path}", headers={"Armrag-Token": token}, **more)

    query = {"text": "SELECT name FROM products"}
    shown = {token: "kettle" in call(token, "POST", "run", json=query).text for token in tokens}
    assert shown == {"ana": False, "team": True, "asker": False}
    assert call("ana", "POST", "drafts").status_code == 403
    assert call("ana", "GET", "entries?q=Ben").json()["total"] == 0
    for token in tokens:
        assert call(token, "DELETE", "collection?name=default").status_code == 403
    assert in_use(proxy.memory) == ["SELECT 1"]


def test_an_uploaded_export_brings_its_entries_but_not_its_settings(proxy, shop, cli):
    with Memory("other.db") as other:
        other.remember([solved("How many?", "SELECT 1")])
        other.update_settings({"verifier": f"sql:{shop}"})
    export = cli("export", "--memory", "other.db").out
    assert proxy.http.post("/api/import?name=a.jsonl", content=export).json() == {"stored": 1}
    assert proxy.memory.settings() == {}
