"""The commands that check and copy a whole memory."""

from argparse import Namespace
from contextlib import closing, nullcontext
from dataclasses import asdict

from armrag.cli import inputs
from armrag.cli.output import say, say_json, summarise
from armrag.cli.progress import progress
from armrag.core.errors import ArmragError
from armrag.core.records import Finding
from armrag.learning import exchange
from armrag.studies.diagnosis import diagnose


def doctor(args: Namespace) -> None:
    """`armrag doctor`."""
    with inputs.memory(args) as memory:
        options = {"all_collections": args.collection is None, "mend": args.mend}
        try:
            model = inputs.model(args) if args.model else None
        except ArmragError as error:
            found = [*diagnose(memory, **options), Finding("model", "fault", str(error))]
        else:
            with closing(model) if model else nullcontext():
                found = diagnose(memory, model, **options)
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


def backup(args: Namespace) -> None:
    """`armrag backup`."""
    with inputs.memory(args, check_encoder=False) as memory, progress() as show:
        file = exchange.back_up(memory, args.file, on_progress=show)
    size = file.stat().st_size
    text = f"Wrote {file} ({size / 1e6:,.1f} MB). To use it, give it as --memory."
    summarise(args, {"file": str(file), "bytes": size}, text)


def transfer(args: Namespace) -> None:
    """`armrag transfer`."""
    with inputs.memory(args, check_encoder=False) as memory, progress() as show:
        copied = exchange.transfer(
            memory, args.target, all_collections=args.collection is None, on_progress=show
        )
    total = sum(copied.values())
    text = f"Copied {total:,} entries, of {', '.join(copied)}. {memory.store.name} is unchanged."
    summarise(args, {"entries": total, "collections": copied}, text)
