"""Stand-ins for tests of plumbing. No accuracy figure comes from these."""

import json
import re
import select
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from armrag import Entry

SMALL_LIMITS = {
    "armrag.memory.store.sqlite.index.INDEXED_FROM": 12,
    "armrag.memory.store.sqlite.indexing.INDEXED_FROM": 12,
    "armrag.memory.store.postgres.index.INDEXED_FROM": 12,
    "armrag.memory.store.sqlite.indexing._FEWEST_NEW": 4,
    "armrag.memory.store.sqlite.indexing._LINGER_SECONDS": 0,
    "armrag.memory.ingestion.reading._BATCH": 4,
}
"""With these, a handful of entries takes the paths that a million do."""


class Hashing:
    def __init__(self, name="hashing", width=16):
        self.name, self.width = name, width

    def encode(self, texts):
        seeds = (zlib.crc32((self.name + text).encode()) for text in texts)
        return [np.random.default_rng(seed).normal(size=self.width) for seed in seeds]


def solved(question, rationale="The answer is 1.", answer="1", **more):
    return Entry(question=question, rationale=rationale, answer=answer, **more)


def sums(count, start=0):
    return [
        {"question": f"What is {n} plus {n + 1}?", "answer": 2 * n + 1}
        for n in range(start, start + count)
    ]


def add_up(messages):
    a, b = map(int, re.findall(r"\d+", messages[-1]["content"])[:2])
    return f"{a} + {b} = {a + b}. The answer is {a + b}."


def hints_in(messages):
    return [message.get("content") for message in messages if message["role"] == "assistant"]


class ScriptedModel:
    name = "scripted"

    def __init__(self, script, **attributes):
        self.script, self.requests = script, []
        vars(self).update(attributes)

    def generate(self, request):
        self.requests.append(request)
        return self.script(request.messages)


@dataclass
class Raw:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Stream:
    events: list
    reset: bool = False


@dataclass
class Slow:
    """Words, one each `pause`, until `count` are sent or the client goes."""

    count: int
    pause: float = 0.02
    started: threading.Event = field(default_factory=threading.Event)
    abandoned: threading.Event = field(default_factory=threading.Event)


def completion(content, finish="stop", **message):
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish,
    }
    return Raw({"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 7}})


def delta(content=None, finish=None, **more):
    return {"choices": [{"delta": {"content": content, **more}, "finish_reason": finish}]}


def error(status, message, headers=None, **more):
    return Raw({"error": {"message": message, **more}}, status, headers or {})


class ScriptedServer(ThreadingHTTPServer):
    """Gives the replies in `queue`, and after those whatever `script` makes of each body.

    Questions about the window are answered from `tells`, by path, and listed only in `probes`.
    """

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.queue, self.bodies, self.requests = [], [], []
        self.tells, self.probes = {}, []
        self.script = lambda body: add_up(body["messages"])

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # clients are killed on purpose


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if self.headers.get("User-Agent") == "armrag-window":
            self._tell(body)
            return
        self.server.bodies.append(body)
        self.server.requests.append((time.monotonic(), self.path, self.headers))
        reply = self.server.queue.pop(0) if self.server.queue else self.server.script(body)
        if isinstance(reply, str):
            events = [*map(delta, re.findall(r"\s*\S+", reply)), delta(finish="stop"), "[DONE]"]
            reply = Stream(events) if body.get("stream") else completion(reply)
        if isinstance(reply, Slow):
            self._dawdle(reply, body.get("stream"))
        elif isinstance(reply, Stream):
            texts = (
                e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in reply.events
            )
            data = "".join(f": keep-alive\r\ndata: {text}\r\n\r\n" for text in texts).encode()
            self._send(200, {"Content-Type": "text/event-stream"}, data, missing=99 * reply.reset)
        elif reply is not None:
            text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
            headers = {"Content-Type": "application/json", **reply.headers}
            self._send(reply.status, headers, text.encode())

    do_GET = do_DELETE = do_POST

    def _tell(self, body):
        self.server.probes.append(self.path)
        told = self.server.tells.get(self.path, error(404, "not found"))
        told = told(body) if callable(told) else told
        told = told if isinstance(told, Raw) else Raw(told)
        self._send(told.status, told.headers, json.dumps(told.body).encode())

    def _dawdle(self, slow, is_streamed):
        slow.started.set()
        if is_streamed:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        for _ in range(slow.count):
            if select.select([self.connection], [], [], slow.pause)[0]:
                slow.abandoned.set()
                return
            if is_streamed:
                self.wfile.write(f"data: {json.dumps(delta('word '))}\n\n".encode())
        if is_streamed:
            self.wfile.write(
                f"data: {json.dumps(delta(finish='stop'))}\n\ndata: [DONE]\n\n".encode()
            )
        else:
            self._send(200, {}, json.dumps(completion("word " * slow.count).body).encode())

    def _send(self, status, headers, data, missing=0):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(data) + missing}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
