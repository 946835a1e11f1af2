"""A collection's fitted forecast, and its rationales' shapes."""

import io
import logging
import random
import threading
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import TypeGuard

import numpy as np

from armrag.core.batches import batches
from armrag.core.entries import Entry, Solution, solutions_in
from armrag.core.errors import InputError
from armrag.core.records import Fitted, Vectors
from armrag.memory.store import Scope, Store
from armrag.memory.structure.forecast import Forecast, fit_forecast
from armrag.models.encoders import normalised
from armrag.tasks.shapes import Parts, Shape, ShapeReader, likeness, own_shape, shape_of

_log = logging.getLogger(__name__)

FEWEST_PROBLEMS, MOST_PROBLEMS = 30, 20_000
_NAME = "structure-2"
"""The number goes up whenever a fit's layout changes, so that the collection is fitted anew."""
_MEANING_WEIGHTS = (0.05, 0.1, 0.2, 0.5, 1.0)
_TRIAL_QUESTIONS, _TRIAL_HITS = 1000, 3
_SAME_QUESTION = 0.995
_TOLERANCE = 0.003
"""Meaning gets as much weight as it can have while costing no more likeness than this."""
_NEAR_IN_MEANING, _NEAR_IN_SHAPE = 200, 1000
"""Past `MOST_PROBLEMS` rationales, only so many are scored."""


@dataclass(frozen=True, kw_only=True)
class StructureReport:
    """The likeness of a problem's shape to its best three hits', with that problem left out."""

    problems: int
    groups: int
    structure_likeness: float
    dense_likeness: float
    meaning_weight: float
    seconds: float


@dataclass
class _Fit:
    stored: Fitted
    forecast: Forecast
    rows: dict[str, int]
    """Each entry's place in `points`."""
    points: Vectors

    def nearest(self, wanted: Vectors) -> Iterator[str]:
        """The entries that it was fitted with, likest shape first, and then newest first."""
        scores = self.points[: len(self._members)] @ wanted
        return (name for at in np.argsort(-scores) for name in reversed(self._members[at]))

    @cached_property
    def _members(self) -> list[list[str]]:
        entries: dict[str, int] = self.stored.settings["entries"]
        members: list[list[str]] = [[] for _ in range(max(entries.values()) + 1)]
        for name, place in entries.items():
            members[place].append(name)
        return members


