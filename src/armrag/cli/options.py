"""The sections of options that several commands share."""

import math
from contextlib import suppress
from typing import get_args

import click

from armrag.cli.flags import MOST, Decorator, choice, flag, option, real, whole
from armrag.core.prices import is_price
from armrag.core.records import Decoding

Section = list[tuple[str, Decorator]]
"""Options, each with the title under which help shows it."""


def _pair(text: str) -> str:
    if text.find("=") < 1:
        raise click.BadParameter(f"write {text!r} as KEY=VALUE.")
    return text


def _price(text: str) -> str:
    with suppress(ValueError):
        if is_price([float(part) for part in text.split(",")]):
            return text
    raise click.BadParameter(
        "give the money for a million tokens read and for a million written, such as 0.15,0.60, "
        f"not {text!r}."
    )


def _section(title: str, *options: Decorator) -> Section:
    return [(title, each) for each in options]


def _untitled(*options: Decorator) -> Section:
    return _section("", *options)


NO_SETTINGS = _untitled(flag("--no-settings", "ignore armrag.toml"))
JSON = _untitled(flag("--json", "write JSON Lines, and nothing else"))
MEMORY = JSON + _section(
    "memory",
    option(
        "--memory",
        "PATH",
        "its file, or postgresql://... (ARMRAG_MEMORY)",
        default="armrag.db",
        envvar="ARMRAG_MEMORY",
    ),
    option("--collection", "NAME", "one task's part of the memory (default: default)"),
    option("--encoder", "ID", "hub name, folder or openai:NAME, for a new collection"),
    option(
        "--base-url",
        "URL",
        "server for openai: models and encoders (ARMRAG_BASE_URL, then OPENAI_BASE_URL)",
        envvar=["ARMRAG_BASE_URL", "OPENAI_BASE_URL"],
    ),
    option(
        "--encoder-base-url",
        "URL",
        "server for an openai: encoder, if not --base-url (ARMRAG_ENCODER_BASE_URL)",
        envvar="ARMRAG_ENCODER_BASE_URL",
    ),
)
OWNER = _untitled(option("--owner", "NAME", "work with this owner's entries, and the shared ones"))
RANKING = _section(
    "ranking",
    option(
        "--retriever",
        "NAME",
        "auto (the default), dense, bm25, hybrid, late, late:COLBERT_ID, structure, likelihood, "
        "obfuscated or obfuscated-model",
    ),
    flag("--rerank", "have a cross-encoder choose among the best 20"),
    option("--reranker", "ID", "another cross-encoder than ms-marco-MiniLM-L6-v2"),
)
RETRIEVAL = RANKING + _section(
    "retrieval",
    whole("-k", "how many entries of each kind (default: 3)", 0),
    option(
        "--where",
        "KEY=VALUE",
        "only entries with this metadata; may be repeated",
        type=_pair,
        multiple=True,
    ),
    real("--floor", "COSINE", "least similarity of a hint", -1, 1),
)
HOPS = _section(
    "questions that need several documents",
    whole("--hops", "most searches in a chain, each for k passages", 1, 8, default=1),
    option("--condenser", "ID", "what picks each hop's facts: another cross-encoder, or model"),
)
PRIOR = _untitled(
    real("--prior-temperature", "T", "divides the retriever's scores (cosines: 0.05)", 1e-6, MOST)
)
MARGINAL = _untitled(whole("--beams", "beam width", 1, 64, default=4)) + PRIOR
DECODING = MARGINAL + _untitled(
    choice(
        "--decode",
        get_args(Decoding),
        "all entries in one prompt (the default), the commonest answer of several replies to "
        "that, or RAG's sum over one prompt for each entry",
    )
)
MODEL = _section(
    "model",
    option(
        "--model",
        "MODEL",
        "local:ID_OR_FOLDER, openai:NAME or anthropic:NAME; local alone is SmolLM2-1.7B, and none "
        "only reuses (ARMRAG_MODEL)",
        envvar="ARMRAG_MODEL",
    ),
    whole("--max-tokens", "longest reply (local: 512, hosted: 1024)", 1),
    whole("--window", "context size, if the server does not state it", 1),
    whole("--concurrency", "calls at once (local: 32, hosted: 8)", 1, 1024),
    real("--rpm", "N", "most requests a minute to a server", 0.01, MOST),
)
VERIFIER = _untitled(
    option(
        "--verifier",
        "NAME",
        "numeric, exact, choice, math, call, json, tests, tests:unconfined, sql:FILE, "
        "sql:postgresql://..., sql:mysql://... or python:module:function; learn, import and serve "
        "save it in the collection",
    )
)
TASK = VERIFIER + _untitled(
    option("--instructions", "FILE", "the system prompt; the collection remembers it")
)
FORM = _untitled(
    option("--tools", "FILE", "the tools that may be called, as OpenAI's API takes them"),
    option("--schema", "FILE", "the JSON Schema that a json reply must fit"),
)
SAMPLING = _section(
    "choosing rows",
    whole("--limit", "only the first N rows", 1),
    whole("--sample", "only N rows, drawn at random", 1),
    whole("--seed", "for every random draw", 0, math.inf, default=0),
)
ROWS = SAMPLING + _section(
    "reading the file",
    option("--question-field", "NAME", "the field that holds the question"),
    option("--answer-field", "NAME", "the field that holds the answer"),
    option("--rationale-field", "NAME", "the field that holds the rationale"),
    option("--sheet", "NAME", "which sheet of a workbook"),
    option("--encoding", "NAME", "a text file's encoding, if it is guessed wrongly"),
)
SOLVING = MEMORY + OWNER + TASK + FORM + MODEL + RETRIEVAL + HOPS + ROWS
FALLBACK = _section(
    "a stronger model",
    option("--fallback", "MODEL", "it gets what reuse and --model are unsure of"),
    option(
        "--fallback-base-url",
        "URL",
        "its server, if not OpenAI (ARMRAG_FALLBACK_BASE_URL); its key is ARMRAG_FALLBACK_API_KEY",
        envvar="ARMRAG_FALLBACK_BASE_URL",
    ),
)
PRICES = _section(
    "prices",
    option("--price", "IN,OUT", "money for a million tokens read, and written", type=_price),
    option("--fallback-price", "IN,OUT", "the same for the fallback", type=_price),
)
UNANSWERABLE = _untitled(flag("--unanswerable", "a row with no answer is one to abstain on"))
TRAINING = _section(
    "training",
    option("--out", "FOLDER", "for the result; a rerun goes on from it", required=True),
    whole("--epochs", "passes over the file (1; star: 2; rag over rationales: 10)", 1),
    whole("--batch-size", "for each process (8; dpr: 16)", 1),
    real("--learning-rate", "RATE", "peak (2e-5; star: 5e-4; rag: 1e-5, rationales 1e-4)", 0, 1),
    whole("--save-every", "steps between checkpoints", 1, default=200),
)
LEARNING = _section(
    "learning",
    whole("--attempts", "most tries at a problem in each round", 0, default=3),
    whole("--rounds", "passes over the unsolved problems, each with the new hints", 1, default=1),
    whole("--keep", "go on until a problem has N different right replies", 1, default=1),
    real("--temperature", "T", "for retries; the first try at a prompt is greedy", 0, 2, default=1),
    flag("--rationalize", "retry each failure with its answer as a hint"),
    flag("--keep-reference", "store the file's own solution for what stays unsolved"),
)
RAY = _untitled(option("--ray", "ADDRESS", "a Ray cluster for the heavy work: HOST:PORT or auto"))
VECTORS = _untitled(option("--vectors", "FILE.npy", "the encoder's vector for each row"))
KEEPING = _untitled(
    real("--keep-days", "DAYS", "how long a reply is kept for feedback", 1e-6, 36_500, default=7)
)
ACCESS = _section(
    "access",
    option("--host", "HOST", "any but loopback needs a token", default="127.0.0.1"),
    whole("--port", "0 takes any that is free", 0, 65535, default=8100),
    option(
        "--tokens",
        "FILE",
        "lines of TOKEN [collection=NAME] [owner=NAME] [ask-only]; or set one in ARMRAG_TOKEN",
    ),
    option("--allow-host", "NAME", "another name of this server; may be repeated", multiple=True),
    option("--allow-origin", "URL", "a site that may call it; may be repeated", multiple=True),
    real("--max-body", "MB", "the largest request", 0.001, 4096, default=32),
    whole("--max-requests", "at once", 1, default=512),
)
