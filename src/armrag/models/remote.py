"""A model whose replies are written on a Ray cluster."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from typing import Any

from armrag.core.errors import ArmragError
from armrag.core.records import Message, Reply, Request
from armrag.models.base import Conventions, Model
from armrag.models.cluster import Cluster, Job

_QUIET_SECONDS = 0.1
"""A batch that is not full goes once no request has come for this long."""

_Replies = list[Reply | ArmragError]


class RemoteModel(Model):
    """`inner` only measures prompts here. Workers open the model anew, with the same `options`.

    Requests go in batches, since a local model is several times as fast on a batch.
    """

    def __init__(self, inner: Model, address: str, options: Mapping[str, Any]) -> None:
        cluster = Cluster(address, whole_nodes=True)
        self.inner, self.name, self.max_tokens = inner, inner.name, inner.max_tokens
        self.concurrency = inner.concurrency * cluster.slots
        if rate := options.get("requests_per_minute"):
            options = {**options, "requests_per_minute": rate / cluster.slots}
        self._send: Callable[..., Job[_Replies]] = cluster.sender(_generate)
        self._options = tuple(options.items())
        self._waiting: list[tuple[Request, Future[tuple[Job[_Replies], int]]]] = []
        self._lock = threading.Lock()

    @property
    def window(self) -> int:
        """The most tokens that a prompt and its reply may hold."""
        return self.inner.window

    @property
    def conventions(self) -> Conventions:
        """How it is best asked."""
        return self.inner.conventions

    def count_tokens(self, messages: Sequence[Message]) -> int:
        """The prompt's length."""
        return self.inner.count_tokens(messages)

    def prepare(self) -> None:
        """Get ready to measure prompts."""
        self.inner.prepare()

    def generate(self, request: Request) -> Reply:
        """Write one reply. `on_text` receives it whole."""
        sent: Future[tuple[Job[_Replies], int]] = Future()
        with self._lock:
            self._waiting.append((replace(request, on_text=None), sent))
            is_full = len(self._waiting) >= self.inner.concurrency
            if is_full:
                self._flush()
        if not is_full:
            time.sleep(_QUIET_SECONDS)
            with self._lock:
                if self._waiting and self._waiting[-1][1] is sent:
                    self._flush()
        task, place = sent.result()
        if isinstance(reply := task.result()[place], ArmragError):
            raise reply
        if request.on_text:
            request.on_text(reply.text)
        return reply

    def close(self) -> None:
        """The workers let go of their copies when this process ends."""
        self.inner.close()

    def _flush(self) -> None:
        batch, self._waiting = self._waiting, []
        try:
            task = self._send(self.name, self._options, [request for request, _ in batch])
        except Exception as error:  # or the others would wait for ever
            for _, sent in batch:
                sent.set_exception(ArmragError(f"Ray took no task: {error}. Check the cluster."))
        else:
            for place, (_, sent) in enumerate(batch):
                sent.set_result((task, place))


def _generate(name: str, options: tuple[tuple[str, Any], ...], requests: list[Request]) -> _Replies:
    model = _opened(name, options)

    def reply(request: Request) -> Reply | ArmragError:
        try:
            return model.generate(request)
        except ArmragError as error:
            return error

    with ThreadPoolExecutor(len(requests)) as pool:
        return [*pool.map(reply, requests)]


@lru_cache(1)
def _opened(name: str, options: tuple[tuple[str, Any], ...]) -> Model:
    from armrag.models import open_model

    return open_model(name, **dict(options))
