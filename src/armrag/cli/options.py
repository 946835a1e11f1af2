"""Groups of options that several commands share."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import TypeVar, get_args

from armrag.core.records import Decoding

N = TypeVar("N", int, float)

_MOST = 10**9


def number(kind: type[N], least: float, most: float = _MOST) -> Callable[[str], N]:
    """An option's type: a number within bounds."""

    def parse(text: str) -> N:
        try:
            if least <= (value := kind(text)) <= most:
                return value
        except ValueError:
            pass
        what = "a whole number" if kind is int else "a number"
        bounds = f"of {least:g} or more" if most >= _MOST else f"from {least:g} to {most:g}"
        raise ArgumentTypeError(f"give {what} {bounds}, not {text!r}")

    return parse


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"write {text!r} as KEY=VALUE")
    return key, value


def memory(parser: ArgumentParser) -> None:
    """Which memory."""
    add = parser.add_argument_group("memory").add_argument
    add(
        "--memory",
        default="armrag.db",
        metavar="PATH",
        help="its file, or postgresql://... (ARMRAG_MEMORY, or armrag.db)",
    )
    add("--collection", metavar="NAME", help="one task's part of the memory (default: default)")
    add("--encoder", metavar="ID", help="hub name, folder or openai:NAME, for a new collection")
    add(
        "--base-url",
        metavar="URL",
        help="server for openai: models and encoders (ARMRAG_BASE_URL, then OPENAI_BASE_URL)",
    )


def owner(parser: ArgumentParser) -> None:
    """Whose entries."""
    parser.add_argument(
        "--owner", metavar="NAME", help="work with this owner's entries, beside the shared ones"
    )


def retrieval(parser: ArgumentParser) -> None:
    """How entries are found."""
    add = parser.add_argument_group("retrieval").add_argument
    add("-k", type=number(int, 0), metavar="N", help="how many entries of each kind (default: 3)")
    add(
        "--where",
        type=_pair,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="only entries with this metadata; may be repeated",
    )
    add("--floor", type=number(float, -1, 1), metavar="COSINE", help="least similarity of a hint")
    ranking(parser)


def ranking(parser: ArgumentParser) -> None:
    """What puts entries in order."""
    add = parser.add_argument_group("ranking").add_argument
    add(
        "--retriever",
        metavar="NAME",
        help="dense (the default), bm25, hybrid, late, late:COLBERT_ID, structure, likelihood, "
        "obfuscated or obfuscated-model",
    )
    add("--rerank", action="store_true", help="have a cross-encoder choose among the best 20")
    add("--reranker", metavar="ID", help="another cross-encoder than ms-marco-MiniLM-L6-v2")


def hopping(parser: ArgumentParser) -> None:
    """How one passage leads to another."""
    add = parser.add_argument_group("questions that need several documents").add_argument
    add(
        "--hops",
        type=number(int, 1, 8),
        default=1,
        metavar="N",
        help="most searches in a chain, each for k passages (default: 1)",
    )
    add(
        "--condenser",
        metavar="ID",
        help="what picks each hop's facts: another cross-encoder, or model for the --model",
    )


def decoding(parser: ArgumentParser) -> None:
    """How a reply is made from the entries."""
    parser.add_argument(
        "--decode",
        choices=get_args(Decoding),
        help="all entries in one prompt (the default), the commonest answer of several replies to "
        "that, or RAG's sum over one prompt for each entry",
    )
    marginal(parser)


def marginal(parser: ArgumentParser) -> None:
    """How entries are summed out."""
    add = parser.add_argument
    add("--beams", type=number(int, 1, 64), default=4, metavar="N", help="beam width (default: 4)")
    prior(parser)


def prior(parser: ArgumentParser) -> None:
    """How sharp the entries' prior is."""
    parser.add_argument(
        "--prior-temperature",
        type=number(float, 1e-6),
        metavar="T",
        help="divides the retriever's scores (each has its own default; 0.05 for cosines)",
    )


def model(parser: ArgumentParser) -> None:
    """Which model, and how it is called."""
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        help="local:ID_OR_FOLDER or openai:NAME; local alone is SmolLM2-1.7B (ARMRAG_MODEL)",
    )
    count = number(int, 1)
    add("--max-tokens", type=count, metavar="N", help="longest reply (local: 512, openai: 1024)")
    add("--window", type=count, metavar="N", help="context size, if the server does not state it")
    add(
        "--concurrency",
        type=number(int, 1, 1024),
        metavar="N",
        help="calls at once (local: 32, openai: 8)",
    )
    add("--rpm", type=number(float, 0.01), metavar="N", help="most requests a minute to a server")


