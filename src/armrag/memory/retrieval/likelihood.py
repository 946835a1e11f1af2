"""The `likelihood` retriever's map, which `train rag` fits, from a query's vector to another."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from armrag.core.errors import InputError
from armrag.core.records import Fitted, Vectors
from armrag.memory.store import Store

_NAME = "likelihood"
_known: WeakKeyDictionary[Store, Fitted] = WeakKeyDictionary()


def adapted(query: Any, change: Any) -> Any:
    """The vector to search with, from NumPy or torch arrays. Its length stays as it was."""
    moved = query + query @ change
    return moved * ((query @ query) / (moved @ moved + 1e-24)) ** 0.5


def save(store: Store, change: Vectors) -> None:
    """Keep a fitted map in the memory."""
    store.save_fitted(_NAME, Fitted({"width": len(change)}, change.astype("<f4").tobytes()), {})


def load(store: Store) -> Vectors:
    """The collection's map."""
    if (fitted := store.fitted(_NAME, _known.get(store))) is None:
        raise InputError(
            "The likelihood retriever is not fitted to this collection's encoder. Run: "
            "armrag train rag FILE --freeze generator --model local --out FOLDER"
        )
    _known[store] = fitted
    return np.frombuffer(fitted.parameters, "<f4").reshape(fitted.settings["width"], -1)
