"""The `likelihood` retriever's map, which `train rag` fits, from a query's vector to another."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from armrag.core.errors import InputError
from armrag.core.records import Fitted, Vectors
from armrag.memory.store import Store
from armrag.memory.store.notes import Notes

_NAME = "likelihood"
_known: WeakKeyDictionary[object, Fitted] = WeakKeyDictionary()


def adapted(query: Any, change: Any) -> Any:
    """The vector to search with, from NumPy or torch arrays. Its length stays as it was."""
    moved = query + query @ change
    return moved * ((query @ query) / (moved @ moved + 1e-24)) ** 0.5


def save(notes: Notes, change: Vectors) -> None:
    """Keep a fitted map in the memory."""
    notes.save_fitted(_NAME, Fitted({"width": len(change)}, change.astype("<f4").tobytes()), {})


def load(store: Store) -> Vectors:
    """The collection's map."""
    if (fitted := store.notes.fitted(_NAME, _known.get(store.search_cache))) is None:
        raise InputError(
            "The likelihood retriever is not fitted to this collection's encoder. Run: "
            "armrag train rag FILE --freeze generator --model local --out FOLDER"
        )
    _known[store.search_cache] = fitted
    return np.frombuffer(fitted.parameters, "<f4").reshape(fitted.settings["width"], -1)