def verifier(parser: ArgumentParser) -> None:
    """How replies are checked."""
    parser.add_argument(
        "--verifier",
        metavar="NAME",
        help="numeric, exact, choice, math, tests, tests:unconfined, sql:FILE, "
        "sql:postgresql://... or python:module:function; "
        "learn, import and serve save it in the collection",
    )


def task(parser: ArgumentParser) -> None:
    """What the work is."""
    verifier(parser)
    parser.add_argument(
        "--instructions", metavar="FILE", help="the system prompt; the collection remembers it"
    )


def sampling(parser: ArgumentParser) -> None:
    """Which rows are taken."""
    add = parser.add_argument_group("choosing rows").add_argument
    add("--limit", type=number(int, 1), metavar="N", help="only the first N rows")
    add("--sample", type=number(int, 1), metavar="N", help="only N rows, drawn at random")
    add("--seed", type=number(int, 0, math.inf), default=0, metavar="N", help="default: 0")


def rows(parser: ArgumentParser) -> None:
    """How a file is read."""
    sampling(parser)
    add = parser.add_argument_group("reading the file").add_argument
    for role in ("question", "answer", "rationale"):
        add(f"--{role}-field", metavar="NAME", help=f"the field that holds the {role}")
    add("--sheet", metavar="NAME", help="which sheet of a workbook")
    add("--encoding", metavar="NAME", help="a text file's encoding, if it is guessed wrongly")


def training(parser: ArgumentParser) -> None:
    """How weights are fitted."""
    add = parser.add_argument_group("training").add_argument
    count = number(int, 1)
    add("--out", required=True, metavar="FOLDER", help="for the result; a rerun goes on from it")
    add(
        "--epochs",
        type=count,
        metavar="N",
        help="passes over the file (1; star: 2; rag over rationales: 10)",
    )
    add("--batch-size", type=count, metavar="N", help="for each process (8; dpr: 16)")
    add(
        "--learning-rate",
        type=number(float, 0, 1),
        metavar="RATE",
        help="its peak (2e-5; star: 5e-4; rag's encoder: 1e-5, or over rationales 1e-4)",
    )
    add(
        "--save-every",
        type=count,
        default=200,
        metavar="N",
        help="steps between checkpoints (default: 200)",
    )


def learning(parser: ArgumentParser) -> None:
    """How hard to try."""
    add = parser.add_argument_group("learning").add_argument
    add(
        "--attempts",
        type=number(int, 0),
        default=3,
        metavar="N",
        help="most tries at a problem in each round (default: 3)",
    )
    add(
        "--rounds",
        type=number(int, 1),
        default=1,
        metavar="N",
        help="passes over the unsolved problems, each with the new hints (default: 1)",
    )
    add(
        "--keep",
        type=number(int, 1),
        default=1,
        metavar="N",
        help="go on until a problem has N different right replies (default: 1)",
    )
    add(
        "--temperature",
        type=number(float, 0, 2),
        default=1.0,
        metavar="T",
        help="for retries; the first try at a prompt is greedy (default: 1)",
    )
    add("--rationalize", action="store_true", help="retry each failure with its answer as a hint")
    add(
        "--keep-reference",
        action="store_true",
        help="store the file's own solution for what stays unsolved",
    )


def ray(parser: ArgumentParser) -> None:
    """Where the heavy work runs."""
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="a Ray cluster for the heavy work: HOST:PORT or auto"
    )


def vectors(parser: ArgumentParser) -> None:
    """What need not be encoded."""
    parser.add_argument(
        "--vectors", metavar="FILE.npy", help="the encoder's vector for each row of the file"
    )


def keeping(parser: ArgumentParser) -> None:
    """How long replies wait."""
    parser.add_argument(
        "--keep-days",
        type=number(float, 1e-6, 36_500),
        default=7.0,
        metavar="DAYS",
        help="how long a reply is kept for feedback (default: 7)",
    )


def listening(parser: ArgumentParser) -> None:
    """Who can reach the server, and how much they may send."""
    add = parser.add_argument_group("access").add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs a token (default: 127.0.0.1)")
    add("--port", type=number(int, 0, 65535), default=8100, metavar="N", help="default: 8100")
    add(
        "--tokens",
        metavar="FILE",
        help="lines of TOKEN [collection=NAME] [owner=NAME] [ask-only]; or set one in ARMRAG_TOKEN",
    )
    for option, name, what in (
        ("--allow-host", "NAME", "another name by which clients reach this server"),
        ("--allow-origin", "URL", "a site whose pages may call it"),
    ):
        add(option, action="append", default=[], metavar=name, help=f"{what}; may be repeated")
    add("--max-body", type=number(float, 0.001, 4096), default=32, metavar="MB", help="default: 32")
    add("--max-requests", type=number(int, 1), default=512, metavar="N", help="at once (512)")
