"""Whether the memory can be written, and the replies that could not be kept while it could not."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable

from armrag.core.errors import ArmragError, InputError
from armrag.memory.collection import Memory

_MOST_UNKEPT = 1000
_SECONDS_BETWEEN_CHECKS = 5


class Health:
    """A write is tried now and then, and each time after one has failed."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._lock = memory, threading.Lock()
        self._unkept: OrderedDict[str, Callable[[], object]] = OrderedDict()
        self._next_check = 0.0

    def check(self) -> None:
        """Raise if the memory cannot be written. One that has no file yet is not made."""
        if time.monotonic() >= self._next_check:
            if self._memory.collections() or self._unkept:
                self._memory.checks.check_writable()
            self._next_check = time.monotonic() + _SECONDS_BETWEEN_CHECKS

    def doubt(self) -> None:
        """Something has failed, so check again at the next request."""
        self._next_check = 0.0

    def keep(self, name: str, hold: Callable[[], object]) -> None:
        """Keep a reply. If that fails, it stays in this process until its feedback comes."""
        try:
            hold()
        except InputError:
            raise
        except ArmragError:
            self.doubt()
            with self._lock:
                self._unkept[name] = hold
                if len(self._unkept) > _MOST_UNKEPT:
                    self._unkept.popitem(last=False)
            raise

    def catch_up(self, name: str) -> None:
        """Keep a reply now, if that failed before."""
        with self._lock:
            hold = self._unkept.pop(name, None)
        if hold:
            self.keep(name, hold)
