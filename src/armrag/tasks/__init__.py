"""A task poses one kind of work, extracts a reply's answer, runs it and judges it."""

import logging
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from armrag.core.errors import InputError
from armrag.tasks.base import Task
from armrag.tasks.code import CodeTask
from armrag.tasks.custom import FunctionTask, load_function
from armrag.tasks.sql import addresses

__all__ = ["Task", "Verifier", "open_task", "remembered_task", "wording_task"]

_log = logging.getLogger(__name__)

Verifier = str | Task | Callable[..., Any]

_PLAIN = {
    "numeric": "numeric:NumericTask",
    "exact": "exact:ExactTask",
    "choice": "choice:ChoiceTask",
    "call": "structured:CallTask",
    "json": "structured:JsonTask",
    "math": "symbolic:MathTask",
    "tests": "code:CodeTask",
}
"""A new task is a module of this package, and a line here."""
_UNCONFINED = "tests:unconfined"
_SERVERS = tuple(f"sql:{scheme}" for scheme in (*addresses.POSTGRES, *addresses.MYSQL))
_CHOICES = (
    f"{', '.join(_PLAIN)}, sql:FILE, sql:postgresql://…, sql:mysql://… or python:module:function"
)


def open_task(verifier: Verifier) -> Task:
    """The verifier that the user names or passes. Never call it with a name from a memory."""
    if isinstance(verifier, str) and verifier.startswith(_SERVERS):
        addresses.record_as_named(verifier.removeprefix("sql:"))
    return _opened(verifier)


def _opened(verifier: Verifier) -> Task:
    if isinstance(verifier, Task):
        return verifier
    if not isinstance(verifier, str):
        return FunctionTask(verifier)
    if verifier in _PLAIN:
        task: Task = resolve_name(f"{__name__}.{_PLAIN[verifier]}")()
        return task
    if verifier == _UNCONFINED:
        return CodeTask(may_run_unconfined=True)
    if verifier.startswith("python:"):
        return FunctionTask(load_function(verifier, "verifier"), verifier)
    if verifier.startswith("sql:"):
        from armrag.tasks.sql.task import SqlTask

        return SqlTask(verifier.removeprefix("sql:"))
    # Whatever follows a colon may be an address with a password in it.
    raise InputError(f"There is no verifier {verifier.partition(':')[0]!r}. Use {_CHOICES}.")


def remembered_task(name: str | None) -> Task:
    """The verifier that a collection recorded. A memory cannot make armrag run code."""
    if not name:
        raise InputError(f"Say how to check answers with --verifier: {_CHOICES}.")
    name = _without_waiver(name)
    if name == "tests" or name.startswith("python:"):
        raise InputError(
            f"This collection's verifier runs code, so name it each time: --verifier {name}"
        )
    return _reopened(name)


def wording_task(name: str | None) -> Task | None:
    """A collection's verifier, only for wording prompts and reading answers, so it runs no code."""
    if not name or name.startswith("python:"):
        return None
    try:
        return _reopened(_without_waiver(name))
    except InputError as error:
        _log.warning("Going on without the collection's verifier. %s", error)
        return None


def _reopened(name: str) -> Task:
    if name.startswith(_SERVERS):
        addresses.refuse_if_unnamed(name.removeprefix("sql:"))
    return _opened(name)


def _without_waiver(name: str) -> str:
    """armrag records no waiver, but a memory may have been written by anyone."""
    return "tests" if name == _UNCONFINED else name
