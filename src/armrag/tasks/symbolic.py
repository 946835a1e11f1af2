"""`math`: the reply is mathematically equal to the reference, as math-verify judges."""

import json
import queue
import re
import subprocess
import sys
import threading
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import IO

from armrag.core.errors import require_extra
from armrag.core.records import Problem, Verdict, alternatives
from armrag.tasks.base import Task
from armrag.tasks.binding.arithmetic import ArithmeticBinder
from armrag.tasks.binding.base import Binder
from armrag.tasks.quantities import in_digits, tidy
from armrag.tasks.spans import marked_answers
from armrag.tasks.units import Unit, differ

_START_SECONDS = 120
_LONGEST_QUANTITY = 200
_VULGAR_FRACTION = re.compile("[\u00bc-\u00be\u2150-\u215e]")
_GAP = r"(?:[ ~\u00a0]|\\[,;: ]|\\text\{ ?(?:and)? ?\})"
_MIXED = re.compile(
    rf"(?<![\w.^/}}])(?<!\d,)(\d{{1,30}})"
    rf"(?:{_GAP}{{1,4}}(?:and )?(\d{{1,30}}) ?/ ?(\d{{1,30}})(?![\d^]|\.\d)"
    rf"|{_GAP}{{0,4}}(?:and )?\\[dt]?frac ?"
    rf"(?:\{{(\d{{1,30}})\}} ?\{{(\d{{1,30}})\}}|(\d)(\d))(?!\^))"
)


class MathTask(Task):
    """SymPy can run for ever and cannot be interrupted, so it works in a child process."""

    name = "math"
    retriever = "structure"
    guidance = r"Solve the problem step by step. Put the final answer in \boxed{}."

    def __init__(self, seconds: float = 10) -> None:
        require_extra("math", "The math verifier", "math_verify")
        self._seconds = seconds
        self._lock = threading.Lock()
        self._worker: _Worker | None = None

    def ballot(self, extracted: str) -> Hashable | None:
        """The expression, as SymPy prints it."""
        return self._ask(extracted, ())[1]

    def binder(self) -> Binder:
        """A calculation can be done again with other numbers."""
        return ArithmeticBinder(self)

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

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        references = tuple(self._extract(text) or "" for text in alternatives(problem.answer))
        unit = _unit(extracted)
        # math-verify drops units, so that 18 m would equal 18 km.
        comparable = tuple(text for text in references if not differ(unit, _unit(text)))
        if not comparable:
            return Verdict(False, extracted, "the unit differs from the reference's")
        correct, _, reason = self._ask(extracted, comparable)
        return Verdict(correct, extracted, reason)

    def _ask(self, given: str, references: tuple[str, ...]) -> tuple[bool | None, str | None, str]:
        request = json.dumps([_plain(given), list(map(_plain, references))])
        with self._lock:
            try:
                self._worker = self._worker or _Worker()
                line = self._worker.ask(request, self._seconds)
                correct, printed, reason = json.loads(line)
            except queue.Empty:
                self.close()
                return None, None, f"the comparison took over {self._seconds:g} s"
            except (OSError, ValueError):
                self.close()
                return None, None, "math-verify stopped while comparing"
        return correct, printed, reason


def _unit(text: str) -> Unit | None:
    found = in_digits(tidy(re.sub(r"(?<!\\)\$", "", text[:_LONGEST_QUANTITY])))
    return found[0].unit if len(found) == 1 else None


def _plain(text: str) -> str:
    """With each mixed number as one fraction, since math-verify misreads 3 1/2."""
    text = _VULGAR_FRACTION.sub(lambda part: tidy(part[0]), text)
    text = text.replace("\u2212", "-").replace("\u2044", "/")
    text = re.sub(r"(?<=\d) and a half\b", " 1/2", text)
    if _unit(text):  # math-verify would multiply by the letters of a unit that it does not know
        text = re.sub(r"(?<=\d) [A-Za-z]{2,20}\Z", "", text)
    return _MIXED.sub(_improper, text)


def _improper(mixed: re.Match[str]) -> str:
    whole, over, under = map(int, filter(None, mixed.groups()))
    if over >= under:
        return mixed[0]
    top = whole * under + over
    # math-verify reads LaTeX among words only within delimiters.
    is_prose = re.match(" [A-Za-z]{2}", mixed.string[mixed.end() : mixed.end() + 3])
    return f"{top}/{under}" if is_prose else f"\\frac{{{top}}}{{{under}}}"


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
