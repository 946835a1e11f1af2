"""`tests`: the reply's Python passes the reference's tests."""

import ast
import re
import textwrap
from collections.abc import Hashable

from armrag.core.records import Problem, Verdict, alternatives
from armrag.tasks.base import Task
from armrag.tasks.sandbox import confinement, run_tests
from armrag.tasks.spans import fenced_blocks

_DEFINITION = re.compile(r"^(?:def|class|async def|import|from) |^\w+ *=", re.MULTILINE)
_UNPARSABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


class CodeTask(Task):
    """The reference is Python too: assertions, `test_…` functions or a `check(candidate)`."""

    name = "tests"
    answer_fields = ("testlist", "tests", "test")
    guidance = "Reply with the complete Python code in one fenced block, without tests."

    def __init__(self, seconds: float = 10, *, may_run_unconfined: bool = False) -> None:
        self._seconds, self._is_waived = seconds, may_run_unconfined

    def audit(self, problem: Problem) -> Verdict:
        """Also refuses a machine that cannot confine code, since audits precede any model call."""
        confinement(is_waived=self._is_waived)
        return super().audit(problem)

    def ballot(self, extracted: str) -> Hashable | None:
        """The program, without its layout and comments."""
        try:
            return ast.dump(ast.parse(extracted))
        except _UNPARSABLE:
            return None

    def pose(self, problem: Problem) -> str:
        """The question, with the first assertion if that shows a name which the question lacks."""
        for line in _tests(problem).splitlines():
            if line.startswith("assert"):
                called = set(re.findall(r"(?<![\w.])(\w+)\(", line))
                if all(f"{name}(" in problem.question for name in called):
                    break
                return f"{problem.question}\nIt should pass this test:\n{line}"
        return problem.question

    def bare_reply(self, problem: Problem) -> str:
        """The solution, since tests are no answer."""
        return problem.rationale

    def _extract(self, text: str) -> str | None:
        languages = {"", "py", "python", "python3"}
        blocks = [
            textwrap.dedent(code) for language, code in fenced_blocks(text) if language in languages
        ]
        # Blocks that only show the code in use are left out; a later definition wins.
        defining = [code for code in blocks if re.search(r"\b(?:def|class|lambda|import)\b", code)]
        if blocks:
            return "\n".join(defining or blocks[-1:]).strip("\n")
        start = _DEFINITION.search(text)
        return _without_closing_prose(text[start.start() :]) if start else None

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        if not (audit := self._audit(problem)).correct:
            return Verdict(None, extracted, audit.reason)
        entry_point = str(problem.metadata.get("entry_point", ""))
        command = confinement(is_waived=self._is_waived)
        correct, reason = run_tests(extracted, _tests(problem), entry_point, self._seconds, command)
        return Verdict(correct, extracted, reason)

    def _audit(self, problem: Problem) -> Verdict:
        try:
            tree = ast.parse(_tests(problem))
        except _UNPARSABLE as error:
            return Verdict(False, reason=f"its tests are not valid Python ({error})")
        for node in ast.walk(tree):
            method = node.attr if isinstance(node, ast.Attribute) else ""
            if isinstance(node, ast.Assert | ast.Raise) or method.startswith("assert"):
                return Verdict(True)
        return Verdict(False, reason="its tests assert nothing")


def _without_closing_prose(code: str) -> str:
    return (
        re.split(r"\n(?=[A-Z][a-z']*,? [a-z]+ [a-z`]+\b)", code)[0] if '"""' not in code else code
    )


def _tests(problem: Problem) -> str:
    return "\n".join(alternatives(problem.answer))
