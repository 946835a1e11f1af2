"""Reuse, repair, the fallback and abstention, through the proxy, MCP, `stats` and `doctor`."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openai
import pytest
from mcp import Client
from scripted import Raw, ScriptedModel, ScriptedServer, Slow, Stream, completion, delta, error
from serving import eventually, user

import armrag
from armrag.integrations.mcp import build_server
from armrag.integrations.proxy.tokens import Grant
from armrag.models import open_fallback
from armrag.tasks import open_task

CITIES = ("Austin", "Boston", "Denver", "Miami", "Portland")
SHAPES = {
    "How many customers live in {city}?": "SELECT COUNT(*) FROM customers WHERE city = '{city}'",
    "How many orders came from {city} in {year}?": (
        "SELECT COUNT(*) FROM orders WHERE city = '{city}' AND year = {year}"
    ),
    "What was the largest order from {city} in {year}?": (
        "SELECT MAX(total_cents) FROM orders WHERE city = '{city}' AND year = {year}"
    ),
}
ASKED = "How many orders came from Tucson in 2022?"
ANSWER = "SELECT COUNT(*) FROM orders WHERE city = 'Tucson' AND year = 2022"
NOVEL, GOOD = "Which products have the lowest stock?", "SELECT name FROM products WHERE stock = 0"
BAD = "SELECT title FROM products"


def pairs(cities, years):
    found = {
        question.format(city=city, year=year): query.format(city=city, year=year)
        for question, query in SHAPES.items()
        for city in cities
        for year in years
    }
    return [{"question": question, "answer": query} for question, query in found.items()]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    with closing(sqlite3.connect(folder / "shop.db")) as db:
        db.executescript((Path(__file__).parents[1] / "examples/shop/shop.sql").read_text())
    rows = "".join(json.dumps(row) + "\n" for row in pairs(CITIES, (2021, 2022, 2023)))
    (folder / "solved.jsonl").write_text(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder))
        with armrag.Memory(folder / "armrag.db") as memory:
            armrag.import_entries(memory, folder / "solved.jsonl", verifier=f"sql:{folder}/shop.db")
        shutil.copy(folder / "armrag.db", folder / "untuned.db")
        with armrag.Memory(folder / "armrag.db") as memory:
            judged = pairs((*CITIES, "Tucson"), (2024, 2025))
            assert armrag.calibrate(armrag.Solver("none", memory), judged, max_error=0.2).answered
    return folder


@pytest.fixture(autouse=True)
def tuned(prepared, _own_folder_and_environment):
    shutil.copy(prepared / "armrag.db", "armrag.db")


@pytest.fixture
def strong(monkeypatch):
    monkeypatch.setenv("ARMRAG_FALLBACK_API_KEY", "fallbacks-key")
    with ScriptedServer() as running:
        running.script = lambda _: GOOD
        yield running


def text(reply):
    return reply.choices[0].message.content


def streamed(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def response(said):
    item = {"type": "message", "content": [{"type": "output_text", "text": said}]}
    return Raw({"id": "resp_1", "status": "completed", "output": [item]})


def test_a_reused_answer_is_an_ordinary_completion_that_calls_nothing(proxy, server):
    reply = proxy.chat(ASKED)
    assert ANSWER in text(reply)
    assert (reply.usage.total_tokens, reply.armrag["stage"]) == (0, "reuse")
    assert 0.5 < reply.armrag["confidence"] <= 1
    assert {"said": "Tucson", "value": "Tucson"} in reply.armrag["values"]
    assert reply.armrag["entries"][0]["question"].startswith("How many orders")
    chunks = list(proxy.chat(ASKED, stream=True, stream_options={"include_usage": True}))
    assert (streamed(chunks), chunks[-1].usage.total_tokens) == (text(reply), 0)
    assert chunks[0].armrag["stage"] == "reuse"
    with proxy.client.responses.stream(model="theirs", input=ASKED) as events:
        assert events.get_final_response().output_text == text(reply)
    assert (server.bodies, server.probes) == ([], [])


def test_only_a_plain_question_under_the_same_instructions_is_reused(proxy, server, start):
    server.script = lambda _: GOOD
    earlier = ["Count only phone orders from now on.", {"role": "assistant", "content": "Yes."}]
    for before in (earlier, [{"role": "system", "content": "Leave out cancelled orders."}]):
        note = proxy.chat(*before, ASKED).armrag
        assert (note["stage"], note["confidence"]) == ("model", None)
    assert text(proxy.chat(ASKED, max_tokens=3)) == text(proxy.chat(ASKED, stop="WHERE")) == GOOD
    server.script = lambda _: BAD
    picture = [{"type": "text", "text": ASKED}, {"type": "image_url", "image_url": {"url": "x"}}]
    assert text(proxy.chat(user(picture))) == text(start(holdout=1).chat(ASKED)) == BAD
    for more in (
        {"tools": [{"type": "function", "function": {"name": "run"}}]},
        {"response_format": {"type": "json_object"}},
        {"n": 2},
        {"logprobs": True},
        {"store": True},
        {"extra_headers": {"Armrag-Memory": "off"}},
    ):
        server.bodies.clear()
        assert (text(proxy.chat(ASKED, **more)), len(server.bodies)) == (BAD, 1)


def test_a_response_that_the_upstream_never_saw_can_be_continued(proxy, server):
    server.script, create = lambda _: response(GOOD), proxy.client.responses.create
    first = create(model="theirs", input=ASKED, user="ann")
    for headers in ({}, {"Armrag-Memory": "off"}):
        chained = {"previous_response_id": first.id, "extra_headers": headers}
        assert create(model="theirs", input="And in 2023?", **chained).output_text == GOOD
        assert "previous_response_id" not in server.bodies[-1]
        said = [item["content"] for item in server.bodies[-1]["input"]]
        assert [*said[:2], said[-1]] == [ASKED, first.output_text, "And in 2023?"]
        with pytest.raises(openai.NotFoundError):
            create(model="theirs", input="And in 2023?", user="bob", **chained)
    server.script, turns = lambda _: response(BAD), [user("Hello."), user(ASKED)]
    assert create(model="theirs", input=turns).output_text == BAD
    assert create(model="theirs", input=turns, store=False).armrag["stage"] == "abstain"


def test_a_query_that_fails_is_repaired_and_never_seen(proxy, server):
    events = [delta(GOOD) | {"theirs": 1}, delta(finish="stop"), "[DONE]"]
    server.queue += [BAD, Stream(events)]
    chunks = list(proxy.chat(NOVEL, stream=True))
    assert (streamed(chunks), chunks[0].theirs, chunks[0].armrag["stage"]) == (GOOD, 1, "repair")
    asked, rejected, told = (turn["content"] for turn in server.bodies[1]["messages"][-3:])
    assert (asked, rejected) == (NOVEL, BAD)
    assert "title" in told
    assert proxy.feedback(chunks[0], correct=True)["entry"]
    server.queue += [BAD, error(429, "Slow down.")]
    assert "title" in proxy.chat("What is the dearest product?").armrag["reason"]
    server.queue.append(error(401, "Bad key."))
    with pytest.raises(openai.AuthenticationError):
        proxy.chat("What is the mean price of a product?")


def test_an_abstention_says_why_and_can_be_corrected(proxy, server):
    server.script, asked = lambda _: BAD, "How many orders did not come from Tucson in 2022?"
    reply = proxy.chat(asked)
    assert (text(reply), reply.armrag["stage"]) == ("I don't know.", "abstain")
    assert "title" in reply.armrag["reason"]
    assert "orders" in reply.armrag["nearest"][0]["question"]
    assert proxy.feedback(reply, correct=True)["entry"] is None
    proxy.feedback(reply, correction=(fixed := ANSWER.replace("city =", "city <>")))
    assert fixed in text(proxy.chat(asked))


def test_an_untuned_collection_is_only_relayed_until_it_is_tuned(prepared, server, start):
    shutil.copy(prepared / "untuned.db", "armrag.db")
    proxy = start()
    server.queue += [BAD, slow := Slow(500)]
    reply = proxy.chat(ASKED)
    assert (text(reply), reply.armrag["stage"], reply.armrag["confidence"]) == (BAD, "model", None)
    with proxy.chat(ASKED, stream=True) as chunks:
        next(chunks)
    assert slow.abandoned.wait(5)
    with armrag.Memory(prepared / "armrag.db") as other:
        proxy.memory.update_settings(other.settings())
    assert proxy.chat(ASKED).armrag["stage"] == "reuse"


def test_the_fallback_has_its_own_key_and_teaches_one_owner(server, strong, start, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "first-key")
    proxy = start(fallback=open_fallback("openai:big", strong.url))
    server.script = lambda _: BAD
    more = {"extra_headers": {"X-Secret": "own-key"}, "extra_body": {"api_key": "body-key"}}
    reply = proxy.chat(NOVEL, user="ann", extra_query={"key": "query-key"}, **more)
    assert (text(reply), reply.armrag["stage"]) == (GOOD, "fallback")
    (_, path, headers), body = *strong.requests, *strong.bodies
    assert (headers["authorization"], body["model"]) == ("Bearer fallbacks-key", "big")
    assert f"{path}{headers}{body}".count("-key") == 1
    assert "fallbacks-key" not in "".join(str(headers) for *_, headers in server.requests)
    assert proxy.chat(NOVEL, user="ann").armrag["stage"] == "fallback"
    proxy.feedback(reply, correct=True)
    assert proxy.chat(NOVEL, user="ann").armrag["stage"] == "reuse"
    other = proxy.client.responses.create
    server.script = lambda _: response(BAD)
    assert other(model="theirs", input=NOVEL, user="bob").armrag["stage"] == "fallback"


def test_a_model_that_agrees_with_itself_needs_no_fallback(server, strong, start):
    Path("armrag.db").unlink()
    proxy = start(fallback=open_fallback("openai:big", strong.url), verifier=open_task("numeric"))
    asked = "What is 2 plus 3?"
    assert proxy.chat(asked).armrag["stage"] == "model"
    server.queue += ["The answer is 5.", error(400, "This model takes no temperature.")]
    strong.queue.append(slow := Slow(500))
    with proxy.chat(asked, stream=True) as chunks:
        assert next(chunks).armrag["stage"] == "fallback"
    assert slow.abandoned.wait(5)


@pytest.mark.slow
def test_the_command_takes_a_fallback_and_no_model(serve, strong):
    proxy = serve("--model", "none", "--fallback", "openai:big", "--fallback-base-url", strong.url)
    assert [proxy.chat(each).armrag["stage"] for each in (ASKED, NOVEL)] == ["reuse", "fallback"]
    assert strong.requests[0][2]["authorization"] == "Bearer fallbacks-key"


def test_with_no_model_it_reuses_or_abstains(start):
    proxy = start(model=armrag.open_model("none"))
    assert ANSWER in text(proxy.chat(ASKED))
    assert streamed(proxy.chat(NOVEL, stream=True)) == "I don't know."
    assert proxy.chat(ASKED, n=2).armrag["stage"] == "abstain"
    shown = proxy.http.post("/api/ask", json={"question": ASKED}).json()
    assert (shown["stage"], proxy.items("waiting")[0]["arm"]) == ("reuse", "direct reuse")
    assert proxy.feedback(shown["id"], correct=True)["entry"]


def test_a_token_that_only_asks_is_not_told_the_entries(server, start):
    proxy = start(tokens={"clients-key": Grant(can_teach=False)})
    note = proxy.chat(ASKED).armrag
    assert (note["stage"], note["values"]) == ("reuse", [])
    assert note["entries"][0].keys() == {"id", "kind", "score"}


def test_wrong_answers_tighten_reuse_until_it_stops(proxy, server, cli):
    server.script = lambda _: GOOD
    assert cli("stats", "--json").last["reuse"]["state"] == "on"
    states = []
    cities = ("Austin", "Boston", "Denver", "Miami", "Portland", "Tucson")
    asked = [ASKED.replace(c, city) for c in cities if c in ASKED for city in cities]
    for reply in [proxy.chat(q + end) for end in ("", " Thanks.", " Please.") for q in asked][:15]:
        proxy.feedback(reply, correct=False)
        states.append(cli("stats", "--json").last["reuse"]["state"])
    assert [*dict.fromkeys(states)] == ["on", "tightened", "stopped"]
    assert proxy.chat("How many customers live in Tucson?").armrag["stage"] != "reuse"
    assert "14 wrong of 14" in cli("stats").out
    assert "reuse: It has stopped" in cli("doctor").out


def test_doctor_says_when_a_table_has_changed(prepared, cli):
    assert "reuse: It is on" in cli("doctor").out
    with closing(sqlite3.connect(prepared / "shop.db")) as db:
        db.execute("ALTER TABLE orders ADD COLUMN note text")
        found = cli("doctor").out
        db.execute("ALTER TABLE orders DROP COLUMN note")
    assert "1 of its 3 tables changed" in found


def test_stats_price_each_stage(server, start, cli):
    written = armrag.Reply(GOOD, prompt_tokens=11, output_tokens=7)
    proxy = start(fallback=armrag.open_model(ScriptedModel(lambda _: written)))
    server.script = lambda _: completion(BAD)
    held_out = start(holdout=1).chat(ASKED)
    for reply in (proxy.chat(ASKED), proxy.chat(ASKED), proxy.chat(NOVEL)):
        proxy.feedback(reply, correct=True)
    proxy.feedback(held_out, correct=False)
    prices = ("--price", "1000,2000", "--fallback-price", "10000,20000")

    def counted():
        found = cli("stats", "--json", *prices).last["traffic"]
        return found["memory"] and found["memory"]["calls"] == 3 and found

    found = eventually(counted)
    reuse, fallback = found["stages"]["reuse"], found["stages"]["fallback"]
    assert (reuse["share"], reuse["judged"], reuse["calls"], reuse["cost"]) == (2 / 3, 2, 0, 0)
    assert (fallback["prompt_tokens"], fallback["cost"]) == (33, pytest.approx(0.3))
    assert found["memory"]["cost_per_right"] == pytest.approx(0.1)
    assert found["estimated_fallback_cost"] == pytest.approx(0.75)
    assert (found["holdout"]["accuracy"], found["holdout"]["cost"]) == (0, 0.025)
    assert "estimate" in cli("stats", *prices).out
    assert cli("stats", "--json").last["traffic"]["memory"]["cost"] is None
    report, metrics = proxy.http.get("/api/report").json(), proxy.http.get("/metrics").text
    assert (report["arms"]["memory"]["n"], report["usage"]["arms"]["memory"]["requests"]) == (3, 3)
    assert 'armrag_stage_replies_total{stage="reuse"} 2' in metrics
    assert 'armrag_stage_calls_total{stage="repair"} 1' in metrics


@pytest.mark.parametrize("is_trusted", [False, True])
def test_an_agent_is_given_the_answer_and_counts_only_if_trusted(is_trusted, memory, cli):
    async def work():
        setup, review = armrag.Solver("none", memory).setup, armrag.Review(memory)
        async with Client(build_server(setup, review, is_trusted=is_trusted)) as client:

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            found = await call("recall", question=ASKED)
            assert (found["answer"], found["stage"]) == (ANSWER, "reuse")
            assert all(found[name] for name in ("confidence", "values", "entries"))
            outcome = await call("feedback", id=found["id"], correct=True)
            assert bool(outcome["entry"]) == is_trusted
            assert "answer" not in await call("recall", question=NOVEL)
            await call("feedback", id=(await call("recall", question=ASKED))["id"], correct=False)
            assert "answer" not in await call("recall", question=ASKED)

    asyncio.run(work())
    assert cli("stats", "--json").last["reuse"]["verdicts"] == is_trusted  # one question
