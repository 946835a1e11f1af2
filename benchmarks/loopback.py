"""Servers for the proxy's benchmarks. Run by itself, this is an upstream with one fixed reply."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
from aiohttp import web

WORDS, SECONDS_A_WORD = 40, 0.1
HEAD = {"id": "chatcmpl-1", "created": 1, "model": "fixed"}
USAGE = {"prompt_tokens": 20, "completion_tokens": WORDS, "total_tokens": 20 + WORDS}


async def complete(request: web.Request) -> web.StreamResponse:
    """A whole reply comes at once, and a stream takes four seconds."""
    if not (await request.json()).get("stream"):
        message = {"role": "assistant", "content": "word " * WORDS}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        return web.json_response(
            {**HEAD, "object": "chat.completion", "choices": choices, "usage": USAGE}
        )
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for at in range(1, WORDS + 1):
        await asyncio.sleep(SECONDS_A_WORD)
        finish = "stop" if at == WORDS else None
        choices = [{"index": 0, "delta": {"content": "word "}, "finish_reason": finish}]
        await response.write(f"data: {json.dumps({**HEAD, 'choices': choices})}\n\n".encode())
    await response.write(b"data: [DONE]\n\n")
    return response


@contextmanager
def running(*words: object, **environment: str) -> Iterator[tuple[str, int]]:
    """Start a server, whose last word is to be its port. Gives its URL and its process's id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "ARMRAG_T"))}
    process = subprocess.Popen(
        [*map(str, words), str(port)], env=inherited | environment, stdout=subprocess.DEVNULL
    )
    try:
        while process.poll() is None:
            with suppress(httpx.TransportError):
                httpx.get(f"http://127.0.0.1:{port}/", timeout=600)
                break
            time.sleep(0.2)
        else:
            raise SystemExit(f"{words[0]} did not start.")
        yield f"http://127.0.0.1:{port}", process.pid
    finally:
        process.terminate()
        process.wait()


UPSTREAM = (sys.executable, __file__)
SERVE = (sys.executable, "-m", "armrag", "serve")

if __name__ == "__main__":
    application = web.Application()
    application.router.add_post("/v1/chat/completions", complete)
    web.run_app(application, host="127.0.0.1", port=int(sys.argv[1]), backlog=1024)
