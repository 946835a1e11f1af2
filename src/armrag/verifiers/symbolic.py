"""`math`: the reply is mathematically equal to the reference, as math-verify judges."""

import json
import queue
import subprocess
import sys
import threading
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import IO

from armrag.errors import require_extra
from armrag.records import Problem, Verdict, alternatives
from armrag.verifiers.base import Verifier
from armrag.verifiers.spans import marked_answers

_START_SECONDS = 120


class MathVerifier(Verifier):
    """SymPy can run for ever and cannot be interrupted, so it works in a child process."""

    name = "math"
    guidance = r"Solve the problem step by step. Put the final answer in \boxed{}."

    def __init__(self, seconds: float = 10) -> None:
        require_extra("math", "The math verifier", "math_verify")
        self._seconds = seconds
        self._lock = threading.Lock()
        self._worker: _Worker | None = None

    def ballot(self, extracted: str) -> Hashable | None:
        """The expression, as SymPy prints it."""
        return self._ask(extracted, ())[1]

    def bare_reply(self, problem: Problem) -> str:
        """The answer, in the form that the guidance asks for."""
        return f"\\boxed{{{super().bare_reply(problem).strip('$')}}}"

    def close(self) -> None:
        """End the child process."""
        if self._worker:
            self._worker.stop()
        self._worker = None

    def _extract(self, text: str) -> str | None:
        return next(iter(marked_answers(text)), text).rstrip(". ")

    def _judge(self, extracted: str, problem: Problem) -> Verdict:
        references = tuple(self._extract(text) or "" for text in alternatives(problem.answer))
        correct, _, reason = self._ask(extracted, references)
        return Verdict(correct, extracted, reason)

    def _ask(self, given: str, references: tuple[str, ...]) -> tuple[bool | None, str | None, str]:
        with self._lock:
            try:
                self._worker = self._worker or _Worker()
                line = self._worker.ask(json.dumps([given, references]), self._seconds)
                correct, printed, reason = json.loads(line)
            except queue.Empty:
                self.close()
                return None, None, f"the comparison took over {self._seconds:g} s"
            except (OSError, ValueError):
                self.close()
                return None, None, "math-verify stopped while comparing"
        return correct, printed, reason


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("symbolic_child.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=[self._process.stdout], daemon=True).start()
        self._lines.get(timeout=_START_SECONDS)

    def _read(self, output: IO[str]) -> None:
        with output:
            for line in output:
                self._lines.put(line)
        self._lines.put("")

    def ask(self, request: str, seconds: float) -> str:
        print(request, file=self._process.stdin, flush=True)
        return self._lines.get(timeout=seconds)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        if self._process.stdin:
            with suppress(OSError):
                self._process.stdin.close()
