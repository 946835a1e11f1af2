"""`armrag.toml`, whose keys stand for the options that a command line leaves out."""

import json
import os
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from armrag.cli import consent, output
from armrag.cli.harmless import is_harmless
from armrag.cli.parser import build_parser
from armrag.cli.tree import commands
from armrag.core.errors import InputError
from armrag.core.passwords import without_passwords

FILE = Path("armrag.toml")
ENVIRONMENT = {
    "memory": ["ARMRAG_MEMORY"],
    "model": ["ARMRAG_MODEL"],
    "base_url": ["ARMRAG_BASE_URL", "OPENAI_BASE_URL"],
}
_MOST_BYTES = 1 << 20
_ONLY_FLAGS = {"help", "no_settings", "revoke"}

Table = dict[str, Any]


def parse(parser: ArgumentParser, words: Sequence[str]) -> Namespace:
    """A flag counts first, then the environment, then the command's table, then the file's top."""
    found = commands(parser)
    name = next((name for name in found if name == tuple(words[: len(name)])), None)
    if name is None or name == ("allow",) or {"-h", "--help"} & {*words}:
        return parser.parse_args(words)
    content = b"" if "--no-settings" in words else _read()
    options = _options(found[name])
    chosen = _chosen(_table(content, found), name, options)
    unusual = _unusual(chosen, options)
    for key, action in options.items():
        if key in chosen:  # no flag gives None, so that will show which were left out
            action.required, action.default = False, None
        given = filter(None, map(os.environ.get, ENVIRONMENT.get(action.dest, ())))
        action.default = next(given, action.default)
    arguments = parser.parse_args(words)
    used = [key for key in chosen if getattr(arguments, options[key].dest) is None]
    for key in used:
        setattr(arguments, options[key].dest, chosen[key])
    risky = [key for key in used if key in unusual and not is_harmless(key, chosen[key], arguments)]
    if risky and not consent.is_given(FILE, content):
        raise InputError(
            f"{FILE} sets {', '.join(_shown(key, chosen[key]) for key in risky)}. A setting that "
            "can run code, send or erase your data, or let others in needs your consent, and again "
            "when the file changes. If you trust it, run: armrag allow. Or give --no-settings."
        )
    return arguments


def allow(args: Namespace) -> None:
    """`armrag allow`."""
    place = str(FILE.absolute())
    if args.revoke:
        consent.revoke(FILE)
        output.summarise(args, {"file": place, "allowed": False}, f"{place} is not allowed now.")
        return
    if not FILE.is_file():
        raise InputError(f"There is no {FILE} here. Run this in the folder that holds it.")
    risky = _risky_anywhere(content := _read())
    consent.give(FILE, content)
    lines = risky or ["Nothing in it needs consent."]
    text = "\n  ".join([f"Allowed {place}, until it changes:", *lines])
    output.summarise(args, {"file": place, "allowed": True, "settings": risky}, text)


def _risky_anywhere(content: bytes) -> list[str]:
    """Each setting for which some command may need consent."""
    found, shown = commands(build_parser()), []
    table = _table(content, found)
    for name, parser in found.items():
        chosen = _chosen(table, name, options := _options(parser))
        unusual = _unusual(chosen, options)
        shown += [_shown(k, chosen[k]) for k in unusual if not is_harmless(k, chosen[k], None)]
    return list(dict.fromkeys(shown))


def _shown(key: str, value: Any) -> str:
    return f"{key} = {without_passwords(json.dumps(value))}"


def _chosen(table: Table, name: Sequence[str], options: dict[str, Action]) -> Table:
    """The file's value for each option of one command."""
    chosen: Table = {}
    for key, value in _for_command(table, name):
        if action := options.get(key):
            if isinstance(action.default, list):
                chosen[key] = [_value(action, key, each) for each in _listed(value)]
            else:
                chosen[key] = _value(action, key, value)
    return chosen


def _unusual(chosen: Table, options: dict[str, Action]) -> list[str]:
    """A setting that repeats the default changes nothing."""
    return [key for key, value in chosen.items() if value != options[key].default]


def _read() -> bytes:
    """Read once, so that the settings that are used are those that were allowed."""
    if not FILE.is_file():
        return b""
    if FILE.stat().st_size > _MOST_BYTES:
        raise InputError(f"{FILE} is over 1 MB. Give long instructions in a file of their own.")
    return FILE.read_bytes()


def _table(content: bytes, found: dict[tuple[str, ...], ArgumentParser]) -> Table:
    if not content:
        return {}
    import tomllib

    from armrag.readers.text import decode

    try:
        table = tomllib.loads(decode(content, str(FILE)))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{FILE} is not valid TOML: {error}. Write lines such as: model = 'local'"
        ) from None
    _check(table, found)
    return table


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
    flags = (a for a in parser._actions if a.option_strings and a.dest not in _ONLY_FLAGS)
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
