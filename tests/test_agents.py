"""Tool calls, JSON, runs of several steps and prompt caches, through the proxy's three APIs."""

import json
import os
import re
import subprocess
import sys
from itertools import pairwise, product
from pathlib import Path

import anthropic
import openai
import pytest
from agents import (
    SCHEMAS,
    THOUGHT,
    Chained,
    Chat,
    Messages,
    Responses,
    answer,
    anthropic_client,
    call,
)
from conftest import ROOT
from scripted import Raw, ScriptedModel, ScriptedServer, Stream, completion, error, solved
from serving import eventually, user

import armrag
from armrag.integrations.proxy.tokens import Grant
from armrag.models.codecs import NO_RESULT
from armrag.tasks import open_task

ASKED, SIMILAR = "Where is Ada's latest order?", "Where is Grace's latest order?"
FIND, TRACK = call("find_order", customer="Ada"), call("track_parcel", order="A-17")
SAID = "It is at The secret depot."
RUN = f"{json.dumps(FIND)}\n{json.dumps(TRACK)}"
APIS = (Chat, Responses, Messages)
SYSTEM = {"role": "system", "content": 'Reply with JSON, like {"name": ..., "arguments": ...}.'}


def lesson(question=ASKED, text=RUN, **more):
    return solved(question, text, "", **more)


def stored(proxy):
    return [entry.rationale for entry in proxy.memory.entries() if entry.status == "active"]


def on_disk():
    return b"".join(file.read_bytes() for file in Path().glob("armrag.db*"))


def keys_in(server):
    return re.findall(r"(\w+)-key\n", "".join(str(headers) for *_, headers in server.requests))


def assert_extends(bodies, field):
    for before, after in pairwise(bodies):
        assert after[field][: len(before[field])] == before[field]
        assert after | {field: []} == before | {field: []}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", [*APIS, Chained])
def test_one_verdict_keeps_a_run_as_a_hint_without_its_results(proxy, server, api, stream):
    answer(server, api, FIND, TRACK, SAID)
    reply = api(proxy, stream=stream).ask(ASKED)
    assert [each["reply"] for each in proxy.items("waiting")] == [RUN]
    entry = proxy.feedback(reply, correct=True)["entry"]
    assert stored(proxy) == [RUN]
    server.bodies.clear()
    last = api(proxy, stream=stream).ask(SIMILAR)
    assert [each["id"] for each in last.armrag["entries"]] == [entry]
    asked, *steps, question = server.bodies[0][api.field]
    assert (asked, question) == (user(ASKED), user(SIMILAR))
    assert [NO_RESULT in str(turn) for turn in steps] == [False, True] * 2
    assert all(
        any(k in str(turn) for k in ("tool_calls", "function_call", "tool_use"))
        for turn in steps[::2]
    )
    assert sum(NO_RESULT in str(body) for body in server.bodies) == (1 if api is Chained else 3)
    assert b"secret" not in on_disk()


@pytest.mark.slow
@pytest.mark.parametrize("api", APIS)
def test_each_request_of_ten_turns_extends_the_last(server, start, api, shop):
    workers = [start(verifier=open_task(f"sql:{shop}")) for _ in range(2)]
    memory = workers[0].memory
    memory.remember(
        [lesson(f"Where is the latest order from {city}?") for city in ("Rome", "Oslo")]
    )
    answer(server, api, FIND, TRACK, SAID)
    application = api(workers[0])
    for turn, city in enumerate(["Austin", "Boston", "Denver", "Miami", "Austin"] * 2):
        application.proxy, asked = workers[turn % 2], f"Where is the latest order from {city}?"
        application.begin(asked)
        memory.remember([lesson(f"{asked} ({turn})")])  # a new search would find it
        while application.calls:
            _, application.calls = application.step("Found.")
    assert len(server.bodies) == 30
    assert_extends(server.bodies, api.field)
    items = server.bodies[-1][api.field]
    assert sum(NO_RESULT in str(item) for item in items) == 2 * (2 + 3 * 9)
    answered = [item for item in map(json.dumps, items) if NO_RESULT in item]
    assert len(set(answered)) == len(answered)  # no id is used twice


def test_a_chain_of_responses_keeps_its_instructions(server, start):
    proxy = start(choices={"instructions": "Be brief."})
    proxy.memory.remember([lesson()])
    answer(server, Chained, FIND, SAID)
    application = Chained(proxy, instructions="Help.")
    for question in (ASKED, SIMILAR):
        application.ask(question)
    assert {body["instructions"] for body in server.bodies} == {"Help.\n\nBe brief."}
    assert [NO_RESULT in str(body) for body in server.bodies] == [True, False] * 2


