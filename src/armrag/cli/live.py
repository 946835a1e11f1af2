"""The commands that learn from feedback."""

import os
import time
from argparse import Namespace
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from textwrap import indent

from armrag.api import Solver
from armrag.cli import inputs
from armrag.cli.output import note, say, say_json, summarise
from armrag.core.errors import ArmragError, InputError, require_extra
from armrag.core.heap import use_one_heap
from armrag.core.records import Request
from armrag.learning.exchange import remember_task
from armrag.learning.review import Review, reply_id
from armrag.memory.retrieval import find_retriever
from armrag.models import Model
from armrag.models.address import Address
from armrag.models.base import NoModel
from armrag.tasks import open_task

_VERDICTS = {True: "right", False: "wrong", None: "unchecked"}


def serve(args: Namespace) -> None:
    """`armrag serve`."""
    require_extra("server", "serve", "aiohttp", "fastapi", "prometheus_client", "uvicorn")
    from armrag.integrations.proxy import app, listening, tokens

    token = os.environ.get("ARMRAG_TOKEN", "").strip()
    has_tokens = bool(token or args.tokens)
    find_retriever(args.retriever or "dense")
    with listening.bind(args.host, args.port, has_tokens=has_tokens) as listener:
        is_hosted = not args.model or (args.model.startswith("openai:") and args.model != "openai:")
        model = (
            args.model and args.model.removeprefix("openai:") if is_hosted else inputs.model(args)
        )
        with inputs.memory(args, check_encoder=False) as unchecked:  # a check might call ourselves
            stored = unchecked.store.fingerprint()
        encoder = args.encoder or (stored.name if stored else "")
        if is_hosted or encoder.startswith("openai:"):
            listening.refuse_own_address(listener, Address(args.base_url))
        use_one_heap()
        memory = inputs.memory(args)
        settings = app.Settings(
            model=model or None,
            base_url=args.base_url,
            limits=inputs.limits(args),
            choices=inputs.retrieval(args) | {"instructions": inputs.instructions(args)},
            verifier=open_task(args.verifier) if args.verifier else None,
            holdout=args.holdout,
            seed=args.seed,
            keep_days=args.keep_days,
            tokens={token: tokens.Grant()} if token else {},
            token_file=Path(args.tokens) if args.tokens else None,
            share=args.share,
            hosts=[args.host, *args.allow_host],
            origins=args.allow_origin,
            most_bytes=int(args.max_body * 2**20),
            most_requests=args.max_requests,
        )
        built, url = app.build_app(memory, settings), listening.url_of(listener)
        remember_task(memory, settings.verifier, settings.choices["instructions"])
        if isinstance(model, Model):
            note(f"Loading {model.name}.")
            model.generate(Request([{"role": "user", "content": "Hello"}], max_tokens=1))
        try:
            memory.encoder.load()
        except ArmragError as error:
            note(f"Warning: Requests go without hints until the encoder works. {error}")

        def announce() -> None:
            note(f"Set your application's base URL to {url}/v1, and open {url} to review.")
            if args.json:
                say_json({"url": url})

        listening.serve(built, listener, announce)


def mcp(args: Namespace) -> None:
    """`armrag mcp`."""
    require_extra("server", "mcp", "mcp")
    from armrag.integrations.mcp import build_server

    with inputs.memory(args) as memory:
        solver = Solver(NoModel(), memory, **inputs.retrieval(args))
        review = Review(memory, args.verifier, keep_days=args.keep_days)
        build_server(solver.setup, review, is_trusted=args.trust).run()


def feedback(args: Namespace) -> None:
    """`armrag feedback`."""
    if args.correct and args.wrong:
        raise InputError("Give either --correct or --wrong.")
    correct = args.correct if args.correct or args.wrong else None
    given = {"correct": correct, "correction": args.correction, "expected": args.expected}
    with inputs.memory(args) as memory:
        if not memory.store.collections():
            raise InputError(f"{memory.store.name} is absent or empty. Check --memory.")
        if args.id is None and any(value is not None for value in given.values()):
            raise InputError("Give the reply's id. With no options, feedback lists them.")
        if args.id is None:
            (_list_doubted if args.doubted else _list)(Review(memory), args)
            return
        held = memory.store.ledger.get(name := reply_id(args.id))
        with closing(memory.beside(held.collection) if held else memory) as own:
            outcome = Review(own, args.verifier).feedback(name, share=args.share, **given)
    if args.json:
        say_json(asdict(outcome))
    else:
        stored = f" Entry {outcome.entry} holds the right reply." if outcome.entry else ""
        say(f"The reply is {_VERDICTS[outcome.correct]}.{stored} {outcome.note}".strip())


def restore(args: Namespace) -> None:
    """`armrag restore`."""
    with inputs.memory_to_read(args) as memory:
        restored = Review(memory).restore(*args.ids)
    say_json({"restored": restored}) if args.json else say(f"Restored {restored} entries.")


def share(args: Namespace) -> None:
    """`armrag share`."""
    with inputs.memory_to_read(args) as memory:
        ids = [entry.id for entry in Review(memory).share(*args.ids)]
    summarise(args, {"shared": ids}, f"Shared, as {', '.join(ids)}.")


def _list_doubted(review: Review, args: Namespace) -> None:
    for entry in (doubted := review.doubted(args.limit)):
        if args.json:
            say_json(entry.to_json())
        else:
            say(f"{entry.question or entry.place}\n{indent(entry.rationale or entry.text, '    ')}")
            say(f"    ({entry.doubt} id {entry.id})")
    note("Keep one with restore, or erase it with forget." if doubted else "No entry is in doubt.")


def _list(review: Review, args: Namespace) -> None:
    waiting = review.waiting(args.limit)
    for each in waiting:
        if args.json:
            say_json(each.to_json())
        else:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.created))
            whose = f", owner {each.owner}" if each.owner else ""
            say(f"{each.question}\n{indent(each.reply, '    ')}\n    ({when}{whose}, id {each.id})")
    if review.doubted(1):
        note("Some entries are in doubt. To list them, add --doubted.")
    if not waiting:
        note(f"No reply is waiting in collection {review.memory.collection!r}.")
