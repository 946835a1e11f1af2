"""`local:` models."""

import threading
from collections.abc import Sequence
from functools import cached_property
from os.path import commonprefix
from pathlib import Path
from typing import TYPE_CHECKING

from armrag.errors import ModelError, RequestRefusedError, require_extra
from armrag.models.base import Model, reply_cap
from armrag.models.local.converted import Converted, keep_freed_memory
from armrag.models.local.jobs import Batcher, Finished, Job
from armrag.parallel import as_finished
from armrag.records import Message, Reply, Request

if TYPE_CHECKING:
    from armrag.models.local.chat import ChatFormat


class LocalModel(Model):
    """A hub model or folder, run in this process. Calls from many threads are batched.

    Nothing is downloaded, converted or loaded until it is needed.
    """

    def __init__(
        self,
        name: str,
        *,
        max_tokens: int | None = None,
        window: int | None = None,
        concurrency: int | None = None,
    ) -> None:
        require_extra("local", "A local: model", "ctranslate2", "torch", "transformers", "jinja2")
        self._source = str(Path(name).resolve()) if name and Path(name).is_dir() else name
        self.name = f"local:{self._source}"
        self.max_tokens = reply_cap(max_tokens, window, 512)
        self.concurrency = concurrency or 32
        self._window = window
        self._lock = threading.Lock()
        self._batcher: Batcher | None = None

    @cached_property
    def _converted(self) -> Converted:
        from armrag.models.local.cache import prepare

        # On a thread of its own, so that the OpenMP pool ends with it: see Batcher.
        (converted,) = as_finished(prepare, [self._source], 1)
        return converted

    @cached_property
    def _chat(self) -> "ChatFormat":
        from armrag.models.local.chat import ChatFormat

        return ChatFormat(self._converted.folder)

    @property
    def window(self) -> int:
        """The most tokens that a prompt and its reply may hold."""
        return min(self._window or self._converted.window, self._converted.window)

    def count_tokens(self, messages: Sequence[Message]) -> int:
        """The prompt's exact length."""
        return len(self._chat.encode(messages))

    def generate(self, request: Request) -> Reply:
        """Write one reply."""
        prompt = self._chat.encode(request.messages)
        if len(prompt) >= self.window:
            raise RequestRefusedError(
                f"The prompt has {len(prompt)} tokens, and the window of {self.name} holds "
                f"{self.window}. Shorten the question or the instructions."
            )
        system = [message for message in request.messages[:1] if message["role"] == "system"]
        bare = self._chat.encode([*system, {"role": "user", "content": ""}])
        job = Job(
            prompt=prompt,
            shared=len(commonprefix([prompt[:-1], bare])),  # noqa: RUF071
            max_tokens=min(self.max_tokens, self.window - len(prompt)),
            temperature=request.temperature,
            seed=request.seed % 2**31,
        )
        self._running().submit(job)
        try:
            return self._collect(job, request)
        finally:
            job.cancelled = True

    def close(self) -> None:
        """Unload the weights."""
        with self._lock:
            if self._batcher:
                self._batcher.close()
            self._batcher = None

    def _running(self) -> Batcher:
        with self._lock:
            if self._batcher is None:
                keep_freed_memory()
                self._batcher = Batcher(self._converted.start)
            return self._batcher

    def _collect(self, job: Job, request: Request) -> Reply:
        ids: list[int] = []
        stop, shown = self._chat.stop_text, 0
        while not isinstance(item := job.out.get(), Finished):
            if isinstance(item, Exception):
                raise ModelError(
                    f"{self.name} failed: {item}. If memory ran out, lower --concurrency."
                ) from item
            ids.append(item)
            if not (stop or request.on_text):
                continue
            text = self._chat.decode(ids)
            if stop and stop in text:
                item = Finished(cut_off=False)
                break
            # Hold back half a character, and whatever may turn out to be the stop text.
            safe = len(text.rstrip("\ufffd")) - len(stop or "")
            if request.on_text and safe > shown:
                request.on_text(text[shown:safe])
                shown = safe
        text = self._chat.decode(ids)
        text = text.partition(stop)[0] if stop else text
        if request.on_text and text[shown:]:
            request.on_text(text[shown:])
        return Reply(text, item.cut_off, len(job.prompt), len(ids))
