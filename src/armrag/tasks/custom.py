"""A user's own function as a verifier."""

import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from armrag.core.errors import InputError
from armrag.core.records import Problem, Verdict
from armrag.tasks.base import Task


class FunctionTask(Task):
    """Calls `function(reply, answer)` or `function(reply)`, one call at a time.

    A parameter named `question` receives the question, wherever it stands.
    """

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        own_name = getattr(function, "__qualname__", type(function).__name__)
        self.name = name or f"python:{getattr(function, '__module__', '')}:{own_name}"
        self._function = function
        self._lock = threading.Lock()
        parameters = inspect.signature(function).parameters
        self._question_by_name = "question" in parameters
        positional = [
            parameter
            for parameter in parameters.values()
            if parameter.kind in {parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD}
        ]
        others = [parameter for parameter in positional if parameter.name != "question"]
        if not others or any(extra.default is extra.empty for extra in others[2:]):
            raise InputError(f"The verifier {self.name} must take (reply, answer) or (reply).")
        self._question_at = next((i for i, p in enumerate(positional) if p not in others), None)
        self._arguments = len(others[:2])
        self.takes_reference = len(others) > 1
        self.needs_reference = len(others) > 1 and others[1].default is others[1].empty

    def _extract(self, text: str) -> str | None:
        return text

    def _compare(self, extracted: str, problem: Problem) -> Verdict:
        answer = problem.answer if isinstance(problem.answer, str) else list(problem.answer)
        arguments = [extracted, answer][: self._arguments]
        named = {"question": problem.question} if self._question_by_name else {}
        if self._question_at is not None and self._question_at <= len(arguments):
            arguments.insert(self._question_at, named.pop("question"))
        try:
            with self._lock:
                result = self._function(*arguments, **named)
        except (Exception, SystemExit) as error:
            return Verdict(None, extracted, f"{self.name} raised {type(error).__name__}: {error}")
        if isinstance(result, Verdict):
            return result
        if result is None:
            return Verdict(None, extracted, f"{self.name} returned None")
        # Accepts NumPy's booleans, but no text or score that is merely truthy.
        if getattr(result, "ndim", 0) == 0 and result in (True, False):
            return Verdict(bool(result), extracted)
        return Verdict(None, extracted, f"{self.name} returned {result!r:.40}, not True or False")


def load_function(name: str, role: str) -> Callable[..., Any]:
    """The function `python:module:function`. The module may be in the working directory."""
    module, _, function = name.removeprefix("python:").rpartition(":")
    if not module or not function:
        raise InputError(f"Write the {role} {name!r} as python:module:function.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found: Callable[..., Any] = getattr(
            importlib.import_module(module.removesuffix(".py")), function
        )
        inspect.signature(found)
        return found
    except Exception as error:
        raise InputError(
            f"Cannot load the {role} {name} ({type(error).__name__}: {error}). The module must "
            "be in the working directory or on PYTHONPATH."
        ) from error
