"""Run slow work in a thread of its own, and pass on what it says until its caller hangs up.

A model may hang for minutes after that, and must not keep other requests from a shared pool.
"""

import asyncio
import json
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress

from fastapi import Request, Response
from fastapi.responses import JSONResponse, StreamingResponse

from armrag.integrations.proxy.dialects import Json
from armrag.integrations.proxy.faults import error_response

Work = Callable[[Callable[[Json], None]], Json]
"""It is given a function by which to say things, which raises once nobody is listening."""


class _HungUpError(Exception):
    pass


async def whole(work: Work) -> Response:
    """Only the result."""
    async with aclosing(_said(work)) as events:
        (result,) = [event["result"] async for event in events if "result" in event]
    return JSONResponse(result)


def lines(work: Work, request: Request) -> Response:
    """A line for each thing that is said. The last is the `result`, or an `error`."""

    async def written() -> AsyncIterator[bytes]:
        try:
            async with aclosing(_said(work)) as events:
                async for event in events:
                    yield f"{json.dumps(event)}\n".encode()
        except Exception as error:
            yield bytes(error_response(error, request.scope).body) + b"\n"

    unbuffered = {"X-Accel-Buffering": "no"}
    return StreamingResponse(written(), media_type="application/x-ndjson", headers=unbuffered)


async def _said(work: Work) -> AsyncGenerator[Json]:
    loop, gone = asyncio.get_running_loop(), threading.Event()
    events: asyncio.Queue[Json | Exception] = asyncio.Queue()

    def say(event: Json | Exception) -> None:
        if gone.is_set():
            raise _HungUpError
        loop.call_soon_threadsafe(events.put_nowait, event)

    def run() -> None:
        with suppress(_HungUpError):
            try:
                say({"result": work(say)})
            except Exception as error:
                say(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while True:
            if isinstance(event := await events.get(), Exception):
                raise event
            yield event
            if "result" in event:
                return
    finally:
        gone.set()
