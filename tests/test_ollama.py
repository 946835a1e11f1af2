"""The `openai:` client and the proxy, against a real Ollama server."""

import os
import shutil
import subprocess
import time
from functools import partial

import httpx
import openai
import pytest
from serving import teach_and_reuse

from armrag import open_model
from armrag.models import hub

pytestmark = pytest.mark.real_model

MODELFILE = '''FROM ./weights
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
'''


@pytest.fixture
def ollama(program, free_port, tmp_path):
    binary, address = program("ollama"), f"127.0.0.1:{free_port()}"
    environment = os.environ | {
        "HOME": str(tmp_path),
        "OLLAMA_HOST": address,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": "1024",
    }
    shutil.copytree(hub.locate("HuggingFaceTB/SmolLM2-135M-Instruct", ["*.safetensors"]), "weights")
    (tmp_path / "Modelfile").write_text(MODELFILE)
    with open("ollama.log", "w") as log:
        server = subprocess.Popen([binary, "serve"], env=environment, stdout=log, stderr=log)
    try:
        for _ in range(300):
            try:
                httpx.get(f"http://{address}")
                break
            except httpx.TransportError:
                time.sleep(0.2)
        subprocess.run([binary, "create", "smol"], env=environment, check=True, capture_output=True)
        yield ["--model", "openai:smol", "--base-url", f"http://{address}/v1"]
    finally:
        server.terminate()
        server.wait()


def test_learn_then_ask(ollama, cli, jsonl):
    rows = [
        {
            "question": f"What is the capital of {land}?",
            "answer": [city, f"The capital of {land} is {city}."],
        }
        for land, city in [("France", "Paris"), ("Japan", "Tokyo"), ("Italy", "Rome")]
    ]
    words = [*ollama, "--max-tokens", 30]
    report = cli("learn", jsonl("p.jsonl", rows), "--verifier", "exact", *words, "--json").last
    assert report["stored"] >= 1
    streamed = cli("ask", "What is the capital of Spain?", *words)
    assert "Madrid" in streamed.out
    assert "[1] What is the capital of" in streamed.out
    short = cli("ask", "Tell a long story.", *ollama, "--max-tokens", 2, "--json").last
    assert short["cut_off"] is True
    assert short["output_tokens"] == 2
    assert short["answer"] is None
    missing = cli("ask", "Hello?", *ollama, "--model", "openai:absent")
    assert missing.status == 1
    assert "not found" in missing.err


def test_the_proxy_learns(ollama, serve):
    proxy = serve(*ollama)
    assert [model.id for model in proxy.client.models.list()] == ["smol:latest"]
    teach_and_reuse(proxy)


def test_nothing_is_sent_that_ollama_would_cut(ollama, cli, serve):
    assert open_model(ollama[1], base_url=ollama[3]).window == 1024  # it was trained for 8,192
    fits = "Understand everything beforehand. " * 150
    dense = "xq7zk " * 300  # it has more tokens than it seems to
    ask = partial(cli, "ask", *ollama, "--max-tokens", 2, "--json")
    assert 600 < ask(fits).last["prompt_tokens"] < 1024
    assert "holds 1,024" in ask(dense).err
    proxy = serve(*ollama)
    assert proxy.chat(fits, max_tokens=2).usage.prompt_tokens > 600
    with pytest.raises(openai.BadRequestError, match="holds 1,024"):
        proxy.chat(fits, {"role": "assistant", "content": fits}, "Hello?")
    cut = proxy.client.responses.create(model="m", input="Tell a long story.", max_output_tokens=3)
    assert proxy.feedback(cut, correct=True)["entry"] is None
