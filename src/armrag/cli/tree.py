"""Walk the parser's commands, for settings, completion and the reference."""

from argparse import ArgumentParser, _SubParsersAction


def commands(parser: ArgumentParser) -> dict[tuple[str, ...], ArgumentParser]:
    """Each command that can be run, under its words, such as ("train", "star")."""
    groups = [action for action in parser._actions if isinstance(action, _SubParsersAction)]
    if not groups:
        return {(): parser}
    return {
        (word, *rest): command
        for word, below in groups[0].choices.items()
        for rest, command in commands(below).items()
    }
