"""From parsed arguments to the objects that they name."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import armrag
from armrag.core.errors import InputError, some_of
from armrag.core.prices import Price, Prices

if TYPE_CHECKING:
    from armrag.core.forms import Form
    from armrag.models import Model

_log = logging.getLogger(__name__)

_MOST_NAMED = 20


def memory(args: SimpleNamespace, *, check_encoder: bool = True) -> "armrag.Memory":
    """The memory. Its file is made at the first write."""
    from armrag.models.address import encoder_url

    collection = "default" if args.collection is None else args.collection
    encoder = args.encoder if check_encoder else None
    return armrag.Memory(
        args.memory,
        collection,
        encoder=encoder,
        base_url=encoder_url(args.encoder_base_url, args.base_url),
        owner=getattr(args, "owner", None),
    )


def memory_to_read(args: SimpleNamespace, *, check_encoder: bool = True) -> "armrag.Memory":
    """The same, with a warning if the collection is not there and others are."""
    opened = memory(args, check_encoder=check_encoder)
    if (names := opened.collections()) and opened.collection not in names:
        message = "There is no collection %r. Give --collection one of: %s."
        _log.warning(message, opened.collection, some_of(names, _MOST_NAMED))
    return opened


def model(args: SimpleNamespace, *, is_needed: bool = True) -> "Model":
    """The model, or where none is needed, one that is never called."""
    if is_needed and not args.model:
        raise InputError(
            "Name a model with --model or ARMRAG_MODEL: openai:NAME or anthropic:NAME, "
            "local:ID_OR_FOLDER, just local for SmolLM2-1.7B on this machine, or none."
        )
    chosen = args.model if is_needed else "none"
    ray = getattr(args, "ray", None) if is_needed else None
    return armrag.open_model(chosen, base_url=args.base_url, ray=ray, **limits(args))


def fallback(args: SimpleNamespace) -> "Model | None":
    """The stronger model. --window and --rpm describe the first."""
    from armrag.models import open_fallback

    if args.fallback is None:
        return None
    own = {"max_tokens": args.max_tokens, "concurrency": args.concurrency}
    return open_fallback(args.fallback, args.fallback_base_url, **own)


@contextmanager
def solver(
    args: SimpleNamespace, *, needs_model: bool = True, only_reads: bool = False
) -> Iterator["armrag.Solver"]:
    """With its models and memory, which are closed afterwards."""
    first, second = model(args, is_needed=needs_model), fallback(args)
    opened = memory_to_read(args) if only_reads else memory(args)
    with opened, closing(first), closing(second) if second else nullcontext():
        yield armrag.Solver(
            first,
            opened,
            fallback=second,
            instructions=instructions(args),
            verifier=args.verifier,
            tools=args.tools,
            schema=args.schema,
            **retrieval(args),
            hops=args.hops,
            condenser=args.condenser,
            prior_temperature=getattr(args, "prior_temperature", None),
        )


def limits(args: SimpleNamespace) -> dict[str, Any]:
    """How a model is to be called."""
    given = {name: getattr(args, name) for name in ("max_tokens", "window", "concurrency")}
    return given | {"requests_per_minute": args.rpm}


def retrieval(args: SimpleNamespace) -> dict[str, Any]:
    """How a solver is to find entries. Values given for one key are alternatives."""
    where = defaultdict(list)
    for key, _, value in (pair.partition("=") for pair in args.where):
        where[key].append(value)
    given = {name: getattr(args, name) for name in ("retriever", "k", "floor")}
    return given | {"where": dict(where), "rerank": args.reranker or args.rerank}


def prices(args: SimpleNamespace) -> Prices:
    """Those of --price and --fallback-price."""

    def price(text: str) -> Price:
        read, written = text.split(",")
        return float(read), float(written)

    return Prices(*(price(text) if text else None for text in (args.price, args.fallback_price)))


def problem_file(args: SimpleNamespace) -> "armrag.ProblemFile":
    """The file argument, and how to read it."""
    roles = ("question", "answer", "rationale", "output")
    return armrag.ProblemFile(
        args.file,
        fields={role: name for role in roles if (name := getattr(args, f"{role}_field", None))},
        sheet=args.sheet,
        encoding=args.encoding,
        limit=args.limit,
        sample=args.sample,
        seed=args.seed,
    )


def questions(args: SimpleNamespace) -> list[str]:
    """The text argument, or the questions of --from."""
    if (args.text is None) == (args.file is None):
        raise InputError("Give either one text, in quotation marks, or --from FILE.")
    if args.text is not None:
        return [args.text]
    return [problem.question for problem in problem_file(args).read(["question"])]


def instructions(args: SimpleNamespace) -> str | None:
    """The text of --instructions."""
    from armrag.readers.text import decode, read_bytes

    if args.instructions is None:
        return None
    return decode(read_bytes(Path(args.instructions)), args.instructions).strip()


def form(args: SimpleNamespace) -> "Form | None":
    """What --tools and --schema hold."""
    from armrag.readers.schemas import read_form

    return read_form(args.tools, args.schema)


def destination(path: str | None, args: SimpleNamespace) -> Path | None:
    """A file to write at the end of a long run, vetted at its start."""
    if path is None:
        return None
    file = Path(path).expanduser().resolve()
    used = {Path(args.file).resolve(), Path(args.memory).resolve()}
    if file in used or (file.exists() and any(u.exists() and u.samefile(file) for u in used)):
        raise InputError(f"Writing {path} would replace an input. Choose another name.")
    if file.is_dir() or not file.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    return file
