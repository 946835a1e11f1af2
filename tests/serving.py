"""A running `armrag serve`, and the official client for it."""

import json
import os
import subprocess
import sys
import threading
import time

import httpx
import openai
import uvicorn

from armrag import Memory
from armrag.integrations.proxy import app, listening


def user(text):
    return {"role": "user", "content": text}


def eventually(check, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


class _Running:
    def connect(self, url):
        self.url = url
        self.http = httpx.Client(base_url=url, timeout=120)
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key="clients-key", max_retries=0)

    def chat(self, *messages, **more):
        messages = [user(each) if isinstance(each, str) else each for each in messages]
        return self.client.chat.completions.create(model="theirs", messages=messages, **more)

    def feedback(self, reply, **verdict):
        got = self.http.post("/v1/feedback", json={"id": getattr(reply, "id", reply), **verdict})
        assert got.status_code == 200, got.text
        return got.json()

    def items(self, path, **query):
        return self.http.get(f"/api/{path}", params=query).json()["items"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.client.close()
        self.stop()


class Command(_Running):
    def __init__(self, *words):
        words = [sys.executable, "-m", "armrag", "serve", "--port", 0, "--json", *words]
        self.process = subprocess.Popen(list(map(str, words)), stdout=subprocess.PIPE)
        self.connect(json.loads(self.process.stdout.readline())["url"])

    def stop(self):
        self.process.kill()
        self.process.communicate()


class InThread(_Running):
    def __init__(self, **settings):
        self.memory = Memory(os.environ.get("ARMRAG_MEMORY", "armrag.db"))
        built = app.build_app(self.memory, app.Settings(**settings))
        listener = listening.bind("127.0.0.1", 0, has_tokens=False)
        self.server = uvicorn.Server(uvicorn.Config(built, log_config=None, ws="none"))
        self.connect(listening.url_of(listener))
        self.thread = threading.Thread(target=self.server.run, args=[[listener]], daemon=True)
        self.thread.start()
        eventually(lambda: self.server.started)

    def stop(self):
        self.server.should_exit = True
        self.thread.join(20)


def teach_and_reuse(proxy):
    """A real model learns a made-up name from a correction, in both APIs."""
    asked, name = "What is the code name of our billing service?", "Marmot"
    first = proxy.chat(asked, max_tokens=24, temperature=0)
    assert name not in first.choices[0].message.content
    taught = proxy.feedback(first, correction=f"The code name of our billing service is {name}.")
    similar = "What is the code name of the billing service?"
    chunks = list(proxy.chat(similar, max_tokens=24, temperature=0, stream=True))
    assert [entry["id"] for entry in chunks[0].armrag["entries"]] == [taught["entry"]]
    assert name in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    options = {"model": "theirs", "input": similar, "max_output_tokens": 24, "temperature": 0}
    with proxy.client.responses.stream(**options) as events:
        response = events.get_final_response()
    assert name in response.output_text
    assert proxy.feedback(response, correct=True)["correct"] is True
