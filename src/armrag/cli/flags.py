"""The kinds of argument and option, each as a decorator."""

from collections.abc import Callable, Sequence
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

FORMATS = "JSON Lines, JSON, CSV, TSV or xlsx"
MOST = 10**9


def argument(name: str, metavar: str, help: str, **more: Any) -> Decorator:
    """It may be left out if `metavar` is in brackets, and repeated if that ends with dots."""
    more |= {"required": metavar[0] != "[", "nargs": -1 if metavar.endswith("...") else 1}
    return click.argument(name, metavar=metavar, help=help, **_completion(metavar), **more)


def option(names: str, metavar: str, help: str, **more: Any) -> Decorator:
    """An option with a value."""
    return click.option(*names.split(), metavar=metavar, help=help, **_completion(metavar), **more)


def flag(name: str, help: str, default: bool = False) -> Decorator:
    """An option with no value."""
    return click.option(name, is_flag=True, default=default, help=help)


def choice(name: str, choices: Sequence[str], help: str, default: str | None = None) -> Decorator:
    """One of a few words."""
    return click.option(name, type=click.Choice(choices), default=default, help=help)


def whole(name: str, help: str, least: int, most: float = MOST, **more: Any) -> Decorator:
    """A whole number within bounds."""
    return option(name, "N", help, type=_bounded(int, least, most), **more)


def real(name: str, metavar: str, help: str, least: float, most: float, **more: Any) -> Decorator:
    """Any number within bounds."""
    return option(name, metavar, help, type=_bounded(float, least, most), **more)


def _bounded(kind: type[float], least: float, most: float) -> Callable[[str], float]:
    """Click's own ranges let NaN through."""

    def number(text: str) -> float:
        try:
            if least <= (value := kind(text)) <= most:
                return value
        except ValueError:
            pass
        what = "a whole number" if kind is int else "a number"
        bounds = f"of {least:g} or more" if most >= MOST else f"from {least:g} to {most:g}"
        raise click.BadParameter(f"give {what} {bounds}, not {text!r}.")

    return number


def _completion(metavar: str) -> dict[str, Any]:
    is_path = metavar.lstrip("[").startswith(("FILE", "PATH", "FOLDER", "TARGET"))
    return {"shell_complete": click.Path().shell_complete} if is_path else {}
