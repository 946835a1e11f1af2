"""The `armrag` command. Its modules import nothing heavy at their top, so that --help is quick."""

import io
import os
import sys
from collections.abc import Sequence

import click

from armrag.cli import (  # noqa: F401
    answering,
    care,
    drafting,
    live,
    logs,
    output,
    papers,
    setup,
    solving,
    studies,
    tuning,
    upkeep,
)
from armrag.cli.commands import root
from armrag.core.errors import ArmragError, InputError
from armrag.core.passwords import without_passwords


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        # Click's own `main` would give status 1 for Ctrl-C and for a closed pipe.
        with output.logging_to_stderr(), root.make_context("armrag", words) as context:
            root.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.UsageError as error:
        error.show(message := io.StringIO())
        output.note(without_passwords(message.getvalue().rstrip()))
        return 2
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
    if os.environ.get(setup.COMPLETING):
        root.main(prog_name="armrag", complete_var=setup.COMPLETING)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if os.environ.get("NO_COLOR"):
        os.environ.setdefault("RAY_COLOR_PREFIX", "0")
    status = main()
    if status == 130:  # finished calls are saved already, so do not wait for those under way
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
