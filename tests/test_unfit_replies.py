"""Replies that were cut short, or that rest on a tool's result, never become hints."""

from functools import partial

import pytest
from scripted import Raw, Stream, completion, delta, sums
from serving import user
from test_proxy import response

from armrag import Request, open_model

ASKED = "What is the weather like in Paris at the moment?"
LATER = "Should a visitor to Paris carry an umbrella today?"
SAID = "It is 12C and raining in Paris."
CHECKED = {"choices": [{"index": 0, "finish_reason": None, "content_filter_results": {}}]}
LATE = {"padding": " " * 1_000_000}
"""An event with this is so long that it arrives after those before it."""
CALL = {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "12C"}
CUTS = ["content_filter: RECITATION", "SAFETY", "model_length", "insufficient_system_resource"]


def approved(proxy, reply):
    proxy.feedback(reply, correct=True)
    return [entry.rationale for entry in proxy.memory.entries()]


def streamed(proxy):
    return list(proxy.chat(ASKED, stream=True))[-1]


def respond(proxy, server, reply, stream=False, **options):
    ended = {"type": "response.completed", "response": reply}
    server.queue.append(Stream([ended]) if stream else Raw(reply))
    got = proxy.client.responses.create(**{"model": "m", "input": ASKED, **options}, stream=stream)
    return list(got)[-1].response if stream else got


def test_a_filters_note_within_a_stream_does_not_end_the_reply(proxy, server):
    rest = delta(" WHERE tier = 3;", "stop") | LATE
    server.queue.append(Stream([delta("SELECT 1"), CHECKED, rest, "[DONE]"]))
    assert approved(proxy, streamed(proxy)) == ["SELECT 1 WHERE tier = 3;"]


def test_a_filters_verdict_after_the_last_word_counts(proxy, server):
    verdict = {"choices": [{"finish_reason": "content_filter"}]} | LATE
    server.queue.append(Stream([delta(SAID, "stop"), verdict, "[DONE]"]))
    assert approved(proxy, streamed(proxy)) == []


@pytest.mark.parametrize("reason", CUTS)
def test_the_proxy_keeps_no_reply_with_an_unknown_end(proxy, server, reason):
    server.queue += [completion(SAID, reason), Stream([delta(SAID, reason), "[DONE]"])]
    assert approved(proxy, proxy.chat(ASKED)) == []
    assert approved(proxy, streamed(proxy)) == []


@pytest.mark.parametrize("reason", CUTS)
def test_learn_keeps_no_reply_with_an_unknown_end(server, cli, jsonl, reason):
    server.script = lambda body: completion("The answer is 1.", reason)
    assert (
        cli("learn", jsonl("p.jsonl", sums(1)), "--verifier", "numeric", "--json").last["stored"]
        == 0
    )


@pytest.mark.parametrize(
    ("reasons", "is_cut"),
    [(["SAFETY"], True), (["SAFETY", "stop"], True), (["STOP"], False), (["eos"], False)],
)
def test_a_streamed_answer_is_whole_only_with_a_natural_end(server, reasons, is_cut):
    server.queue.append(Stream([delta(SAID), *(delta(finish=r) for r in reasons), "[DONE]"]))
    reply = open_model("openai:m").generate(Request([user(ASKED)], on_text=len))
    assert reply.cut_off is is_cut


def test_with_no_reason_given_the_cap_decides(proxy, server, cli):
    server.script = lambda body: completion(SAID, None)
    assert cli("ask", ASKED, "--max-tokens", 7, "--json").last["cut_off"]
    assert approved(proxy, proxy.chat(ASKED, max_tokens=7)) == []
    assert approved(proxy, proxy.chat(ASKED, max_tokens=8)) == [SAID]


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_that_used_its_whole_cap_was_cut(proxy, server, stream):
    ask = partial(respond, proxy, server, stream=stream)
    assert approved(proxy, ask(response(SAID), max_output_tokens=2)) == []
    assert approved(proxy, ask(response(SAID, max_output_tokens=2))) == []
    assert approved(proxy, ask(response(SAID), max_output_tokens=3)) == [SAID]


@pytest.mark.parametrize("role", ["tool", "function"])
@pytest.mark.parametrize("later", [[], [{"role": "assistant", "content": SAID}, LATER]])
def test_a_chat_with_a_tools_result_teaches_nothing(proxy, server, role, later):
    server.script = lambda body: SAID
    reply = proxy.chat(ASKED, {"role": role, "content": "12C"}, *later)
    assert "tool's result" in proxy.feedback(reply, correct=True)["note"]
    proxy.feedback(reply, correction="It is 13C.")
    assert list(proxy.memory.entries()) == []


def test_a_tool_that_is_offered_but_not_used_bars_nothing(proxy, server):
    server.script = lambda body: SAID
    tools = [{"type": "function", "function": {"name": "weather"}}]
    assert approved(proxy, proxy.chat(ASKED, tools=tools)) == [SAID]


@pytest.mark.parametrize(
    "kind", ["function_call_output", "custom_tool_call_output", "mcp_call", "item_reference"]
)
def test_a_response_to_a_tools_output_teaches_nothing(proxy, server, kind):
    reply = respond(proxy, server, response(SAID), input=[user(ASKED), {"type": kind}])
    assert approved(proxy, reply) == []


def test_a_chain_inherits_a_tools_result(proxy, server):
    ask = partial(respond, proxy, server)
    reply = ask(response("", output=[CALL]))
    for given in ([OUTPUT], LATER, ASKED):
        reply = ask(response(SAID), input=given, previous_response_id=reply.id)
        assert approved(proxy, reply) == ['{"name": "weather", "arguments": {}}']


def test_a_chain_with_an_unseen_start_teaches_nothing(proxy, server):
    reply = respond(proxy, server, response(SAID), previous_response_id="resp_unseen")
    assert approved(proxy, reply) == []


def test_a_conversation_inherits_a_tools_result(proxy, server):
    ask = partial(respond, proxy, server, response(SAID))
    ask(input=[OUTPUT], conversation="conv_1")
    assert approved(proxy, ask(input=LATER, conversation={"id": "conv_1"})) == []
    assert approved(proxy, ask(conversation="conv_2", tools=[{"type": "web_search"}])) == []
    assert approved(proxy, ask(conversation="conv_3")) == [SAID]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("tool", ["web_search", "file_search", "code_interpreter", "mcp"])
def test_a_tool_that_the_provider_ran_counts(proxy, server, tool, stream):
    body = response(SAID)
    body["output"].insert(0, {"type": f"{tool}_call", "id": "t", "status": "completed"})
    reply = respond(proxy, server, body, stream)
    assert approved(proxy, reply) == []
    later = respond(proxy, server, response("Yes."), input=LATER, previous_response_id=reply.id)
    assert approved(proxy, later) == []


def test_a_reply_that_cites_the_web_teaches_nothing(proxy, server):
    cited = {"annotations": [{"type": "url_citation"}]}
    server.queue += [completion(SAID, **cited), Stream([delta(SAID, "stop", **cited), "[DONE]"])]
    assert approved(proxy, proxy.chat(ASKED)) == []
    assert approved(proxy, streamed(proxy)) == []
    body = response(SAID)
    body["output"][0]["content"][0] |= cited
    assert approved(proxy, respond(proxy, server, body)) == []
