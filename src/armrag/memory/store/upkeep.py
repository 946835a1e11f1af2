"""Keep an index up to date in a thread, so that no search or write waits for it."""

import logging
import threading
import time
from collections.abc import Callable

from armrag.core.errors import ArmragError

_log = logging.getLogger(__name__)

_SECONDS_AFTER_A_FAULT = 300


class Upkeep:
    """Runs `work` when asked, and again if asked meanwhile. A program's exit waits for it."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._resumes = 0.0
        self.asked = threading.Event()
        self.is_closing = self.is_stopping = False
        """No more entries will come; and the work is to be abandoned."""

    @property
    def is_running(self) -> bool:
        """Whether it is at work."""
        return self._thread is not None

    def ask(self) -> None:
        """Start it, unless it has just failed."""
        with self._lock:
            self.asked.set()
            if not self._thread and time.monotonic() >= self._resumes:
                self._thread = threading.Thread(target=self._run, name="armrag-index", daemon=False)
                self._thread.start()

    def close(self, *, finish: bool) -> None:
        """Wait for the work to end. It can be asked for again afterwards."""
        if thread := self._thread:
            self.is_closing, self.is_stopping = True, not finish
            self.asked.set()
            try:
                thread.join()
            except KeyboardInterrupt:
                self.is_stopping = True
                raise
            self.is_closing = self.is_stopping = False

    def _run(self) -> None:
        try:
            while self._takes_turn():
                self._work()
        except (ArmragError, OSError, RuntimeError, MemoryError) as error:
            self._resumes = time.monotonic() + _SECONDS_AFTER_A_FAULT
            _log.warning(
                "The search index could not be written (%s). Nothing is lost, but searches are "
                "slower. Run armrag doctor.",
                str(error).strip().rstrip(".") or "out of memory",
            )
        finally:
            with self._lock:
                if self._thread is threading.current_thread():
                    self._thread = None

    def _takes_turn(self) -> bool:
        with self._lock:
            if self.is_stopping or not self.asked.is_set():
                self._thread = None
                return False
            self.asked.clear()
            return True
