"""Write docs/commands.md from the commands: `python tests/reference.py`."""

from pathlib import Path
from types import SimpleNamespace

import click

from armrag.cli.commands import COMMANDS

FILE = Path(__file__).resolve().parents[1] / "docs/commands.md"
HEAD = """# Commands

This page is made from `--help`. Any option can also stand in [`armrag.toml`](guide.md#settings).
Every command takes `--no-settings`, which ignores that file. All but `completion` take `--json`.
"""
_EVERYWHERE = {"no_settings", "json"}


def parsed(words):
    """What the command would be given. It is not run."""
    (name,) = (name for name in COMMANDS if name == tuple(words[: len(name)]))
    return SimpleNamespace(**COMMANDS[name].make_context(name[-1], words[len(name) :]).params)


def page():
    parts, shared = [HEAD], {}
    for name, command in sorted(COMMANDS.items()):
        shared |= command.sections
        in_sections = {param for section in command.sections.values() for param in section}
        links = [f"[{title}](#options-{title.replace(' ', '-')})" for title in command.sections]
        parts += [
            f"## `{' '.join(name)}`\n",
            f"{command.help}\n",
            f"```sh\n{command.epilog.splitlines()[-1].strip()}\n```\n",
            _table(param for param in command.params if param not in in_sections),
            f"Shared options: {', '.join(links)}.\n" if links else "",
        ]
    for title, params in shared.items():
        parts += [f"## Options: {title}\n", _table(params)]
    return "\n".join(filter(None, parts))


def _table(params):
    context = click.Context(click.Command("armrag"), show_default=True)
    records = (each.get_help_record(context) for each in params if each.name not in _EVERYWHERE)
    rows = [
        f"| `{written.replace('|', ',')}` | {' '.join(meaning.split())} |\n"
        for written, meaning in records
    ]
    return "".join(["| | |\n|---|---|\n", *rows]) if rows else ""


if __name__ == "__main__":
    FILE.write_text(page(), encoding="utf-8")
