"""`anthropic:` models, through the real SDK to a scripted server."""

import json
import sys

import pytest
from scripted import Raw, ScriptedServer

from armrag import InputError, ModelError, Reply, Request, open_model
from armrag.core.calls import Call, calls_text
from armrag.core.errors import RequestRefusedError
from armrag.core.forms import Form, Tool
from armrag.models import open_fallback

HELLO = [{"role": "user", "content": "Hello"}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
USAGE = {"input_tokens": 3, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100}
OSLO = Call("weather", {"city": "Oslo"})


def message(text="Hi.", reason="end_turn", more=()):
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}, *more]
    return Raw({"content": content, "stop_reason": reason, "usage": USAGE | {"output_tokens": 7}})


def fault(kind, text):
    return {"type": "error", "error": {"type": kind, "message": text}}


def stream(*events):
    text = "".join(f"event: {own['type']}\ndata: {json.dumps(own)}\n\n" for own in events)
    return Raw(text, headers={"Content-Type": "text/event-stream"})


def words(text):
    return {"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}


START = {"type": "message_start", "message": {"usage": USAGE | {"output_tokens": 1}}}
END = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}
BUSY = fault("overloaded_error", "Overloaded")


@pytest.fixture
def claude(monkeypatch):
    with ScriptedServer() as own:
        own.script = lambda body: message()
        monkeypatch.setenv("ANTHROPIC_BASE_URL", own.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-walnut")
        yield own


def generate(messages=HELLO, **request):
    return open_model("anthropic:c").generate(Request(messages, **request))


def test_the_instructions_are_cached_and_cached_tokens_count(claude):
    system = {"role": "system", "content": "Be brief. Today only."}
    assert generate([system, *HELLO], particular=" Today only.") == Reply("Hi.", False, 123, 7)
    (_, path, headers), body = claude.requests[0], claude.bodies[0]
    assert (path, body["model"], body["messages"]) == ("/v1/messages", "c", HELLO)
    assert [(own["text"], "cache_control" in own) for own in body["system"]] == [
        ("Be brief.", True),
        (" Today only.", False),
    ]
    assert headers["anthropic-version"]


def test_tools_calls_and_results(claude):
    use = {"type": "tool_use", "id": "t", "name": "weather", "input": OSLO.arguments}
    claude.queue = [message(reason="tool_use", more=[use])]
    text, form = calls_text([[OSLO]]), Form((Tool("weather", "", CITY),), must_call=True)
    turns = [*HELLO, {"role": "assistant", "content": text}, {"role": "tool", "content": "snow"}]
    assert generate(turns, form=form) == Reply(text, False, 123, 7)
    body = claude.bodies[0]
    (used,), (result,) = (turn["content"] for turn in body["messages"][1:])
    assert (result["tool_use_id"], result["content"]) == (used["id"], "snow")
    assert (body["tools"][0]["input_schema"], body["tool_choice"]) == (CITY, {"type": "any"})


def test_a_schema_is_enforced_or_else_told(claude):
    generate(form=Form(schema=CITY))
    assert claude.bodies[0]["output_config"]["format"]["schema"]["properties"] == CITY["properties"]
    for schema in ({"type": "object", "additionalProperties": {"type": "integer"}}, {"minimum": 1}):
        generate(form=Form(schema=schema))
        assert "output_config" not in claude.bodies[-1]
        assert json.dumps(schema) in claude.bodies[-1]["system"][0]["text"]


@pytest.mark.parametrize("reason", ["max_tokens", "refusal", "pause_turn", "tool_use"])
def test_an_unfinished_or_refused_reply_is_cut_off(claude, reason):
    claude.queue = [message(reason=reason)]
    assert generate().cut_off


@pytest.mark.parametrize(
    "first",
    [
        Raw(BUSY, 529, {"retry-after-ms": 1}),
        Raw(fault("rate_limit_error", "Slow down"), 429, {"retry-after": "0.001"}),
        Raw(fault("invalid_request_error", "`temperature` is deprecated for this model."), 400),
        None,
    ],
)
def test_what_another_try_may_mend_gets_one(claude, first):
    claude.queue = [first]
    assert generate().text == "Hi."
    assert len(claude.bodies) == 2


@pytest.mark.parametrize(
    ("status", "text", "said"),
    [
        (401, "invalid x-api-key sk-ant-walnut", "Check ANTHROPIC_API_KEY"),
        (400, "Your credit balance is too low", "out of credit"),
        (400, "prompt is too long: 9 tokens > 8 maximum", "--window"),
        (400, "max_tokens: 9 > 8, the most that this model allows", "max_tokens"),
        (404, "model: c", "model's name"),
    ],
)
def test_a_lasting_fault_is_explained_without_the_key(claude, status, text, said):
    claude.script = lambda body: Raw(fault("error", text), status)
    with pytest.raises(ModelError, match=said) as raised:
        generate()
    assert "walnut" not in str(raised.value)
    assert isinstance(raised.value, RequestRefusedError) == (said == "--window")
    assert len(claude.bodies) == 1


def test_a_stream_is_tried_again_until_some_has_been_shown(claude):
    claude.queue = [stream(START, BUSY), stream(START, {"type": "ping"}, *map(words, "ab"), END)]
    pieces = []
    assert generate(on_text=pieces.append) == Reply("ab", False, 123, 2)
    assert pieces == ["a", "b"]
    for ending, said in (([], "ended before"), ([BUSY], "error: Overloaded")):
        claude.queue = [stream(START, words("a"), *ending)]
        with pytest.raises(ModelError, match=f"broke off.*{said}"):
            generate(on_text=pieces.append)


def test_each_key_goes_only_to_its_own_server(claude, server, cli, monkeypatch):
    for name in ("OPENAI_API_KEY", "ARMRAG_FALLBACK_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "sk-pecan")
    claude.queue = [stream(START, words("Hi."), END)]
    assert cli("ask", "Hello", "--model", "anthropic:c").out.startswith("Hi.")
    open_fallback("anthropic:c", None).generate(Request(HELLO))
    for _, _, headers in claude.requests:
        assert headers["x-api-key"] == "sk-ant-walnut"
        assert "pecan" not in str(headers)
    ran = cli("ask", "Hello", "--model", "anthropic:c", "--base-url", f"{server.url}/other")
    assert (ran.status, server.requests, server.probes) == (2, [], [])
    assert "ANTHROPIC_BASE_URL" in ran.err

    server.script = lambda body: message()
    open_fallback("anthropic:c", server.url).generate(Request(HELLO))
    open_model("anthropic:c", base_url=server.url, api_key="own").generate(Request(HELLO))
    assert [headers["x-api-key"] for _, _, headers in server.requests] == ["sk-pecan", "own"]


def test_what_is_missing_is_named(claude, cli, monkeypatch):
    ran = cli("ask", "Hello", "--model", "anthropic:c", "--decode", "token")
    assert (ran.status, claude.bodies) == (2, [])
    assert "probabilities" in ran.err
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    with pytest.raises(InputError, match="Set ANTHROPIC_API_KEY"):
        open_model("anthropic:c")
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(InputError, match=r"pip install.*anthropic"):
        open_model("anthropic:c")
