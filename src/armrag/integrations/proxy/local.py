"""Answer the APIs' routes from a model that this process runs or calls."""

import asyncio
import base64
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from itertools import groupby
from secrets import randbits
from typing import Any

from armrag.core.calls import calls_text, steps_in
from armrag.core.errors import InputError, NotFoundError
from armrag.core.messages import Attachment, ToolResult, Turn, as_step
from armrag.core.records import Message, Reply, Request, storable
from armrag.integrations.proxy.dialects import CHAT, MESSAGES, RESPONSES, Dialect, Json, reply_cap
from armrag.integrations.proxy.offers import allowed, formats, offered, takes_one_call
from armrag.integrations.proxy.upstream import UpstreamReply, UpstreamRequest
from armrag.integrations.proxy.wire import STREAM_HEADERS, Writer, json_reply, writer_for
from armrag.memory.collection import Memory
from armrag.models import Model, encoders
from armrag.models.base import estimate_tokens

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_UNSUPPORTED = ("functions", "logprobs", "previous_response_id", "conversation")
_ELSEWHERE = "Serve the model with Ollama or vLLM, and give armrag its --base-url."
_MOST_STOPS, _MOST_EMBEDDINGS = 16, 2048
_CHARACTERS_A_TOKEN = 32
"""More than any real text has. A longer prompt is refused before it is read."""


class _StoppedError(Exception):
    """The rest of the reply is not wanted."""


class Local:
    """Text, tool calls and JSON. Embeddings come from the memory's encoder."""

    def __init__(self, model: Model, memory: Memory) -> None:
        self._model, self._memory = model, memory
        self._threads = ThreadPoolExecutor(model.concurrency, "armrag-reply")

    @asynccontextmanager
    async def send(self, request: UpstreamRequest) -> AsyncIterator[UpstreamReply]:
        """Write a reply."""
        body, name = request.body or {}, self._model.name
        listed = {"id": name, "object": "model", "created": 0, "owned_by": "armrag"}
        if request.path.startswith("models"):
            yield json_reply(
                {"object": "list", "data": [listed]} if request.path == "models" else listed
            )
        elif request.path == "embeddings":
            yield json_reply(await asyncio.to_thread(self._embeddings, body))
        elif request.path == "messages/count_tokens":
            asked = await asyncio.to_thread(self._request, MESSAGES, body)
            count = await asyncio.to_thread(self._model.count_tokens, asked.messages)
            tools = estimate_tokens(str(body.get("tools") or ""))
            yield json_reply({"input_tokens": count + tools})
        elif dialect := {each.path: each for each in (CHAT, RESPONSES, MESSAGES)}.get(request.path):
            writer = writer_for(dialect, name, body)
            asked = await asyncio.to_thread(self._request, dialect, body)
            async with aclosing(self._pieces(asked, _stops(body), takes_one_call(body))) as pieces:
                piece = await anext(pieces)  # so that a refusal gets its own status
                if body.get("stream"):
                    yield UpstreamReply(200, STREAM_HEADERS, True, _streamed(writer, piece, pieces))
                else:
                    while not isinstance(piece, Reply):
                        piece = await anext(pieces)
                    yield json_reply(writer.whole(piece))
        else:
            raise NotFoundError(f"A local: model keeps no responses. {_ELSEWHERE}")

    async def close(self) -> None:
        """Start no more replies."""
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _request(self, dialect: Dialect, body: Json) -> Request:
        wanted = [name for name in _UNSUPPORTED if body.get(name)]
        asked, form, tools = dialect.asked(body), offered(body), body.get("tools") or []
        turns = asked.turns
        are_functions = isinstance(tools, list) and len(tools) == len(form.tools or ())
        wanted += ["tools other than functions"] * (not are_functions)
        wanted += ["that format"] * (form.schema is None and bool(formats(body)))
        wanted += ["n"] * (body.get("n") not in (None, 1))
        wanted += ["anything but text"] * any(
            t.has(Attachment) or not (t.role in _ROLES or t.calls or t.has(ToolResult))
            for t in turns
        )
        if wanted:
            raise InputError(f"A local: model does not support {wanted[0]}. {_ELSEWHERE}")
        temperature, seed = body.get("temperature") or 0, body.get("seed")
        if not (turns and isinstance(temperature, int | float) and 0 <= temperature <= 2):
            raise InputError("Give at least one message, and a temperature from 0 to 2.")
        pairs = [("system", asked.instructions)] if asked.instructions else []
        pairs += _as_text(turns)
        while len(pairs) > 1 and pairs[0][0] == pairs[1][0] == "system":  # many templates take one
            pairs[:2] = [("system", f"{pairs[0][1]}\n\n{pairs[1][1]}")]
        if sum(len(text) for _, text in pairs) > _CHARACTERS_A_TOKEN * self._model.window:
            raise InputError(f"The prompt is too long for {self._model.window} tokens. Shorten it.")
        messages = [Message(role=role, content=storable(text)) for role, text in pairs]
        seed = seed if isinstance(seed, int) else randbits(31)
        return Request(messages, temperature, seed, max_tokens=reply_cap(body), form=allowed(body))

    async def _pieces(
        self, request: Request, stops: list[str], takes_one: bool
    ) -> AsyncGenerator[str | Reply]:
        """The text as it is written, and last the whole reply. What may be a call is held back."""
        loop, gone = asyncio.get_running_loop(), threading.Event()
        queue: asyncio.Queue[str | None] = asyncio.Queue()
        text, shown, held_back = "", 0, max(map(len, stops), default=1) - 1

        def on_text(piece: str) -> None:
            nonlocal text, shown
            text += piece
            if gone.is_set() or any(stop in text for stop in stops):
                raise _StoppedError
            if (safe := len(text) - held_back) > shown and request.form.tools is None:
                loop.call_soon_threadsafe(queue.put_nowait, text[shown:safe])
                shown = safe

        def write() -> Reply:
            try:
                reply = self._model.generate(replace(request, on_text=on_text))
            except _StoppedError:
                read = self._model.count_tokens(request.messages)
                reply = Reply(text, False, read, estimate_tokens(text))
            ends = [reply.text.index(stop) for stop in stops if stop in reply.text]
            return replace(reply, text=reply.text[: min(ends)], cut_off=False) if ends else reply

        writing = loop.run_in_executor(self._threads, write)
        writing.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while (piece := await queue.get()) is not None:
                yield piece
            reply = await writing
            if request.form.tools is not None and (steps := steps_in(reply.text)):
                reply = replace(reply, text=calls_text([steps[0][:1]])) if takes_one else reply
            elif rest := reply.text[shown:]:
                yield rest
            yield reply
        finally:
            gone.set()
            writing.cancel()

    def _embeddings(self, body: Json) -> Json:
        texts: Any = body.get("input")
        texts = texts if isinstance(texts, list) else [texts]
        if not (
            0 < len(texts) <= _MOST_EMBEDDINGS and all(isinstance(t, str) and t for t in texts)
        ):
            raise InputError(f"Give input as 1 to {_MOST_EMBEDDINGS:,} texts, none of them empty.")
        encoder, fingerprint = self._memory.encoder.load()
        rows = encoders.encode(encoder, list(map(storable, texts))).astype("<f4")
        is_packed, tokens = (
            body.get("encoding_format") == "base64",
            sum(map(estimate_tokens, texts)),
        )
        values = [base64.b64encode(r.tobytes()).decode() if is_packed else r.tolist() for r in rows]
        return {
            "object": "list",
            "model": fingerprint.name,
            "data": [
                {"object": "embedding", "index": i, "embedding": v} for i, v in enumerate(values)
            ],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }


