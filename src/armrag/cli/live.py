"""The commands that learn from feedback."""

import os
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace

import armrag
from armrag.cli import inputs
from armrag.cli.commands import command
from armrag.cli.flags import argument, flag, option, real, whole
from armrag.cli.options import (
    ACCESS,
    FALLBACK,
    FORM,
    KEEPING,
    MEMORY,
    MODEL,
    OWNER,
    PRICES,
    RETRIEVAL,
    TASK,
    VERIFIER,
)
from armrag.cli.output import caption, note, say, say_json, summarise
from armrag.core.errors import ArmragError, InputError, require_extra
from armrag.core.records import Request

_VERDICTS = {True: "right", False: "wrong", None: "unchecked"}


@command(
    "serve",
    "--holdout 0.1",
    *(MEMORY, TASK, FORM, MODEL, FALLBACK, RETRIEVAL, KEEPING, ACCESS, PRICES),
)
@real("--holdout", "SHARE", "answer this share with no hints, to measure the gain", 0, 1, default=0)
@whole("--seed", "for the holdout's draws", 0)
@flag("--share", "give everyone what any owner's feedback teaches")
def serve(args: SimpleNamespace) -> None:
    """Run a proxy for OpenAI's and Anthropic's APIs that learns from feedback, and a web page."""
    require_extra("server", "serve", "aiohttp", "fastapi", "prometheus_client", "uvicorn")
    from armrag.core.heap import use_one_heap
    from armrag.integrations.proxy import app, listening, tokens
    from armrag.integrations.proxy.providers import messages_address
    from armrag.learning.exchange import remember_task
    from armrag.memory.retrieval import find_retriever
    from armrag.models import Model
    from armrag.models.address import Address, FallbackUrl
    from armrag.models.base import NoModel
    from armrag.tasks import open_task
    from armrag.tasks.choosing import TaskChoice

    token = os.environ.get("ARMRAG_TOKEN", "").strip()
    has_tokens = bool(token or args.tokens)
    find_retriever(args.retriever or "dense")
    with listening.bind(args.host, args.port, has_tokens=has_tokens) as listener:
        provider, _, name = (args.model or "openai:").partition(":")
        is_hosted = not args.model or bool(name and provider in {"openai", "anthropic"})
        model = name if is_hosted else inputs.model(args)
        with inputs.memory(args, check_encoder=False) as unchecked:  # a check might call ourselves
            stored = unchecked.fingerprint()
        encoder = args.encoder or (stored.name if stored else "")
        if is_hosted:
            is_openai = provider == "openai"
            first = (
                Address(args.base_url) if is_openai else messages_address(args.base_url, provider)
            )
            assert first
            listening.refuse_own_address(listener, first)
        if encoder.startswith("openai:"):
            listening.refuse_own_address(listener, Address(args.encoder_base_url or args.base_url))
        fallback = inputs.fallback(args)
        is_fallback_hosted = fallback and fallback.name.startswith(("openai:", "anthropic:"))
        if fallback and fallback.name.startswith("openai:"):
            listening.refuse_own_address(listener, Address(FallbackUrl.of(args.fallback_base_url)))
        use_one_heap()
        memory = inputs.memory(args)
        settings = app.Settings(
            model=model or None,
            provider=provider,
            base_url=args.base_url,
            fallback=fallback,
            limits=inputs.limits(args),
            choices=inputs.retrieval(args) | {"instructions": inputs.instructions(args)},
            verifier=open_task(args.verifier) if args.verifier else None,
            holdout=args.holdout,
            seed=args.seed,
            prices=inputs.prices(args),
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
        remember_task(
            memory,
            TaskChoice(settings.verifier, inputs.form(args)),
            settings.choices["instructions"],
        )
        for each in (model, None if is_fallback_hosted else fallback):
            if isinstance(each, Model) and not isinstance(each, NoModel):
                note(f"Loading {each.name}.")
                each.generate(Request([{"role": "user", "content": "Hello"}], max_tokens=1))
        try:
            memory.encoder.load()
        except ArmragError as error:
            note(f"Warning: Requests go without hints until the encoder works. {error}")

        def announce() -> None:
            note(f"Set your application's base URL to {url}/v1, and open {url} to review.")
            note(f"Anthropic's clients take the base URL {url}.")
            if args.json:
                say_json({"url": url})

        listening.serve(built, listener, announce)


@command("mcp", "--memory ~/notes/armrag.db", MEMORY, OWNER, VERIFIER, RETRIEVAL, KEEPING)
@flag("--trust", "let the agent store, judge and erase, and not only propose")
def mcp(args: SimpleNamespace) -> None:
    """Serve the memory to an agent by MCP, on standard input and output."""
    require_extra("server", "mcp", "mcp")
    from armrag.integrations.mcp import build_server
    from armrag.models.base import NoModel

    with inputs.memory(args) as memory:
        solver = armrag.Solver(NoModel(), memory, **inputs.retrieval(args))
        review = armrag.Review(memory, args.verifier, keep_days=args.keep_days)
        build_server(solver.setup, review, is_trusted=args.trust).run()


@command("feedback", 'ID --correction "SELECT COUNT(*) FROM orders"', MEMORY, OWNER, VERIFIER)
@argument("ids", "[ID]...", "the reply's; --correct and --wrong take several")
@flag("--correct", "approve it")
@flag("--wrong", "reject it")
@option("--correction", "TEXT", "the right reply, which may be tool calls as JSON")
@option("--expected", "ANSWER", "the right answer, for the verifier to judge")
@flag("--share", "give everyone what an owner's reply teaches")
@flag("--doubted", "list the entries that are in doubt instead")
@whole("--limit", "most to list", 1, default=50)
def feedback(args: SimpleNamespace) -> None:
    """List the replies that await feedback, or judge one."""
    from armrag.learning.review import reply_id, unknown_reply

    if args.correct and args.wrong:
        raise InputError("Give either --correct or --wrong.")
    correct = args.correct if args.correct or args.wrong else None
    given = {"correct": correct, "correction": args.correction, "expected": args.expected}
    if len(args.ids) > 1 and correct is None:
        raise InputError("Give several ids only with --correct or --wrong.")
    with inputs.memory(args) as memory:
        if not memory.collections():
            raise InputError(f"{memory.name} is absent or empty. Check --memory.")
        if not args.ids and any(value is not None for value in given.values()):
            raise InputError("Give the reply's id. With no options, feedback lists them.")
        if not args.ids:
            (_list_doubted if args.doubted else _list)(armrag.Review(memory), args)
        replies = {name: memory.replies.get(name) for name in map(reply_id, args.ids)}
        if unknown := [name for name, held in replies.items() if not held]:
            raise unknown_reply(unknown[0])
        for held in filter(None, replies.values()):
            with closing(memory.beside(held.collection)) as own:
                found = armrag.Review(own, args.verifier).feedback(
                    held.id, share=args.share, **given
                )
            stored = f" Entry {found.entry} holds the right reply." if found.entry else ""
            text = f"The reply is {_VERDICTS[found.correct]}.{stored} {found.note}"
            summarise(args, asdict(found), text.strip())


@command("restore", "be97965fc92fc882", MEMORY, OWNER)
@argument("ids", "ID...", "as export and the web page show them")
def restore(args: SimpleNamespace) -> None:
    """Bring back retired entries, or keep doubted ones."""
    with inputs.memory_to_read(args) as memory:
        restored = armrag.Review(memory).restore(*args.ids)
    summarise(args, {"restored": restored}, f"Restored {restored} entries.")


@command("share", "be97965fc92fc882", MEMORY)
@argument("ids", "ID...", "as export and the web page show them")
def share(args: SimpleNamespace) -> None:
    """Make owners' entries everyone's."""
    with inputs.memory_to_read(args) as memory:
        ids = [entry.id for entry in armrag.Review(memory).share(*args.ids)]
    summarise(args, {"shared": ids}, f"Shared, as {', '.join(ids)}.")


def _list_doubted(review: "armrag.Review", args: SimpleNamespace) -> None:
    for entry in (doubted := review.doubted(args.limit)):
        if args.json:
            say_json(entry.to_json())
        else:
            say(f"{caption(entry)}\n{indent(entry.body, '    ')}")
            say(f"    ({entry.doubt} id {entry.id})")
    note("Keep one with restore, or erase it with forget." if doubted else "No entry is in doubt.")


def _list(review: "armrag.Review", args: SimpleNamespace) -> None:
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
