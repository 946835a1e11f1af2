"""The commands that check and copy a whole memory."""

from contextlib import closing, nullcontext
from dataclasses import asdict
from types import SimpleNamespace

import armrag
from armrag.cli import inputs
from armrag.cli.commands import command
from armrag.cli.flags import argument, flag
from armrag.cli.options import MEMORY, MODEL
from armrag.cli.output import say, say_json, summarise
from armrag.cli.progress import progress
from armrag.core.errors import ArmragError
from armrag.core.records import Finding


@command("doctor", "--model openai:gpt-4o-mini", MEMORY, MODEL)
@flag("--mend", "first rebuild any index that needs it")
def doctor(args: SimpleNamespace) -> None:
    """Check the memory, its index, the encoder and the model, and say how to mend each."""
    with inputs.memory(args) as memory:
        options = {"all_collections": args.collection is None, "mend": args.mend}
        try:
            model = inputs.model(args) if args.model else None
        except ArmragError as error:
            found = [*armrag.diagnose(memory, **options), Finding("model", "fault", str(error))]
        else:
            with closing(model) if model else nullcontext():
                found = armrag.diagnose(memory, model, **options)
    faults, warnings = (sum(f.level == level for f in found) for level in ("fault", "warning"))
    if args.json:
        say_json({"faults": faults, "warnings": warnings, "findings": [*map(asdict, found)]})
    else:
        for finding in found:
            say(f"{finding.level:8} {finding.subject}: {finding.state} {finding.remedy}".rstrip())
        if not args.model:
            say("No model was checked. To check one, give --model.")
    if faults:
        raise ArmragError("Mend each fault above.")


@command("backup", "monday.db", MEMORY)
@argument("file", "FILE", "a new file, which will be a memory in itself")
def backup(args: SimpleNamespace) -> None:
    """Copy the whole memory to a file, even while it is in use."""
    with inputs.memory(args, check_encoder=False) as memory, progress() as show:
        file = armrag.back_up(memory, args.file, on_progress=show)
    size = file.stat().st_size
    text = f"Wrote {file} ({size / 1e6:,.1f} MB). To use it, give it as --memory."
    summarise(args, {"file": str(file), "bytes": size}, text)


@command("transfer", "postgresql://localhost/team --memory armrag.db", MEMORY)
@argument("target", "TARGET", "a path or postgresql://...; --memory is the source")
def transfer(args: SimpleNamespace) -> None:
    """Copy every collection, or one, to another file or PostgreSQL database."""
    with inputs.memory(args, check_encoder=False) as memory, progress() as show:
        copied = armrag.transfer(
            memory, args.target, all_collections=args.collection is None, on_progress=show
        )
    total = sum(copied.values())
    text = f"Copied {total:,} entries, of {', '.join(copied)}. {memory.name} is unchanged."
    summarise(args, {"entries": total, "collections": copied}, text)
