"""Take items a few at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """None is empty, and each is read only when it is wanted."""
    left = iter(items)
    return iter(lambda: [*islice(left, size)], [])