def test_what_is_forgotten_is_not_replayed(place, server, start, memory):
    private = lesson("Where is Zebedee's latest order?", owner="ann")
    memory.of("ann").remember([private])
    answer(server, Chat, "Here.")
    (ann := Chat(start(), user="ann")).ask(ASKED)
    ann.proxy = start()  # as after a restart
    later = ann.ask("What is the capital of France, please?")
    assert "Zebedee" in str(server.bodies[-1])
    for other in (
        {"user": "bob"},
        {},
        {"user": "ann", "extra_headers": {"Armrag-Collection": "b"}},
    ):
        (copy := Chat(ann.proxy, **other)).items = [*ann.items]
        copy.ask("And of Spain, if you would be so kind?")
        assert "Zebedee" not in str(server.bodies[-1])
    memory.forget(private.id)
    ann.ask("And of Spain, if you would be so kind?")
    assert "Zebedee" not in str(server.bodies[-1])
    assert b"Zebedee" not in on_disk()
    assert ann.proxy.http.post("/v1/feedback", json={"id": later.id, "correct": True}).is_error


def test_forgetting_a_run_leaves_none_of_its_steps(place, proxy, server):
    answer(server, Chat, FIND, TRACK, SAID)
    first = (application := Chat(proxy)).begin(ASKED)
    application.step("")
    assert proxy.memory.forget(application.step("")[0].armrag["id"]) == 1
    assert proxy.memory.replies.get(first.armrag["id"]) is None
    assert b"Ada" not in on_disk()


def test_two_conversations_that_open_alike_keep_their_own_hints(proxy, server):
    answer(server, Chat, FIND)
    first, second = Chat(proxy), Chat(proxy)
    proxy.feedback(first.begin(ASKED), correct=True)
    second.begin(ASKED)
    first.step("")
    second.step("")
    assert [NO_RESULT in str(body) for body in server.bodies] == [False, True, False, True]


def test_old_hints_give_way_to_a_full_window_and_a_withdrawn_tool(proxy, server):
    proxy.memory.remember([lesson()])
    answer(server, Chat, "Here.")
    (application := Chat(proxy)).ask(ASKED)
    server.queue.append(error(400, "This model's maximum context length is 512 tokens"))
    application.ask(SIMILAR)
    assert [str(body).count(NO_RESULT) for body in server.bodies] == [2, 4, 2]
    application.options["tools"].pop()
    application.ask(SIMILAR)
    assert NO_RESULT not in str(server.bodies[-1])


def test_a_conversation_stays_in_one_arm(server, start):
    answer(server, Chat, "Here.")
    application = Chat(start(holdout=0.5, seed=1))
    assert len({application.ask(f"{ASKED} {n}").armrag["memory"] for n in range(8)}) == 1


@pytest.mark.parametrize(
    ("api", "choices"),
    [
        (Chat, lambda name: {"type": "function", "function": {"name": name}}),
        (
            Responses,
            lambda name: {"type": "allowed_tools", "tools": [{"type": "function", "name": name}]},
        ),
        (Messages, lambda name: {"type": "tool", "name": name}),
    ],
)
def test_a_call_is_shown_only_where_it_could_be_made(proxy, server, api, choices):
    answer(server, api, FIND)
    proxy.feedback(api(proxy).begin(ASKED), correct=True)

    def is_shown(schemas=SCHEMAS, **options):
        return bool(api(proxy, schemas, **options).begin(SIMILAR).armrag["entries"])

    assert is_shown()
    assert is_shown(tool_choice=choices("find_order"))
    assert not is_shown(tool_choice=choices("track_parcel"))
    assert not is_shown(tool_choice={"type": "none"} if api is Messages else "none")
    assert not is_shown({"find_order": {"properties": {"email": {"type": "string"}}}})
    assert not is_shown({"track_parcel": {}})
    assert not is_shown({})


def test_an_application_that_prompts_for_calls_gets_them_as_text(proxy, server):
    server.script = lambda _: json.dumps(FIND, indent=1)
    proxy.feedback(proxy.chat(SYSTEM, ASKED), expected=FIND)
    proxy.chat(SYSTEM, SIMILAR)
    assert server.bodies[-1]["messages"][2] == {"role": "assistant", "content": server.script(0)}