def _as_text(turns: Sequence[Turn]) -> list[tuple[str, str]]:
    """Each step as one turn of calls, with their results after it in the same order."""
    pairs: list[tuple[str, str]] = []
    runs = [[*run] for _, run in groupby(turns, lambda turn: bool(turn.calls))]
    for run, following in zip(runs, [*runs[1:], []], strict=False):
        parts = (part for turn in following for part in turn.parts)
        results = {part.call_id: part.text for part in parts if isinstance(part, ToolResult)}
        if not run[0].calls:
            said = (t for t in run if t.role in _ROLES and (t.text or not t.has(ToolResult)))
            pairs += [(_ROLES[turn.role], turn.text) for turn in said]
        elif step := as_step(calls := [call for turn in run for call in turn.calls]):
            pairs += [("assistant", calls_text([step]))]
            pairs += [("tool", results.get(call.id, "")) for call in calls]
        else:
            raise InputError("Give each earlier tool call its arguments as a JSON object.")
    return pairs


def _stops(body: Json) -> list[str]:
    stops = body.get("stop") or body.get("stop_sequences") or []
    stops = stops if isinstance(stops, list) else [stops]
    if len(stops) > _MOST_STOPS or not all(isinstance(stop, str) and stop for stop in stops):
        raise InputError(f"Give stop as at most {_MOST_STOPS} texts.")
    return stops


async def _streamed(
    writer: Writer, piece: str | Reply, pieces: AsyncIterator[str | Reply]
) -> AsyncIterator[bytes]:
    yield writer.start()
    while not isinstance(piece, Reply):
        yield writer.piece(piece)
        piece = await anext(pieces)
    yield writer.end(piece)
