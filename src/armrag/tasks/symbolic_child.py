"""The math verifier's child process: one JSON line in, one out."""

import json
import re
import sys
from typing import Any

from math_verify import parse, verify

_PROSE = re.compile(r"(?<![\\{a-zA-Z])(?!pi |sqrt|sin|cos|tan|log|exp)[a-zA-Z]{2,} |\$|\\[(\[]")
_MEMORY_BYTES = 2 << 30


def _read(text: str) -> Any:
    # Bare LaTeX needs delimiters, or only its last number is read.
    forms = [text, f"\\boxed{{{text}}}"] if _PROSE.search(text) else [f"\\boxed{{{text}}}"]
    return next(filter(None, (parse(form, parsing_timeout=None) for form in forms)), [])


def _compare(given: str, references: list[str]) -> tuple[bool | None, str | None, str]:
    answer = _read(given)
    printed = str(answer[0]) if answer else None
    wanted = list(filter(None, map(_read, references)))
    if not wanted:
        return None, printed, "math-verify cannot read the reference"
    return any(verify(gold, answer, timeout_seconds=None) for gold in wanted), printed, ""


def _serve() -> None:
    _compare("1", ["1"])
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(_compare(*json.loads(line))), flush=True)


if __name__ == "__main__":
    _serve()
