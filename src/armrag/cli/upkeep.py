"""The commands that need no model."""

from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import asdict
from types import SimpleNamespace

import armrag
from armrag.cli import inputs, output, served
from armrag.cli.commands import command
from armrag.cli.flags import FORMATS, argument, choice, flag, option
from armrag.cli.options import (
    FORM,
    HOPS,
    MEMORY,
    MODEL,
    OWNER,
    PRICES,
    RAY,
    RETRIEVAL,
    ROWS,
    VECTORS,
    VERIFIER,
)
from armrag.cli.output import counted, note, say, say_json, say_table, summarise
from armrag.cli.progress import progress
from armrag.core.answers import chain_of
from armrag.core.errors import InputError

_MOST_GROUPS = 30
_VERDICTS = {True: "right", False: "wrong", None: "could not check"}


@command("search", '"return period" -k 5', MEMORY, OWNER, RETRIEVAL, HOPS, MODEL, ROWS)
@argument("text", "[TEXT]", "the query")
@option("--from file", "FILE", "a file of questions")
@choice("--kind", ["rationale", "passage"], "only entries of this kind")
def search(args: SimpleNamespace) -> None:
    """Show the entries nearest to a text."""
    with inputs.memory_to_read(args) as memory, ExitStack() as stack:
        retriever = args.retriever or memory.settings().get("retriever", "dense")
        needs_model = retriever == "obfuscated-model" or args.condenser == "model"
        model = stack.enter_context(closing(inputs.model(args))) if needs_model else None
        for query in inputs.questions(args):
            rewritten = None
            if retriever.startswith("obfuscated"):
                rewritten = armrag.obfuscate(query, model if retriever.endswith("model") else None)
            hits = memory.search(
                query,
                **inputs.retrieval(args),
                kind=args.kind,
                rewritten=rewritten,
                hops=args.hops,
                condenser=model if args.condenser == "model" else args.condenser,
            )
            chain = chain_of(hits)
            if args.json:
                shown: dict[str, object] = {"rewritten": rewritten} if rewritten else {}
                shown |= {"chain": [*map(asdict, chain)]} if args.hops > 1 else {}
                say_json({"query": query, **shown, "hits": [hit.to_json() for hit in hits]})
                continue
            if args.file:
                say(f"\nQuery: {query}")
            if rewritten:
                say(f"Searched for: {rewritten}")
            if chain:
                output.say_chain(chain)
                say()
            output.say_hits(hits)
            if not hits:
                note(f"Nothing found in collection {memory.collection!r} of {memory.name}.")


@command("add", "handbook/ prices.csv", MEMORY, OWNER, VECTORS, RAY)
@argument("paths", "PATH...", f"text, Markdown, HTML, PDF, DOCX, PPTX, {FORMATS}")
@flag("--sync", "also erase files that are no longer in these folders")
@option("--encoding", "NAME", "the text files' encoding, if it is guessed wrongly")
def add(args: SimpleNamespace) -> None:
    """Store files and folders as passages."""
    with inputs.memory(args) as memory, progress("passages") as show:
        added = memory.add(
            *args.paths,
            sync=args.sync,
            encoding=args.encoding,
            vectors=args.vectors,
            ray=args.ray,
            on_progress=show,
        )
    others = {
        f"{counted(added.removed, 'outdated passage')} removed": added.removed,
        f"{counted(added.retired, 'passage')} retired": added.retired,
        f"{counted(added.restored, 'passage')} restored": added.restored,
        f"{counted(added.unchanged, 'file')} unchanged": added.unchanged,
        f"{counted(added.reread, 'file')} read again by a newer reader": added.reread,
        f"{counted(len(added.unread), 'warning')} above": added.unread,
    }
    passages = counted(added.passages, "new passage")
    text = f"Stored {passages} from {counted(added.documents, 'document')}"
    more = "".join(f"; {what}" for what, is_any in others.items() if is_any)
    summarise(args, asdict(added), f"{text}{more}.")


