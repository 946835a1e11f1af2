"""The program that runs inside the sandbox. It reads its task from standard input."""

import errno
import inspect
import json
import os
import resource
import sys
import types
import unittest
from contextlib import suppress
from typing import Any


def _run(code: str, tests: str, entry_point: str) -> None:
    module = sys.modules["solution"] = types.ModuleType("solution")
    names: dict[str, Any] = vars(module)
    exec(compile(code, "<reply>", "exec"), names)
    written = dict(names)
    compiled = compile(tests, "<tests>", "exec")
    exec(compiled, names)
    # Tests that are only defined would pass by never running.
    for name, value in list(names.items()):
        if written.get(name) is value:
            continue
        if isinstance(value, type) and issubclass(value, unittest.TestCase):
            unittest.defaultTestLoader.loadTestsFromTestCase(value).debug()
        elif inspect.isfunction(value) and name.startswith("test"):
            _call(value)
        elif isinstance(value, type) and name.startswith("Test"):
            for method in (method for method in dir(value) if method.startswith("test")):
                _call(getattr(value(), method))
        elif name == "check" and (entry_point or tests.count("check(") == 1):
            own = [v for v in written.values() if getattr(v, "__module__", "") == "solution"]
            if not entry_point and len(own) != 1:
                raise _CannotRunError("check(candidate) needs an entry_point field")
            value(names[entry_point] if entry_point else own[0])


class _CannotRunError(Exception):
    pass


def _call(test: Any) -> None:
    if inspect.signature(test).parameters or inspect.iscoroutinefunction(test):
        raise _CannotRunError(f"{test.__name__} needs a test runner; write plain assertions")
    test()


def _main() -> None:
    task = json.load(sys.stdin)
    limits = (
        (resource.RLIMIT_AS, task["memory"]),
        (resource.RLIMIT_FSIZE, task["output"]),
        (resource.RLIMIT_CPU, task["seconds"]),
        (resource.RLIMIT_CORE, 0),
    )
    for limit, value in limits:
        with suppress(ValueError):  # macOS has no limit on address space
            resource.setrlimit(limit, (value, value))

    asserted = False

    def watch(frame: types.FrameType, _event: str, _argument: Any) -> Any:
        nonlocal asserted
        if asserted or frame.f_code.co_filename != "<tests>":
            return None
        line = lines[frame.f_lineno - 1] if 0 < (frame.f_lineno or 0) <= len(lines) else ""
        if "assert" in line or "raise" in line or line.lstrip().startswith("if "):
            asserted = "__name__" not in line
        if asserted:
            sys.settrace(None)
        return watch

    lines = task["tests"].split("\n")
    try:
        sys.settrace(watch)
        _run(task["code"], task["tests"], task["entry_point"])
        report = "passed" if asserted else "unchecked no assertion was run"
    except _CannotRunError as error:
        report = f"unchecked {error}"
    except MemoryError:
        report = "unchecked the code ran out of memory"
    except BaseException as error:
        report = f"failed {type(error).__name__}: {error!s:.200}".rstrip(": ")
        if isinstance(error, OSError) and error.errno == errno.ENOSYS:
            report = "unchecked the code needs a system call that the sandbox withholds"
    with suppress(Exception):
        sys.stdout.flush()
    os.write(2, f"\n{task['proof']} {report}\n".encode(errors="replace"))
    os._exit(0)


if __name__ == "__main__":
    _main()
