"""The one cache of model calls. It lets a run that was interrupted go on."""

import threading
import time
from collections.abc import Callable, Sequence
from copy import copy

from armrag.core.answers import Hit
from armrag.core.records import Reply, SavedReply, digest, problem_key
from armrag.memory.collection import Memory
from armrag.models import Model

Written = tuple[Reply, Sequence[Hit], str]
"""A reply, the hints that it may quote, and a digest of its prompt."""


class SavedReplies:
    """One model's, for one purpose. With `fresh`, only those of this run are used again.

    A reply is erased with the hints that it may quote, if those are entries of the memory.
    """

    def __init__(
        self,
        memory: Memory,
        model: Model,
        purpose: str,
        *,
        fresh: bool = False,
        are_hints_stored: bool = True,
    ) -> None:
        self._memory, self._model, self._purpose, self._fresh = memory, model, purpose, fresh
        self.are_hints_stored = are_hints_stored
        self._made: set[str] = set()
        self._clock, self._lock = [time.monotonic()], threading.Lock()

    def of(self, model: Model) -> "SavedReplies":
        """Another model's, in the same run."""
        vars(other := copy(self)).update(_model=model)
        return other

    def key(self, *parts: object) -> str:
        """Names a call by the model, as it now is, and by all else that decides its reply."""
        model = self._model
        return digest(
            self._purpose, model.name, model.conventions.version, model.max_tokens, *parts
        )

    def get(self, key: str) -> SavedReply | None:
        """One that is saved."""
        return None if self._fresh and key not in self._made else self._memory.calls.get(key)

    def reply(self, key: str, question: str, write: Callable[[], Written]) -> SavedReply:
        """The one that is saved, or else a new one."""
        return self.get(key) or self.make(key, question, write)

    def make(self, key: str, question: str, write: Callable[[], Written]) -> SavedReply:
        """Write a reply, and save it."""
        reply, hits, prompt = write()
        hints = tuple(hit.entry.id for hit in hits if self.are_hints_stored)
        self.save(saved := SavedReply(key, problem_key(question), prompt, hints, reply, self.lap()))
        return saved

    def save(self, saved: SavedReply) -> None:
        """Keep one, in place of any under its key."""
        self._memory.calls.save(saved)
        self._made.add(saved.key)

    def lap(self) -> float:
        """The time since the last reply. Calls overlap, but their laps add up to a run's time."""
        with self._lock:
            last, self._clock[0] = self._clock[0], time.monotonic()
            return self._clock[0] - last
