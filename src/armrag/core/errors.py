"""The one family of errors. Each message names the cause and the remedy."""

from importlib.util import find_spec


class ArmragError(Exception):
    """Something failed that was not the caller's input. The command exits with status 1."""


class InputError(ArmragError):
    """A file, name or option cannot be used as given. The command exits with status 2."""


class NotFoundError(InputError):
    """There is no entry or reply of that id."""


class ConflictError(InputError):
    """Something has changed since the caller saw it, so the caller's own change is not made."""


class ModelError(ArmragError):
    """A model or an embedding endpoint gave no usable reply."""


class RequestRefusedError(ModelError):
    """A server refused one request for its content or length; others may still succeed."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise with the install command unless every module can be imported. Imports nothing."""
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f"{purpose} needs the '{extra}' extra ({module} is missing). "
                f'In a clone of armrag, run: pip install ".[{extra}]"'
            )


def refuse_rows(faults: list[str]) -> None:
    """Raise if any row is at fault, naming the first ten."""
    if faults:
        more = [f"… and {len(faults) - 10} more."] if len(faults) > 10 else []
        lines = [*(f"{fault}." for fault in faults[:10]), *more]
        raise InputError("\n".join([*lines, "Mend or remove each such row, then run again."]))


def some_of(names: list[str], most: int) -> str:
    """For a message: the first few, and how many more there are."""
    more = f" and {len(names) - most} more" if names[most:] else ""
    return ", ".join(names[:most]) + more
