"""`armrag.toml`, whose keys stand for the options that a command line leaves out."""

import os
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from armrag.cli.tree import commands
from armrag.errors import InputError

FILE = Path("armrag.toml")
ENVIRONMENT = {
    "memory": ["ARMRAG_MEMORY"],
    "model": ["ARMRAG_MODEL"],
    "base_url": ["ARMRAG_BASE_URL", "OPENAI_BASE_URL"],
}
_MOST_BYTES = 1 << 20

Table = dict[str, Any]


def parse(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    """A flag counts first, then the environment, then the command's table, then the file's top."""
    found = commands(parser)
    name = next((name for name in found if name == tuple(words[: len(name)])), None)
    if name is None or {"-h", "--help"} & {*words}:
        return parser.parse_args(words)
    if table := {} if "--no-settings" in words else _read():
        _check(table, found)
    options, lists = _options(found[name]), {}
    for key, value in _for_command(table, name):
        if action := options.get(key):
            action.required = False
            if isinstance(action.default, list):  # argparse would add flags to such a default
                lists[action.dest] = [_value(action, key, each) for each in _listed(value)]
            else:
                action.default = _value(action, key, value)
    for action in options.values():
        given = filter(None, map(os.environ.get, ENVIRONMENT.get(action.dest, ())))
        action.default = next(given, action.default)
    arguments = parser.parse_args(words)
    for dest, values in lists.items():
        if getattr(arguments, dest) is found[name].get_default(dest):
            setattr(arguments, dest, values)
    return arguments


def _read() -> Table:
    if not FILE.is_file():
        return {}
    import tomllib

    from armrag.readers.text import decode

    if FILE.stat().st_size > _MOST_BYTES:
        raise InputError(f"{FILE} is over 1 MB. Give long instructions in a file of their own.")
    try:
        return tomllib.loads(decode(FILE.read_bytes(), str(FILE)))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{FILE} is not valid TOML: {error}. Write lines such as: model = 'local'"
        ) from None


def _check(
    table: Table, found: dict[tuple[str, ...], ArgumentParser], at: Sequence[str] = ()
) -> None:
    """Every key must be a command, or an option of one, even if today's command does not use it."""
    from difflib import get_close_matches

    below = {name: parser for name, parser in found.items() if name[: len(at)] == tuple(at)}
    tables = {name[len(at)] for name in below if len(name) > len(at)}
    keys = {key for parser in below.values() for key in _options(parser)}
    for key, value in table.items():
        known = tables if isinstance(value, dict) else keys
        if _key(key) not in known:
            what = f"[{'.'.join([*at, key])}]" if isinstance(value, dict) else repr(key)
            where = f" under [{'.'.join(at)}]" if at and known is keys else ""
            near = get_close_matches(_key(key), known, 1)
            remedy = f"Did you mean {near[0]}?" if near else "Name options as --help does."
            raise InputError(f"{FILE} has {what}{where}, which armrag does not know. {remedy}")
        if isinstance(value, dict):
            _check(value, below, [*at, _key(key)])


def _for_command(table: Table, name: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The most particular come last."""
    yield from ((_key(key), value) for key, value in table.items() if not isinstance(value, dict))
    for key, value in table.items():
        if isinstance(value, dict) and name and _key(key) == name[0]:
            yield from _for_command(value, name[1:])


def _options(parser: ArgumentParser) -> dict[str, Action]:
    flags = (
        a for a in parser._actions if a.option_strings and a.dest not in {"help", "no_settings"}
    )
    return {_key(action.option_strings[0]): action for action in flags}


def _key(name: str) -> str:
    return name.casefold().replace("_", "-").lstrip("-")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _value(action: Action, key: str, value: Any) -> Any:
    """As if it had been typed after its flag."""
    try:
        if action.nargs == 0:
            if not isinstance(value, bool):
                raise ArgumentTypeError("give true or false, without quotation marks")
            return value
        is_several = str(action.metavar).endswith(",...")
        if isinstance(value, bool) or (isinstance(value, list) and not is_several):
            raise ArgumentTypeError("give one text or number")
        text = ",".join(map(str, _listed(value)))
        if action.choices and text not in action.choices:
            raise ArgumentTypeError(f"give one of {', '.join(action.choices)}")
        return action.type(text) if callable(action.type) else os.path.expanduser(text)
    except ArgumentTypeError as error:
        raise InputError(f"For {key} in {FILE}, {error}.") from None
