"""What the proxy adds to a request, and what it leaves alone."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import unquote

import httpx
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw, ScriptedModel, Slow, Stream, completion, delta, error, hints_in, solved
from serving import eventually, teach_and_reuse, user

from armrag import Entry, Memory, Reply, open_model
from armrag.models.events import EventReader, event_data

ASKED = "What is 40 plus 2, and how did you work that sum out?"
HINT = solved("What is 7 plus 8, and how did you work that sum out?", r"\frac{3}{8} {question}")
SYSTEM = {"role": "system", "content": "Be brief."}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def response(text, status="completed", **more):
    item = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": text}],
    }
    usage = {"input_tokens": 5, "output_tokens": 2}
    return {"id": "resp_up", "status": status, "output": [item], "usage": usage, **more}


def test_hints_go_beside_the_question_and_all_else_passes(proxy, server):
    passage = Entry(kind="passage", title="Sums", text="To work a sum out, add 40 plus 2.")
    proxy.memory.remember([HINT, passage])
    turns = [SYSTEM, user("Hello"), {"role": "assistant", "content": "Hi", "name": "bot"}]
    turns.append(user([{"type": "text", "text": ASKED}, PICTURE]))
    others = {
        "model": "theirs",
        "tools": [{"type": "function", "function": {"name": "add"}}],
        "response_format": {"type": "json_object"},
        "unheard_of": [1.5, None, "é\ud800"],
    }
    theirs = completion("42").body | {"id": "theirs", "novel": {"a": 1}}
    server.queue.append(Raw(theirs, headers={"x-request-id": "r1", "Set-Cookie": "a=b"}))
    body = json.dumps({"messages": turns, **others})
    got = proxy.http.post("/v1/chat/completions", content=body, headers={"Tenant": "t"})
    sent = server.bodies[0].pop("messages")
    assert server.bodies[0] == others
    assert [*sent[:3], sent[-1]] == turns
    assert sent[3] == user(HINT.question)
    assert sent[4]["content"].startswith(HINT.rationale)
    assert passage.text in sent[5]["content"]
    assert server.requests[0][2]["Tenant"] == "t"
    reply = got.json()
    assert [entry["id"] for entry in reply.pop("armrag")["entries"]] == [passage.id, HINT.id]
    assert reply == theirs | {"id": f"chatcmpl-{got.headers['armrag-id']}"}
    assert got.headers["armrag-entries"] == f"{passage.id},{HINT.id}"
    assert got.headers["x-request-id"] == "r1"
    assert got.headers.get("set-cookie") is None


def test_a_request_chooses_its_collection_or_no_memory(proxy, server):
    with proxy.memory.sibling("étude") as other:
        other.remember([HINT])
    named = {"Armrag-Collection": "%C3%A9tude"}
    assert proxy.chat(ASKED).armrag["entries"] == []
    reply = proxy.chat(ASKED, extra_headers=named)
    assert len(reply.armrag["entries"]) == 1
    assert proxy.feedback(reply, correct=True)["collection"] == "étude"
    off = proxy.chat(ASKED, extra_headers=named | {"Armrag-Memory": "OFF"})
    assert server.bodies[-1]["messages"] == [user(ASKED)]
    assert off.model_extra == {}
    for headers in ({"Armrag-Memory": "no"}, {"Armrag-Collection": "x" * 201}):
        with pytest.raises(openai.BadRequestError):
            proxy.chat(ASKED, extra_headers=headers)


def test_the_operators_model_and_key_win(server, start, monkeypatch):
    start().chat(ASKED)
    monkeypatch.setenv("OPENAI_API_KEY", "operators-key")
    proxy = start(model="ours")
    proxy.chat(ASKED, extra_headers={"OpenAI-Project": "p"})
    keys = [(h["Authorization"], h["OpenAI-Project"]) for _, _, h in server.requests]
    assert keys == [("Bearer clients-key", None), ("Bearer operators-key", None)]
    assert [body["model"] for body in server.bodies] == ["theirs", "ours"]
    server.queue.append(error(401, "operators-key is wrong"))
    with pytest.raises(openai.AuthenticationError, match=r"\[hidden\] is wrong"):
        proxy.chat(ASKED)


@pytest.mark.parametrize("stream", [False, True])
def test_the_upstreams_errors_pass(proxy, server, stream):
    server.queue.append(fault := error(429, "Slow down", {"Retry-After": "7"}, code="quota"))
    with pytest.raises(openai.RateLimitError) as raised:
        proxy.chat(ASKED, stream=stream)
    got = raised.value.response
    assert got.json() == fault.body
    assert got.headers["retry-after"] == "7"
    assert len(server.bodies) == 1


def test_an_absent_or_redirecting_upstream_is_a_502(server, start, free_port):
    server.queue.append(Raw("", 307, {"Location": f"{server.url}/elsewhere"}))
    for proxy in (start(), start(base_url=f"http://127.0.0.1:{free_port()}/v1")):
        with pytest.raises(openai.APIStatusError, match="--base-url") as raised:
            proxy.chat(ASKED)
        assert raised.value.status_code == 502
    assert len(server.requests) == 1


def test_models_and_embeddings_pass(server, start):
    proxy = start(model="ours")
    server.queue += [Raw({"data": [{"id": "a/b:c"}]}), Raw({"id": "a/b:c"}), Raw({"data": []})]
    assert proxy.client.models.retrieve(proxy.client.models.list().data[0].id).id == "a/b:c"
    proxy.http.post("/v1/embeddings", json={"model": "small", "input": "x"})
    assert [path for _, path, _ in server.requests] == [
        "/v1/models",
        "/v1/models/a/b:c",
        "/v1/embeddings",
    ]
    assert server.bodies[-1]["model"] == "small"
    assert proxy.http.get("/v1/models/%2e%2e/files").status_code == 404


@pytest.mark.parametrize("reset", [False, True])
def test_a_broken_stream_is_an_error_and_nothing_is_stored(proxy, server, reset):
    server.queue.append(Stream([delta("Answer: 12")], reset))
    chunks = []
    with pytest.raises(openai.APIError, match="broke off"):
        chunks.extend(proxy.chat(ASKED, stream=True))
    assert chunks[0].choices[0].delta.content == "Answer: 12"
    got = proxy.http.post("/v1/feedback", json={"id": chunks[0].id, "correct": True})
    assert got.status_code == 404
    assert proxy.items("waiting") == []


def test_an_error_within_a_stream_passes(proxy, server):
    server.queue.append(Stream([delta("12"), {"error": {"message": "Overloaded"}}, "[DONE]"]))
    with pytest.raises(openai.APIError, match="Overloaded"):
        list(proxy.chat(ASKED, stream=True))
    assert proxy.items("waiting") == []


def test_two_streamed_tool_calls_stay_intact(proxy, server):
    def call(index, arguments, **first):
        function = {"arguments": arguments, **({"name": "add"} if first else {})}
        event = delta(
            tool_calls=[{"index": index, "function": function, **first}], role="assistant"
        )
        return {"object": "chat.completion.chunk", "choices": [event["choices"][0] | {"index": 0}]}

    pieces = [call(0, '{"a"', id="c0", type="function"), call(1, '{"b"', id="c1", type="function")]
    pieces += [call(0, ": 1}"), call(1, ": 2}"), delta(finish="tool_calls"), "[DONE]"]
    server.queue.append(Stream(pieces))
    with proxy.client.chat.completions.stream(model="m", messages=[user(ASKED)]) as stream:
        reply = stream.get_final_completion()
    calls = [(c.id, c.function.arguments) for c in reply.choices[0].message.tool_calls]
    assert calls == [("c0", '{"a": 1}'), ("c1", '{"b": 2}')]
    (entry,) = proxy.memory.stored.get([proxy.feedback(reply, correct=True)["entry"]])
    assert [call["arguments"] for call in json.loads(entry.rationale)] == [{"a": 1}, {"b": 2}]


def test_usage_passes_and_is_counted(proxy, server):
    usage = {"prompt_tokens": 30, "completion_tokens": 4, "total_tokens": 34}
    events = [delta("4\u20282"), delta(finish="stop"), {"choices": [], "usage": usage}, "[DONE]"]
    server.queue.append(Stream(events))
    chunks = list(proxy.chat(ASKED, stream=True))
    assert chunks[-1].usage.total_tokens == 34
    assert len({chunk.id for chunk in chunks}) == 1
    assert proxy.items("waiting")[0]["reply"] == "4\u20282"
    spent = eventually(lambda: proxy.http.get("/api/report").json()["usage"]["arms"])
    assert spent == {"memory": {"requests": 1, "prompt_tokens": 30, "output_tokens": 4}}
    assert (
        'armrag_tokens_total{arm="memory",direction="prompt"} 30' in proxy.http.get("/metrics").text
    )


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_ends_the_upstream_request(proxy, server, stream):
    server.queue.append(slow := Slow(3000))
    body = json.dumps({"messages": [user(ASKED)], "stream": stream})
    with socket.create_connection(("127.0.0.1", httpx.URL(proxy.url).port)) as client:
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        )
        client.sendall(f"{head}\r\n\r\n{body}".encode())
        assert slow.started.wait(20)
        assert not stream or client.recv(100)
    assert slow.abandoned.wait(20)
    eventually(lambda: 'status="499"' in proxy.http.get("/metrics").text)
    assert proxy.items("waiting") == []


def test_the_responses_api(proxy, server):
    proxy.memory.remember([HINT])
    server.queue.append(Raw(response("42")))
    first = proxy.client.responses.create(model="m", instructions="Be brief.", input=ASKED)
    sent = server.bodies[0]
    assert sent["instructions"] == "Be brief."
    assert sent["input"][0] == user(HINT.question)
    assert sent["input"][-1] == user(ASKED)
    assert first.output_text == "42"
    assert proxy.feedback(first, correct=True)["entry"]
    begun = {"type": "response.created", "response": response("", "in_progress")}
    piece = {"type": "response.output_text.delta", "delta": "43"}
    ended = {"type": "response.completed", "response": response("43")}
    server.queue += [Stream([begun, piece, ended]), Stream([begun, piece])]
    options = {
        "model": "m",
        "input": "And again?",
        "previous_response_id": first.id,
        "stream": True,
    }
    events = list(proxy.client.responses.create(**options))
    assert server.bodies[1]["previous_response_id"] == "resp_up"
    assert events[0].response.id == events[-1].response.id != first.id
    with pytest.raises(openai.APIError, match="broke off"):
        list(proxy.client.responses.create(**options))
    assert [each["reply"] for each in proxy.items("waiting")] == ["43"]


def test_chained_responses_keep_their_question_and_context(proxy, server):
    proxy.memory.remember([HINT])
    call = {"type": "function_call", "call_id": "c", "name": "add", "arguments": "{}"}
    server.queue += map(Raw, [response("", output=[call]), *map(response, ("42", "43", "44"))])
    create = partial(proxy.client.responses.create, model="m")
    result = [{"type": "function_call_output", "call_id": "c", "output": "42"}]
    answer = create(input=result, previous_response_id=create(input=ASKED).id)
    assert server.bodies[1]["input"] == result
    assert "instructions" not in server.bodies[1]  # the upstream still has the first step's hints
    assert [entry["id"] for entry in answer.armrag["entries"]] == [HINT.id]
    server.queue.append(Raw(response("45")))
    plain = create(input=ASKED)
    proxy.feedback(plain, correct=True)
    proxy.feedback(create(input="And plus 3?", previous_response_id=plain.id), correct=True)
    unseen = create(input="And plus 4?", conversation="conv_1")
    assert proxy.feedback(unseen, correct=True)["entry"] is None
    stored = [(entry.asked, entry.rationale) for entry in proxy.memory.entries()][1:]
    assert stored == [(ASKED, "43"), (f"{ASKED}\nAnd plus 3?", "44")]
    server.queue.append(Raw(response("42")))
    proxy.client.responses.retrieve(answer.id, include=["a"])
    assert unquote(server.requests[-1][1]) == "/v1/responses/resp_up?include[]=a"


def test_a_stream_with_an_unfinished_choice_is_broken(proxy, server):
    second = {"choices": [{"index": 1, "delta": {"content": "4"}}]}
    server.queue.append(Stream([delta("42"), second, delta(finish="stop")], reset=True))
    with pytest.raises(openai.APIError, match="broke off"):
        list(proxy.chat(ASKED, n=2, stream=True))


def test_the_operators_instructions_join_the_applications(server, start):
    start(choices={"instructions": "Use SQL."}).chat(SYSTEM, ASKED)
    assert server.bodies[0]["messages"] == [
        SYSTEM | {"content": "Be brief.\n\nUse SQL."},
        user(ASKED),
    ]


def test_a_request_goes_through_when_retrieval_fails(proxy, server, caplog):
    class Own:
        def encode(self, texts):
            return [[1.0, len(text)] for text in texts]

    with Memory("armrag.db", encoder=Own()) as memory:
        memory.remember([HINT])
    reply = proxy.chat(ASKED)
    assert reply.armrag["memory"] == "failed"
    assert server.bodies[0]["messages"] == [user(ASKED)]
    assert "retrieval failed" in caplog.text


def test_hints_never_overfill_a_prompt(server, start):
    proxy = start(limits={"window": 2048})
    proxy.memory.remember(solved(f"{HINT.question} ({n})", "word " * 500) for n in range(3))
    assert proxy.chat(ASKED).armrag["dropped"] == 2
    server.queue.append(error(400, "This model's maximum context length is 512 tokens"))
    assert proxy.chat(ASKED).armrag["dropped"] == 3
    assert [len(hints_in(body["messages"])) for body in server.bodies] == [1, 1, 0]


def test_a_model_in_this_process(start):
    def write(request):
        for piece in ("one t", "wo E", "ND three"):
            request.on_text(piece)
        return Reply("one two END three", cut_off=True)

    model = ScriptedModel(None, generate=write)
    proxy = start(model=open_model(model))
    assert proxy.chat(ASKED).choices[0].finish_reason == "length"
    chunks = proxy.chat(ASKED, stop="END", stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "one two "
    assert proxy.client.responses.create(model="m", input=ASKED).status == "incomplete"
    assert len(proxy.client.embeddings.create(model="m", input=["a", "b"]).data[1].embedding) == 384
    with pytest.raises(openai.BadRequestError, match="tools"):
        proxy.chat(ASKED, tools=[{"type": "web_search"}])


@pytest.mark.slow
def test_shutting_down_finishes_open_requests(server, serve):
    proxy = serve()
    server.queue.append(slow := Slow(50))
    with ThreadPoolExecutor() as threads:
        reading = threads.submit(lambda: list(proxy.chat(ASKED, stream=True)))
        assert slow.started.wait(20)
        proxy.process.send_signal(signal.SIGTERM)
        assert len(reading.result()) == 51
    assert proxy.process.wait(20) == 0
    assert serve().feedback(reading.result()[0], correct=True)["entry"]


@given(st.lists(st.text("ab\u2028{}", min_size=1), max_size=4), st.integers(1, 9), st.booleans())
def test_events_are_the_same_however_the_bytes_arrive(texts, size, is_dos):
    data = "".join(f"data: {text}\n\n" for text in texts).encode()
    data, reader = data.replace(b"\n", b"\r\n") if is_dos else data, EventReader()
    events = [
        event for at in range(0, len(data), size) for event in reader.feed(data[at : at + size])
    ]
    assert list(map(event_data, events)) == texts


@pytest.mark.real_model
def test_a_real_local_model_learns(serve):
    teach_and_reuse(serve("--model", "local:HuggingFaceTB/SmolLM2-135M-Instruct"))
