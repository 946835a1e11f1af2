"""The `armrag` command."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

from armrag.cli import output, settings
from armrag.cli.parser import build_parser
from armrag.core.errors import ArmragError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        with output.logging_to_stderr():
            arguments = settings.parse(
                parser := build_parser(), sys.argv[1:] if argv is None else argv
            )
            if arguments.handler is None:
                parser.print_help(sys.stderr)
                return 2
            module, function = arguments.handler
            with nullcontext() if function == "mcp" else output.reserved_stdout():
                getattr(import_module(f"armrag.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command to go on.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except MemoryError:
        output.note("armrag: Memory ran out. Use smaller files, or a lower --concurrency.")
        return 1
    except (ArmragError, OSError) as error:
        output.note(f"armrag: {error}")
        return 2 if isinstance(error, InputError) else 1
    return 0


def run() -> None:
    """The console script."""
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if os.environ.get("NO_COLOR"):
        os.environ.setdefault("RAY_COLOR_PREFIX", "0")
    status = main()
    if status == 130:  # finished calls are saved already, so do not wait for those under way
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
