"""The `armrag` command."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

from armrag.cli.parser import build_parser
from armrag.errors import ArmragError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.handler is None:
        parser.print_help(sys.stderr)
        return 2
    try:
        from armrag.cli import output

        module, function = arguments.handler
        reserving = nullcontext() if function == "mcp" else output.reserved_stdout()
        with output.logging_to_stderr(), reserving:
            getattr(import_module(f"armrag.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command to go on.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ArmragError, OSError) as error:
        output.note(f"armrag: {error}")
        return 2 if isinstance(error, InputError) else 1
    return 0


def run() -> None:
    """The console script."""
    status = main()
    if status == 130:  # finished calls are saved already, so do not wait for those under way
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