class StructureIndex:
    """It fits itself at first use, and again whenever the collection has doubled.

    It learns from the shared entries alone.
    With `hidden` problems, it learns without them and stores nothing.
    """

    def __init__(self, store: Store, hidden: frozenset[str] = frozenset()) -> None:
        self._store, self._hidden = store.of(""), hidden
        self._fit: _Fit | None = None
        self._lock = threading.RLock()
        self._tried_at = -1
        self._has_warned = False

    def train(self, reader: ShapeReader | None = None) -> StructureReport:
        """Fit anew, with the built-in shapes or the user's own."""
        return self._train(self._store.entries.all(), reader)

    def _train(self, entries: Iterable[Entry], reader: ShapeReader | None) -> StructureReport:
        began, size = time.monotonic(), self._store.search.size("rationale")
        read = partial(own_shape, reader) if reader else shape_of
        newest: dict[str, tuple[Solution, Shape]] = {}
        distinct: dict[tuple[tuple[str, float], ...], int] = {}
        places, groups = {}, {}
        for entry in filter(self._is_taught, entries):
            shape = replace(shape := read(entry.solved), parts=_coded(shape))
            places[entry.id] = distinct.setdefault(tuple(shape.parts.items()), len(distinct))
            groups[entry.id], newest[entry.problem] = shape.group, (entry, shape)
            if len(newest) > 2 * MOST_PROBLEMS:
                newest = dict([*newest.items()][-MOST_PROBLEMS:])
        latest = [*newest.values()][-MOST_PROBLEMS:]
        vectors = self._store.entries.vectors([entry.id for entry, _ in latest])
        taught = [entry for entry, _ in latest if entry.id in vectors]
        if len(taught) < FEWEST_PROBLEMS:
            raise InputError(
                f"structure needs {FEWEST_PROBLEMS} solved problems to learn from, and the "
                f"collection has {len(taught)}. Run learn or import first."
            )
        matrix = normalised(np.stack([vectors[entry.id] for entry in taught]))
        shapes = [shape for entry, shape in latest if entry.id in vectors]
        parts = [shape.parts for shape in shapes]
        forecast, unseen = fit_forecast([e.focus or e.question for e in taught], matrix, shapes)
        weight, with_shapes, without = _trial(unseen, forecast.space.points(parts), matrix, parts)
        settings = {
            "meaning_weight": weight,
            "own_shapes": reader is not None,
            "size": size,
            "entries": places,
        }
        file, every = io.BytesIO(), map(dict, distinct)
        pages = batches(every, MOST_PROBLEMS)
        points = np.vstack([forecast.space.points(page) for page in pages])
        np.savez(file, points=points, **forecast.arrays())
        stored = Fitted(settings, file.getvalue())
        with self._lock:
            if not self._hidden:
                if reader or self.has_own_shapes():  # their groups came from other shapes
                    self._store.notes.set_unsolved(dict.fromkeys(self._store.notes.unsolved(), ""))
                stored = self._store.notes.save_fitted(_NAME, stored, groups)
            self._fit = _opened(stored)
        return StructureReport(
            problems=len(taught),
            groups=len({*groups.values()}),
            structure_likeness=with_shapes,
            dense_likeness=without,
            meaning_weight=weight,
            seconds=round(time.monotonic() - began, 1),
        )

    def has_own_shapes(self) -> bool:
        """Whether the stored fit came from a user's function."""
        with self._lock:
            self._refresh()
            return bool(self._fit and self._fit.stored.settings["own_shapes"])

    def scores(
        self, store: Store, question: str, vector: Vectors, scope: Scope, k: int
    ) -> tuple[list[str], Vectors]:
        """An owner's rationales, each with a weighted mean of likeness in shape and cosine."""
        size = store.search.size("rationale")
        with self._lock:
            fit = self._current(size)
        wanted, candidates = (
            fit.forecast.points([question], vector[None])[0] if fit else vector,
            None,
        )
        if size > MOST_PROBLEMS:
            near = store.search.nearest(vector, max(k, _NEAR_IN_MEANING), scope)
            alike = islice(fit.nearest(wanted), _NEAR_IN_SHAPE) if fit else ()
            candidates = [*(hit.entry.id for hit in near), *alike]
        ids, cosines = store.search.cosines(vector, scope, candidates)
        if not (ids and fit):
            return ids, cosines
        with self._lock:
            if new := [name for name in ids if name not in fit.rows]:
                self._place(fit, new)
            points = fit.points[[fit.rows[name] for name in ids]]
        weight: float = fit.stored.settings["meaning_weight"]
        mixed = (points @ wanted + weight * cosines) / (1 + weight)
        scores: Vectors = np.where(cosines < _SAME_QUESTION, mixed, np.maximum(mixed, 1) * cosines)
        return ids, scores

    def _is_taught(self, entry: Entry) -> TypeGuard[Solution]:
        is_shown = isinstance(entry, Solution) and entry.status == "active"
        return is_shown and not entry.owner and entry.problem not in self._hidden

    def _refresh(self) -> None:
        known = self._fit.stored if self._fit else None
        if not self._hidden and (stored := self._store.notes.fitted(_NAME, known)) is not known:
            self._fit, self._tried_at = _opened(stored) if stored else None, -1

    def _current(self, count: int) -> _Fit | None:
        self._refresh()
        has_changed = abs(count - self._tried_at) > count // 100
        if has_changed and (self._fit is None or self._is_outgrown(self._fit, count)):
            self._tried_at = count
            self._train_if_possible()
        return self._fit

    def _is_outgrown(self, fit: _Fit, count: int) -> bool:
        settings = fit.stored.settings
        size = max(settings.get("size", 0), len(settings["entries"]))
        return count >= 2 * size and not settings["own_shapes"]

    def _train_if_possible(self) -> None:
        """A search reads only the newest, so that it never waits for long."""
        try:
            report = self._train(
                self._store.entries.newest("rationale", "active", 0, MOST_PROBLEMS)[::-1], None
            )
        except InputError as error:
            if not self._has_warned:
                _log.warning("Ranking by meaning alone. %s", error)
            self._has_warned = True
        else:
            _log.info("Fitted structure on %d problems in %g s.", report.problems, report.seconds)

    def _place(self, fit: _Fit, ids: list[str]) -> None:
        """The question's forecast stands in for as much of a shape as the landmarks miss.

        For a user's own shapes that is all, since a memory names no code to run.
        """
        vectors = self._store.entries.vectors(ids)
        entries = solutions_in(self._store.entries.get([*vectors]))
        fit.rows |= dict.fromkeys(ids, 0)  # for any that has just been forgotten
        if not entries:
            return
        matrix = np.stack([vectors[entry.id] for entry in entries])
        points = fit.forecast.points([e.focus or e.question for e in entries], matrix)
        if not fit.stored.settings["own_shapes"]:
            read = fit.forecast.space.points([_coded(shape_of(e.solved)) for e in entries])
            points = read + (1 - (read * read).sum(1, keepdims=True)).clip(0) * points
        fit.rows |= {entry.id: at for at, entry in enumerate(entries, len(fit.points))}
        fit.points = np.vstack([fit.points, points])


def _coded(shape: Shape) -> Parts:
    """Hashed, so that the landmarks do not spell out an entry that is later forgotten."""
    names = (f"{zlib.crc32(name.encode(errors='replace')):x}" for name in shape.parts)
    return dict(sorted(zip(names, shape.parts.values(), strict=True)))


def _opened(stored: Fitted) -> _Fit:
    with np.load(io.BytesIO(stored.parameters), allow_pickle=False) as file:
        forecast, points = Forecast.from_arrays(file), file["points"]
    return _Fit(stored, forecast, dict(stored.settings["entries"]), points)


def _trial(
    unseen: Vectors, points: Vectors, vectors: Vectors, parts: Sequence[Parts]
) -> tuple[float, float, float]:
    """The weight of meaning, the likeness of the hits with it, and that of dense hits."""
    asked = random.Random(0).sample(range(len(parts)), min(len(parts), _TRIAL_QUESTIONS))
    truth = likeness([parts[at] for at in asked], parts)
    expected, cosines = unseen[asked] @ points.T, vectors[asked] @ vectors.T
    cosines[range(len(asked)), asked] = -np.inf

    def found(scores: Vectors) -> float:
        best = np.argpartition(-scores, _TRIAL_HITS, axis=1)[:, :_TRIAL_HITS]
        return round(float(np.take_along_axis(truth, best, 1).mean()), 4)

    by_weight = {weight: found(expected + weight * cosines) for weight in _MEANING_WEIGHTS}
    least = max(by_weight.values()) - _TOLERANCE
    weight = max(weight for weight, score in by_weight.items() if score >= least)
    return weight, by_weight[weight], found(cosines)