def test_a_correction_may_be_a_call_in_any_spelling(proxy, server):
    spellings = [
        FIND,
        json.dumps(FIND),
        {
            "type": "tool_use",
            "name": "find_order",
            "input": FIND["arguments"],
            "toolset_name": None,
        },
        [{"type": "reasoning"}, {"type": "function_call", "namespace": None, **FIND}],
        [{"id": "c", "type": "function", "function": FIND | {"arguments": '{"customer":"Ada"}'}}],
        {"type": "function_call", "call_id": "c", **FIND, "arguments": '{"customer": "Ada"}'},
        {
            "role": "assistant",
            "content": [
                THOUGHT,
                {"type": "tool_use", "name": "find_order", "input": FIND["arguments"]},
            ],
        },
    ]
    answer(server, Chat, "Who is that?")
    for at, spelling in enumerate(spellings, 1):
        proxy.feedback(Chat(proxy).ask(f"{ASKED} ({at})"), correction=spelling)
        assert stored(proxy) == [json.dumps(FIND)] * at


def test_a_correction_must_fit_the_request_that_it_corrects(proxy, server, cli):
    answer(server, Chat, FIND, SAID)
    reply = Chat(proxy).ask(ASKED)
    for wrong, why in [
        (call("refund"), "no tool"),
        (call("find_order", customer=7), "string"),
        ({"tool": "find_order"}, "Give a call"),
    ]:
        for kind in ("correction", "expected"):
            got = proxy.http.post("/v1/feedback", json={"id": reply.id, kind: wrong})
            assert (got.status_code, why in got.text) == (400, True)
    assert "tool's result" in proxy.feedback(reply, correction="It is in Leeds.")["note"]
    assert proxy.feedback(reply, expected=[[FIND], [TRACK]])["correct"] is False  # it ended early
    assert stored(proxy) == []
    assert cli("feedback", reply.id, "--correction", json.dumps([[FIND], [TRACK]])).status == 0
    assert stored(proxy) == [RUN]


def test_expected_calls_and_json_are_compared_by_value(proxy, server):
    answer(server, Chat, call("add", a=1, b=2.0))
    reply = Chat(proxy, {"add": {}}).begin("What is the sum of one and two?")
    assert proxy.feedback(reply, expected=call("add", a=1, b=3))["correct"] is False
    assert proxy.feedback(reply, expected=call("add", b=2, a=1.0))["entry"]
    schema = {"properties": {"name": {"type": "string"}, "age": {"type": "number"}}}
    named = {"type": "json_schema", "name": "person", "schema": schema}
    for api, options in [
        (Chat, {"response_format": {"type": "json_schema", "json_schema": named}}),
        (Responses, {"text": {"format": named}}),
        (Messages, {"output_config": {"format": {"type": "json_schema", "schema": schema}}}),
    ]:
        answer(server, api, '{"name": "Ada", "age": 36}')
        reply = api(proxy, {}, **options).ask("Ada is 36 years old, they say.")
        assert proxy.feedback(reply, expected={"age": 36.0, "name": "Ada"})["entry"]
        got = proxy.http.post("/v1/feedback", json={"id": reply.id, "correction": {"name": 1}})
        assert "does not fit the schema" in got.text
        assert api(proxy, {}, **options).ask("Bob is 40 years old, they say.").armrag["entries"]
    schema["required"] = ["town"]
    assert not api(proxy, {}, **options).ask("Bob is 40 years old, they say.").armrag["entries"]


def test_a_call_that_is_not_json_or_does_not_fit_is_not_stored(proxy, server):
    for arguments, why in [('{"customer": ', "not a JSON object"), ("{}", "required")]:
        made = {"id": "c", "function": {"name": "find_order", "arguments": arguments}}
        server.queue.append(completion(None, "tool_calls", tool_calls=[made]))
        reply = proxy.chat(ASKED, tools=Chat(proxy).options["tools"])
        assert why in proxy.feedback(reply, correct=True)["note"]
    assert stored(proxy) == []


def test_a_verifier_of_words_judges_those_that_end_a_run(server, start):
    proxy = start(verifier=open_task("numeric"))
    answer(server, Chat, FIND, "It weighs 12.")
    reply = Chat(proxy).ask(ASKED)
    assert [proxy.feedback(reply, expected=n)["correct"] for n in (13, 12)] == [False, True]
    assert [(e.rationale, e.answer) for e in proxy.memory.entries()] == [(json.dumps(FIND), "")]


def test_a_later_turn_teaches_calls_unless_it_leans_on_a_result(proxy, server):
    answer(server, Messages, FIND, SAID)
    (application := Messages(proxy)).ask(SIMILAR)
    assert proxy.feedback(application.ask(ASKED), correct=True)["entry"]
    assert proxy.feedback(application.ask("Cancel that."), correct=True)["entry"] is None
    assert b"secret" not in on_disk()


