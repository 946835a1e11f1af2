"""The commands that set up a folder and a shell."""

from types import SimpleNamespace

import click

from armrag.cli import settings
from armrag.cli.commands import COMMANDS, command, root
from armrag.cli.flags import argument, flag
from armrag.cli.options import JSON
from armrag.cli.output import say, summarise
from armrag.core import consent
from armrag.core.errors import InputError

COMPLETING = "_ARMRAG_COMPLETE"
_SHELLS = ("bash", "zsh", "fish", "powershell")


@command("allow", "", JSON)
@flag("--revoke", "take that back")
def allow(args: SimpleNamespace) -> None:
    """Let this folder's armrag.toml, as it is now, run code and name servers."""
    place = settings.place()
    if args.revoke:
        consent.revoke(place)
        summarise(args, {"file": place, "allowed": False}, f"{place} is not allowed now.")
        return
    if not settings.FILE.is_file():
        raise InputError(f"There is no {settings.FILE} here. Run this in the folder that holds it.")
    risky = (file := settings.File(COMMANDS)).risky_anywhere()
    consent.give(place, file.content)
    lines = risky or ["Nothing in it needs consent."]
    text = "\n  ".join([f"Allowed {place}, until it changes:", *lines])
    summarise(args, {"file": place, "allowed": True, "settings": risky}, text)


@command("completion", "bash >> ~/.bashrc")
@argument("shell", "SHELL", f"one of {', '.join(_SHELLS)}", type=click.Choice(_SHELLS))
def completion(args: SimpleNamespace) -> None:
    """Write a script that completes commands and options in your shell."""
    from click.shell_completion import get_completion_class

    completer = get_completion_class(args.shell)
    assert completer
    say(completer(root, {}, "armrag", COMPLETING).source())
