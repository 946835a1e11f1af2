"""The shape of an encoder, and how one is recognised again."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from armrag.core.errors import InputError
from armrag.core.records import Fingerprint, Kind, Vectors

# Stored fingerprints are vectors of the first text, so it must never change.
_UNRELATED = (
    "How many boxes were shipped in May 2021?",
    "Why do cats purr?",
    "Write a function that reverses a linked list.",
    "Who composed the Brandenburg Concertos?",
    "My card payment was declined twice.",
    "What is the derivative of sin(x)?",
    "Suggest a quick vegetarian supper.",
    "Which planet has the strongest winds?",
)
_FLOOR_SHARE = 0.25
_ASSUMED_WINDOW = 512


class Encoder(Protocol):
    """Turns texts into vectors.

    It may also have a `name`, and for documents, `encode_passages`, `count_tokens` and `window`.
    """

    def encode(self, texts: list[str], /) -> Any:
        """One row for each text."""


def encode(encoder: Encoder, texts: Sequence[str], kind: Kind = "rationale") -> Vectors:
    """Vectors for queries and stored questions, or else for passages."""
    method = getattr(encoder, "encode_passages", None) if kind == "passage" else None
    vectors = np.asarray((method or encoder.encode)(list(texts)), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
        raise InputError(
            f"The encoder {_name(encoder)} must give one row of finite numbers for each text. "
            "Choose another."
        )
    return vectors


def token_counter(encoder: Encoder) -> tuple[Callable[[str], int], int]:
    """How an encoder counts a text's tokens, or else an estimate; and how many it reads."""
    window = getattr(encoder, "window", None) or getattr(encoder, "max_seq_length", None)
    count = getattr(encoder, "count_tokens", lambda text: len(text.encode()) // 3)
    return count, window or _ASSUMED_WINDOW


def normalised(vectors: Vectors) -> Vectors:
    """Each row at unit length."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def fingerprint(encoder: Encoder) -> Fingerprint:
    """Identify an encoder by what it does, and find where its cosines stop meaning anything.

    Unrelated texts score near 0 under one encoder and near 0.75 under another, so the relevance
    floor is set a fixed share of the way from that level to 1.
    """
    queries = encode(encoder, _UNRELATED)
    separate = hasattr(encoder, "encode_passages")
    exact = getattr(encoder, "unquantised", encoder)  # int8 rounds differently on each kind of CPU
    passages = encode(exact, _UNRELATED, "passage") if separate else queries
    if queries.shape != passages.shape:
        raise InputError(
            f"The encoder {_name(encoder)} gives queries {queries.shape[1]} numbers and passages "
            f"{passages.shape[1]}. Choose two that were trained together."
        )
    cosines = normalised(queries) @ normalised(passages).T
    unrelated = float(cosines[np.triu_indices(len(cosines), 1)].mean())
    return Fingerprint(
        name=_name(encoder),
        floor=round(unrelated + _FLOOR_SHARE * (1 - unrelated), 2),
        query_probe=queries[0],
        passage_probe=passages[0],
    )


def _name(encoder: Encoder) -> str:
    from_package = type(encoder).__module__.startswith("armrag.")
    name = str(getattr(encoder, "name", type(encoder).__name__))
    return name if from_package else f"python:{name}"