def test_calls_among_queries_are_not_broken(server, start, shop, cli):
    proxy = start(verifier=open_task(f"sql:{shop}"))
    proxy.memory.update_settings({"verifier": f"sql:{shop}"})
    answer(server, Chat, FIND)
    assert proxy.feedback(Chat(proxy).begin(ASKED), expected=FIND)["entry"]
    assert Chat(proxy).begin(SIMILAR).armrag["entries"]
    assert "no longer run" not in cli("doctor").out
    assert cli("verify").status == 0
    assert stored(proxy) == [json.dumps(FIND)]


@pytest.mark.parametrize("api", APIS)
def test_an_application_names_the_question_within_its_template(proxy, server, api):
    answer(server, api, FIND)
    header = {"extra_headers": {"Armrag-Question": "Where is Ad%C3%A1's latest order?"}}
    proxy.feedback(api(proxy, **header).begin("Some notes. Ticket: ..."), correct=True)
    assert [entry.question for entry in proxy.memory.entries()] == ["Where is Adá's latest order?"]
    reply = api(proxy, metadata={"armrag_question": SIMILAR}).begin("Other notes. Ticket: ...")
    assert reply.armrag["entries"]
    assert "metadata" not in server.bodies[-1]
    assert server.bodies[-1][api.field][-1] == user("Other notes. Ticket: ...")
    with pytest.raises(
        (openai.BadRequestError, anthropic.BadRequestError), match="Armrag-Question"
    ):
        api(proxy, metadata={"armrag_question": " "}).begin(ASKED)


def test_the_rest_of_a_template_is_not_kept_with_a_later_turn(proxy, server):
    answer(server, Chat, "Here.")
    application, entries = Chat(proxy), []
    for question in (ASKED, "And Grace's?", SIMILAR):
        application.options["metadata"] = {"armrag_question": question}
        reply = application.ask(f"Notes: a secret.\n\nTicket: {question}")
        entries.append(bool(proxy.feedback(reply, correct=True)["entry"]))
    assert entries == [True, False, True]
    assert b"secret" not in on_disk()


def test_a_model_in_this_process_takes_tools(start):
    model = ScriptedModel(lambda turns: SAID if turns[-1]["role"] == "tool" else json.dumps(FIND))
    proxy, made = start(model=armrag.open_model(model)), json.dumps(FIND)
    for api, stream in product(APIS, (False, True)):
        own = {"stream": stream, "extra_headers": {"Armrag-Collection": f"{api.__name__}-{stream}"}}
        proxy.feedback(api(proxy, **own).ask(ASKED), correct=True)
        api(proxy, **own).ask(SIMILAR, "Found.")
        last = model.requests[-1]
        assert [tool.name for tool in last.form.tools] == [*SCHEMAS]
        said = [turn["content"] for turn in last.messages]
        assert said == [ASKED, made, NO_RESULT, SIMILAR, made, "Found."]


def test_a_call_that_does_not_fit_is_repaired_or_falls_back(server, start):
    strong = armrag.open_model(ScriptedModel(lambda _: json.dumps(FIND)))
    proxy = start(fallback=strong, verifier=open_task("call"))
    for api, stream in product(APIS, (False, True)):
        answer(server, api, call("find_order", who="Ada"))
        server.bodies.clear()
        reply = (application := api(proxy, stream=stream)).begin(ASKED)
        assert (reply.armrag["stage"], application.calls) == ("fallback", [FIND])
        assert "required" in str(server.bodies[-1][api.field][-1])


@pytest.mark.slow
def test_a_reused_call_is_an_ordinary_call_in_each_api(proxy, server, jsonl):
    names = ["Ann", "Bob", "Cyril", "Dora", "Emil", "Fay", "Gus", "Hana", "Ivo", "Jade"]
    shapes = ("Find the order of {} for me", "Look up what {} bought last", "Show what {} ordered")
    rows = [
        {"question": shape.format(name), "call": call("find_order", customer=name)}
        for name in names
        for shape in shapes
    ]
    armrag.import_entries(proxy.memory, jsonl("calls.jsonl", rows[:18]), verifier="call")
    solver = armrag.Solver("none", proxy.memory)
    assert armrag.calibrate(solver, jsonl("judged.jsonl", rows[18:]), max_error=0.3).answered
    asked = rows[0]["question"]
    for api in (*APIS, Chained):
        for stream in (False, True):
            answer(server, api, SAID)
            server.bodies.clear()
            reply = (application := api(proxy, stream=stream)).begin(asked)
            assert (reply.armrag["stage"], application.calls) == ("reuse", [rows[0]["call"]])
            assert server.bodies == []
            assert proxy.feedback(application.step("")[0], correct=True)["entry"]
            made, result = map(json.dumps, server.bodies[0][api.field][-2:])
            assert re.search(r'id": "(\w{9})"', result)[1] in made
        assert api(proxy, {"track_parcel": {}}).begin(asked).armrag["stage"] != "reuse"


