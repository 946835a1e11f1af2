"""Who may reach the server, and how much they may send."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from scripted import ScriptedModel, Slow
from serving import user
from test_proxy import ASKED, HINT

from armrag import open_model
from armrag.tasks import open_task

CHAT = {"messages": [user(ASKED)]}


def test_another_address_needs_a_token(cli):
    ran = cli("serve", "--host", "0.0.0.0", "--port", 0)
    assert ran.status == 2
    assert "ARMRAG_TOKEN" in ran.err


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_proxy_that_would_call_itself_is_refused(cli, free_port, monkeypatch, host):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{host}:{(port := free_port())}/v1")
    ran = cli("serve", "--port", port)
    assert ran.status == 2
    assert "--base-url" in ran.err


def test_a_port_in_use_is_named(cli, server):
    ran = cli("serve", "--port", server.server_port)
    assert ran.status == 2
    assert "--port" in ran.err


def test_host_and_origin_are_checked(server, start):
    proxy = start(hosts=["memory.example"], origins=["https://app.example"])

    def post(**headers):
        return proxy.http.post("/v1/chat/completions", json=CHAT, headers=headers)

    refused = [
        post(Host="other.example"),
        post(Origin="https://other.example"),
        post(Origin="null"),
    ]
    assert [got.status_code for got in refused] == [403] * 3
    assert server.bodies == []
    assert post(Host="memory.example:80").is_success
    assert post(Origin=proxy.url).is_success
    allowed = post(Origin="https://app.example")
    assert allowed.headers["access-control-allow-origin"] == "https://app.example"


def test_tokens_are_confined_and_never_sent_on(server, start):
    Path("tokens").write_text('# Ours\nall\nteam collection="a b"\n\nreader ask-only\nYQ==\n')
    proxy = start(token_file=Path("tokens"), verifier=open_task(lambda reply: True))

    def call(token, path="/v1/chat/completions", body=CHAT, **headers):
        headers = {"Authorization": f"Bearer {token}", **headers}
        return proxy.http.request("POST" if body else "GET", path, json=body, headers=headers)

    for path in ("/v1/models", "/api/entries", "/api/session", "/metrics"):
        assert call("wrong", path, None).status_code == 401
    assert proxy.http.get("/health").is_success
    assert call("YQ==", "/api/entries", None).is_success
    assert call("team").json()["armrag"]["collection"] == "a b"
    assert call("team", **{"Armrag-Collection": "default"}).status_code == 403
    assert call("team", "/api/session", None).json()["collections"] == ["a b"]
    approval = {"id": call("reader").json()["id"], "correct": True}
    assert proxy.memory.stats()["rationales"] == 0
    statuses = [
        call(token, "/v1/feedback", approval).status_code for token in ("all", "team", "reader")
    ]
    assert statuses == [200, 404, 403]
    assert call("reader", **{"Armrag-Collection": "new"}).status_code == 404
    chained = {"input": "And then?", "previous_response_id": approval["id"]}
    assert call("team", "/v1/responses", chained).status_code == 404
    assert call("reader", "/api/waiting", None).status_code == 403
    assert call("own-key", **{"Armrag-Token": "all"}).is_success
    sent = [
        (headers["Authorization"], headers["Armrag-Token"]) for _, _, headers in server.requests
    ]
    assert sent == [(None, None), (None, None), ("Bearer own-key", None)]


@pytest.mark.parametrize(
    "text", ["", "s3cret askonly", "s3cret\ns3cret", "s3cret collection=", 's3cret "']
)
def test_a_doubtful_token_file_is_refused_without_showing_it(cli, text):
    Path("file").write_text(text)
    ran = cli("serve", "--port", 0, "--tokens", "file")
    assert ran.status == 2
    assert "file" in ran.err
    assert "s3cret" not in ran.err


def test_limits_of_size_nesting_and_concurrency(server, start):
    proxy = start(most_bytes=100_000, most_requests=1)

    def status(content):
        return proxy.http.post("/v1/chat/completions", content=content).status_code

    assert status(b" " * 100_001) == status(iter([b" " * 60_000] * 2)) == 413
    for depth, wanted in ((90, 200), (101, 400), (40_000, 400)):
        assert status(f'{json.dumps(CHAT)[:-1]}, "x": {"[" * depth}{"]" * depth}}}') == wanted
    assert [status(text) for text in ("", "{", "[]", '{"messages": 1}', '{"a": NaN}')] == [400] * 5
    server.queue.append(slow := Slow(50))
    with ThreadPoolExecutor() as threads:
        first = threads.submit(proxy.chat, ASKED)
        assert slow.started.wait(20)
        with pytest.raises(openai.RateLimitError):
            proxy.chat(ASKED)
        assert proxy.http.get("/health").is_success
    assert first.result().choices


def test_an_uploads_name_is_no_path(proxy):
    Path("secret.txt").write_text("On the disk.")
    for text in ("First version.", "Second version."):
        name = {"name": str(Path("secret.txt").resolve())}
        assert proxy.http.post("/api/documents", params=name, content=text).json()["passages"] == 1
    held = [(entry["source"], entry["text"]) for entry in proxy.items("entries")]
    assert held == [("upload:secret.txt", "Second version.")]
    assert Path("secret.txt").read_text() == "On the disk."
    assert proxy.memory.forget(source="upload:secret.txt") == 1
    got = proxy.http.post("/api/documents?name=a.pdf", content=b"%PDF-broken")
    assert got.status_code == 400
    assert got.json()["error"]["message"].count("/") == 0


@pytest.mark.parametrize("is_hosted", [True, False])
@pytest.mark.slow
def test_schemathesis_finds_no_server_error(server, start, is_hosted):
    server.script = lambda _: "The answer is 1."
    model = "ours" if is_hosted else open_model(ScriptedModel(lambda _: "The answer is 1."))
    proxy = start(model=model, verifier=open_task("numeric"))
    proxy.memory.remember([HINT])
    words = ["run", f"{proxy.url}/openapi.json", "--checks", "not_a_server_error", "--seed", "0"]
    words += ["--max-examples", "20", "--phases", "coverage,fuzzing"]
    words += [] if is_hosted else ["--include-path-regex", "^/v1/|/ask"]
    ran = subprocess.run(
        [Path(sys.executable).with_name("st"), *words], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout
    counts = proxy.http.get("/metrics").text
    assert 'route="/v1/chat/completions",status="200"' in counts
    assert 'status="5' not in counts
