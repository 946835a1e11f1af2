"""Verifiers decide what is worth remembering."""

import logging
from collections.abc import Callable
from typing import Any

from armrag.errors import InputError
from armrag.verifiers.base import Verifier
from armrag.verifiers.choice import ChoiceVerifier
from armrag.verifiers.code import CodeVerifier
from armrag.verifiers.custom import FunctionVerifier, load_function
from armrag.verifiers.exact import ExactVerifier
from armrag.verifiers.numeric import NumericVerifier
from armrag.verifiers.symbolic import MathVerifier

__all__ = ["Verifier", "VerifierLike", "open_verifier", "remembered_verifier", "wording_verifier"]

_log = logging.getLogger(__name__)

VerifierLike = str | Verifier | Callable[..., Any]

_PLAIN: dict[str, Callable[[], Verifier]] = {
    "numeric": NumericVerifier,
    "exact": ExactVerifier,
    "choice": ChoiceVerifier,
    "math": MathVerifier,
    "tests": CodeVerifier,
}
_UNCONFINED = "tests:unconfined"
_CHOICES = f"{', '.join(_PLAIN)}, sql:FILE, sql:postgresql://… or python:module:function"


def open_verifier(verifier: VerifierLike) -> Verifier:
    """The verifier that the user names or passes."""
    if isinstance(verifier, Verifier):
        return verifier
    if not isinstance(verifier, str):
        return FunctionVerifier(verifier)
    if verifier in _PLAIN:
        return _PLAIN[verifier]()
    if verifier == _UNCONFINED:
        return CodeVerifier(may_run_unconfined=True)
    if verifier.startswith("python:"):
        return FunctionVerifier(load_function(verifier, "verifier"), verifier)
    if verifier.startswith("sql:"):
        from armrag.verifiers.sql.verifier import SqlVerifier

        return SqlVerifier(verifier.removeprefix("sql:"))
    # Whatever follows a colon may be an address with a password in it.
    raise InputError(f"There is no verifier {verifier.partition(':')[0]!r}. Use {_CHOICES}.")


def remembered_verifier(name: str | None) -> Verifier:
    """The verifier that a collection recorded. A memory cannot make armrag run code."""
    if not name:
        raise InputError(f"Say how to check answers with --verifier: {_CHOICES}.")
    name = _without_waiver(name)
    if name == "tests" or name.startswith("python:"):
        raise InputError(
            f"This collection's verifier runs code, so name it each time: --verifier {name}"
        )
    return open_verifier(name)


def wording_verifier(name: str | None) -> Verifier | None:
    """A collection's verifier, only for wording prompts and reading answers, so it runs no code."""
    if not name or name.startswith("python:"):
        return None
    try:
        return open_verifier(_without_waiver(name))
    except InputError as error:
        _log.warning("Going on without the collection's verifier. %s", error)
        return None


def _without_waiver(name: str) -> str:
    """armrag records no waiver, but a memory may have been written by anyone."""
    return "tests" if name == _UNCONFINED else name
