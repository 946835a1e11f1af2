"""How a function becomes a command. Its docstring is its help."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace

import click

from armrag import __version__
from armrag.cli import output, settings
from armrag.cli.options import NO_SETTINGS, Section

_TAKE_SEVERAL = {"--digits", "--corpus"}
_FLAG = re.compile(r"-[^\s\d.]\S*")


class Command(click.Command):
    """Takes its defaults from armrag.toml, and shows its options in sections."""

    sections: dict[str, list[click.Parameter]]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A flag counts first, then the environment, then the file."""
        if ctx.resilient_parsing:  # a shell is completing a word
            return super().parse_args(ctx, args)
        if {"-h", "--help"} & {*args} or "--no-settings" in args or self.name == "allow":
            return super().parse_args(ctx, self._unambiguous(ctx, args))
        file = settings.File(COMMANDS)
        ctx.default_map = file.defaults(self)
        rest = super().parse_args(ctx, self._unambiguous(ctx, args))
        file.require_consent(ctx)
        return rest

    def invoke(self, ctx: click.Context) -> None:
        """Only MCP's library may write to standard output by itself."""
        assert self.callback
        with nullcontext() if self.name == "mcp" else output.reserved_stdout():
            self.callback(SimpleNamespace(**ctx.params))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Its own options, then each shared section."""
        shared = {param for section in self.sections.values() for param in section}
        own = [p for p in self.get_params(ctx) if p.param_type_name == "option" and p not in shared]
        for title, params in {"options": own, **self.sections}.items():
            with formatter.section(title.capitalize()):
                formatter.write_dl([row for p in params if (row := p.get_help_record(ctx))])

    def _unambiguous(self, ctx: click.Context, words: list[str]) -> list[str]:
        """The flags, each with one value, and then the arguments.

        Click alone would refuse `--digits 3 4` and the question "-5 plus 3?", and would take the
        second word of `--memory --json` for a path.
        """
        options = (p for p in self.params if isinstance(p, click.Option) and not p.is_flag)
        valued = {option.opts[0] for option in options}
        end = words.index("--") if "--" in words else len(words)
        flags, arguments, taker = [], [], None
        for word, following in zip(words[:end], [*words[1:], "--"], strict=False):
            name, equals, value = word.partition("=")
            if name in valued:
                if not equals and _is_flag(following, valued):
                    ctx.fail(f"Option {name!r} requires an argument.")
                flags += [name, value] if equals else []
                taker = None if equals else name
            elif _is_flag(word, valued):
                flags, taker = [*flags, word], None
            elif taker:
                flags += [taker, word]
                taker = taker if taker in _TAKE_SEVERAL else None
            else:
                arguments.append(word)
        return [*flags, "--", *arguments, *words[end + 1 :]]


def _is_flag(word: str, valued: set[str]) -> bool:
    return bool(_FLAG.fullmatch(word)) or word.partition("=")[0] in valued


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="Options follow the command, or stand in armrag.toml. See armrag COMMAND --help.",
)
@click.version_option(__version__, message="armrag %(version)s")
def root() -> None:
    """A memory that makes a frozen language model better with use."""


COMMANDS: dict[tuple[str, ...], click.Command] = {}
"""Each command that can be run, under its words, such as ("train", "star")."""
_FAMILIES = {
    "train": "Fit a retriever, a condenser or a language model.",
    "generate": "Write practice problems as JSON Lines.",
    "reproduce": "Run a paper's protocol.",
}
_GROUPS = {name: click.Group(name, help=text, short_help=text) for name, text in _FAMILIES.items()}
root.commands.update(_GROUPS)


def command(name: str, example: str, *shared: Section) -> Callable[[Callable[..., None]], Command]:
    """Add a command, which also takes the `shared` options."""

    def add(function: Callable[..., None]) -> Command:
        *family, word = name.split()
        epilog = f"\b\nExample:\n  armrag {name} {example}"
        made = click.command(word, Command, epilog=epilog, short_help=function.__doc__)(function)
        made.sections = {}
        for section in (*shared, NO_SETTINGS):
            for title, add_option in section:
                add_option(made)
                if title:
                    made.sections.setdefault(title, []).append(made.params[-1])
        (_GROUPS[family[0]] if family else root).add_command(made)
        COMMANDS[*family, word] = made
        return made

    return add