@command("export", "--collection support > support.jsonl", MEMORY, OWNER)
@choice("--format", ["entries", "chat"], "chat: a collection as fine-tuning messages", "entries")
def export(args: SimpleNamespace) -> None:
    """Write every entry, or one collection's, as JSON Lines."""
    with inputs.memory(args) as memory:
        written = 0
        entries = armrag.export_entries(memory, all_collections=args.collection is None)
        for row in armrag.export_chats(memory) if args.format == "chat" else entries:
            say_json(row)
            written += 1
    if not written:
        note(f"There is nothing to export. Check --memory ({memory.name}) and --collection.")


@command("forget", "--source handbook/old.pdf", MEMORY)
@argument("ids", "[ID]...", "as search and ask show them")
@option("--source", "PATH", "every entry that came from this file or folder")
@flag("--replies", "every reply that awaits feedback or a rerun")
@option("--owner", "NAME", "alone: all that is this owner's; else: only theirs")
@flag("--all", "the whole of the collection that --collection names")
def forget(args: SimpleNamespace) -> None:
    """Erase entries, leaving no trace in the files."""
    is_particular = bool(args.ids or args.source is not None or args.replies)
    if not (is_particular or args.owner is not None or args.all):
        raise InputError("Say what to forget: ids, --source PATH, --replies, --owner or --all.")
    if args.all and (is_particular or args.owner is not None or args.collection is None):
        raise InputError("To erase a collection, give only --all and --collection NAME.")
    with inputs.memory_to_read(args) as memory:
        was_cut_short, names = memory.checks.is_unscrubbed(), memory.collections()
        if is_particular or args.all:
            forgotten = memory.forget(
                *args.ids, source=args.source, replies=args.replies, everything=args.all
            )
        else:  # a customer leaves every collection, unless one is named
            chosen = names if args.collection is None else [memory.collection]
            forgotten = sum(_forget_owner(memory, name) for name in chosen)
        is_known = (args.replies or args.all) and memory.collection in names
        if not (forgotten or is_known or was_cut_short):
            raise InputError(
                f"Nothing in {memory.name} matched, so nothing was forgotten. Check the id, "
                "path or owner, and --collection. An owner's file needs --owner too."
            )
    summarise(args, {"forgotten": forgotten}, f"Forgot {counted(forgotten, 'entry')}.")


def _forget_owner(memory: "armrag.Memory", collection: str) -> int:
    with armrag.Memory(memory.path, collection) as part:
        return part.forget(owner=memory.owner)


@command("stats", "--price 0.15,0.6", MEMORY, OWNER, PRICES)
def stats(args: SimpleNamespace) -> None:
    """Count a collection's entries, and show how reuse and each stage are doing."""
    from armrag.studies.diagnosis import reuse_state
    from armrag.studies.evaluation.traffic import by_stage

    with inputs.memory(args) as memory:
        traffic = by_stage(memory, inputs.prices(args))
        found = memory.stats()
        found.update(reuse=reuse_state(memory), traffic=traffic)
    shown = found | {
        "origins": ", ".join(f"{count} {origin}" for origin, count in found["origins"].items()),
        "instructions": found["instructions"] and f"{len(found['instructions'])} characters",
        "collections": ", ".join(found["collections"]),
        "hints": "" if found["hints"] else "off, since tune found that they do not help",
        "groups": "",
        "reuse": served.reuse_line(found["reuse"]),
        "traffic": "",
        "doubted": f"{found['doubted']}; see armrag feedback --doubted" if found["doubted"] else "",
    }
    lines = (f"{name:13}{value}" for name, value in shown.items() if value not in (None, ""))
    summarise(args, found, "\n".join(lines))
    if not args.json:
        served.say_traffic(traffic)
    if not args.json and (groups := found["groups"]):
        say()
        rows = [
            [each["group"], str(each["size"]), _rate(each["solved"], each["tried"])]
            for each in groups[:_MOST_GROUPS]
        ]
        say_table([["group", "size", "solved by the model"], *rows])
        if more := len(groups[_MOST_GROUPS:]):
            say(f"--json lists {more} smaller groups too.")


def _rate(solved: int, tried: int) -> str:
    return f"{solved} of {tried}, {solved / tried:4.0%}" if tried else "not tried"


