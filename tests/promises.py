"""What a release promises, kept in tests/released. `python tests/promises.py` records additions.

It never drops a recorded name, nor rewrites a memory: a new format gets a file of its own.
"""

import gzip
import inspect
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args, get_type_hints

import click
import postgres
from scripted import ScriptedModel, add_up, solved, sums

import armrag
from armrag import Memory, Review, Solver
from armrag.cli.commands import COMMANDS
from armrag.integrations.proxy import app
from armrag.memory.store.postgres.migrations import MIGRATIONS as POSTGRES_STEPS
from armrag.memory.store.sqlite.migrations import MIGRATIONS as SQLITE_STEPS

FOLDER = Path(__file__).with_name("released")
SURFACE = FOLDER / "surface.txt"
NEWEST = [f"sqlite-{len(SQLITE_STEPS)}.db.gz", f"postgres-{len(POSTGRES_STEPS)}.sql.gz"]
MANUAL = Path(__file__).resolve().parents[1] / "docs/reference/python.md"
PROBLEMS = [*sums(30), {"question": "What is 7 plus 7?", "answer": 15}]


def surface():
    """For each public thing, its parts. One that callers may leave out ends with `?`."""
    from armrag.integrations import dspy, langchain

    found = {}
    named = {name: getattr(armrag, name) for name in dir(armrag)}
    for adapter in (dspy.WithMemory, langchain.ExampleSelector, langchain.Retriever):
        named[f"{adapter.__module__.removeprefix('armrag.')}.{adapter.__name__}"] = adapter
    for name, value in named.items():
        found |= _of_python(name, value) if _is_shown(name) else {}
    found["Entry"] = [*dict.fromkeys(found["Solution"] + found["Passage"])]
    for name, command in sorted(COMMANDS.items()):
        found[" ".join(("armrag", *name))] = ["-h?", "--help?"] + [
            f"{word}{'' if param.required else '?'}"
            for param in command.params
            for word in (
                [*param.opts, *param.secondary_opts]
                if isinstance(param, click.Option)
                else [param.metavar.strip("[].")]
            )
        ]
    with Memory("unused.db") as memory:
        schema = app.build_app(memory, app.Settings()).openapi()
    for path, methods in schema["paths"].items():
        if not path.startswith("/api/"):  # those are the page's own
            found |= {f"{method.upper()} {path}": [] for method in methods}
    body = schema["components"]["schemas"]["FeedbackBody"]
    found["POST /v1/feedback"] = [
        f"{n}{'?' * (n not in body['required'])}" for n in body["properties"]
    ]
    return found


def _is_shown(name):
    """Whether the Python reference names it. The adapters have a page of their own."""
    if name.startswith("integrations."):
        return "model_post_init" not in name
    owner, _, member = name.removeprefix("Async").partition(".")
    sections = re.split(r"(?m)^#+ ", MANUAL.read_text())
    own = [text for text in sections if text.startswith(owner) or not member]
    return bool(re.search(rf"`{member or owner}[(`]", " ".join(own)))


def _of_python(name, value):
    found = {name: []}
    if not (inspect.isclass(value) and issubclass(value, Exception)):
        parameters = inspect.signature(value).parameters.values()
        for at, each in enumerate(p for p in parameters if p.name != "self"):
            place = f"{at}:" if each.kind is each.POSITIONAL_OR_KEYWORD else ""
            is_needed = each.default is each.empty and "VAR" not in each.kind.name
            found[name].append(f"{place}{each.name}{'' if is_needed else '?'}")
    for member, part in vars(value).items() if inspect.isclass(value) else ():
        if member[0] == "_" or not _is_shown(f"{name}.{member}"):
            continue
        if inspect.isfunction(part):
            found |= _of_python(f"{name}.{member}", part)
        elif isinstance(part, property):
            found[f"{name}.{member}"] = []
    return found | _of_results(getattr(value, "__annotations__", {}).get("return"))


def _of_results(kind):
    """The fields of what a call returns, which callers read and never build."""
    found = {name: parts for each in get_args(kind) for name, parts in _of_results(each).items()}
    if is_dataclass(kind) and kind.__name__ not in dir(armrag):
        hints = get_type_hints(kind)
        found[f"result {kind.__name__}"] = [f"{each.name}?" for each in fields(kind)]
        for each in fields(kind):
            found |= _of_results(hints[each.name])
    return found


def recorded():
    lines = (line.partition(" = ") for line in SURFACE.read_text().splitlines())
    return {name: parts.split() for name, _, parts in lines}


def breaks(old, new):
    """What is gone, has moved, or is now required."""
    found = [name for name in old if name not in new]
    for name in old.keys() & new.keys():
        lost = [part for part in old[name] if not {part, f"{part}?"} & {*new[name]}]
        needed = [part for part in new[name] if part[-1] != "?" and part not in old[name]]
        found += [f"{name}: {part}" for part in lost + needed]
    return sorted(found)


def fill(place):
    """One of each thing that a memory can hold. The model is scripted."""
    with Memory(place) as memory, memory.sibling("étude") as files:
        Solver(ScriptedModel(add_up), memory, instructions="Add.").learn(PROBLEMS, "numeric")
        memory.remember([solved("Old?", status="retired", metadata={"team": "a"}, hurt=5)])
        memory.train_structure()
        review = Review(memory, keep_days=36_500)
        earlier = [{"role": "user", "content": "Sales in May?"}]
        review.feedback(review.submit("And in June?", "3", context=earlier), correction="4")
        review.submit("Who waits?", "This reply.")
        theirs = review.of("ana")
        theirs.feedback(theirs.submit("My balance?", "310", instructions="Be brief."), correct=True)
        text = "# Returns\nReturns take 30 days.\n# 東京\nThe Tokyo office opens at nine."
        files.ingestion(None, None).add_upload("handbook.md", text.encode())


def main():
    if lost := breaks(recorded(), now := surface()):
        sys.exit("\n".join(["These break a promise:", *lost]))
    SURFACE.write_text(
        "".join(f"{' = '.join(filter(None, (n, ' '.join(p))))}\n" for n, p in now.items())
    )
    file, dump = (FOLDER / name for name in NEWEST)
    with tempfile.TemporaryDirectory() as folder:
        if not file.exists():
            fill(place := Path(folder, "armrag.db"))
            _keep(file, place, place.read_bytes())
    if not dump.exists():
        with postgres.temporary_server() as server:
            fill(place := server.new_database())
            command = [postgres.TOOLS / "pg_dump", "--no-owner", place]
            _keep(dump, place, subprocess.check_output(command))


def _keep(file, place, data):
    with Memory(place) as memory:
        rows = [*armrag.export_entries(memory, all_collections=True)]
    file.write_bytes(gzip.compress(data, mtime=0))
    entries_of(file).write_bytes(gzip.compress(json.dumps(rows).encode(), mtime=0))


def entries_of(file):
    return file.with_name(f"{file.name.partition('.')[0]}.json.gz")


if __name__ == "__main__":
    main()
