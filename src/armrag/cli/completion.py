"""Completion of commands, options and paths in a shell."""

from argparse import Namespace

import shtab

from armrag.cli.output import say
from armrag.cli.parser import build_parser
from armrag.cli.tree import commands


def completion(args: Namespace) -> None:
    """`armrag completion`. The script is static, so Tab never starts Python."""
    for command in commands(parser := build_parser()).values():
        for action in command._actions:
            if str(action.metavar).startswith(("FILE", "PATH", "FOLDER", "TARGET")):
                vars(action)["complete"] = shtab.FILE
    say(shtab.complete(parser, args.shell))
