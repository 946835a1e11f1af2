"""Write docs/commands.md from the parser: `python tests/reference.py`."""

from pathlib import Path

from armrag.cli.parser import build_parser
from armrag.cli.tree import commands

FILE = Path(__file__).resolve().parents[1] / "docs/commands.md"
HEAD = """# Commands

This page is made from `--help`. Any option can also stand in [`armrag.toml`](guide.md#settings).
Every command takes `--no-settings`, which ignores that file. All but `completion` take `--json`.
"""
_EVERYWHERE = {"help", "no_settings", "json"}


def page():
    parts, shared = [HEAD], {}
    for name, parser in commands(build_parser()).items():
        positional, own, *groups = parser._action_groups
        shared |= {group.title: group._group_actions for group in groups}
        links = [f"[{g.title}](#options-{g.title.replace(' ', '-')})" for g in groups]
        parts += [
            f"## `{' '.join(name)}`\n",
            f"{parser.description[0].upper()}{parser.description[1:]}.\n",
            f"```sh\n{parser.epilog.splitlines()[-1].strip()}\n```\n",
            _table(positional._group_actions + own._group_actions),
            f"Shared options: {', '.join(links)}.\n" if links else "",
        ]
    for title, actions in shared.items():
        parts += [f"## Options: {title}\n", _table(actions)]
    return "\n".join(filter(None, parts))


def _table(actions):
    rows = []
    for action in (each for each in actions if each.dest not in _EVERYWHERE):
        choices = action.choices and f"{{{','.join(action.choices)}}}"
        value = "" if action.nargs == 0 else action.metavar or choices or action.dest.upper()
        written = f"{', '.join(action.option_strings)} {value}".strip()
        meaning = (action.help or "").removesuffix(" (default: %(default)s)" * (not value))
        rows.append(f"| `{written}` | {meaning % vars(action)} |\n")
    return "".join(["| | |\n|---|---|\n", *rows]) if rows else ""


if __name__ == "__main__":
    FILE.write_text(page(), encoding="utf-8")
