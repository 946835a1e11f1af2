"""The server is asked for its window, and gets no prompt that it would cut."""

from pathlib import Path

import openai
import pytest
from scripted import Raw, error, hints_in, solved, sums

from armrag import open_model

ASKED = "What is 40 plus 2, and how did you work that sum out?"
LONG = "Mind the tables and all of their columns. " * 600
NEARLY = "Understand everything beforehand. " * 500
"""Over 4,096 tokens by the estimate that errs high, and 2,000 in fact."""
VLLM = {"/v1/models": {"data": [{"id": "other"}, {"id": "scripted", "max_model_len": 2048}]}}
LLAMA_CPP = {"/props": {"default_generation_settings": {"n_ctx": 2048}}}


def told_to(text):
    Path("told.txt").write_text(text)
    return "--instructions", "told.txt"


def as_ollama(server, window=4096):
    loaded = []

    def load(body):
        loaded.append({"name": f"{body['model']}:latest", "context_length": window})
        return {"done": True}

    server.tells = {
        "/api/ps": lambda body: {"models": loaded},
        "/api/generate": load,
        "/api/show": {"model_info": {"llama.context_length": 131_072}},
        "/api/chat": {"done": True},
    }


def test_ollamas_window_is_the_one_it_loads_and_is_asked_for_once(server):
    as_ollama(server, 2048)
    model = open_model("openai:scripted")
    assert server.probes == []
    assert [model.window, model.window] == [2048, 2048]
    assert server.probes.count("/api/generate") == 1


@pytest.mark.parametrize("tells", [VLLM, LLAMA_CPP])
def test_a_server_that_refuses_for_itself_tells_its_window_and_decides(server, cli, tells):
    server.tells = tells
    assert open_model("openai:scripted").window == 2048
    assert cli("ask", ASKED, *told_to(LONG)).status == 0


@pytest.mark.parametrize(
    "told", [Raw("<html>"), Raw([1]), {"data": 3}, {"default_generation_settings": {"n_ctx": -1}}]
)
def test_a_guess_refuses_nothing(server, cli, told):
    server.tells = dict.fromkeys(["/api/ps", "/v1/models", "/props"], told)
    assert open_model("openai:scripted").window == 4096
    assert cli("ask", ASKED, *told_to(LONG)).status == 0


def test_ask_refuses_what_ollama_would_cut(server, cli):
    as_ollama(server)
    ran = cli("ask", ASKED, *told_to(LONG))
    assert ran.status == 1
    assert "holds 4,096" in ran.err
    assert "OLLAMA_CONTEXT_LENGTH" in ran.err
    assert server.bodies == []


def test_learn_skips_only_the_problem_that_would_be_cut(server, cli, jsonl):
    as_ollama(server)
    rows = [{"question": f"What is 5 plus 5? {LONG}", "answer": 10}, *sums(2)]
    assert (
        cli("learn", jsonl("p.jsonl", rows), "--verifier", "numeric", "--json").last["stored"] == 2
    )
    assert LONG.strip() not in str(server.bodies)


def test_eval_sends_nothing_that_would_be_cut(server, cli, jsonl):
    as_ollama(server)
    assert cli("learn", jsonl("p.jsonl", sums(2)), "--verifier", "numeric").status == 0
    ran = cli("eval", jsonl("t.jsonl", sums(2, 10)), *told_to(LONG))
    assert "2 could not be checked" in ran.out
    assert LONG.strip() not in str(server.bodies)


def test_a_close_call_is_settled_by_ollamas_own_count(server, cli):
    as_ollama(server)
    assert cli("ask", ASKED, *told_to(NEARLY)).status == 0
    server.tells["/api/chat"] = error(400, "the input length exceeds the context length")
    assert cli("ask", ASKED, *told_to(NEARLY)).status == 1
    assert len(server.bodies) == 1


def test_a_given_window_is_the_truth(server, cli):
    assert cli("ask", ASKED, *told_to(NEARLY), "--window", 4096).status == 0
    assert "holds 4,096" in cli("ask", ASKED, *told_to(LONG), "--window", 4096).err
    as_ollama(server)
    assert cli("ask", ASKED, *told_to(LONG), "--window", 32_000).status == 0


@pytest.mark.parametrize("stream", [False, True])
def test_the_proxy_refuses_what_ollama_would_cut(proxy, server, stream):
    as_ollama(server)
    with pytest.raises(openai.BadRequestError, match=r"about [\d,]+ tokens.* holds 4,096"):
        proxy.chat(LONG, ASKED, stream=stream)
    with pytest.raises(openai.BadRequestError, match="OLLAMA_CONTEXT_LENGTH"):
        proxy.client.responses.create(model="m", instructions=LONG, input=ASKED, stream=stream)
    assert server.bodies == []


@pytest.mark.parametrize(("window", "hints"), [(4096, 0), (32_768, 1)])
def test_the_proxy_adds_hints_only_where_ollama_has_room(proxy, server, window, hints):
    as_ollama(server, window)
    proxy.memory.remember([solved("What is 7 plus 8, and how did you work that sum out?")])
    proxy.chat({"role": "system", "content": NEARLY}, ASKED)
    assert len(hints_in(server.bodies[0]["messages"])) == hints


def test_hints_go_if_ollama_counts_them_as_too_many(proxy, server):
    as_ollama(server)
    too_long = error(400, "the input length exceeds the context length")
    server.tells["/api/chat"] = lambda body: too_long if hints_in(body["messages"]) else {}
    proxy.memory.remember([solved("What is 7 plus 8, and how did you work that sum out?")])
    reply = proxy.chat({"role": "system", "content": NEARLY[:10_000]}, ASKED, max_tokens=9)
    assert reply.armrag["dropped"] == 1
    assert hints_in(server.bodies[0]["messages"]) == []