@command("train structure", "--collection sums", MEMORY)
@option("--shapes", "python:module:function", "your own reading of a solution")
def train_structure(args: SimpleNamespace) -> None:
    """Learn from the rationales to foresee how a question will be solved."""
    from armrag.tasks.custom import load_function

    with inputs.memory_to_read(args) as memory:
        found = memory.train_structure(args.shapes and load_function(args.shapes, "shape function"))
    text = (
        f"Fitted on {found.problems} problems in {found.groups} groups, in {found.seconds:g} s.\n"
        f"With a problem left out, its hits' likeness to it in shape is "
        f"{found.structure_likeness:.2f}, against {found.dense_likeness:.2f} for dense.\n"
        "To use it: --retriever structure. To see whether answers gain: armrag tune"
    )
    summarise(args, asdict(found), text)


@command("grade", "replies.jsonl --verifier numeric", MEMORY, VERIFIER, FORM, ROWS)
@argument("file", "FILE", f"outputs and answers, as {FORMATS}")
@option("--output-field", "NAME", "the field that holds the output")
def grade(args: SimpleNamespace) -> None:
    """Check each row's output against its answer."""
    from armrag.tasks.choosing import TaskChoice

    with inputs.memory(args) as memory:
        verifier = TaskChoice(args.verifier, inputs.form(args)).to_judge(memory.settings())
    totals: Counter[str] = Counter()
    for row, verdict in armrag.grade(inputs.problem_file(args), verifier):
        word = _VERDICTS[verdict.correct]
        totals[word] += 1
        if args.json:
            say_json({"line": row.line, **asdict(verdict)})
        else:
            read = " ".join((verdict.extracted or "").split())[:60]
            reason = f"({verdict.reason})" if verdict.reason else ""
            say(f"line {row.line}: {word}  {read}  {reason}".rstrip())
    (note if args.json else say)(", ".join(f"{totals[word]} {word}" for word in _VERDICTS.values()))


@command("verify", "--verifier sql:shop.db --dry-run", MEMORY, VERIFIER)
@flag("--restore", "also bring back retired ones that pass")
@flag("--dry-run", "report, and change nothing")
@option(
    "--rename",
    "OLD=NEW",
    "mend the queries for a renamed TABLE or TABLE.COLUMN; may be repeated",
    multiple=True,
)
def verify(args: SimpleNamespace) -> None:
    """Check stored rationales again, and retire those that now fail."""
    rename: dict[str, str] = {}
    for pair in args.rename:
        old, _, new = (part.strip() for part in pair.partition("="))
        if not (old and new) or rename.setdefault(old, new) != new:
            raise InputError(f"Write --rename {pair} as OLD=NEW, with one NEW for each OLD.")
    with inputs.memory_to_read(args) as memory, progress() as show:
        found = armrag.verify(
            memory,
            args.verifier,
            restore=args.restore,
            rename=rename,
            dry_run=args.dry_run,
            on_progress=show,
        )
    groups = {"retired": found.retired, "restored": found.restored, "unchecked": found.unchecked}
    groups |= {"mended": found.mended} if rename else {}
    counts = {name: len(group) for name, group in groups.items()}
    reasons = Counter(found.unchecked.values()).most_common(5)
    lines = [
        *(f"{name}: mended as {new}" for name, new in found.mended.items()),
        *(f"{name}: retired: {reason}" for name, reason in found.retired.items()),
        *(f"Could not check {counted(n, 'entry')}: {reason}" for reason, n in reasons),
        f"Checked {found.checked}: {', '.join(f'{n} {name}' for name, n in counts.items())}."
        + (" This was a dry run, so nothing changed." if args.dry_run else ""),
    ]
    summarise(args, {"checked": found.checked, **counts, "entries": groups}, "\n".join(lines))


@command(
    "reencode", "--encoder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", MEMORY
)
def reencode(args: SimpleNamespace) -> None:
    """Change a collection's encoder to --encoder."""
    if not args.encoder:
        raise InputError("Name the new encoder with --encoder.")
    with inputs.memory_to_read(args, check_encoder=False) as memory:
        count = memory.reencode(args.encoder)
    summarise(args, {"reencoded": count}, f"Re-encoded {count} entries with {args.encoder}.")
