"""Tools and schemas for `openai:` models."""

import json

import pytest
from scripted import completion, error

from armrag import ModelError, Reply, Request, open_model
from armrag.core.calls import Call, calls_text, steps_in
from armrag.core.errors import RequestRefusedError
from armrag.core.forms import Form, Tool

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = (Tool("weather", "The forecast.", CITY),)
OSLO, LIMA = (Call("weather", {"city": city}) for city in ("Oslo", "Lima"))
ASKED = [{"role": "user", "content": "Weather in Oslo?"}]


def calling(*arguments, finish="tool_calls"):
    calls = [{"id": "a", "function": {"name": "weather", "arguments": own}} for own in arguments]
    return completion("Let me see.", finish, tool_calls=calls)


def generate(form, messages=ASKED, on_text=None):
    return open_model("openai:m").generate(Request(messages, on_text=on_text, form=form))


@pytest.mark.parametrize("finish", ["tool_calls", "stop"])
def test_calls_come_back_as_text(server, finish):
    server.queue, pieces = [calling('{"city":"Oslo"}', {"city": "Lima"}, finish=finish)], []
    reply = generate(Form(TOOLS, must_call=True), on_text=pieces.append)
    assert reply == Reply(calls_text([[OSLO, LIMA]]), False, 11, 7)
    assert pieces == [reply.text]
    assert server.bodies[0]["tools"] == [TOOLS[0].to_json()]
    assert server.bodies[0]["tool_choice"] == "required"


def test_a_call_that_was_cut_is_no_call(server):
    server.queue = [calling('{"city": "Os', finish="length")]
    reply = generate(Form(TOOLS))
    assert reply.cut_off
    assert not steps_in(reply.text)
    assert "tool_choice" not in server.bodies[0]


def test_earlier_calls_are_sent_with_their_results(server):
    server.queue = ["Snow."]
    called = {"role": "assistant", "content": calls_text([[OSLO, LIMA]])}
    generate(Form(TOOLS), [*ASKED, called, {"role": "tool", "content": "snow"}])
    _, made, *results = server.bodies[0]["messages"]
    assert [call["id"] for call in made["tool_calls"]] == [own["tool_call_id"] for own in results]
    assert [own["content"] for own in results] == ["snow", "(The result is not shown.)"]


def test_a_schema_is_sent_and_survives_a_server_that_rejects_it(server):
    server.queue = [error(400, "This response_format type is unavailable"), "{}"]
    assert generate(Form(schema=CITY)).text == "{}"
    first, second = server.bodies
    assert first["response_format"]["json_schema"]["schema"] == CITY
    assert "response_format" not in second
    assert json.dumps(CITY) in second["messages"][0]["content"]


def test_a_model_that_takes_no_tools_stops_the_run(server):
    server.script = lambda body: error(400, "m does not support tools") if "tools" in body else "OK"
    with pytest.raises(ModelError, match="does not support tools") as raised:
        generate(Form(TOOLS))
    assert not isinstance(raised.value, RequestRefusedError)


@pytest.mark.parametrize(("flags", "choice"), [([], None), (["--verifier", "call"], "required")])
def test_naming_the_verifier_requires_a_call_from_then_on(server, cli, tmp_path, flags, choice):
    server.script = lambda body: calling('{"city": "Oslo"}')
    (tmp_path / "tools.json").write_text(json.dumps([TOOLS[0].to_json()]))
    (tmp_path / "rows.jsonl").write_text(json.dumps({"question": "Oslo?", "call": OSLO._asdict()}))
    assert cli("learn", "rows.jsonl", "--tools", "tools.json", *flags).status == 0
    assert "Oslo" in cli("ask", "And is it cold up north in Oslo?").out
    assert [body.get("tool_choice") for body in server.bodies] == [choice] * 2