def test_anthropics_request_and_reply_pass_intact(server, start):
    proxy = start(choices={"instructions": "Be brief."})
    proxy.memory.remember([lesson()])
    marked = {"type": "text", "cache_control": {"type": "ephemeral"}}
    system, betas = [marked | {"text": "Help."}], {"anthropic-beta": "one,two"}
    answer(server, Messages, FIND, SAID)
    application = Messages(proxy, system=system, extra_headers=betas, metadata={"user_id": "ann"})
    application.ask([marked | {"text": ASKED}])
    (_, path, headers), body = server.requests[-1], server.bodies[-1]
    assert (path, headers["anthropic-beta"]) == ("/v1/messages", "one,two")
    assert "clients-key" in str(headers)
    assert headers["anthropic-version"]
    assert body["system"] == [*system, {"type": "text", "text": "Be brief."}]
    assert body["messages"][-3] == user([marked | {"text": ASKED}])
    assert body["messages"][-2]["content"][0] == THOUGHT
    application.items[0] = user(ASKED)  # clients move their markers on
    application.ask(SIMILAR)
    assert server.bodies[-1]["messages"][:5] == body["messages"][:5]
    assert proxy.items("waiting")[0]["owner"] == "ann"
    eventually(lambda: 'direction="prompt"} 412' in proxy.http.get("/metrics").text)
    server.queue.append(Raw({"input_tokens": 7}))
    counted = anthropic_client(proxy).messages.count_tokens(model="m", messages=[user(ASKED)])
    assert (counted.input_tokens, server.requests[-1][1]) == (7, "/v1/messages/count_tokens")


def test_anthropics_clients_get_errors_in_their_own_shape(proxy, server, start):
    with pytest.raises(anthropic.AuthenticationError) as raised:
        Messages(start(tokens={"ours": Grant()})).ask(ASKED)
    assert (raised.value.body["type"], [*raised.value.body["error"]]) == (
        "error",
        ["type", "message"],
    )
    server.queue.append(Stream([{"type": "message_start", "message": {"content": []}}]))
    with pytest.raises(anthropic.APIStatusError, match="broke off"):
        Messages(proxy).ask(ASKED)
    for reason in ("refusal", "max_tokens"):
        server.queue.append(Messages.reply("No.", True, reason))
        assert proxy.feedback(Messages(proxy).ask(ASKED), correct=True)["entry"] is None


def test_each_key_goes_only_to_its_own_provider(server, start, monkeypatch):
    with ScriptedServer() as theirs:
        for name in ("openai", "anthropic"):
            monkeypatch.setenv(f"{name.upper()}_API_KEY", f"{name}-key")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", theirs.url.removesuffix("/v1"))
        answer(server, Messages, SAID)
        Messages(start()).ask(ASKED)
        assert keys_in(server) == ["clients"]
        proxy = start(model="ours", provider="anthropic")
        theirs.queue.append(error(401, "anthropic-key is wrong"))
        with pytest.raises(anthropic.AuthenticationError, match=r"\[hidden\] is wrong"):
            Messages(proxy).ask(ASKED)
        assert keys_in(theirs) == ["anthropic"]
        assert theirs.bodies[0]["model"] == "ours"
        with pytest.raises(openai.BadRequestError, match="does not translate"):
            proxy.chat(ASKED)
        assert len(server.requests) == len(theirs.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("name", "api"), [("openai", Chat), ("anthropic", Messages)])
def test_the_examples_run(proxy, server, name, api):
    answer(server, api, FIND, TRACK, "It is in Leeds.")
    words = [sys.executable, ROOT / f"examples/agent/with_{name}.py", proxy.url, "m"]
    environment = os.environ | {f"{name.upper()}_API_KEY": "unused"}
    ran = subprocess.run(words, env=environment, capture_output=True, text=True, check=True)
    assert [line[-10:] for line in ran.stdout.splitlines()] == ["(hints: 0)", "(hints: 1)"]
