"""Whether a request's prompt fits the model, and how large the model's window is."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from armrag.core.forms import tools_in
from armrag.core.records import Message
from armrag.integrations.proxy.dialects import Dialect, Json
from armrag.models.base import Model, estimate_tokens
from armrag.models.windows import Windows

_THREADS = 64
_ROLES = ("user", "assistant", "tool")


class Room:
    """`windows` may be a model that we run or call, which refuses long prompts itself.

    It may also be a number of tokens, for a server that does so.
    """

    def __init__(self, windows: Windows | Model | int) -> None:
        self._windows = windows
        # Threads of its own, since a server may take minutes to load a model.
        self._threads = ThreadPoolExecutor(_THREADS, "armrag-window")

    async def window(self, body: Json, keys: Mapping[str, str]) -> int | None:
        """That of the model which a request names, if it is known."""
        loop = asyncio.get_running_loop()
        if isinstance(windows := self._windows, int):
            return windows
        if isinstance(windows, Model):
            return await loop.run_in_executor(self._threads, lambda: windows.window)
        return await loop.run_in_executor(self._threads, windows.size, _model(body), keys)

    async def check(self, body: Json, keys: Mapping[str, str], dialect: Dialect) -> None:
        """Raise RequestRefusedError if the upstream would cut the prompt."""
        if isinstance(windows := self._windows, Model | int):
            return

        def check() -> None:
            messages, tools = _as_text(body, dialect), body.get("tools")
            estimate = sum(estimate_tokens(message["content"]) + 5 for message in messages)
            estimate += estimate_tokens(str(tools or ""))
            listed = [tool.to_json() for tool in tools_in(tools)]
            windows.check(_model(body), messages, estimate, keys, listed or None)

        await asyncio.get_running_loop().run_in_executor(self._threads, check)


def _model(body: Json) -> str:
    return str(body.get("model") or "")


def _as_text(body: Json, dialect: Dialect) -> list[Message]:
    asked = dialect.asked(body)
    messages = [Message(role="system", content=asked.instructions)] if asked.instructions else []
    for turn in asked.turns:
        role = turn.role if turn.role in _ROLES else "system" if turn.role else "user"
        if text := turn.written:
            messages.append(Message(role=role, content=text))
    return messages
