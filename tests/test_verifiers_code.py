import os
import socket
import sys
from pathlib import Path

import pytest

from armrag import Problem, ProblemFile
from armrag.tasks.code import CodeTask

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="code is confined only on Linux")

DOUBLE = "def double(x):\n    return 2 * x\n"
TESTS = ("assert double(2) == 4", "assert double(3) == 6")


@pytest.fixture
def isolated(program, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(program("bwrap")).parent), prepend=os.pathsep)


@pytest.fixture(params=["bubblewrap", "landlock"])
def _either_way(request, monkeypatch):
    if request.param == "landlock":
        monkeypatch.setenv("PATH", "")
    else:
        request.getfixturevalue("isolated")


def check(code, tests=TESTS, seconds=10, **metadata):
    reply = f"Here:\n```python\n{code}\n```\nUse it so:\n```python\nprint(double(input()))\n```"
    return CodeTask(seconds).judge(reply, Problem("?", tests, metadata=metadata))


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize(
    ("code", "correct", "reason"),
    [
        (DOUBLE, True, ""),
        (DOUBLE + "if __name__ == '__main__':\n    input()", True, ""),
        ("def double(x): return x * x", False, "AssertionError"),
        ("def double(x) return", False, "SyntaxError"),
        ("import sys; sys.exit(0)", False, "SystemExit"),
        ("import os; os._exit(0)", False, "ended before"),
        (DOUBLE + "big = bytearray(3 << 30)", None, "memory"),
        (DOUBLE + "while True: print('x' * 9999)", None, "printed over"),
    ],
)
def test_verdicts(code, correct, reason):
    verdict = check(code)
    assert verdict.correct is correct
    assert reason in verdict.reason


@pytest.mark.usefixtures("_either_way")
def test_time_is_limited_and_keys_are_not_inherited(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    assert check("import os", "assert 'OPENAI_API_KEY' not in os.environ").correct is True
    assert check(DOUBLE + "while True: pass", seconds=1).reason == "the code ran for over 1 s"


@pytest.mark.parametrize(
    "tests",
    [
        "def test_it():\n    assert double(3) == 6",
        "def check(candidate):\n    assert candidate(3) == 6",
        "import unittest\nclass T(unittest.TestCase):\n"
        "    def test_it(self):\n        self.assertEqual(double(3), 6)",
    ],
)
def test_tests_that_are_only_defined_are_run(tests):
    assert check(DOUBLE, tests, entry_point="double").correct is True
    assert check("def double(x): return 0", tests, entry_point="double").correct is False


@pytest.mark.parametrize("tests", ["print(1)", "def never():\n    assert False", "assert ("])
def test_tests_that_prove_nothing_pass_nothing(tests):
    assert check(DOUBLE, tests).correct is None


@pytest.mark.usefixtures("isolated")
def test_bubblewrap_keeps_code_from_files_and_the_network(tmp_path):
    (tmp_path / "private.txt").write_text("mine")
    with socket.create_server(("127.0.0.1", 0)) as listening:
        for line in (
            f"open({str(tmp_path / 'private.txt')!r}).read()",
            f"open({str(tmp_path / 'made.txt')!r}, 'w')",
            f"import socket; socket.create_connection({listening.getsockname()})",
        ):
            assert check(DOUBLE + line).correct is False
    assert not (tmp_path / "made.txt").exists()
    assert check(DOUBLE + "open('scratch.txt', 'w').write('fine')").correct is True


def test_the_model_is_told_the_functions_name():
    posed = CodeTask().pose(Problem("Write a doubler.", TESTS))
    assert TESTS[0] in posed
    assert TESTS[1] not in posed


def test_mbpp_solutions_pass_their_own_tests_and_not_others(data):
    problems = ProblemFile(data / "mbpp/sanitized-mbpp.json", sample=12).read()
    verifier = CodeTask()
    assert all(verifier.judge(problem.rationale, problem).correct for problem in problems)
    assert verifier.judge(problems[0].rationale, problems[1]).correct is False


@pytest.mark.parametrize(
    ("more", "correct"),
    [
        ("def test_other(x, y): assert double(x) == y", None),
        ("class TestDouble:\n    def test_it(self): assert double(3) == 6", False),
        ("def check(candidate): assert candidate(3) == 6", False),
    ],
)
def test_no_test_is_silently_skipped(more, correct):
    assert check("def double(x): return x * x", (TESTS[0], more)).correct is correct


@pytest.mark.parametrize(
    "reply",
    [
        "1. Write:\n   ```python\n   def double(x):\n       return 2 * x\n   ```",
        f"{DOUBLE}\nThis function doubles a number.",
    ],
)
def test_code_is_found_within_prose(reply):
    assert CodeTask().judge(reply, Problem("?", TESTS)).correct
