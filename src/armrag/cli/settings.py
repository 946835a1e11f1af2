"""`armrag.toml`, whose keys stand for the options that a command line leaves out."""

import codecs
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click

from armrag.cli.harmless import is_harmless
from armrag.core import consent
from armrag.core.errors import InputError
from armrag.core.passwords import without_passwords

FILE = Path("armrag.toml")
_MOST_BYTES = 1 << 20

Table = dict[str, Any]


def place() -> str:
    """What consent is for. A link to an allowed file is not that file: its folder differs."""
    return str(Path.cwd().resolve() / FILE)


class File:
    """It is read once, so that the settings that are used are those that were allowed."""

    def __init__(self, commands: Mapping[tuple[str, ...], click.Command]) -> None:
        if FILE.is_file() and FILE.stat().st_size > _MOST_BYTES:
            raise InputError(f"{FILE} is over 1 MB. Give long instructions in a file of their own.")
        self.content = FILE.read_bytes() if FILE.is_file() else b""
        self._names = {command: name for name, command in commands.items()}
        self._table = _parsed(self.content) if self.content else {}
        self._check(self._table, ())

    def defaults(self, command: click.Command) -> Table:
        """The file's value for each option of one command, as Click's `default_map`."""
        options = _options(command)
        return {
            options[key].name: _value(options[key], key, value)
            for key, value in _for_command(self._table, self._names[command])
            if key in options
        }

    def require_consent(self, context: click.Context) -> None:
        """Refuse a command that would use a risky setting which the user has not allowed."""
        used = {
            name: value
            for name, value in context.params.items()
            if context.get_parameter_source(name) is click.ParameterSource.DEFAULT_MAP
        }
        args = SimpleNamespace(command=context.command.name, **context.params)
        risky = _risky(context.command, used, args)
        if risky and not consent.is_given(place(), self.content):
            raise InputError(
                f"{FILE} sets {', '.join(risky)}. A setting that can run code, send or erase your "
                "data, or let others in needs your consent, and again when the file changes. "
                "If you trust it, run: armrag allow. Or give --no-settings."
            )

    def risky_anywhere(self) -> list[str]:
        """Each setting for which some command may need consent."""
        found = (_risky(command, self.defaults(command), None) for command in self._names)
        return list(dict.fromkeys(setting for risky in found for setting in risky))

    def _check(self, table: Table, at: tuple[str, ...]) -> None:
        """Every key must be a command, or an option of one, even if it is not used today."""
        below = {command: name for command, name in self._names.items() if name[: len(at)] == at}
        tables = {name[len(at)] for name in below.values() if len(name) > len(at)}
        keys = {key for command in below for key in _options(command)}
        for key, value in table.items():
            known = tables if isinstance(value, dict) else keys
            if _key(key) not in known:
                from difflib import get_close_matches

                what = f"[{'.'.join([*at, key])}]" if isinstance(value, dict) else repr(key)
                where = f" under [{'.'.join(at)}]" if at and known is keys else ""
                near = get_close_matches(_key(key), known, 1)
                remedy = f"Did you mean {near[0]}?" if near else "Name options as --help does."
                raise InputError(f"{FILE} has {what}{where}, which armrag does not know. {remedy}")
            if isinstance(value, dict):
                self._check(value, (*at, _key(key)))


def _parsed(content: bytes) -> Table:
    import tomllib

    is_wide = content.startswith(codecs.BOM_UTF16_LE)  # as Windows PowerShell's `>` writes it
    try:
        return tomllib.loads(content.decode("utf-16" if is_wide else "utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{FILE} is not valid TOML: {error}. Write lines such as model = 'local', in UTF-8."
        ) from None


def _risky(command: click.Command, values: Table, args: SimpleNamespace | None) -> list[str]:
    """A setting that repeats the default changes nothing."""
    return [
        f"{key} = {without_passwords(json.dumps(value))}"
        for key, option in _options(command).items()
        if (value := values.get(option.name, ())) not in ((), option.to_info_dict()["default"])
        and not is_harmless(key, value, args)
    ]


def _for_command(table: Table, name: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """The most particular come last."""
    yield from ((_key(key), value) for key, value in table.items() if not isinstance(value, dict))
    for key, value in table.items():
        if isinstance(value, dict) and name and _key(key) == name[0]:
            yield from _for_command(value, name[1:])


def _options(command: click.Command) -> dict[str, click.Option]:
    options = (param for param in command.params if isinstance(param, click.Option))
    return {_key(o.opts[0]): o for o in options if o.name not in ("no_settings", "revoke")}


def _key(name: str) -> str:
    return name.casefold().replace("_", "-").lstrip("-")


def _value(option: click.Option, key: str, value: Any) -> Any:
    """As if it had been typed after its flag."""
    values = value if isinstance(value, list) else [value]
    is_several = option.multiple or str(option.metavar).endswith(",...")
    try:
        if option.is_flag:
            if not isinstance(value, bool):
                raise click.BadParameter("give true or false, without quotation marks.")
            return value
        if any(isinstance(each, bool) for each in values) or (values is value and not is_several):
            raise click.BadParameter("give one text or number.")
        texts = [os.path.expanduser(str(each)) for each in values]
        if isinstance(option.type, click.Choice) and texts[0] not in option.type.choices:
            raise click.BadParameter(f"give one of {', '.join(option.type.choices)}.")
        return tuple(map(option.type, texts)) if option.multiple else option.type(",".join(texts))
    except click.BadParameter as error:
        raise InputError(f"For {key} in {FILE}, {without_passwords(error.message)}") from None
