"""Vectors that were made elsewhere, with the collection's encoder."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from armrag.core.errors import InputError
from armrag.core.records import Fingerprint, Kind, Vectors
from armrag.models.encoders.base import Encoder, encode, normalised

_SAMPLED = 16
_CHECKED_AT_ONCE = 8192


class Precomputed:
    """An array, or a `.npy` file, which is never held whole."""

    def __init__(self, given: Any, encoder: Fingerprint) -> None:
        self._encoder, is_file = encoder, isinstance(given, str | PathLike)
        self._name = str(given) if is_file else "The vectors"
        try:
            rows = np.load(Path(given).expanduser(), "r", False) if is_file else np.asarray(given)
        except (OSError, ValueError, EOFError) as error:
            cause = getattr(error, "strerror", None) or "it is not an array of numbers"
            raise InputError(f"{self._name}: {cause}. Give what numpy.save writes.") from None
        if not isinstance(rows, np.ndarray) or rows.ndim != 2 or rows.dtype.kind not in "fiu":
            raise InputError(f"{self._name}: give one array of numbers, with a row for each entry.")
        if rows.shape[1] != (width := len(encoder.passage_probe)):
            raise InputError(
                f"{self._name}: a row has {rows.shape[1]} numbers, and {encoder.name} gives "
                f"{width}. Name the encoder that made them with --encoder."
            )
        for start in range(0, len(rows), _CHECKED_AT_ONCE):
            if not (is_good := (abs(rows[start : start + _CHECKED_AT_ONCE]) < 1e18).all(1)).all():
                row = start + is_good.argmin() + 1
                raise InputError(f"{self._name}: row {row} is not finite. Encode it again.")
        self._rows = rows

    def rows(self, places: Sequence[int]) -> Vectors:
        """At unit length, if the encoder's own are."""
        rows, probe = np.asarray(self._rows[[*places]], np.float32), self._encoder.passage_probe
        is_scaled = (abs(np.einsum("ij,ij->i", rows, rows) - 1) > 1e-3).any()
        return normalised(rows) if is_scaled and abs(probe @ probe - 1) < 1e-3 else rows

    def sampled(self) -> list[int]:
        """The rows whose texts `check_texts` needs."""
        count = len(self._rows)
        return sorted({at * count // _SAMPLED for at in range(_SAMPLED)} if count else ())

    def check_count(self, count: int) -> None:
        """Raise unless there is a row for each entry."""
        if count != len(self._rows):
            raise InputError(
                f"{self._name}: there are {len(self._rows):,} rows for {count:,} entries. Give one "
                "for each, in the same order."
            )

    def check_texts(self, encoder: Encoder, texts: Sequence[str], kind: Kind) -> None:
        """Raise unless the sampled texts, encoded here, are mostly nearest to their own rows."""
        if not texts:
            return
        cosines = normalised(encode(encoder, texts, kind)) @ normalised(self.rows(self.sampled())).T
        own = cosines.diagonal()
        if ((own > cosines.max(1) - 0.01) & (own > self._encoder.floor)).mean() < 0.75:
            raise InputError(
                f"{self._name}: these are not what {self._encoder.name} makes of the texts. Check "
                "their order, and name the encoder that made them with --encoder."
            )
