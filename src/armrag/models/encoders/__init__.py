"""Encoders turn text into vectors."""

import os
import threading
from functools import cache
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from armrag.core.errors import InputError
from armrag.models.encoders.base import Encoder, encode, fingerprint, normalised, token_counter

if TYPE_CHECKING:
    from armrag.models.encoders.reranker import Reranker

__all__ = [
    "DEFAULT_ENCODER",
    "DEFAULT_RERANKER",
    "Encoder",
    "encode",
    "fingerprint",
    "normalised",
    "open_encoder",
    "open_reranker",
    "token_counter",
]

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2:int8"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_in_use: WeakValueDictionary[str, Encoder] = WeakValueDictionary()
_opening = threading.Lock()


def open_encoder(encoder: str | Encoder, base_url: str | None = None) -> Encoder:
    """A hub model, a folder, `openai:NAME`, or the user's own object."""
    if not isinstance(encoder, str):
        return encoder
    if encoder.startswith("python:"):
        raise InputError(
            f"The encoder {encoder} is a Python object. Pass it to Memory(encoder=…), or change "
            f"to a named one with: armrag reencode --encoder {DEFAULT_ENCODER}"
        )
    if encoder.startswith("openai:"):
        from armrag.models.encoders.openai import OpenAIEncoder

        return OpenAIEncoder(encoder.removeprefix("openai:"), base_url)
    from armrag.models.encoders.pretrained import PretrainedEncoder

    if any(map(os.path.isdir, [encoder, *encoder.split(",")])):  # it may have been trained anew
        return PretrainedEncoder(encoder)
    with _opening:  # collections share a hub model
        return _in_use.get(encoder) or _in_use.setdefault(encoder, PretrainedEncoder(encoder))


def open_reranker(name: str) -> "Reranker":
    """A cross-encoder, which is loaded once."""
    with _opening:
        return _reranker(name)


@cache
def _reranker(name: str) -> "Reranker":
    from armrag.models.encoders.reranker import Reranker

    return Reranker(name)
